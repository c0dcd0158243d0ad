"""From the history to a report for each target."""

from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from harness.core import events
from harness.core.attempt import Attempt
from harness.core.effective import Effective, InForce
from harness.core.events import Logged, Outcome
from harness.core.evidence import Notice
from harness.core.names import short_name
from harness.core.run import RunState, count_results, seconds_worked, tally
from harness.core.scans import ScanSummary, WholeScan
from harness.core.text import counted, listed
from harness.core.verdict import Mode
from harness.queries import runs, scans, targets
from harness.queries.attempts import (
    AttemptsByRule,
    flattened,
    latest_scanned,
    made_after,
    made_by,
    of_rule,
    on_target,
)
from harness.queries.phases import phase_times
from harness.queries.rules import (
    RuleReport,
    rule_in_run,
    rule_in_scan,
    rule_outside_run,
    rule_since_run,
    standing_of,
    suggestion_for,
)
from harness.queries.scanned import described, with_scans
from harness.queries.state import TargetState, state_of_scan, state_of_target
from harness.queries.target_report import ModeTime, Progress, TargetReport, attempts_in_run
from harness.queries.waivers import Waivers
from harness.store.history import History


class Current(Struct, frozen=True):
    """A target as it stands now."""

    report: TargetReport
    state: TargetState


def find(
    history: History, now: str, target: str | None = None, run: str | None = None, *, runs_first: bool = False
) -> list[TargetReport]:
    """Return one run as it ended, or else each target as it stands now, with its latest run or scan.

    With `runs_first`, a target that has had a run gets its latest, as it ended.
    """
    waivers = Waivers(history, now)
    if run:
        return [_as_it_ended(history, runs.find(history, run, target), waivers)]
    reports = []
    for name in targets.known(history):
        if target not in (None, name):
            continue
        if runs_first and (ids := history.runs.ids(name)):
            reports.append(_as_it_ended(history, ids[-1], waivers))
        else:
            reports.append(current(history, name, waivers).report)
    return reports


def _as_it_ended(history: History, run: str, waivers: Waivers) -> TargetReport:
    log = history.runs.events(run)
    target = log[0].target
    report = _report_of_run(history, log, on_target(history, target), waivers)
    return with_scans(history, report, scans.of_target(history, target), waivers)


def of_file(history: History, scan: WholeScan, waivers: Waivers) -> Current:
    """Return a scan that was given as a file, with what the history knows of its target."""
    target = scan.summary.target
    by_rule = on_target(history, target)
    state = state_of_scan(history, scan, scans.of_target(history, target), by_rule)
    rules = []
    for each in state.rules:
        attempts = of_rule(history, by_rule, each.rule)
        rules.append(rule_in_scan(each, attempts, attempts[-1].run if attempts else None))
    return _as_it_stands(_report_of_scan(history, scan.summary, rules), state, waivers)


def current(history: History, target: str, waivers: Waivers) -> Current:
    """The history must know the target."""
    by_rule = on_target(history, target)
    summaries = scans.of_target(history, target)
    log = next(iter(runs.latest_logs(history, target)), None)
    state = state_of_target(history, target, summaries, by_rule)
    rules = []
    if log and not _is_scanned_since(log, summaries):
        report = _report_of_run(history, log, by_rule, waivers)
        in_run = {rule.rule: rule for rule in report.rules}
        for each in state.rules:
            attempts = of_rule(history, by_rule, each.rule)
            rules.append(rule_since_run(in_run.pop(each.rule, None), each, attempts, report.run))
        report = replace(report, rules=(*rules, *in_run.values()))
    else:
        rules = [rule_outside_run(each, of_rule(history, by_rule, each.rule)) for each in state.rules]
        if summaries:
            report = _report_of_scan(history, summaries[-1], rules)
            report = _with_sources(report, summaries[-1], state)
        else:
            report = _report_without_run(target, by_rule, rules)
    return _as_it_stands(with_scans(history, report, summaries, waivers), state, waivers)


