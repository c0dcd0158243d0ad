"""Figures as text."""

NOT_RECORDED = "not recorded"
NO_ATTEMPTS = "No attempts are recorded."


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOT_RECORDED
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60:,} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


def number(count: int | None) -> str:
    return NOT_RECORDED if count is None else f"{count:,}"
