"""A target's rules as one results file has them, with what the history adds."""

from msgspec.structs import replace

from harness import explain
from harness.core.attempt import Attempts
from harness.core.evidence import Result
from harness.core.scans import ScanSummary
from harness.core.secrets import mask
from harness.queries.attempts import of_rule, on_target
from harness.queries.rules import RuleReport, from_attempts
from harness.queries.target_report import Progress, TargetReport
from harness.queries.waivers import Waivers
from harness.scap.results import Results, read_results
from harness.scap.rule_results import RuleResult
from harness.store.history import History


def rules_in(
    history: History, now: str, target: str, results: Results, report: TargetReport | None
) -> list[RuleReport]:
    """The results decide how each rule stands. The history adds attempts, outcomes and waivers."""
    by_rule = on_target(history, target)
    waivers = Waivers(history, now)
    reported = {}
    if report:
        reported = {rule.rule: rule for rule in report.rules}

    rules = []
    for name, scanned in results.rules.items():
        if scanned.result is Result.NOT_SELECTED:
            continue
        rule = reported.get(name)
        # An outcome would mislead beside a result other than the one that the run left.
        if rule is None or rule.after is not scanned.result:
            rule = _without_outcome(name, of_rule(history, by_rule, name), scanned.result)
        waiver = waivers.of(target, name, scanned.aliases + scanned.references)
        rules.append(replace(_with_scan(rule, results, scanned), waiver=waiver))
    return rules


def scan_behind(report: TargetReport) -> ScanSummary | None:
    """The latest whole scan that went into a report."""
    if report.drift is None:
        return None
    return report.drift.latest


def imported_results(history: History, report: TargetReport) -> Results | None:
    """The file of a report that is of an imported scan and nothing else."""
    scan = scan_behind(report)
    if scan is None or scan.completed_from or report.progress is not Progress.SCANNED or not report.confirmed:
        return None
    return read_results(history.scans.packed_file(scan), scan.host or "")


def _without_outcome(name: str, attempts: Attempts, result: Result) -> RuleReport:
    latest_run = attempts[-1].run if attempts else None
    return from_attempts(name, attempts, result, latest_run)


def _with_scan(rule: RuleReport, results: Results, scanned: RuleResult) -> RuleReport:
    """Only a scan has the evidence for a rule that was never attempted."""
    doubts = list(rule.doubts)
    if scanned.override:
        override = mask(scanned.override)
        if not any(override in doubt for doubt in doubts):
            doubts.append(f"this is not the scanner's finding: {override}")
    if hollow := explain.hollow_pass(results, scanned):
        doubts.append(hollow)

    explanation = explain.explain(results, scanned)
    return replace(
        rule,
        title=scanned.title or rule.title,
        severity=scanned.severity,
        references=scanned.references,
        explanation=explanation.text if explanation else None,
        # The accepted attempt may have had the very same doubt.
        doubts=tuple(dict.fromkeys(doubts)),
    )
