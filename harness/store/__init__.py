"""The history, and the only SQL."""
