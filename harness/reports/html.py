"""`report html`: one page that fetches nothing, and runs no script or style but its own.

The markup is in `templates/`. This module gives it the data, and the geometry of its two charts.
"""

import base64
import hashlib
import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec import Struct

from harness.core.attempt import Attempt
from harness.core.delta import in_text
from harness.core.names import SEVERITIES, short_name
from harness.core.preambles import without_preambles
from harness.core.scans import Aspect
from harness.core.secrets import mask
from harness.core.text import clip_middle, escape_controls, join_items, pluralize
from harness.core.verdict import Mode
from harness.reports import fleet, phases, scans, waivers
from harness.reports.controls import TargetControls
from harness.reports.drift import Drift, TrendPoint, other_changes, regressions, scan_changes
from harness.reports.target import HEADINGS, RuleSection, TargetReport, drifts_in, section_name
from harness.reports.text import Compliance, FleetRule, cited, counts, day, duration, labels_of, to_minute

_MINUTE = 60
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
# The seconds between ticks that read as round times. Beyond these it is whole days.
_STEPS = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, _HOUR, 2 * _HOUR, 6 * _HOUR, 12 * _HOUR)
_MOST_TICKS = 7
_THINNEST_MARK = 0.35
# A label is centred on its tick, and would be cut off nearer than this to an edge.
_MARGIN = 3

_GRID = 10
_MOST_GRID_LINES = 5
_MOST_DOTS = 500
# Across a change of one of these, two figures do not measure the same thing.
_BREAKING_ASPECTS = (Aspect.CONTENT, Aspect.PROFILE, Aspect.TAILORING)

_LONGEST_EXCERPT = 20_000
_ANCHOR_DIGITS = 12


