"""What whole scans add to a target's report: severities, references, explanations, tailoring and drift."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness.core.run import count_results
from harness.core.scans import ScannedRule, ScanSummary, WholeScan
from harness.queries import drift, runs
from harness.queries.drift import Drift
from harness.queries.rules import RuleReport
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
    first = last = history.scans.whole(summaries[own[0]])
    if len(own) > 1:
        last = history.scans.whole(summaries[own[-1]])

    found = Drift(target=report.target, latest=last.summary)
    if previous := _previous(history, report, summaries[: own[0]]):
        found = drift.between(history, previous, first, last, waivers)
    found = replace(found, trend=drift.trend_of(summaries[: own[-1] + 1]))
    rules = tuple(_described(rule, last.rules.get(rule.rule)) for rule in report.rules)
    return replace(report, rules=rules, tailoring=last.summary.tailoring, drift=found)


def _described(rule: RuleReport, scanned: ScannedRule | None) -> RuleReport:
    if scanned is None:
        return rule
    rule = replace(rule, severity=scanned.severity, references=scanned.references)
    if rule.after and rule.after.is_open and not rule.explanation:
        return replace(rule, explanation=scanned.explanation)
    return rule


def _previous(history: History, report: TargetReport, earlier: Sequence[ScanSummary]) -> WholeScan | None:
    if earlier:
        return history.scans.whole(earlier[-1])
    if report.previous_run:
        return _from_events(history, report.target, report.previous_run)
    return None


def _from_events(history: History, target: str, run: str) -> WholeScan | None:
    """A run of release 0.1.0 kept its results, and no file."""
    log = history.runs.events(run)
    state = runs.fold_log(log)
    if state.started is None or state.after is None:
        return None
    summary = ScanSummary(
        target=target,
        time=log[-1].time,
        digest="",
        run=run,
        final=True,
        benchmark=state.started.benchmark,
        benchmark_version=state.started.benchmark_version,
        profile=state.started.profile,
        counts=count_results(state.after.results.values()),
    )
    rules = {}
    for id_, result in state.after.results.items():
        rules[id_] = ScannedRule(rule=id_, result=result, title=state.after.titles.get(id_, ""))
    return WholeScan(summary, rules)
