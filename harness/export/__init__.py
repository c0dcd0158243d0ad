"""Exports from the history: fixes for other hosts, and evidence for an assessor."""
