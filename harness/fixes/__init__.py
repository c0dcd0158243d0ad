"""Fix scripts: what a script does, read from its text."""