class Timeline:
    """Places a report's attempts and clock times on the timeline, in percent of its width."""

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
        """Return an attempt's left edge and width. One of unknown length still shows."""
        left = min(self._percent(_start_of(attempt)), 100 - _THINNEST_MARK)
        width = max(self.place(attempt.time) - left, _THINNEST_MARK)
        return left, round(width, 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return _ticks_between(self._start, self._span)

    def _percent(self, seconds: float) -> float:
        return round(100 * (seconds - self._start) / self._span, 2)


class Dot(Struct, frozen=True):
    """One scan on the chart of compliance."""

    x: float
    y: float
    label: str
    is_break: bool
    """Whether the content, profile or tailoring differs from that of the previous dot."""


class Curve(Struct, frozen=True):
    target: str
    dots: list[Dot]
    has_drifted: bool

    def path(self, *, breaks: bool) -> str:
        """Return an SVG path of the steps that cross a break, or of the other steps."""
        steps = []
        for before, dot in zip(self.dots, self.dots[1:], strict=False):
            if dot.is_break == breaks:
                steps.append(f"M{before.x} {before.y}L{dot.x} {dot.y}")
        return "".join(steps)


class Chart:
    """Places scans on the chart of compliance over time, in percent of its width and height."""

    def __init__(self, drifts: Sequence[Drift]) -> None:
        points = []
        for drift in drifts:
            points += _plottable(drift.trend)
        times = [_seconds(point.time) for point in points]
        shares = [_percent_passing(point) for point in points]
        self._start = min(times, default=0)
        self._span = max(max(times, default=0) - self._start, 1.0)
        # From 0 to 100, the drift of a few rules would not show.
        self._lowest = min(int(min(shares, default=0) // _GRID) * _GRID, 100 - _GRID)
        self._highest = min(int(max(shares, default=0) // _GRID + 1) * _GRID, 100)
        self.has_dots = len(points) <= _MOST_DOTS
        curves = [self._curve(drift) for drift in drifts]
        self.curves = sorted(curves, key=lambda curve: curve.has_drifted)  # The last is drawn on top.
        self.has_breaks = any(curve.path(breaks=True) for curve in curves)
        self.ticks = _ticks_between(self._start, self._span)

    @property
    def grid(self) -> list[tuple[float, str]]:
        """The position and the label of each horizontal line."""
        step = _GRID
        if self._highest - self._lowest > _GRID * _MOST_GRID_LINES:
            step *= 2
        return [(self._y(share), f"{share}%") for share in range(self._highest, self._lowest - 1, -step)]

    def _curve(self, drift: Drift) -> Curve:
        dots = []
        for point in _plottable(drift.trend):
            label = f"{drift.target}, {to_minute(point.time)} UTC: {Compliance.of(point.counts).percent}"
            changed = [str(aspect) for aspect in point.changed if aspect in _BREAKING_ASPECTS]
            if changed:
                label += f", with another {join_items(changed, last='and')}"
            x = round(100 * (_seconds(point.time) - self._start) / self._span, 2)
            dots.append(Dot(x, self._y(_percent_passing(point)), label, bool(changed)))
        return Curve(drift.target, dots, bool(drift.regressed))

    def _y(self, share: float) -> float:
        return round(100 * (self._highest - share) / (self._highest - self._lowest), 2)


def as_html(reports: Sequence[TargetReport], controls: Sequence[TargetControls], now: str) -> str:
    style = _asset("page.css")
    script = _asset("page.js")
    template = _environment().get_template("page.html")
    drifts = drifts_in(reports)
    sections_by_target = {report.target: fleet.sections_in(report, reports) for report in reports}
    open_rules = fleet.open_rules(reports)
    return template.render(
        reports=reports,
        sections_by_target=sections_by_target,
        controls=controls,
        drifts=drifts if any(found.previous for found in drifts) else [],
        open_rules=open_rules,
        linked={_anchor("open", rule.rule, rule.severity, *rule.references) for rule in open_rules},
        matrix=fleet.matrix_rows(reports) if len(reports) > 1 else [],
        severities=_severities_in(reports),
        overview=fleet.overview(reports),
        headings=_headings_in(drifts, sections_by_target.values(), open_rules),
        modes=_modes_in(reports),
        now=now,
        policy=_security_policy(style, script),
        # Escaping would break both, and change their hashes.
        style=Markup(style),
        script=Markup(script),
    )


def _asset(name: str) -> str:
    return (files("harness.reports") / "templates" / name).read_text(encoding="utf-8")


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("harness.reports"),
        autoescape=True,
        undefined=StrictUndefined,  # A mistyped name must fail, and not leave a fact off the page.
        finalize=_escape_controls,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        anchor=_anchor,
        compliance_of=Compliance.of,
        chart_of=Chart,
        marks=fleet.MARKS,
        other_changes=other_changes,
        phases_table=phases.table_of,
        regressions=regressions,
        scan_changes=scan_changes,
        timeline_of=Timeline,
    )
    environment.filters.update(
        cells=_cells,
        changes_in_text=in_text,
        cited=cited,
        pluralize=pluralize,
        counts=counts,
        day=day,
        duration=duration,
        excerpt=_excerpt,
        labels_of=labels_of,
        profile_name=scans.profile_name,
        section_name=section_name,
        short_name=short_name,
        tailoring_details=scans.tailoring_details,
        tailoring_label=scans.tailoring_label,
        tailoring_sentence=scans.tailoring_sentence,
        to_minute=to_minute,
        waiver_label=waivers.label,
        waiver_sentence=waivers.sentence,
        words=_words,
    )
    return environment


def _escape_controls(value: object) -> object:
    """Spell out the characters that reorder text or that UTF-8 cannot encode. HTML escaping keeps them."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return escape_controls(value)
    return value


def _anchor(*names: str) -> str:
    """Return an element id that no name from a host can choose."""
    # `ascii` keeps the names apart, and spells out what UTF-8 cannot encode.
    digest = hashlib.sha256(ascii(names).encode()).hexdigest()
    return "r" + digest[:_ANCHOR_DIGITS]


def _cells(marks: Sequence[str]) -> Markup:
    """Render a row of the matrix, which in the template would take seconds. Each mark is our own letter."""
    return Markup("".join(f'<td class="{mark}"></td>' for mark in marks))


def _excerpt(text: str) -> str:
    # Masked first, since a secret that has been cut in two may no longer look like one.
    return clip_middle(mask(without_preambles(text)), _LONGEST_EXCERPT).strip("\n")


def _words(name: str) -> str:
    return name.replace("_", " ")


def _severities_in(reports: Sequence[TargetReport]) -> list[str]:
    used: set[str] = set()
    for report in reports:
        used.update(rule.severity for rule in report.rules)
    return [level for level in reversed(SEVERITIES) if level in used]


def _headings_in(
    drifts: Sequence[Drift], of_targets: Iterable[list[RuleSection]], open_rules: list[FleetRule]
) -> dict[str, str]:
    """Return the headings of the sections that the filter offers, by name."""
    used = {"open"} if open_rules else set()
    for of_target in of_targets:
        used.update(section.name for section in of_target)
    headings = {section.name: section.heading for section in regressions(drifts)}
    return headings | {name: heading for name, heading in HEADINGS.items() if name in used}


def _modes_in(reports: Sequence[TargetReport]) -> list[Mode]:
    used = set()
    for report in reports:
        for spent in report.modes:
            used.add(spent.mode)
    return sorted(used)


def _security_policy(style: str, script: str) -> str:
    """Return the Content Security Policy, a second guard behind the escaping.

    The browser runs only the style and the script that have these hashes.
    """
    # default-src does not cover the last two.
    return (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'"
    )


def _hash(source: str) -> str:
    digest = hashlib.sha256(source.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def _start_of(attempt: Attempt) -> float:
    # A duration is the caller's word, and an absurd one must not reach back before 1970.
    return max(0.0, _seconds(attempt.time) - (attempt.duration or 0))


def _ticks_between(start: float, span: float) -> list[tuple[float, str]]:
    """Return the position and the label of each tick on a time axis."""
    step = _round_step(span / _MOST_TICKS)
    first = math.ceil(start / step) * step
    ticks = []
    for time in range(first, int(start + span) + 1, step):
        place = round(100 * (time - start) / span, 2)
        if _MARGIN < place < 100 - _MARGIN:
            ticks.append((place, _tick_label(time, step)))
    return ticks


def _round_step(at_least: float) -> int:
    for step in _STEPS:
        if step >= at_least:
            return step
    return math.ceil(at_least / _DAY) * _DAY


def _tick_label(seconds: int, step: int) -> str:
    time = datetime.fromtimestamp(seconds, UTC)
    if step < _MINUTE:
        return f"{time:%H:%M:%S}"
    # Among hours, midnight tells the day.
    if step < _DAY and seconds % _DAY:
        return f"{time:%H:%M}"
    return f"{time:%Y-%m-%d}"


def _plottable(trend: Sequence[TrendPoint]) -> list[TrendPoint]:
    return [point for point in trend if Compliance.of(point.counts).total]


def _percent_passing(point: TrendPoint) -> float:
    compliance = Compliance.of(point.counts)
    return 100 * compliance.passing / compliance.total
