"""Decisions only: no file, clock, process or database."""