def _as_it_stands(report: TargetReport, state: TargetState, waivers: Waivers) -> Current:
    """Add each rule's labels and waiver from the scan that last had it, and count the results anew."""
    scanned = {each.rule: each.scanned for each in state.rules}
    rules = []
    for rule in report.rules:
        names: tuple[str, ...] = ()
        if found := scanned.get(rule.rule):
            rule = described(replace(rule, title=rule.title or found.title), found)
            names = found.aliases + found.references
        rules.append(replace(rule, waiver=waivers.of(report.target, rule.rule, names)))
    counts = count_results(rule.after for rule in rules)
    if state.whole_scan:  # A later scan of a few rules has a profile of its own, and leaves out all the rest.
        report = replace(report, profile=state.whole_scan.profile, tailoring=state.whole_scan.tailoring)
    drift = report.drift
    if drift and drift.latest:
        trend = (*drift.trend[:-1], replace(drift.trend[-1], counts=counts))
        drift = replace(
            drift, latest=replace(drift.latest, counts=counts, tailoring=report.tailoring), trend=trend
        )
    return Current(replace(report, rules=_with_standings(rules), after=counts, drift=drift), state)


def require(
    history: History, now: str, target: str | None, run: str | None, *, runs_first: bool = False
) -> list[TargetReport]:
    """As `find`, but there must be something to report."""
    if reports := find(history, now, target, run, runs_first=runs_first):
        return reports
    raise targets.not_found(target, targets.known(history))


def _is_scanned_since(log: list[Logged], summaries: list[ScanSummary]) -> bool:
    return bool(summaries) and summaries[-1].run is None and summaries[-1].time > log[-1].time


def _report_of_run(
    history: History, log: list[Logged], by_rule: AttemptsByRule, waivers: Waivers
) -> TargetReport:
    target = log[0].target
    run = log[0].run
    ended = log[-1].time
    state = runs.fold_log(log)
    assert state.started  # The history lists a run by its Started event.
    titles = _titles(log)
    harmless = history.runs.harmless_withdrawals(target)

    found = []
    for name in state.results:
        # An old run is reported as it was, whatever has been tried since.
        attempts = made_by(ended, of_rule(history, by_rule, name))
        rule = rule_in_run(name, attempts, run, state, ended)
        rule = replace(rule, title=titles.get(name, rule.title), waiver=waivers.of(target, name))
        if rule.after and rule.after.is_open and not rule.is_waived:
            rule = replace(rule, suggestion=suggestion_for(attempts, harmless))
        found.append(rule)
    rules = _with_standings(_with_shared_doubts(found))

    progress, summary = _progress(log[-1].event, state)
    return TargetReport(
        target=target,
        run=run,
        previous_run=runs.previous(history, target, run),
        progress=progress,
        summary=summary,
        began=log[0].time,
        ended=ended,
        resumed=tuple(logged.time for logged in log if isinstance(logged.event, events.Resumed)),
        seconds=seconds_worked(log),
        benchmark=state.started.benchmark,
        benchmark_version=state.started.benchmark_version,
        profile=state.started.profile,
        before=tally(state.before),
        after=count_results(state.results.values()),
        confirmed=state.after is not None,
        modes=_time_by_mode(attempts_in_run(rules, run)),
        phases=tuple(phase_times([log])),
        warnings=_warnings(log, flattened(by_rule)),
        rules=rules,
    )


def _report_of_scan(history: History, scan: ScanSummary, rules: list[RuleReport]) -> TargetReport:
    last_runs = history.runs.ids(scan.target)
    return TargetReport(
        target=scan.target,
        previous_run=last_runs[-1] if last_runs else None,
        progress=Progress.SCANNED,
        summary=f"These results are from {'an imported scan' if scan.file else 'a scan'}.",
        began=scan.time,
        ended=scan.time,
        benchmark=scan.benchmark,
        benchmark_version=scan.benchmark_version,
        profile=scan.profile,
        tailoring=scan.tailoring,
        before={},
        after={},
        confirmed=True,
        modes=(),
        rules=tuple(rules),
    )


