"""Take accepted fixes off their host, all or none, under the guard and the checks that a fix has.

An undo logs its steps and keeps its checkpoint as a run does. So a restore is verified in the same way, and
the checkpoint of an undo that was killed goes stale in the same way. Unlike a run, it neither waits out an
outage nor reboots the host.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from harness import programs, shell, signals
from harness.changes import undo
from harness.changes.undo import UndoPlan
from harness.config import Config
from harness.core import events
from harness.core.attempt import Attempt
from harness.core.delta import Delta
from harness.core.evidence import Result
from harness.core.fix import Action
from harness.core.host_state import HostState
from harness.core.names import short_name
from harness.core.scans import passes
from harness.core.secrets import mask
from harness.core.text import join_items
from harness.errors import HarnessError, RevertFailed, TargetBusy, TargetFailed
from harness.evaluator.collect import collect
from harness.evaluator.watch import Watch
from harness.loop import lock
from harness.loop.checkpoints import ResumeChoice
from harness.loop.guard import Guard
from harness.loop.health import failure_of
from harness.loop.log import EventLog
from harness.oval.footprint import footprint_of
from harness.reports import scans
from harness.retry import RETRY_ONCE, Retry
from harness.store.database import Database
from harness.store.history import UNDO_LOG, History
from harness.target import inventory
from harness.target.checkpoints import open_checkpoints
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
    resume: ResumeChoice | None = None,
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
    ):
        last_run = EventLog.latest(database, name, lambda _: None)
        if last_run and not last_run.state.finished:
            raise TargetBusy(
                f"the last run on {name} has not finished; `harness run` resumes it, and with --abandon "
                "gives it up"
            )
        inventory.delete_mark(settings)
        log = _open_log(database, name)
        log.retry = Retry(config.run.retry_timeout)
        guard = Guard(target.host, open_checkpoints(settings), log, log.retry, outage_wait=RETRY_ONCE)
        job = _Undo(config, target, log, guard, fixes, dependants, at_risk)
        try:
            _recover(job, resume)
            return _undo(job, reason)
        except RevertFailed:
            # The snapshot stays until the next undo on a healthy host. A host that is back at it is free.
            if not _is_half_done(job):
                guard.checkpoints.release_host()
            raise


def _undo(job: _Undo, reason: str | None) -> UndoPlan:
    if plan := _plan_if_nothing_to_change(job):
        job.log.add_undone(job.attempts, reason)
        return plan

    host, guard = job.target.host, job.guard
    paths = _paths_of(job.fixes)
    baseline = host.baseline()
    watch = Watch(lambda: None, host.load_errors(paths), lambda: paths)
    passing = [rule for rule, result in _scan(job, job.dependants).items() if result.passing]
    done = UndoPlan()
    try:
        with guard.changing(events.Diverging(f"undoing {short_name(job.attempts[0].rule)}")):
            for fix in job.fixes:
                done.extend(_apply(job, fix))
            _require_no_harm(job, baseline, watch, passing)
            done.broke = [rule for rule, result in _scan(job, job.at_risk).items() if result.is_open]
            if not host.boots:
                guard.save()  # Only a checkpoint writes a root folder's draft into it.
            job.log.add_undone(job.attempts, reason, done.broke)
    except RevertFailed:
        raise
    except BaseException:
        with guard.stopping():
            if _is_half_done(job):  # A root folder may have been written, and the undo not recorded.
                guard.revert(job.log.state.base)
            _release(job)
        raise
    with signals.ignored():
        _release(job)
    return done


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
    plan = undo.plan(fix.delta, job.target.host.state_of(fix.delta), _units_to_reload(fix))
    if plan.obstacles:
        raise _refusal(job.attempts, join_items(plan.obstacles, _MOST_OBSTACLES), fix.attempt)
    return plan


def _apply(job: _Undo, fix: _KeptFix) -> UndoPlan:
    """Take back one fix, planned for the host as the one before has left it."""
    plan = _plan(job, fix)
    if not plan.commands:
        return plan
    completed = job.guard.apply(plan.script, job.config.run.fix_timeout)
    if not completed.ok:
        raise _refusal(job.attempts, f"a step {completed.error_summary}. The host was put back", fix.attempt)
    plan.left += [line.removeprefix(_LEFT) for line in completed.text.splitlines() if line.startswith(_LEFT)]
    return plan


def _require_no_harm(job: _Undo, baseline: Baseline, watch: Watch, passing: Sequence[str]) -> None:
    """Raise unless the host passes the checks that follow a fix, and the `passing` rules still pass."""
    before = dict.fromkeys(passing, Result.PASS)
    evidence = collect(job.target, None, None, lambda _: before, job.config.decision_policy, watch, baseline)
    if failure := failure_of(evidence.checks):
        harm = f"without it the host is not healthy ({failure.detail})"
        raise _refusal(job.attempts, f"{harm}. The host was put back")
    if evidence.scan_error:
        raise evidence.scan_error
    after = evidence.results.by_rule if evidence.results else {}
    if lost := [short_name(rule) for rule in sorted(passing) if not after[rule].passing]:
        harm = f"without it {join_items(lost)} would fail; undo that first"
        raise _refusal(job.attempts, f"{harm}. The host was put back")


def _scan(job: _Undo, rules: Sequence[str]) -> dict[str, Result]:
    """Scan those of the rules that today's content has."""
    scanner = job.target.scanner
    rules = [rule for rule in rules if rule in scanner.rule_ids]
    if not rules:
        return {}
    results = scanner.scan(rules).by_rule
    return {rule: results[rule] for rule in rules}


