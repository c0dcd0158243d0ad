"""`report gaps`: each gap, what other targets tell of its rule, and three forms for people."""

from collections.abc import Sequence
from textwrap import indent

from msgspec.structs import asdict

from harness.core.gaps import Gap, GapStatus, RejectedApproach, gaps_of
from harness.core.names import short_name
from harness.core.text import listed, one_line
from harness.report.morning import moment
from harness.report.tables import Table, markdown_block, markdown_text
from harness.report.waivers import Waived, Waivers
from harness.store.history import History

_NONE = "No scanner gaps."


class ListedGap(Gap, frozen=True):
    waiver: Waived | None
    open_on: tuple[str, ...]
    """Every target on which the rule has an open gap."""
    accepted_on: tuple[str, ...]
    """The other targets, on which a fix for the rule was accepted: the place to look for a way out."""


def find(history: History, now: str, target: str | None, *, resolved: bool) -> list[ListedGap]:
    waivers = Waivers(history, now)
    found = [gap for trail in history.attempts_by_rule_with_gaps() for gap in gaps_of(trail)]
    fixed = [
        (fixed_on, rule)
        for rule in {gap.rule for gap in found}
        for fixed_on in history.targets_fixed(history.rules.lookup(rule))
    ]
    gaps = across_targets([(gap, waivers.of(gap.target, gap.rule)) for gap in found], fixed)
    return sorted(
        (gap for gap in gaps if target in (None, gap.target) and (resolved or gap.status is GapStatus.OPEN)),
        key=lambda gap: (gap.status, gap.target, gap.detected_at),
    )


def across_targets(
    gaps: Sequence[tuple[Gap, Waived | None]], fixed: Sequence[tuple[str, str]]
) -> list[ListedGap]:
    """`fixed` has the target and rule of each accepted fix."""

    def listing(gap: Gap, waiver: Waived | None) -> ListedGap:
        stuck = {
            other.target for other, _ in gaps if other.rule == gap.rule and other.status is GapStatus.OPEN
        }
        free = {target for target, rule in fixed if rule == gap.rule} - stuck
        return ListedGap(
            **asdict(gap), waiver=waiver, open_on=tuple(sorted(stuck)), accepted_on=tuple(sorted(free))
        )

    return [listing(*pair) for pair in gaps]


def rolled_up(gaps: Sequence[ListedGap]) -> Table:
    """One row for each rule, the most widespread first."""
    rules = sorted({gap.rule: gap for gap in gaps}.values(), key=lambda gap: -len(gap.open_on))
    return Table(
        ("Gap in rule", "Targets", "Open on", "Accepted on"),
        [
            (
                short_name(gap.rule),
                len(gap.open_on),
                listed([*gap.open_on]) or None,
                listed([*gap.accepted_on]) or None,
            )
            for gap in rules
        ],
    )


def as_text(gaps: Sequence[ListedGap]) -> str:
    if not gaps:
        return _NONE
    blocks = [table.as_text() for table in _tables(gaps)]
    for alike in _alike(gaps):
        gap = alike[0]
        body = [*map(one_line, _waivers(alike)), "Rejected:"]
        body += [f"  {one_line(_rejected(approach))}" for approach in gap.approaches]
        body += [gap.explanation.text] if gap.explanation else []
        blocks.append(one_line(_heading(alike)) + "\n" + indent("\n".join(body), "  "))
    return "\n\n".join(blocks)


def as_markdown(gaps: Sequence[ListedGap]) -> str:
    blocks = ["# Scanner gaps", *([table.as_markdown() for table in _tables(gaps)] if gaps else [_NONE])]
    for alike in _alike(gaps):
        gap = alike[0]
        blocks += [f"## {markdown_text(_heading(alike))}", *map(markdown_text, _waivers(alike))]
        blocks.append("\n".join(f"- {markdown_text(_rejected(approach))}" for approach in gap.approaches))
        blocks += [markdown_block(gap.explanation.text)] if gap.explanation else []
    return "\n\n".join(blocks)


def as_csv(gaps: Sequence[ListedGap]) -> str:
    fields = (
        "target",
        "rule",
        "status",
        "attempts",
        "distinct_approaches",
        "title",
        "detected_at",
        "last_attempt_at",
    )
    rows = [
        [
            *(getattr(gap, name) for name in fields),
            "\n".join(map(_rejected, gap.approaches)),
            gap.explanation.text if gap.explanation else None,
            gap.waiver.sentence if gap.waiver else None,
            "\n".join(gap.open_on),
            "\n".join(gap.accepted_on),
        ]
        for gap in gaps
    ]
    return Table((*fields, "approaches", "explanation", "waiver", "open_on", "accepted_on"), rows).as_csv()


def _tables(gaps: Sequence[ListedGap]) -> list[Table]:
    several = len({target for gap in gaps for target in (gap.target, *gap.open_on, *gap.accepted_on)}) > 1
    return [rolled_up(gaps), _overview(gaps)] if several else [_overview(gaps)]


def _overview(gaps: Sequence[ListedGap]) -> Table:
    return Table(
        ("Target", "Rule", "Status", "Attempts", "Approaches", "Since (UTC)"),
        [
            (
                gap.target,
                short_name(gap.rule),
                f"{gap.status}, {gap.waiver.label}" if gap.waiver else gap.status,
                gap.attempts,
                gap.distinct_approaches,
                moment(gap.detected_at),
            )
            for gap in gaps
        ],
    )


def _alike(gaps: Sequence[ListedGap]) -> list[list[ListedGap]]:
    """Group the gaps that would read the same, so that a fleet's common gap is told once."""
    groups: dict[object, list[ListedGap]] = {}
    for gap in gaps:
        reading = (gap.rule, gap.status, gap.approaches, gap.explanation and gap.explanation.text)
        groups.setdefault(reading, []).append(gap)
    return list(groups.values())


def _heading(alike: Sequence[ListedGap]) -> str:
    gap, targets = alike[0], ", ".join(gap.target for gap in alike)
    return f"{short_name(gap.rule)} on {targets}" + (f": {gap.title}" if gap.title else "")


def _waivers(alike: Sequence[ListedGap]) -> list[str]:
    return [f"On {gap.target}: {gap.waiver.sentence}" for gap in alike if gap.waiver]


def _rejected(approach: RejectedApproach) -> str:
    return f"attempt {', '.join(map(str, approach.attempts))}: {approach.summary}"
