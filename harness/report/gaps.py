"""`report gaps` as text, Markdown and CSV."""

from collections.abc import Sequence
from textwrap import indent

from harness.core.effective import InForce
from harness.core.gaps import RejectedApproach
from harness.core.names import short_name
from harness.core.text import listed, one_line
from harness.queries.gaps import ListedGap
from harness.report import waivers
from harness.report.figures import to_minute
from harness.report.labels import with_labels
from harness.report.tables import Cell, Table, markdown_block, markdown_text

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


def as_text(gaps: Sequence[ListedGap]) -> str:
    if not gaps:
        return _NO_GAPS
    blocks = [table.as_text() for table in _tables(gaps)]
    for group in _alike(gaps):
        gap = group[0]
        body = [one_line(waiver) for waiver in _waivers(group)]
        body += map(one_line, _who_is_wrong(gap))
        body.append("Rejected:")
        for approach in gap.approaches:
            body.append(f"  {one_line(_rejected(approach))}")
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
    for group in _alike(gaps):
        gap = group[0]
        blocks.append(f"## {markdown_text(_heading(group))}")
        for waiver in _waivers(group):
            blocks.append(markdown_text(waiver))
        blocks += map(markdown_text, _who_is_wrong(gap))
        blocks.append("\n".join(f"- {markdown_text(_rejected(approach))}" for approach in gap.approaches))
        if gap.explanation:
            blocks.append(markdown_block(gap.explanation.text))
    return "\n\n".join(blocks)


def as_csv(gaps: Sequence[ListedGap]) -> str:
    return Table(_CSV_COLUMNS, [_csv_row(gap) for gap in gaps]).as_csv()


def rolled_up(gaps: Sequence[ListedGap]) -> Table:
    """One row for each rule, the most widespread first."""
    # All gaps of a rule name the same targets, so any one of them stands for the rest.
    by_rule = {gap.rule: gap for gap in gaps}
    rows = []
    for gap in sorted(by_rule.values(), key=lambda gap: -len(gap.open_on)):
        open_on = listed(list(gap.open_on))
        accepted_on = listed(list(gap.accepted_on))
        rows.append((short_name(gap.rule), len(gap.open_on), open_on or None, accepted_on or None))
    return Table(("Gap in rule", "Targets", "Open on", "Accepted on"), rows)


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
        "\n".join(_rejected(approach) for approach in gap.approaches),
        _explanation(gap),
        waiver,
        "\n".join(gap.open_on),
        "\n".join(gap.accepted_on),
        gap.gap_kind,
        "".join(_who_is_wrong(gap)),
        gap.severity,
        "\n".join(gap.references),
    ]


def _who_is_wrong(gap: ListedGap) -> list[str]:
    if gap.effective is None or gap.effective.status is InForce.UNKNOWN:
        return []
    return [f"{gap.gap_kind}: {gap.effective.in_words}"]


def _tables(gaps: Sequence[ListedGap]) -> list[Table]:
    targets: set[str] = set()
    for gap in gaps:
        targets.update([gap.target], gap.open_on, gap.accepted_on)
    # The roll-up compares targets, and of a single one would say nothing new.
    if len(targets) > 1:
        return [rolled_up(gaps), _one_row_each(gaps)]
    return [_one_row_each(gaps)]


def _one_row_each(gaps: Sequence[ListedGap]) -> Table:
    rows = []
    for gap in gaps:
        status = str(gap.status)
        if gap.waiver:
            status += f", {waivers.label(gap.waiver)}"
        since = to_minute(gap.detected_at)
        rows.append((gap.target, short_name(gap.rule), status, gap.attempts, gap.distinct_approaches, since))
    return Table(("Target", "Rule", "Status", "Attempts", "Approaches", "Since (UTC)"), rows)


def _alike(gaps: Sequence[ListedGap]) -> list[list[ListedGap]]:
    """Group the gaps that would read the same, so that a fleet's common gap is described once."""
    groups: dict[object, list[ListedGap]] = {}
    for gap in gaps:
        shown = (gap.rule, gap.status, gap.approaches, _explanation(gap), gap.effective)
        groups.setdefault(shown, []).append(gap)
    return list(groups.values())


def _heading(group: Sequence[ListedGap]) -> str:
    first = group[0]
    targets = ", ".join(gap.target for gap in group)
    heading = f"{short_name(first.rule)} on {targets}"
    if first.title:
        heading += f": {first.title}"
    return with_labels(heading, first)


def _waivers(group: Sequence[ListedGap]) -> list[str]:
    return [f"On {gap.target}: {waivers.sentence(gap.waiver)}" for gap in group if gap.waiver]


def _explanation(gap: ListedGap) -> str | None:
    if gap.explanation is None:
        return None
    return gap.explanation.text


def _rejected(approach: RejectedApproach) -> str:
    numbers = ", ".join(str(number) for number in approach.attempts)
    return f"attempt {numbers}: {approach.summary}"
