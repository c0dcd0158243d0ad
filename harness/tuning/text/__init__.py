"""The reports on tuning, as text for a person."""
