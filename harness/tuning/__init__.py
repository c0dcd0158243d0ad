"""Measures of the loop, from the history alone."""
