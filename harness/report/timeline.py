"""Where attempts and clock times fall on the page's timeline, in percent of its width."""

import math
from datetime import UTC, datetime

from harness.core.attempt import Attempt
from harness.queries.target_report import TargetReport

_MINUTE = 60
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
# The seconds between ticks that read as round times. Beyond these it is whole days.
_STEPS = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, _HOUR, 2 * _HOUR, 6 * _HOUR, 12 * _HOUR)
_MOST_TICKS = 7
_THINNEST_MARK = 0.35
# A label is centred on its tick, and would be cut off nearer than this to an edge.
_MARGIN = 3


class Timeline:
    def __init__(self, report: TargetReport) -> None:
        # An attempt's time is that of its verdict, so without a run the first starts before the report does.
        self._start = _seconds(report.began)
        for attempt in report.attempts:
            self._start = min(self._start, _start_of(attempt))
        # A single attempt with no duration takes no time, and the span is a divisor.
        self._span = max(_seconds(report.ended) - self._start, 1.0)

    def place(self, time: str) -> float:
        return self._percent(_seconds(time))

    def mark(self, attempt: Attempt) -> tuple[float, float]:
        """The left edge and the width. An attempt of unknown length still shows."""
        left = min(self._percent(_start_of(attempt)), 100 - _THINNEST_MARK)
        width = max(self.place(attempt.time) - left, _THINNEST_MARK)
        return left, round(width, 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return ticks_between(self._start, self._span)

    def _percent(self, seconds: float) -> float:
        return round(100 * (seconds - self._start) / self._span, 2)


def ticks_between(start: float, span: float) -> list[tuple[float, str]]:
    """The place and the label of each."""
    step = _round_step(span / _MOST_TICKS)
    first = math.ceil(start / step) * step
    ticks = []
    for time in range(first, int(start + span) + 1, step):
        place = round(100 * (time - start) / span, 2)
        if _MARGIN < place < 100 - _MARGIN:
            ticks.append((place, _label(time, step)))
    return ticks


def _round_step(at_least: float) -> int:
    for step in _STEPS:
        if step >= at_least:
            return step
    return math.ceil(at_least / _DAY) * _DAY


def _label(seconds: int, step: int) -> str:
    time = datetime.fromtimestamp(seconds, UTC)
    if step < _MINUTE:
        return f"{time:%H:%M:%S}"
    # Among hours, midnight tells the day.
    if step < _DAY and seconds % _DAY:
        return f"{time:%H:%M}"
    return f"{time:%Y-%m-%d}"


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def _start_of(attempt: Attempt) -> float:
    # A duration is the caller's word, and an absurd one must not reach back before 1970.
    return max(0.0, _seconds(attempt.time) - (attempt.duration or 0))
