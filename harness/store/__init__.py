"""The history database. No other package uses SQL."""
