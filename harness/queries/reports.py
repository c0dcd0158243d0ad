"""From the history to a report for each target."""

from collections import defaultdict

from msgspec.structs import replace

from harness.core import events, outcomes
from harness.core.attempt import Attempt, Attempts
from harness.core.effective import Effective, InForce
from harness.core.events import Logged, Outcome
from harness.core.evidence import AfterBoot, Notice
from harness.core.names import short_name
from harness.core.run import RunState, count_results, seconds_worked, tally
from harness.core.scans import ScannedRule, ScanSummary, WholeScan
from harness.core.text import counted, listed
from harness.core.verdict import Mode
from harness.errors import HarnessError
from harness.queries import runs, scans, targets
from harness.queries.attempts import (
    AttemptsByRule,
    by_target,
    flattened,
    latest_scanned,
    made_after,
    made_by,
    of_rule,
)
from harness.queries.phases import phase_times
from harness.queries.rules import (
    RuleReport,
    doubts_of_pass,
    from_attempts,
    result_after,
    standing_of,
    suggestion_for,
)
from harness.queries.scanned import with_scans
from harness.queries.target_report import ModeTime, Progress, TargetReport, attempts_in_run
from harness.queries.waivers import Waivers
from harness.store.history import History


def find(
    history: History, now: str, target: str | None = None, run: str | None = None, *, runs_first: bool = False
) -> list[TargetReport]:
    """Of one run, or else of the latest that is known of each target: a run, an imported scan, or attempts.

    With `runs_first`, a scan that was imported since a run does not take its place.
    """
    if run:
        log = history.runs.events(runs.find(history, run, target))
        target = log[0].target
        logs = {target: log}
    else:
        logs = {log[0].target: log for log in runs.latest_logs(history, target)}

    waivers = Waivers(history, now)
    attempts = by_target(history, target)
    scanned = [name for name in history.scans.targets() if target in (None, name)]
    reports = []
    for name in sorted({*logs, *attempts, *scanned}):
        by_rule = attempts.get(name, {})
        summaries = scans.of_target(history, name)
        imported = _imported_since(logs.get(name), summaries)
        if name in logs and (run or runs_first or not imported):
            report = _report_of_run(history, logs[name], by_rule, waivers)
        elif imported:
            report = _report_of_scan(history, scans.completed(history, summaries), by_rule, waivers)
        else:
            report = _report_without_run(name, by_rule, waivers)
        reports.append(with_scans(history, report, summaries, waivers))
    return reports


def require(
    history: History, now: str, target: str | None, run: str | None, *, runs_first: bool = False
) -> list[TargetReport]:
    """As `find`, but there must be something to report."""
    if reports := find(history, now, target, run, runs_first=runs_first):
        return reports
    if known := targets.known(history):
        raise HarnessError("target_unknown", targets.unknown_message(target, known))
    raise HarnessError(
        "history_empty", "the history is empty; check --db, or start with harness run, import or evaluate"
    )


def _imported_since(log: list[Logged] | None, summaries: list[ScanSummary]) -> ScanSummary | None:
    """The latest scan, if it was imported and is later than the run."""
    if not summaries or summaries[-1].run:
        return None
    if log and summaries[-1].time <= log[-1].time:
        return None
    return summaries[-1]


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
        rule = _rule_in_run(name, attempts, run, state, ended)
        rule = replace(rule, title=titles.get(name, rule.title), waiver=waivers.of(target, name))
        if rule.after and rule.after.failing and not rule.is_waived:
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


