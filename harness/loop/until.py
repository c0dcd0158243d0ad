"""`--until`: a time of day, a date and time, or a span."""

import re
from datetime import datetime, time, timedelta

from harness.errors import HarnessError

_SPAN = re.compile(r"\+?(?:(\d{1,4})h)?(?:(\d{1,6})m)?(?:(\d{1,8})s)?")
_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?")


def deadline(text: str, now: datetime) -> float:
    """Seconds since the epoch. `now` is the local time, with no zone; a time of day means its next turn."""
    text = text.strip()
    try:
        if (span := _SPAN.fullmatch(text)) and any(span.groups()):
            hours, minutes, seconds = (int(part or 0) for part in span.groups())
            return now.timestamp() + 3600 * hours + 60 * minutes + seconds
        if clock := _TIME_OF_DAY.fullmatch(text):
            hours, minutes, seconds = (int(part or 0) for part in clock.groups())
            today = datetime.combine(now.date(), time(hours, minutes, seconds))
            return (today if today > now else today + timedelta(days=1)).timestamp()
        moment = datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise HarnessError("usage", f"--until {text} is not like 06:30, 2030-01-31T06:30 or 8h30m") from None
    if moment <= now.timestamp():
        raise HarnessError("usage", f"--until {text} is in the past")
    return moment
