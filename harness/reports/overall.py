"""A target's report from its first scan on, for an assessor. Other reports cover one run or one scan."""

from collections.abc import Collection

from msgspec.structs import replace

from harness.core.attempt import Attempts
from harness.core.events import Outcome
from harness.core.masking import masked
from harness.core.scans import Aspect, ScanRecord, aspects_changed
from harness.core.text import join_items
from harness.reports import lookup, scans
from harness.reports.rules import RuleReport, standing_of
from harness.reports.target import TargetReport
from harness.reports.text import to_minute
from harness.store.history import History


def since_first_scan(history: History, report: TargetReport) -> TargetReport:
    """Return a target's current report, with its first scan as `before` and the attempts of all its runs."""
    first = _first_scan(history, report.target)
    if first is None or _begins_with(report, first):
        return report
    by_rule = lookup.attempts_by_rule(history, report.target)
    cured: set[str] = set()
    for run in lookup.runs_with_fixes(history, report.target):
        outcomes = lookup.run_state(history, run).outcomes
        cured.update(rule for rule, outcome in outcomes.items() if outcome is Outcome.CURED)

    rules = [
        _with_earlier_runs(rule, lookup.attempts_of_rule(history, by_rule, rule.rule), cured)
        for rule in report.rules
    ]
    return replace(
        report,
        summary=f"{report.summary} {_describe_first(report, first)}",
        before=first.summary.counts,
        rules=tuple(rules),
    )


def _first_scan(history: History, target: str) -> ScanRecord | None:
    """Return the earliest scan of a whole profile. An old history has a run's scans only as events."""
    whole = [scan for scan in scans.summaries_of(history, target) if not scan.is_partial]
    found = [scans.load(history, scan) for scan in whole[:1]]
    for run in history.runs.ids(target)[:1]:
        if not any(scan.run == run for scan in whole):
            found.append(scans.from_events(history, target, run, first=True))
    return min(found, key=lambda scan: scan.summary.time, default=None)


def _begins_with(report: TargetReport, first: ScanRecord) -> bool:
    if report.run:
        return first.summary.run == report.run
    return report.scan is not None and report.scan.digest == first.summary.digest and report.confirmed


def _with_earlier_runs(rule: RuleReport, attempts: Attempts, cured: Collection[str]) -> RuleReport:
    outcome = rule.outcome
    if outcome is None and rule.after and rule.after.passing:
        if any(attempt.accepted for attempt in attempts):
            outcome = Outcome.FIXED
        elif rule.rule in cured:
            outcome = Outcome.CURED
    rule = replace(rule, outcome=outcome, attempts=tuple(map(masked, attempts)))
    return replace(rule, standing=standing_of(rule))


def _describe_first(report: TargetReport, first: ScanRecord) -> str:
    sentence = f"“Before” is the target's first scan, of {to_minute(first.summary.time)} UTC"
    changed = aspects_changed(first.summary, report.scan) if report.scan else ()
    if others := [str(aspect) for aspect in changed if aspect not in (Aspect.SCANNER, Aspect.HOSTNAME)]:
        return f"{sentence}, which had another {join_items(others, last='and')}."
    return f"{sentence}."
