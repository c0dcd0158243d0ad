"""Build a `TargetReport` from the history: of one run, of a results file, or of a target as it is now."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness.config import Config
from harness.core import events
from harness.core.attempt import Attempt
from harness.core.effective import Effective, InForce
from harness.core.events import Logged, Outcome
from harness.core.evidence import Notice
from harness.core.names import short_name
from harness.core.run import RunState, count_results, seconds_worked, tally, time_begun
from harness.core.scans import ScannedRule, ScanRecord, ScanSummary
from harness.core.text import join_items, pluralize
from harness.core.verdict import Mode
from harness.reports import drift, lookup, scans
from harness.reports.attestations import with_attestations
from harness.reports.drift import Drift
from harness.reports.lookup import (
    AttemptsByRule,
    all_attempts,
    attempts_by_rule,
    attempts_of_rule,
    latest_scanned,
)
from harness.reports.phases import phase_times
from harness.reports.rules import (
    RuleReport,
    rule_in_run,
    rule_in_scan,
    rule_outside_run,
    rule_since_run,
    standing_of,
    suggestion_for,
)
from harness.reports.state import TargetState, state_of_scan, state_of_target
from harness.reports.target import ModeTime, Progress, TargetReport, attempts_in_run
from harness.reports.waivers import Waivers
from harness.store.history import History


class CurrentReport(Struct, frozen=True):
    """A target's report as it stands now, and the state that it was made from."""

    report: TargetReport
    state: TargetState


def find(
    history: History,
    config: Config,
    now: str,
    target: str | None = None,
    run: str | None = None,
    *,
    runs_first: bool = False,
) -> list[TargetReport]:
    """Return the report of one run as it ended, or else of each target as it stands now.

    With `runs_first`, a target that has had a run gets the report of its latest, as it ended.
    An empty history is no error, but a target that it lacks is: the name is probably mistyped.
    """
    waivers = Waivers(history, config, now)
    if run:
        return [of_run(history, lookup.find_run(history, run, target), waivers)]
    known = lookup.known_targets(history)
    if target and target not in known:
        raise lookup.target_not_found(target, known)
    reports = []
    for name in known:
        if target not in (None, name):
            continue
        if runs_first and (ids := history.runs.ids(name)):
            reports.append(of_run(history, ids[-1], waivers))
        else:
            reports.append(current(history, name, waivers).report)
    return reports


def require(
    history: History, config: Config, now: str, target: str | None, run: str | None
) -> list[TargetReport]:
    """Return the reports that `find` does, and raise if there is none."""
    if reports := find(history, config, now, target, run):
        return reports
    raise lookup.target_not_found(target, lookup.known_targets(history))


def of_run(history: History, run: str, waivers: Waivers) -> TargetReport:
    """Return the report of a run as it ended."""
    log = history.runs.events(run)
    target = log[0].target
    report = _report_of_run(history, log, attempts_by_rule(history, target), waivers)
    report, scanned = _with_drift(history, report, scans.summaries_of(history, target), waivers)
    return with_attestations(history, _with_rule_details(report, scanned, waivers), scanned, waivers)


def of_file(history: History, scan: ScanRecord, waivers: Waivers) -> CurrentReport:
    """Return the report of a scan that was given as a file, with what the history knows of its target."""
    by_rule = attempts_by_rule(history, scan.summary.target)
    state = state_of_scan(history, scan, by_rule)
    rules = []
    for rule_state in state.rules:
        attempts = attempts_of_rule(history, by_rule, rule_state.rule)
        rules.append(rule_in_scan(rule_state, attempts, attempts[-1].run if attempts else None))
    return _with_state(history, _report_of_scan(history, scan.summary, rules), state, {}, waivers)


def current(history: History, target: str, waivers: Waivers) -> CurrentReport:
    """Return the report of a target as it stands now. The history must know the target."""
    by_rule = attempts_by_rule(history, target)
    summaries = scans.summaries_of(history, target)
    log = lookup.latest_log(history, target)
    state = state_of_target(history, target, by_rule)
    rules = []
    if log and not _is_scanned_since(log, summaries):
        report = _report_of_run(history, log, by_rule, waivers)
        in_run = {rule.rule: rule for rule in report.rules}
        for each in state.rules:
            attempts = attempts_of_rule(history, by_rule, each.rule)
            rules.append(rule_since_run(in_run.pop(each.rule, None), each, attempts, report.run))
        report = replace(report, rules=(*rules, *in_run.values()))
    else:
        rules = [
            rule_outside_run(each, attempts_of_rule(history, by_rule, each.rule)) for each in state.rules
        ]
        if summaries:
            report = _report_of_scan(history, summaries[-1], rules)
            report = _with_sources(report, summaries[-1], state)
        else:
            report = _report_without_run(target, by_rule, rules)
    report, scanned = _with_drift(history, report, summaries, waivers)
    return _with_state(history, report, state, scanned, waivers)


