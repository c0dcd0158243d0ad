"""`--until`: a time of day, a date and time, or a span."""

import re
from datetime import datetime, time, timedelta

from harness.errors import HarnessError

_SPAN = re.compile(r"\+?(?:(\d{1,4})h)?(?:(\d{1,6})m)?(?:(\d{1,8})s)?")
_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?")


def deadline(text: str, now: datetime) -> float:
    """Seconds since the epoch. `now` is the local time, with no zone; a time of day means its next turn."""
    text = text.strip()
    span = _SPAN.fullmatch(text)
    if span and any(span.groups()):
        hours, minutes, seconds = _numbers(span)
        return now.timestamp() + timedelta(hours=hours, minutes=minutes, seconds=seconds).total_seconds()
    try:
        time_of_day = _TIME_OF_DAY.fullmatch(text)
        if time_of_day:
            return _next_turn(time_of_day, now).timestamp()
        moment = datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise HarnessError("usage", f"--until {text} is not like 06:30, 2030-01-31T06:30 or 8h30m") from None
    if moment <= now.timestamp():
        raise HarnessError("usage", f"--until {text} is in the past")
    return moment


def _next_turn(time_of_day: re.Match[str], now: datetime) -> datetime:
    hours, minutes, seconds = _numbers(time_of_day)
    today = datetime.combine(now.date(), time(hours, minutes, seconds))
    if today > now:
        return today
    return today + timedelta(days=1)


def _numbers(match: re.Match[str]) -> list[int]:
    return [int(part or 0) for part in match.groups()]
