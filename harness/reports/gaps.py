"""`report gaps`: scanner gaps, each with how its rule fares on other targets, as text, Markdown and CSV."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from textwrap import indent

from msgspec.structs import asdict, replace

from harness.config import Config
from harness.core.effective import InForce
from harness.core.events import Outcome
from harness.core.names import short_name
from harness.core.streak import Gap, GapStatus, RejectedApproach, gaps_of
from harness.core.text import join_items, one_line
from harness.reports import scans, waivers
from harness.reports.target import TargetReport
from harness.reports.text import Cell, Table, markdown_block, markdown_text, to_minute, with_labels
from harness.reports.waivers import ListedWaiver, Waivers
from harness.store.history import History

_NO_GAPS = "No scanner gaps."
_CSV_COLUMNS = (
    "target",
    "rule",
    "status",
    "attempts",
    "distinct_approaches",
    "title",
    "detected_at",
    "last_attempt_at",
    "approaches",
    "explanation",
    "waiver",
    "open_on",
    "accepted_on",
    "gap_kind",
    "effective",
    "severity",
    "references",
)


class ListedGap(Gap, frozen=True, kw_only=True):
    """A gap as reports list it. The fields are its keys in `harness report gaps --json`."""

    severity: str = "unknown"
    references: tuple[str, ...] = ()
    """`severity` and `references` come from the target's latest scan."""
    waiver: ListedWaiver | None
    open_on: tuple[str, ...]
    """Every target on which the rule has an open gap."""
    accepted_on: tuple[str, ...]
    """The other targets that accepted a fix for the rule: the place to look for one that works."""

    @property
    def explanation_text(self) -> str | None:
        if self.explanation is None:
            return None
        return self.explanation.text


def find(
    history: History, config: Config, now: str, target: str | None, *, resolved: bool
) -> list[ListedGap]:
    """Return the open gaps of one target or of all, and with `resolved` the others too."""
    waivers = Waivers(history, config, now)
    gaps = []
    fixed_on: dict[str, set[str]] = {}
    # Even one target's gaps say how the others fare, so every target's are read.
    for attempts in history.attempts_by_rule_with_gaps():
        for gap in gaps_of(attempts):
            gaps.append((gap, waivers.of(gap.target, gap.rule)))
            if gap.rule not in fixed_on:
                fixed_on[gap.rule] = set(history.targets_fixed(history.rules.lookup(gap.rule)))

    found = _across_targets(gaps, fixed_on)
    if target is not None:
        found = [gap for gap in found if gap.target == target]
    if not resolved:
        found = [gap for gap in found if gap.status is GapStatus.OPEN]
    return sorted(_with_labels(history, found), key=lambda gap: (gap.status, gap.target, gap.detected_at))


def open_gaps_in(reports: Sequence[TargetReport]) -> list[ListedGap]:
    """Return the open gaps of these reports, compared only with the fixes in the same reports."""
    gaps = []
    fixed_on: dict[str, set[str]] = defaultdict(set)
    for report in reports:
        for rule in report.rules:
            if rule.gap:
                gaps.append((rule.gap, rule.waiver))
            if rule.outcome is Outcome.FIXED and not rule.doubts:
                fixed_on[rule.rule].add(report.target)
    return _across_targets(gaps, fixed_on)


def as_text(gaps: Sequence[ListedGap]) -> str:
    if not gaps:
        return _NO_GAPS
    blocks = [table.as_text() for table in _tables(gaps)]
    for group in _group_alike(gaps):
        gap = group[0]
        body = [one_line(waiver) for waiver in _waiver_lines(group)]
        body += map(one_line, _diagnosis(gap))
        body.append("Rejected:")
        for approach in gap.approaches:
            body.append(f"  {one_line(_approach_line(approach))}")
        if gap.explanation:
            body.append(gap.explanation.text)
        blocks.append(one_line(_heading(group)) + "\n" + indent("\n".join(body), "  "))
    return "\n\n".join(blocks)


def as_markdown(gaps: Sequence[ListedGap]) -> str:
    title = "# Scanner gaps"
    if not gaps:
        return f"{title}\n\n{_NO_GAPS}"
    blocks = [title]
    for table in _tables(gaps):
        blocks.append(table.as_markdown())
    for group in _group_alike(gaps):
        gap = group[0]
        blocks.append(f"## {markdown_text(_heading(group))}")
        for waiver in _waiver_lines(group):
            blocks.append(markdown_text(waiver))
        blocks += map(markdown_text, _diagnosis(gap))
        blocks.append(
            "\n".join(f"- {markdown_text(_approach_line(approach))}" for approach in gap.approaches)
        )
        if gap.explanation:
            blocks.append(markdown_block(gap.explanation.text))
    return "\n\n".join(blocks)


def as_csv(gaps: Sequence[ListedGap]) -> str:
    return Table(_CSV_COLUMNS, [_csv_row(gap) for gap in gaps]).as_csv()


