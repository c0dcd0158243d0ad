"""From the history to a report for each target."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise

from msgspec.structs import replace

from harness.core import events, run
from harness.core.attempt import Attempt
from harness.core.events import Logged, Outcome
from harness.core.evidence import Notice, Result
from harness.core.names import short_name
from harness.core.text import counted, listed
from harness.core.verdict import Mode, Verdict
from harness.errors import HarnessError
from harness.report import trails
from harness.report.morning import ModeTime, Progress, RuleReport, TargetReport, standing_of
from harness.report.waivers import Waivers
from harness.store.history import History


def gather(
    history: History, now: str, target: str | None = None, run_id: str | None = None
) -> list[TargetReport]:
    """One run, or else each target's latest. A target that has had none is told from its attempts."""
    logs = (
        [history.runs.events(run_named(history, target, run_id))] if run_id else latest_logs(history, target)
    )
    if run_id:
        target = logs[0][0].target
    by_target, waivers = trails.by_target(history, target), Waivers(history, now)
    reports = [_of_run(history, log, by_target.pop(log[0].target, {}), waivers) for log in logs]
    reports += [_of_attempts(name, found, waivers) for name, found in by_target.items()]
    return sorted(reports, key=lambda report: report.target)


def require(history: History, now: str, target: str | None, run_id: str | None) -> list[TargetReport]:
    """As `gather`, but there must be something to report."""
    if reports := gather(history, now, target, run_id):
        return reports
    if known := targets(history):
        raise HarnessError("target_unknown", no_such_target(target, known))
    raise HarnessError(
        "history_empty", "the history is empty; check --db, or start with harness run or evaluate"
    )


def no_such_target(target: str | None, known: list[str]) -> str:
    return f"the history has no target {target}; it has {listed(known, 20)}"


def targets(history: History) -> list[str]:
    return sorted({log[0].target for log in latest_logs(history)}.union(history.targets()))


def latest_logs(history: History, target: str | None = None) -> list[list[Logged]]:
    """The events of each target's latest run."""
    logs, left = [], history.runs.ids(target)
    while left:
        logs.append(history.runs.events(left[-1]))
        done = set(history.runs.ids(logs[-1][0].target))
        left = [id_ for id_ in left if id_ not in done]
    return logs


def run_named(history: History, target: str | None, start: str) -> str:
    fitting = history.runs.named(start, target)[::-1]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise HarnessError("run_ambiguous", f"{start} starts the ids of several runs: {listed(fitting)}")
    ids = history.runs.ids(target)[::-1]
    where = f"on target {target}" if target else "in the history"
    raise HarnessError(
        "run_not_found", f"no run {start} {where}" + (f"; latest first: {listed(ids)}" if ids else "")
    )


def _of_run(history: History, log: Sequence[Logged], found: trails.Trails, waivers: Waivers) -> TargetReport:
    target, id_, ended = log[0].target, log[0].run, log[-1].time
    state, results = run.fold(logged.event for logged in log), _results(log)
    titles = {
        rule: title
        for logged in log
        if isinstance(logged.event, events.Scanned)
        for rule, title in logged.event.titles.items()
    }
    rules = []
    for rule, after in results.items():
        trail = found.get(history.rules.lookup(rule).id, ())
        told = trails.report_of(rule, [attempt for attempt in trail if attempt.time <= ended], after, id_)
        told = replace(told, title=titles.get(rule, told.title), waiver=waivers.of(target, rule))
        rules.append(_with_ending(told, state))
    placed, ids = _placed(_with_shared_doubts(rules)), history.runs.ids(target)
    progress, summary = _progress(log, state)
    assert state.started
    return TargetReport(
        target=target,
        run=id_,
        previous_run=ids[ids.index(id_) - 1] if ids[0] != id_ else None,
        progress=progress,
        summary=summary,
        began=log[0].time,
        ended=ended,
        resumed=tuple(logged.time for logged in log if isinstance(logged.event, events.Resumed)),
        seconds=_seconds_worked(log),
        benchmark=state.started.benchmark,
        benchmark_version=state.started.benchmark_version,
        profile=state.started.profile,
        before=run.tally(state.before),
        after=_tally(placed),
        confirmed=state.after is not None,
        modes=_modes([attempt for rule in placed for attempt in rule.attempts if attempt.run == id_]),
        warnings=_warnings(log, found),
        rules=placed,
    )