def _with_sources(report: TargetReport, scan: ScanSummary, state: TargetState) -> TargetReport:
    """Say what the report has from elsewhere than its scan."""
    summary = report.summary
    tried = [each for each in state.rules if each.changed_by and each.time > scan.time]
    if tried:
        summary = f"{summary.removesuffix('.')}, and from attempts since at {counted(len(tried), 'rule')}."
    if earlier := [each.time for each in state.rules if "" < each.time < scan.time]:
        summary += f" The rules that it left out are as of earlier ones, back to {min(earlier)[:10]}."
    return replace(report, summary=summary, confirmed=not tried)


def _report_without_run(target: str, by_rule: AttemptsByRule, rules: list[RuleReport]) -> TargetReport:
    attempts = flattened(by_rule)
    scan = (latest_scanned(attempts) or attempts[0]).scan
    return TargetReport(
        target=target,
        progress=Progress.NO_RUN,
        summary="This target has had no run. Only the rules that were evaluated are known.",
        began=attempts[0].time,
        ended=attempts[-1].time,
        benchmark=scan.benchmark,
        benchmark_version=scan.benchmark_version,
        profile=scan.profile,
        before={},
        after={},
        modes=_time_by_mode(attempts),
        rules=tuple(rules),
    )


def _with_shared_doubts(rules: list[RuleReport]) -> list[RuleReport]:
    """A fix that removes what one rule checks makes its neighbours pass in the same hollow way."""
    hollow = [
        short_name(rule.rule) for rule in rules if rule.outcome is Outcome.FIXED and _may_have_removed(rule)
    ]
    if not hollow:
        return rules
    doubt = f"it passes with no fix of its own, after a doubtful fix for {listed(hollow)}"
    doubted = []
    for rule in rules:
        if rule.outcome is Outcome.CURED:
            rule = replace(rule, doubts=(*rule.doubts, doubt))
        doubted.append(rule)
    return doubted


def _may_have_removed(rule: RuleReport) -> bool:
    """A setting that is not in force says nothing of any other."""
    accepts = [attempt for attempt in rule.attempts if attempt.accepted]
    return bool(accepts and accepts[-1].doubts_given(Effective(InForce.MET)))


def _with_standings(rules: list[RuleReport]) -> tuple[RuleReport, ...]:
    """The last step, since a standing depends on all the rest."""
    return tuple(replace(rule, standing=standing_of(rule)) for rule in rules)


def _titles(log: list[Logged]) -> dict[str, str]:
    titles: dict[str, str] = {}
    for logged in log:
        if isinstance(logged.event, events.Scanned):
            titles.update(logged.event.titles)
    return titles


def _progress(last: events.Event, state: RunState) -> tuple[Progress, str]:
    """How far the run got, and a sentence that says so."""
    if state.finished:
        return Progress.FINISHED, state.finished.summary
    # Only the last event counts, since a run that was resumed has a Stopped further back.
    if isinstance(last, events.Stopped):
        cause = (last.message or last.code).rstrip(".")
        return Progress.STOPPED, f"The run broke off: {cause}. The next harness run resumes it."
    summary = "The run has not finished. If it is no longer going, the next harness run resumes it."
    return Progress.UNFINISHED, summary


def _time_by_mode(attempts: list[Attempt]) -> tuple[ModeTime, ...]:
    """The costliest first."""
    durations = defaultdict(list)
    for attempt in attempts:
        durations[attempt.mode].append(attempt.duration or 0)
    modes = []
    for mode in Mode:  # Ties keep the order of the verdict table.
        if mode in durations:
            modes.append(ModeTime(mode, len(durations[mode]), round(sum(durations[mode]), 3)))
    return tuple(sorted(modes, key=lambda spent: (-spent.seconds, -spent.attempts)))


def _warnings(log: list[Logged], attempts: list[Attempt]) -> tuple[Notice, ...]:
    warnings = []
    for logged in log:
        if isinstance(logged.event, events.Warned):
            warnings.append(Notice(logged.event.code, logged.event.message))
    if later := made_after(log[-1].time, attempts):
        unlisted = counted(len(later), "attempt")
        message = f"this report does not list {unlisted} made after the run; see harness history"
        warnings.append(Notice("later_attempts", message))
    # A resumed run gives the same warnings again.
    return tuple(dict.fromkeys(warnings))