def table_by_rule(gaps: Sequence[ListedGap]) -> Table:
    """Return a table with one row for each rule, the most widespread first."""
    # All gaps of a rule name the same targets, so any one of them stands for the rest.
    by_rule = {gap.rule: gap for gap in gaps}
    rows = []
    for gap in sorted(by_rule.values(), key=lambda gap: -len(gap.open_on)):
        open_on = join_items(list(gap.open_on))
        accepted_on = join_items(list(gap.accepted_on))
        rows.append((short_name(gap.rule), len(gap.open_on), open_on or None, accepted_on or None))
    return Table(("Gap in rule", "Targets", "Open on", "Accepted on"), rows)


def _across_targets(
    gaps: Sequence[tuple[Gap, ListedWaiver | None]], fixed_on: Mapping[str, set[str]]
) -> list[ListedGap]:
    """Add to each gap how other targets fare. `fixed_on` has the targets that fixed each rule."""
    open_on = defaultdict(set)
    for gap, _ in gaps:
        if gap.status is GapStatus.OPEN:
            open_on[gap.rule].add(gap.target)

    found = []
    for gap, waiver in gaps:
        stuck = open_on[gap.rule]
        # A target that was fixed once and is stuck now shows no way out.
        free = fixed_on.get(gap.rule, set()) - stuck
        found.append(
            ListedGap(
                **asdict(gap), waiver=waiver, open_on=tuple(sorted(stuck)), accepted_on=tuple(sorted(free))
            )
        )
    return found


def _with_labels(history: History, gaps: Sequence[ListedGap]) -> list[ListedGap]:
    latest = {target: scans.latest(history, target) for target in {gap.target for gap in gaps}}
    labelled = []
    for gap in gaps:
        scan = latest[gap.target]
        if scan and (rule := scan.rules.get(gap.rule)):
            gap = replace(gap, severity=rule.severity, references=rule.references)
        labelled.append(gap)
    return labelled


def _tables(gaps: Sequence[ListedGap]) -> list[Table]:
    targets: set[str] = set()
    for gap in gaps:
        targets.update([gap.target], gap.open_on, gap.accepted_on)
    # The roll-up compares targets, and of a single one would say nothing new.
    if len(targets) > 1:
        return [table_by_rule(gaps), _table_by_gap(gaps)]
    return [_table_by_gap(gaps)]


def _table_by_gap(gaps: Sequence[ListedGap]) -> Table:
    rows = []
    for gap in gaps:
        status = str(gap.status)
        if gap.waiver:
            status += f", {waivers.label(gap.waiver)}"
        since = to_minute(gap.detected_at)
        rows.append((gap.target, short_name(gap.rule), status, gap.attempts, gap.distinct_approaches, since))
    return Table(("Target", "Rule", "Status", "Attempts", "Approaches", "Since (UTC)"), rows)


def _group_alike(gaps: Sequence[ListedGap]) -> list[list[ListedGap]]:
    """Group the gaps that would read the same, so that a fleet's common gap is described once."""
    groups: dict[object, list[ListedGap]] = {}
    for gap in gaps:
        shown = (gap.rule, gap.status, gap.approaches, gap.explanation_text, gap.effective)
        groups.setdefault(shown, []).append(gap)
    return list(groups.values())


def _waiver_lines(group: Sequence[ListedGap]) -> list[str]:
    return [f"On {gap.target}: {waivers.sentence(gap.waiver)}" for gap in group if gap.waiver]


def _diagnosis(gap: ListedGap) -> list[str]:
    """Return a line on whether the scanner or the fix is wrong, if the program's answer shows that."""
    if gap.effective is None or gap.effective.status is InForce.UNKNOWN:
        return []
    return [f"{gap.gap_kind}: {gap.effective.in_words}"]


def _approach_line(approach: RejectedApproach) -> str:
    numbers = ", ".join(str(number) for number in approach.attempts)
    return f"attempt {numbers}: {approach.summary}"


def _heading(group: Sequence[ListedGap]) -> str:
    first = group[0]
    targets = ", ".join(gap.target for gap in group)
    heading = f"{short_name(first.rule)} on {targets}"
    if first.title:
        heading += f": {first.title}"
    return with_labels(heading, first)


def _csv_row(gap: ListedGap) -> list[Cell]:
    waiver = None
    if gap.waiver:
        waiver = waivers.sentence(gap.waiver)
    return [
        gap.target,
        gap.rule,
        gap.status,
        gap.attempts,
        gap.distinct_approaches,
        gap.title,
        gap.detected_at,
        gap.last_attempt_at,
        "\n".join(_approach_line(approach) for approach in gap.approaches),
        gap.explanation_text,
        waiver,
        "\n".join(gap.open_on),
        "\n".join(gap.accepted_on),
        gap.gap_kind,
        "".join(_diagnosis(gap)),
        gap.severity,
        "\n".join(gap.references),
    ]