def with_later_failures(history: History, report: TargetReport) -> TargetReport:
    """Add a doubt to each rule of a run's report that has failed since. An assessor must be told of that."""
    now = state_of_target(history, report.target, attempts_by_rule(history, report.target))
    failing = {state.rule for state in now.rules if state.is_open and state.time > report.ended}
    rules = []
    for rule in report.rules:
        if rule.rule in failing and not (rule.after and rule.after.is_open):
            rule = replace(rule, doubts=(*rule.doubts, "it has failed since the run"))
        rules.append(rule)
    return replace(report, rules=tuple(rules))


def _report_of_run(
    history: History, log: list[Logged], by_rule: AttemptsByRule, waivers: Waivers
) -> TargetReport:
    target = log[0].target
    run = log[0].run
    ended = log[-1].time
    state = lookup.fold_log(log)
    assert state.started  # The history lists a run by its Started event.
    titles = _titles(log)
    harmless = history.runs.harmless_withdrawals(target)

    found = []
    for name in state.results:
        # A run is reported as it ended. Stored times are in UTC and of one width, so they compare as text.
        attempts = [attempt for attempt in attempts_of_rule(history, by_rule, name) if attempt.time <= ended]
        rule = rule_in_run(name, attempts, run, state, ended)
        rule = replace(rule, title=titles.get(name, rule.title))
        if rule.after and rule.after.is_open and not waivers.is_waived(target, name):
            rule = replace(rule, suggestion=suggestion_for(attempts, harmless))
        found.append(rule)
    rules = tuple(_with_shared_doubts(found))

    progress, summary = _progress(log[-1].event, state)
    return TargetReport(
        target=target,
        run=run,
        previous_run=_previous_run(history, target, run),
        progress=progress,
        summary=summary,
        began=time_begun(log).isoformat(timespec="milliseconds"),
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
        warnings=_warnings(log, all_attempts(by_rule)),
        rules=rules,
    )


def _titles(log: list[Logged]) -> dict[str, str]:
    titles: dict[str, str] = {}
    for logged in log:
        if isinstance(logged.event, events.Scanned):
            titles.update(logged.event.titles)
    return titles


def _with_shared_doubts(rules: list[RuleReport]) -> list[RuleReport]:
    """Doubt the rules that pass with no fix of their own, if some fix removed what its rule checks."""
    doubtful = [
        short_name(rule.rule)
        for rule in rules
        if rule.outcome is Outcome.FIXED and _may_have_removed_checked_item(rule)
    ]
    if not doubtful:
        return rules
    doubt = f"it passes with no fix of its own, after a doubtful fix for {join_items(doubtful)}"
    doubted = []
    for rule in rules:
        if rule.outcome is Outcome.CURED:
            rule = replace(rule, doubts=(*rule.doubts, doubt))
        doubted.append(rule)
    return doubted


def _may_have_removed_checked_item(rule: RuleReport) -> bool:
    """Return whether a fix is doubted for more than its own setting not being in force."""
    accepts = [attempt for attempt in rule.attempts if attempt.accepted]
    return bool(accepts and accepts[-1].doubts_after(Effective(InForce.MET)))


def _progress(last: events.Event, state: RunState) -> tuple[Progress, str]:
    """Return how far the run got, and a sentence that says so."""
    if state.finished:
        return Progress.FINISHED, state.finished.summary
    # Only the last event counts, since a run that was resumed has a Stopped further back.
    if isinstance(last, events.Stopped):
        cause = (last.message or last.code).rstrip(".")
        return Progress.STOPPED, f"The run stopped early: {cause}. The next harness run resumes it."
    summary = "The run has not finished. If it is no longer going, the next harness run resumes it."
    return Progress.UNFINISHED, summary


def _previous_run(history: History, target: str, run: str) -> str | None:
    ids = history.runs.ids(target)
    position = ids.index(run)
    if position == 0:
        return None
    return ids[position - 1]


def _time_by_mode(attempts: list[Attempt]) -> tuple[ModeTime, ...]:
    """Return the attempts and the time of each mode, the costliest first."""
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
    if later := [attempt for attempt in attempts if attempt.time > log[-1].time]:
        unlisted = pluralize(len(later), "attempt")
        message = f"this report does not list {unlisted} made after the run; see harness history"
        warnings.append(Notice("later_attempts", message))
    # A resumed run gives the same warnings again.
    return tuple(dict.fromkeys(warnings))


