"""Where scans fall on the chart of compliance over time, in percent of its width and height."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from harness.core.drift import Aspect
from harness.core.text import listed
from harness.queries.drift import Drift, TrendPoint
from harness.report.compliance import Compliance
from harness.report.figures import to_minute
from harness.report.timeline import ticks_between

_GRID = 10
_MOST_GRID_LINES = 5
_MOST_DOTS = 500
# Across a change of one of these, two figures do not measure the same thing.
_OF_THE_MEASURE = (Aspect.CONTENT, Aspect.PROFILE, Aspect.TAILORING)


class Dot(Struct, frozen=True):
    x: float
    y: float
    label: str
    is_break: bool
    """The content, profile or tailoring is not that of the dot before."""


class Curve(Struct, frozen=True):
    target: str
    dots: list[Dot]
    has_drifted: bool

    def path(self, *, breaks: bool) -> str:
        """As SVG has it: the steps across a break, or the others."""
        steps = []
        for before, dot in zip(self.dots, self.dots[1:], strict=False):
            if dot.is_break == breaks:
                steps.append(f"M{before.x} {before.y}L{dot.x} {dot.y}")
        return "".join(steps)


class Chart:
    """Of drifts of which some have a `previous`."""

    def __init__(self, drifts: Sequence[Drift]) -> None:
        points = []
        for drift in drifts:
            points += _with_a_share(drift.trend)
        times = [_seconds(point) for point in points]
        shares = [_share(point) for point in points]
        self._start = min(times, default=0)
        self._span = max(max(times, default=0) - self._start, 1.0)
        # From 0 to 100, the drift of a few rules would not show.
        self._lowest = min(int(min(shares, default=0) // _GRID) * _GRID, 100 - _GRID)
        self._highest = min(int(max(shares, default=0) // _GRID + 1) * _GRID, 100)
        self.has_dots = len(points) <= _MOST_DOTS
        curves = [self._curve(drift) for drift in drifts]
        self.curves = sorted(curves, key=lambda curve: curve.has_drifted)  # The last is drawn on top.
        self.has_breaks = any(curve.path(breaks=True) for curve in curves)
        self.ticks = ticks_between(self._start, self._span)

    @property
    def grid(self) -> list[tuple[float, str]]:
        """The place and the label of each line."""
        step = _GRID
        if self._highest - self._lowest > _GRID * _MOST_GRID_LINES:
            step *= 2
        return [(self._y(share), f"{share}%") for share in range(self._highest, self._lowest - 1, -step)]

    def _curve(self, drift: Drift) -> Curve:
        dots = []
        for point in _with_a_share(drift.trend):
            label = f"{drift.target}, {to_minute(point.time)} UTC: {Compliance.of(point.counts).percent}"
            changed = [str(aspect) for aspect in point.changed if aspect in _OF_THE_MEASURE]
            if changed:
                label += f", with another {listed(changed, last='and')}"
            x = round(100 * (_seconds(point) - self._start) / self._span, 2)
            dots.append(Dot(x, self._y(_share(point)), label, bool(changed)))
        return Curve(drift.target, dots, bool(drift.regressed))

    def _y(self, share: float) -> float:
        return round(100 * (self._highest - share) / (self._highest - self._lowest), 2)


def _with_a_share(trend: Sequence[TrendPoint]) -> list[TrendPoint]:
    return [point for point in trend if Compliance.of(point.counts).total]


def _share(point: TrendPoint) -> float:
    compliance = Compliance.of(point.counts)
    return 100 * compliance.passing / compliance.total


def _seconds(point: TrendPoint) -> float:
    return datetime.fromisoformat(point.time).timestamp()
