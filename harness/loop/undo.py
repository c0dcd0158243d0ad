"""Take accepted fixes off their host, all or none, under the guard and the checks that a fix has.

The host may have been in service for weeks, so no snapshot is used even if it has them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from harness import programs, shell
from harness.changes import undo
from harness.changes.undo import UndoPlan
from harness.config import Config
from harness.core import events
from harness.core.attempt import Attempt
from harness.core.delta import Delta
from harness.core.evidence import Result
from harness.core.fix import Action
from harness.core.names import short_name
from harness.core.scans import passes
from harness.core.secrets import mask
from harness.core.text import join_items
from harness.errors import HarnessError
from harness.evaluator.collect import collect
from harness.evaluator.watch import Watch
from harness.loop import lock
from harness.loop.health import failure_of
from harness.loop.log import EventLog
from harness.loop.notes import (
    Note,
    NotedUndo,
    conclude,
    open_log,
    record_earlier,
    record_undos,
    require_no_run,
    settle,
)
from harness.oval.footprint import footprint_of
from harness.reports import scans
from harness.store.database import Database
from harness.store.history import History
from harness.target import inventory
from harness.target.guard import Ending, Guard, Needs, open_guard
from harness.target.host import Baseline
from harness.target.target import Target, open_target

_LEFT = "left: "
"""Begins a line in which the undo's script reports something that it could not take back."""
_MOST_OBSTACLES = 5
_RELOADS = ("reload", "restart")


@dataclass(frozen=True)
class _KeptFix:
    attempt: Attempt
    delta: Delta


@dataclass(frozen=True)
class _Undo:
    config: Config
    target: Target
    log: EventLog
    guard: Guard
    fixes: Sequence[_KeptFix]
    dependants: Sequence[str]
    """The rules whose own fixes may have built on these. If one would fail, the undo is refused."""
    at_risk: Sequence[str]
    """The rules that may pass, or not apply, only thanks to these fixes. One that fails is reported."""

    @property
    def attempts(self) -> list[Attempt]:
        return [fix.attempt for fix in self.fixes]


def undo_fixes(
    config: Config,
    database: Database,
    attempts: Sequence[Attempt],
    reason: str | None,
) -> UndoPlan:
    """Take these fixes of one rule off their host in this order, and withdraw them as undone."""
    name = attempts[0].target
    settings = config.configured_target(name)
    with database.read() as history:
        fixes = _with_deltas(history, attempts)
        dependants, at_risk = _dependant_rules(history, fixes), _rules_at_risk(history, fixes)

    with (
        lock.exclusive(name, settings, config.db),
        open_target(settings, config.health, config.scan, config.site_of(settings), in_run=True) as target,
        open_guard(target, settings, config.apply.confirm_timeout) as guard,
    ):
        log = open_log(database, name)
        require_no_run(log, target.host)
        inventory.delete_mark(settings)
        record_earlier(guard, log)
        job = _Undo(config, target, log, guard, fixes, dependants, at_risk)
        if failure := failure_of(target.host.check_health(None)):
            raise _refusal(attempts, f"the host is not healthy to begin with ({failure.detail})")
        return _undo(job, reason)


def _undo(job: _Undo, reason: str | None) -> UndoPlan:
    if plan := _plan_if_nothing_to_change(job):
        with job.log.database.write() as history:
            record_undos(history, job.log, _noted(job, reason, ()).undos)
        return plan

    host, guard = job.target.host, job.guard
    paths = _paths_of(job.fixes)
    baseline = host.baseline()
    watch = Watch(lambda: None, host.load_errors(paths), lambda: paths, may_reload=True)
    passing = [rule for rule, result in _scan(job, job.dependants).items() if result.passing]
    done = UndoPlan()
    guard.begin(_needs(job.fixes), Note().encode())
    try:
        job.log.add(events.Diverging(f"undoing {short_name(job.attempts[0].rule)}"))
        for fix in job.fixes:
            done.extend(_apply(job, fix))
        guard.seal()
        _require_no_harm(job, baseline, watch, passing)
        done.broke = [rule for rule, result in _scan(job, job.at_risk).items() if result.is_open]
    except BaseException as error:
        ending = _conclude(job, Note(), keep=False)
        if isinstance(error, HarnessError):
            raise HarnessError(error.code, f"{error.message}. {_put_back(ending)}") from None
        raise
    ending = _conclude(job, _noted(job, reason, done.broke), keep=True)
    if not ending.kept:
        raise _refusal(job.attempts, f"no fresh login confirmed it in time. {_put_back(ending)}")
    return done


def _conclude(job: _Undo, note: Note, *, keep: bool) -> Ending:
    ending, _ = conclude(job.guard, job.log, note, keep=keep)
    if ending.kept is None:
        message = f"{job.log.target} has not said how the undo ended; repeat the command when it answers"
        raise HarnessError("state_unknown", message)
    settle(job.log)
    return ending


def _put_back(ending: Ending) -> str:
    if ending.left:
        return f"The host was put back, but {join_items(list(ending.left), _MOST_OBSTACLES)}"
    return "The host was put back"


def _noted(job: _Undo, reason: str | None, broke: Sequence[str]) -> Note:
    undos = []
    for attempt in job.attempts:
        assert attempt.attempt
        why = reason or (attempt.withdrawn.reason if attempt.withdrawn else "It was undone.")
        undos.append(NotedUndo(attempt.rule, attempt.attempt.id, why, tuple(broke)))
    return Note(undos=tuple(undos))


def _needs(fixes: Sequence[_KeptFix]) -> Needs:
    """A package that a fix brought may never have been in a repository, and is to go all the same."""
    brought = [name for fix in fixes for name, (before, _) in fix.delta.packages.items() if before is None]
    reloads = [unit for fix in fixes for unit in units_to_reload(fix.attempt, fix.delta)]
    return Needs(_paths_of(fixes), brought, reloads, spare=True)


