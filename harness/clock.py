"""The time, in the form that the history stores."""

from datetime import UTC, date, datetime


def now() -> str:
    """Return the time in UTC as ISO 8601. Such strings sort in time order."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def end_of_day(day: date) -> str:
    """Return the last moment of a day in the local time zone, whose offset it keeps."""
    end = datetime.combine(day, datetime.max.time())
    try:
        end = end.astimezone()
    except (ValueError, OverflowError):  # People write 9999-12-31 for "never".
        end = end.replace(tzinfo=UTC)
    return end.isoformat(timespec="milliseconds")


def to_utc(text: str | None) -> str | None:
    """Return a scan's time in the form of `now`, or None if it is unreadable. No zone means UTC."""
    try:
        time = datetime.fromisoformat((text or "").strip())
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC).isoformat(timespec="milliseconds")
    except (ValueError, OverflowError):
        return None