def _units_to_reload(fix: _KeptFix) -> list[str]:
    """Return the units that have to read their files again once the fix is off."""
    units = programs.services_reading(_paths_of([fix]))
    if fix.attempt.authorship and fix.attempt.authorship.kind == "derive":
        return units
    # Somebody else's script may reload a program that we do not know.
    for change in shell.changes_of(fix.attempt.fix.script or ""):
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


# An earlier undo that was interrupted.


def _open_log(database: Database, target: str) -> EventLog:
    """Return the one log that all of a target's undos share, so that each finds what the last has left."""
    with database.read() as history:
        id_ = history.undo_log(target) or UNDO_LOG + secrets.token_hex(4)
    log = EventLog(database, target, lambda _: None, id_)
    log.reload()
    return log


def _recover(job: _Undo, resume: ResumeChoice | None) -> None:
    """Clear up after an earlier undo. On an unhealthy host, keep its snapshot and refuse to go on."""
    checkpoints, base = job.guard.checkpoints, job.log.state.base
    if base and _is_half_done(job):
        checkpoints.resume(may_restore=resume is ResumeChoice.RESTORE)
        if not _is_still_claimed(job) or resume is ResumeChoice.KEEP:
            checkpoints.discard_partial_write()
        else:
            checkpoints.require_restorable(base, "an earlier undo was interrupted half way")
            job.guard.revert(base)
    checkpoints.require_unclaimed(RETRY_ONCE)
    if failure := job.guard.health.check():
        raise _refusal(job.attempts, f"the host is not healthy to begin with ({failure.detail})")
    _release(job)


def _is_half_done(job: _Undo) -> bool:
    state = job.log.state
    return state.diverged or state.good != state.base


def _is_still_claimed(job: _Undo) -> bool:
    """Return whether the host still has our token. A person who has deleted it has taken the host back."""
    try:
        job.guard.checkpoints.require_unclaimed(RETRY_ONCE)
        return job.target.host.read_token() is not None
    except TargetFailed:
        return True  # A host that does not answer may be one that the undo broke.


def _release(job: _Undo) -> None:
    """Hand the host back as it is, and delete the checkpoints."""
    if job.guard.state is not HostState.UNGUARDED:
        job.log.add(events.UndoGivenUp())
    job.guard.checkpoints.release_host()
    job.guard.checkpoints.delete_all()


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