def _plan_if_nothing_to_change(job: _Undo) -> UndoPlan | None:
    """Return the plan if none of the fixes has left anything on the host to take back."""
    whole = UndoPlan()
    for fix in job.fixes:
        plan = _plan(job, fix)
        if plan.commands:
            return None
        whole.extend(plan)
    return whole


def _plan(job: _Undo, fix: _KeptFix) -> UndoPlan:
    plan = undo.plan(fix.delta, job.target.host.state_of(fix.delta), units_to_reload(fix.attempt, fix.delta))
    if plan.obstacles:
        raise _refusal(job.attempts, join_items(plan.obstacles, _MOST_OBSTACLES), fix.attempt)
    return plan


def _apply(job: _Undo, fix: _KeptFix) -> UndoPlan:
    """Take back one fix, planned for the host as the one before has left it."""
    plan = _plan(job, fix)
    if not plan.commands:
        return plan
    completed = job.guard.run(plan.script, job.config.run.fix_timeout).completed
    if not completed.ok:
        raise _refusal(job.attempts, f"a step {completed.error_summary}", fix.attempt)
    plan.left += [line.removeprefix(_LEFT) for line in completed.text.splitlines() if line.startswith(_LEFT)]
    return plan


def _require_no_harm(job: _Undo, baseline: Baseline, watch: Watch, passing: Sequence[str]) -> None:
    """Raise unless the host passes the checks that follow a fix, and the `passing` rules still pass."""
    before = dict.fromkeys(passing, Result.PASS)
    evidence = collect(job.target, None, None, lambda _: before, job.config.decision_policy, watch, baseline)
    if failure := failure_of(evidence.checks):
        harm = f"without it the host is not healthy ({failure.detail})"
        raise _refusal(job.attempts, harm)
    if evidence.scan_error:
        raise evidence.scan_error
    after = evidence.results.by_rule if evidence.results else {}
    if lost := [short_name(rule) for rule in sorted(passing) if not after[rule].passing]:
        harm = f"without it {join_items(lost)} would fail; undo that first"
        raise _refusal(job.attempts, harm)


def _scan(job: _Undo, rules: Sequence[str]) -> dict[str, Result]:
    """Scan those of the rules that today's content has."""
    scanner = job.target.scanner
    rules = [rule for rule in rules if rule in scanner.rule_ids]
    if not rules:
        return {}
    results = scanner.scan(rules).by_rule
    return {rule: results[rule] for rule in rules}


def units_to_reload(attempt: Attempt, delta: Delta) -> list[str]:
    """Return the units that have to read their files again once the fix is off."""
    units = programs.services_reading(file.path for file in delta.files)
    if attempt.authorship and attempt.authorship.kind == "derive":
        return units
    # Somebody else's script may reload a program that we do not know.
    for change in shell.changes_of(attempt.fix.script or ""):
        is_reload = change.action is Action.UNIT and any(verb in (change.value or "") for verb in _RELOADS)
        if is_reload and change.subject:
            units.append(change.subject)
    return list(dict.fromkeys(units))


def _refusal(attempts: Sequence[Attempt], cause: str, culprit: Attempt | None = None) -> HarnessError:
    what = "the fix"
    if len(attempts) > 1:
        what = f"the {len(attempts)} fixes"
        if culprit:
            cause = f"in attempt {culprit.number}, {cause}. Give an attempt's id to undo it alone"
    message = f"cannot undo {what} for {short_name(attempts[0].rule)}: {mask(cause)}"
    return HarnessError("undo_refused", message)


# What the history tells of the fixes.


def _with_deltas(history: History, attempts: Sequence[Attempt]) -> list[_KeptFix]:
    fixes = []
    for attempt in attempts:
        delta = history.delta_of(attempt)
        if delta is None:
            cause = "what it changed was not recorded; `harness withdraw` still works"
            raise _refusal(attempts, cause, attempt)
        fixes.append(_KeptFix(attempt, delta))
    return fixes


def _dependant_rules(history: History, fixes: Sequence[_KeptFix]) -> list[str]:
    """Return the other rules whose fixes changed the same files, or all of them if packages changed."""
    target, own = fixes[0].attempt.target, fixes[0].attempt.rule
    paths = set(_paths_of(fixes))
    has_packages = any(fix.delta.packages for fix in fixes)
    rules = []
    for other in history.accepts(target):
        shares_a_file = any(change.path in paths for change in other.changes or ())
        if other.rule != own and (has_packages or shares_a_file):
            rules.append(other.rule)
    return list(dict.fromkeys(rules))


def _rules_at_risk(history: History, fixes: Sequence[_KeptFix]) -> list[str]:
    """Return the other rules that may pass, or not apply, only thanks to these fixes."""
    target, own = fixes[0].attempt.target, fixes[0].attempt.rule
    summaries = [scan for scan in scans.summaries_of(history, target) if not scan.is_partial]
    if not summaries:
        return []
    stored = history.scans.load(summaries[-1])
    results = scans.read_file(history, stored.summary)
    deltas = [fix.delta.with_touched() for fix in fixes]
    rules = []
    for id_, rule in stored.rules.items():
        if rule.result is Result.NOT_APPLICABLE and any(delta.packages for delta in deltas):
            rules.append(id_)
        elif passes(rule):
            footprint = footprint_of(results, results.rules[id_])
            if not footprint.walks_disk and any(map(footprint.is_affected_by, deltas)):
                rules.append(id_)
    return [rule for rule in rules if rule != own]


def _paths_of(fixes: Sequence[_KeptFix]) -> list[str]:
    return [file.path for fix in fixes for file in fix.delta.files]
