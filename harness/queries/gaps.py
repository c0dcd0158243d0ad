"""Scanner gaps, each with what other targets show of its rule."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import asdict, replace

from harness.core.events import Outcome
from harness.core.gaps import Gap, GapStatus, gaps_of
from harness.queries import scans
from harness.queries.target_report import TargetReport
from harness.queries.waivers import ListedWaiver, Waivers
from harness.store.history import History


class ListedGap(Gap, frozen=True, kw_only=True):
    """The fields are a gap's keys in `harness report gaps --json`."""

    severity: str = "unknown"
    references: tuple[str, ...] = ()
    """Both are from the target's latest whole scan."""
    waiver: ListedWaiver | None
    open_on: tuple[str, ...]
    """Every target on which the rule has an open gap."""
    accepted_on: tuple[str, ...]
    """The other targets, on which a fix for the rule was accepted: the place to look for a way out."""


def find(history: History, now: str, target: str | None, *, resolved: bool) -> list[ListedGap]:
    """The open gaps of one target or of all, and with `resolved` the others too."""
    waivers = Waivers(history, now)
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


def _with_labels(history: History, gaps: Sequence[ListedGap]) -> list[ListedGap]:
    latest = {target: scans.latest(history, target) for target in {gap.target for gap in gaps}}
    labelled = []
    for gap in gaps:
        scan = latest[gap.target]
        if scan and (rule := scan.rules.get(gap.rule)):
            gap = replace(gap, severity=rule.severity, references=rule.references)
        labelled.append(gap)
    return labelled


def in_reports(reports: Sequence[TargetReport]) -> list[ListedGap]:
    """The open gaps of these reports, held against the fixes in them and no others."""
    gaps = []
    fixed_on: dict[str, set[str]] = defaultdict(set)
    for report in reports:
        for rule in report.rules:
            if rule.gap:
                gaps.append((rule.gap, rule.waiver))
            if rule.outcome is Outcome.FIXED and not rule.doubts:
                fixed_on[rule.rule].add(report.target)
    return _across_targets(gaps, fixed_on)


def _across_targets(
    gaps: Sequence[tuple[Gap, ListedWaiver | None]], fixed_on: Mapping[str, set[str]]
) -> list[ListedGap]:
    """`fixed_on` has, for each rule, the targets that accepted a fix for it."""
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
