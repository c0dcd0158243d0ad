"""The disposable VM."""