def _report_of_scan(
    history: History, scan: WholeScan, by_rule: AttemptsByRule, waivers: Waivers
) -> TargetReport:
    summary = scan.summary
    rules = []
    evaluated_since = []
    for name, scanned in scan.rules.items():
        attempts = of_rule(history, by_rule, name)
        if made_after(summary.time, attempts):
            evaluated_since.append(name)
            rule = _rule_without_run(name, attempts)
            rule = replace(rule, after=rule.after or scanned.result)
        else:
            rule = _rule_in_scan(scanned, attempts, summary.time)
        waiver = waivers.of(summary.target, name, scanned.aliases)
        rules.append(replace(rule, title=scanned.title or rule.title, waiver=waiver))
    in_scan = {history.rules.lookup(name).id for name in scan.rules}
    for name, attempts in by_rule.items():
        if name not in in_scan and made_after(summary.time, attempts):
            evaluated_since.append(name)
            rules.append(replace(_rule_without_run(name, attempts), waiver=waivers.of(summary.target, name)))

    sentence = "These results are from an imported scan."
    if evaluated_since:
        tried = counted(len(evaluated_since), "rule")
        sentence = f"These results are from an imported scan, and from attempts since at {tried}."
    if summary.completed_from:
        sentence += (
            f" The rules that it left out are as of earlier ones, back to {summary.completed_from[:10]}."
        )
    last_runs = history.runs.ids(summary.target)
    return TargetReport(
        target=summary.target,
        previous_run=last_runs[-1] if last_runs else None,
        progress=Progress.SCANNED,
        summary=sentence,
        began=summary.time,
        ended=summary.time,
        benchmark=summary.benchmark,
        benchmark_version=summary.benchmark_version,
        profile=summary.profile,
        before={},
        after=count_results(rule.after for rule in rules),
        confirmed=not evaluated_since,
        modes=(),
        rules=_with_standings(rules),
    )


def _rule_in_scan(scanned: ScannedRule, attempts: Attempts, time: str) -> RuleReport:
    """The attempts are older than the scan. A gap or a doubt of theirs still holds, and no explanation."""
    rule = from_attempts(scanned.rule, attempts, scanned.result, run=None)
    if scanned.result.passing:
        rule = replace(rule, doubts=doubts_of_pass(attempts, None, since=time))
    if scanned.override and not scanned.result.failing:
        rule = replace(rule, doubts=(*rule.doubts, f"the scanner did not pass it: {scanned.override}"))
    return replace(rule, explanation=scanned.explanation)


def _report_without_run(target: str, by_rule: AttemptsByRule, waivers: Waivers) -> TargetReport:
    rules = []
    for name, attempts in by_rule.items():
        rules.append(replace(_rule_without_run(name, attempts), waiver=waivers.of(target, name)))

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
        after=count_results(rule.after for rule in rules),
        modes=_time_by_mode(attempts),
        rules=_with_standings(rules),
    )


def _rule_in_run(name: str, attempts: Attempts, run: str, state: RunState, ended: str) -> RuleReport:
    rule = from_attempts(name, attempts, state.results[name], run)
    decisions = tuple(decided for decided in state.decisions if decided.rule == name)
    rule = replace(
        rule, before=state.result_before(name), decisions=decisions, after_boot=state.after_boot.get(name)
    )
    declines = tuple(declined for declined in state.declines if declined.rule == name)
    rule = replace(rule, effective=state.in_force(name), declines=declines)
    if (rule.after and rule.after.passing) or rule.after_boot is AfterBoot.RIGHT_ON_DISK:
        rule = replace(rule, doubts=doubts_of_pass(attempts, rule.effective, since=ended))
    ending = state.ending_of(name)
    if ending is None:
        return rule
    return _with_ending(rule, ending)


def _rule_without_run(name: str, attempts: Attempts) -> RuleReport:
    rule = from_attempts(name, attempts, result_after(attempts), run=None)
    after_boot = attempts[-1].scan.after_boot
    right_but_reverted = after_boot is AfterBoot.RIGHT_ON_DISK and not attempts[-1].accepted
    if not right_but_reverted:
        rule = replace(rule, after_boot=after_boot)
    ending = outcomes.outside_run(attempts[-1])
    if ending is None:
        return replace(rule, reason=attempts[-1].reason)
    return _with_ending(rule, ending)


def _with_ending(rule: RuleReport, ending: events.RuleEnded) -> RuleReport:
    # The loop explains a rule that no worker had a fix for, of which there is no attempt to ask.
    explanation = ending.explanation or rule.explanation
    rule = replace(rule, outcome=ending.outcome, reason=ending.reason, explanation=explanation)
    if ending.conflicts_with:
        return replace(rule, needs_person=ending.reason, conflicts_with=ending.conflicts_with)
    questions = [declined.reason for declined in rule.declines if declined.needs_person]
    if questions and (rule.doubts or (rule.after and rule.after.failing)):
        return replace(rule, needs_person=questions[-1])
    return rule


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
        left_out = counted(len(later), "attempt")
        message = f"this report leaves out {left_out} made after the run; see harness history"
        warnings.append(Notice("later_attempts", message))
    # A resumed run gives the same warnings again.
    return tuple(dict.fromkeys(warnings))
