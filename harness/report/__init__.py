"""Typed values, worded and laid out for people. Nothing here reads the history or the config."""