def _of_attempts(target: str, found: trails.Trails, waivers: Waivers) -> TargetReport:
    attempts = sorted(
        (attempt for trail in found.values() for attempt in trail), key=lambda attempt: attempt.time
    )
    scan = next((attempt for attempt in reversed(attempts) if attempt.scan.result), attempts[0]).scan
    rules = _placed(
        replace(trails.report_of(rule, trail, trails.result_of(trail), None), waiver=waivers.of(target, rule))
        for rule, trail in found.items()
    )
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
        after=_tally(rules),
        modes=_modes(attempts),
        rules=rules,
    )


def _results(log: Sequence[Logged]) -> dict[str, Result | None]:
    """Each rule's last known result: that of a scan, and what the run did since."""
    results: dict[str, Result | None] = {}
    for logged in log:
        match logged.event:
            case events.Scanned(scanned):
                results.update(scanned)
            case events.Judged(rule=rule, verdict=Verdict.ACCEPT):
                results[rule] = Result.PASS
            case events.RuleEnded(rule, Outcome.CURED):
                results[rule] = None
            case events.RuleBegun(rule) | events.Withdrawn(rule=rule) if (
                results.get(rule) is not Result.ERROR
            ):
                results[rule] = Result.FAIL
    return results


def _with_ending(rule: RuleReport, state: run.RunState) -> RuleReport:
    """Add what the run itself says of a rule."""
    before = state.before.results.get(rule.rule) if state.before else None
    decisions = tuple(decided for decided in state.decisions if decided.rule == rule.rule)
    rule = replace(rule, before=before, decisions=decisions)
    ended, passes = state.ended.get(rule.rule), rule.after is not None and rule.after.passing
    if passes and (ended.outcome is not Outcome.FIXED if ended else before and before.failing):
        return replace(rule, outcome=Outcome.CURED, reason="it passes with no fix of its own")
    if ended is None:
        return rule
    return replace(
        rule, outcome=ended.outcome, reason=ended.reason, explanation=ended.explanation or rule.explanation
    )


def _with_shared_doubts(rules: Sequence[RuleReport]) -> list[RuleReport]:
    """A fix that removes what one rule checks makes its neighbours pass in the same hollow way."""
    hollow = [rule.rule for rule in rules if rule.doubts and rule.outcome is Outcome.FIXED]
    doubt = (
        f"it passes with no fix of its own, after a doubtful fix for {listed(list(map(short_name, hollow)))}"
    )
    return [
        replace(rule, doubts=(*rule.doubts, doubt)) if hollow and rule.outcome is Outcome.CURED else rule
        for rule in rules
    ]


def _placed(rules: Iterable[RuleReport]) -> tuple[RuleReport, ...]:
    return tuple(replace(rule, standing=standing_of(rule)) for rule in rules)


def _progress(log: Sequence[Logged], state: run.RunState) -> tuple[Progress, str]:
    if state.finished:
        return Progress.FINISHED, state.finished.summary
    if isinstance(last := log[-1].event, events.Stopped):
        cause = (last.message or last.code).rstrip(".")
        return Progress.STOPPED, f"The run broke off: {cause}. The next harness run resumes it."
    return (
        Progress.UNFINISHED,
        "The run has not finished. If it is no longer going, the next harness run resumes it.",
    )


def _seconds_worked(log: Sequence[Logged]) -> float:
    steps = (
        datetime.fromisoformat(later.time) - datetime.fromisoformat(earlier.time)
        for earlier, later in pairwise(log)
        if not isinstance(later.event, events.Resumed)
    )
    return round(sum(step.total_seconds() for step in steps), 3)


def _tally(rules: Iterable[RuleReport]) -> dict[Result, int]:
    counts = Counter(rule.after for rule in rules)
    return {result: counts[result] for result in Result if counts[result]}


def _modes(attempts: Sequence[Attempt]) -> tuple[ModeTime, ...]:
    spent = {mode: [attempt.duration or 0 for attempt in attempts if attempt.mode is mode] for mode in Mode}
    modes = [ModeTime(mode, len(each), round(sum(each), 3)) for mode, each in spent.items() if each]
    return tuple(sorted(modes, key=lambda mode: (-mode.seconds, -mode.attempts)))


def _warnings(log: Sequence[Logged], found: trails.Trails) -> tuple[Notice, ...]:
    warnings = [
        Notice(logged.event.code, logged.event.message)
        for logged in log
        if isinstance(logged.event, events.Warned)
    ]
    if later := sum(attempt.time > log[-1].time for trail in found.values() for attempt in trail):
        message = (
            f"this report leaves out {counted(later, 'attempt')} made after the run; see harness history"
        )
        warnings.append(Notice("later_attempts", message))
    return tuple(dict.fromkeys(warnings))
