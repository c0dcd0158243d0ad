"""`harness report loop`: where the attempts, time and tokens went, and the symptoms that this reveals."""
