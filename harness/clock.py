"""The time, in the form that the history stores."""

from datetime import UTC, datetime


def now() -> str:
    """UTC in ISO 8601. Two such times compare as text."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")
