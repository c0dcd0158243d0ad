"""Figures and times as text."""

from collections.abc import Mapping

from harness.core.evidence import Result

NOT_RECORDED = "not recorded"
NO_ATTEMPTS = "No attempts are recorded."


def duration(seconds: float | None) -> str:
    """`12 s`, `3 min 05 s`, `2 h 07 min`."""
    if seconds is None:
        return NOT_RECORDED
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours:,} h {minutes:02} min"
    if minutes:
        return f"{minutes} min {rest:02} s"
    return f"{rest} s"


def number(count: int | None) -> str:
    if count is None:
        return NOT_RECORDED
    return f"{count:,}"


def counts(results: Mapping[Result, int]) -> str:
    """`91 pass, 89 fail`."""
    return ", ".join(f"{count} {result}" for result, count in results.items())


# Stored times are ISO 8601. Cutting the text keeps their zone, which for a waiver is that of whoever gave it.


def day(time: str) -> str:
    return time[: len("2030-01-31")]


def to_minute(time: str) -> str:
    return time[: len("2030-01-31T06:30")].replace("T", " ")


def to_second(time: str) -> str:
    return time[: len("2030-01-31T06:30:00")].replace("T", " ")
