"""Whether a run could start, and what to mend if not. No check changes a host, and none stops the others."""
