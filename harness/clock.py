"""The time, in the form that the history stores."""

from datetime import UTC, datetime


def now() -> str:
    """UTC in ISO 8601. Two such times compare as text."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def in_utc(text: str | None) -> str | None:
    """Return a scan's time as `now` would have it, or None if it is unreadable. With no zone it is UTC."""
    try:
        time = datetime.fromisoformat((text or "").strip())
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC).isoformat(timespec="milliseconds")
    except (ValueError, OverflowError):
        return None