def _with_drift(
    history: History, report: TargetReport, summaries: Sequence[ScanSummary], waivers: Waivers
) -> tuple[TargetReport, Mapping[str, ScannedRule]]:
    """Return the report with its drift and tailoring, and the rules of its last scan.

    `summaries` are all the target's scans. A report that has no run describes the last of them.
    """
    own = [index for index, scan in enumerate(summaries) if scan.run == report.run]
    if not own:
        return report, {}
    if report.run is None:
        own = own[-1:]
    first = last = scans.load_merged(history, summaries[: own[0] + 1])
    if len(own) > 1:
        last = scans.load(history, summaries[own[-1]])

    found = Drift(target=report.target, latest=last.summary)
    if previous := _previous_scan(history, report, summaries[: own[0]]):
        found = drift.compare(history, previous, first, last, waivers)
    charted = [scan for scan in summaries[: own[-1]] if not scan.is_partial]
    found = replace(found, trend=drift.trend_of([*charted, last.summary]))
    return replace(report, tailoring=last.summary.tailoring, drift=found), last.rules


def _previous_scan(
    history: History, report: TargetReport, earlier: Sequence[ScanSummary]
) -> ScanRecord | None:
    if earlier:
        return scans.load_merged(history, earlier)
    if report.previous_run is None:
        return None
    scan = scans.from_events(history, report.target, report.previous_run)
    return scan if scan.summary.final else None


def _with_rule_details(
    report: TargetReport, scanned: Mapping[str, ScannedRule], waivers: Waivers
) -> TargetReport:
    """Add each rule's labels and waiver, and then its standing, which depends on all the rest."""
    rules = []
    for rule in report.rules:
        aliases: tuple[str, ...] = ()
        if found := scanned.get(rule.rule):
            rule = _with_scan_details(rule, found)
            aliases = found.aliases + found.references
        rule = replace(rule, waiver=waivers.of(report.target, rule.rule, aliases))
        rules.append(replace(rule, standing=standing_of(rule)))
    return replace(report, rules=tuple(rules))


def _with_scan_details(rule: RuleReport, scanned: ScannedRule) -> RuleReport:
    """Add the labels, and any doubt or explanation that only the scan has."""
    rule = replace(
        rule, title=rule.title or scanned.title, severity=scanned.severity, references=scanned.references
    )
    if scanned.hollow and rule.after is scanned.result and not rule.doubts:
        rule = replace(rule, doubts=(scanned.hollow,))
    if rule.after and rule.after.is_open and not rule.explanation:
        return replace(rule, explanation=scanned.explanation)
    return rule


def _with_state(
    history: History,
    report: TargetReport,
    state: TargetState,
    last_scanned: Mapping[str, ScannedRule],
    waivers: Waivers,
) -> CurrentReport:
    """Describe each rule by the latest scan that selected it, and count the results again."""
    scanned = {**last_scanned, **{each.rule: each.scanned for each in state.rules if each.scanned}}
    counts = count_results(rule.after for rule in report.rules)
    report = with_attestations(history, _with_rule_details(report, scanned, waivers), scanned, waivers)
    if state.whole_scan:  # A later scan of a few rules has a profile of its own, and leaves out all the rest.
        report = replace(report, profile=state.whole_scan.profile, tailoring=state.whole_scan.tailoring)
    if report.drift and report.drift.latest:
        latest = replace(report.drift.latest, counts=counts, tailoring=report.tailoring)
        trend = (*report.drift.trend[:-1], replace(report.drift.trend[-1], counts=counts))
        report = replace(report, drift=replace(report.drift, latest=latest, trend=trend))
    return CurrentReport(replace(report, after=counts), state)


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


def _is_scanned_since(log: list[Logged], summaries: list[ScanSummary]) -> bool:
    return bool(summaries) and summaries[-1].run is None and summaries[-1].time > log[-1].time


def _with_sources(report: TargetReport, scan: ScanSummary, state: TargetState) -> TargetReport:
    """Say in the summary which results come from attempts or earlier scans."""
    summary = report.summary
    tried = [each for each in state.rules if each.changed_by and each.time > scan.time]
    if tried:
        summary = f"{summary.removesuffix('.')}, and from attempts since at {pluralize(len(tried), 'rule')}."
    if earlier := [each.time for each in state.rules if "" < each.time < scan.time]:
        summary += f" The rules that it left out are as of earlier ones, back to {min(earlier)[:10]}."
    return replace(report, summary=summary, confirmed=not tried)


def _report_without_run(target: str, by_rule: AttemptsByRule, rules: list[RuleReport]) -> TargetReport:
    attempts = all_attempts(by_rule)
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
