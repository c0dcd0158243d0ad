"""Where attempts and clock times fall on the page's timeline, in percent of its width."""

import math
from datetime import UTC, datetime

from harness.core.attempt import Attempt
from harness.report.morning import TargetReport

_THINNEST = 0.35
_MOST_TICKS = 7
_DAY = 24 * 3600
_STEPS = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 6 * 3600, 12 * 3600)


class Timeline:
    def __init__(self, report: TargetReport) -> None:
        self._start = min([_seconds(report.began), *map(_start_of, report.attempts)])
        self._span = max(_seconds(report.ended) - self._start, 1.0)

    def place(self, time: str) -> float:
        return self._percent(_seconds(time))

    def mark(self, attempt: Attempt) -> tuple[float, float]:
        """The left edge and the width. An attempt of unknown length still shows."""
        left = min(self._percent(_start_of(attempt)), 100 - _THINNEST)
        return left, round(max(self.place(attempt.time) - left, _THINNEST), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Round times, clear of both edges."""
        least = self._span / _MOST_TICKS
        step = next((step for step in _STEPS if step >= least), math.ceil(least / _DAY) * _DAY)
        form = "%H:%M:%S" if step < 60 else "%H:%M" if step < _DAY else "%m-%d"
        times = range(math.ceil(self._start / step) * step, int(self._start + self._span) + 1, step)
        ticks = [(self._percent(time), datetime.fromtimestamp(time, UTC).strftime(form)) for time in times]
        return [(place, label) for place, label in ticks if 3 < place < 97]

    def _percent(self, seconds: float) -> float:
        return round(100 * (seconds - self._start) / self._span, 2)


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def _start_of(attempt: Attempt) -> float:
    return max(0.0, _seconds(attempt.time) - (attempt.duration or 0))
