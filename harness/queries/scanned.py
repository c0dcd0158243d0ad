"""What whole scans add to a target's report: severities, references, explanations, tailoring and drift."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness.core.scans import ScannedRule, ScanSummary, WholeScan
from harness.queries import drift, scans
from harness.queries.drift import Drift
from harness.queries.rules import RuleReport, standing_of
from harness.queries.target_report import TargetReport
from harness.queries.waivers import Waivers
from harness.store.history import History


def with_scans(
    history: History, report: TargetReport, summaries: Sequence[ScanSummary], waivers: Waivers
) -> TargetReport:
    """`summaries` are all the target's. A report that is of no run is of the last of them."""
    own = [index for index, scan in enumerate(summaries) if scan.run == report.run]
    if not own:
        return report
    if report.run is None:
        own = own[-1:]
    first = last = scans.completed(history, summaries[: own[0] + 1])
    if len(own) > 1:
        last = scans.whole(history, summaries[own[-1]])

    found = Drift(target=report.target, latest=last.summary)
    if previous := _previous(history, report, summaries[: own[0]]):
        found = drift.between(history, previous, first, last, waivers)
    charted = [scan for scan in summaries[: own[-1]] if not scan.is_partial]
    found = replace(found, trend=drift.trend_of([*charted, last.summary]))
    rules = []
    for rule in report.rules:
        if scanned := last.rules.get(rule.rule):
            waiver = waivers.of(report.target, rule.rule, scanned.aliases + scanned.references)
            rule = described(replace(rule, waiver=waiver), scanned)
        rules.append(replace(rule, standing=standing_of(rule)))
    return replace(report, rules=tuple(rules), tailoring=last.summary.tailoring, drift=found)


def described(rule: RuleReport, scanned: ScannedRule) -> RuleReport:
    """Add the labels, and any doubt or explanation that only the scan has."""
    rule = replace(rule, severity=scanned.severity, references=scanned.references)
    if scanned.hollow and rule.after is scanned.result and not rule.doubts:
        rule = replace(rule, doubts=(scanned.hollow,))
    if rule.after and rule.after.is_open and not rule.explanation:
        return replace(rule, explanation=scanned.explanation)
    return rule


def _previous(history: History, report: TargetReport, earlier: Sequence[ScanSummary]) -> WholeScan | None:
    if earlier:
        return scans.completed(history, earlier)
    if report.previous_run is None:
        return None
    scan = scans.from_events(history, report.target, report.previous_run)
    return scan if scan.summary.final else None
