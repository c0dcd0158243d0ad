"""Bytes in, core values out."""
