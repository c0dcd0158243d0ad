"""Take accepted fixes off their host, all or none, under a checkpoint and the health checks.

An undo logs its steps and keeps its checkpoint as a run does. So a restore is verified in the same way, and
the checkpoint of an undo that was killed goes stale in the same way.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from harness import signals
from harness.changes import undo
from harness.changes.undo import UndoPlan
from harness.clock import now
from harness.config import Config
from harness.core import drift, events
from harness.core.attempt import Attempt
from harness.core.delta import Delta
from harness.core.evidence import Result
from harness.core.fix import Action
from harness.core.names import short_name
from harness.core.secrets import mask
from harness.core.text import listed
from harness.errors import HarnessError, HistoryUnavailable, RevertFailed, TargetBusy, TargetFailed
from harness.fixes import shell
from harness.loop import lock
from harness.loop.checkpoints import Checkpoints, Leftover
from harness.loop.failure import Failure
from harness.loop.health import HealthMonitor, failure_of
from harness.loop.log import EventLog
from harness.oval.footprint import footprint_of
from harness.queries import scans
from harness.retry import ONCE_MORE, Patience
from harness.store.database import Database
from harness.store.history import UNDO_LOG, History
from harness.target import probes
from harness.target.changes import marks
from harness.target.checkpoints import CheckpointBackend, open_checkpoints
from harness.target.target import Target, open_target

_LEFT = "left: "
_MOST_OBSTACLES = 5
_RELOADS = ("reload", "restart")
_CHOICES = "Repeat the undo with --restore to allow that, or with --keep to go on from the host as it is"


@dataclass(frozen=True)
class _KeptFix:
    attempt: Attempt
    delta: Delta


def undo_fixes(
    config: Config,
    database: Database,
    attempts: Sequence[Attempt],
    reason: str | None,
    leftover: Leftover | None = None,
) -> UndoPlan:
    """Take these fixes of one rule off their host in this order, and withdraw them as undone."""
    name, rule = attempts[0].target, attempts[0].rule
    settings = config.configured_target(name)
    fixes = []
    with database.read() as history:
        for attempt in attempts:
            delta = history.delta_of(attempt)
            if delta is None:
                cause = "what it changed was not recorded; `harness withdraw` still works"
                raise _refusal(attempts, cause, attempt)
            fixes.append(_KeptFix(attempt, delta))
        others = [other for other in history.accepts(name) if other.rule != rule]
        at_stake = _rules_at_stake(history, fixes)

    with (
        lock.exclusive(name, settings, config.db),
        open_target(settings, config.health, config.scan, in_run=True) as target,
    ):
        last_run = EventLog.latest(database, name, lambda _: None)
        if last_run and not last_run.state.finished:
            raise TargetBusy(
                f"the last run on {name} has not finished; `harness run` resumes it, and with --abandon "
                "gives it up"
            )
        marks.forget(settings)
        guard = _Guard(target, open_checkpoints(settings), _undo_log(database, name), config)
        if failure := guard.recover(leftover):
            raise _refusal(attempts, f"the host is not healthy to begin with ({failure.detail})")
        undoing = _Undoing(target, guard, fixes, config.run.fix_timeout)
        return undoing.run(_sharing_files(fixes, others), at_stake, reason)


def _undo_log(database: Database, target: str) -> EventLog:
    """One for all of a target's undos, so that each finds what the last has left."""
    with database.read() as history:
        id_ = history.undo_log(target) or UNDO_LOG + secrets.token_hex(4)
    log = EventLog(database, target, lambda _: None, id_)
    log.reload()
    return log


def _sharing_files(fixes: Sequence[_KeptFix], others: Sequence[Attempt]) -> list[str]:
    """The rules whose fixes may have built on these."""
    paths = set(_paths(fixes))
    has_packages = any(fix.delta.packages for fix in fixes)
    rules = []
    for other in others:
        if has_packages or any(change.path in paths for change in other.changes or ()):
            rules.append(other.rule)
    return list(dict.fromkeys(rules))


def _rules_at_stake(history: History, fixes: Sequence[_KeptFix]) -> list[str]:
    """Return the other rules that may pass, or not apply, only thanks to these fixes."""
    target, own = fixes[0].attempt.target, fixes[0].attempt.rule
    summaries = [scan for scan in scans.of_target(history, target) if not scan.is_partial]
    if not summaries:
        return []
    stored = history.scans.whole(summaries[-1])
    results = scans.read_file(history, stored.summary)
    deltas = [fix.delta.with_touched() for fix in fixes]
    rules = []
    for id_, rule in stored.rules.items():
        if rule.result is Result.NOT_APPLICABLE and any(delta.packages for delta in deltas):
            rules.append(id_)
        elif drift.passes(rule):
            footprint = footprint_of(results, results.rules[id_])
            if not footprint.sweeps and any(map(footprint.is_disturbed_by, deltas)):
                rules.append(id_)
    return [rule for rule in rules if rule != own]


def _paths(fixes: Sequence[_KeptFix]) -> list[str]:
    return [file.path for fix in fixes for file in fix.delta.files]


def _refusal(attempts: Sequence[Attempt], cause: str, culprit: Attempt | None = None) -> HarnessError:
    what = "the fix" if len(attempts) == 1 else f"the {len(attempts)} fixes"
    if culprit and len(attempts) > 1:
        cause = f"in attempt {culprit.number}, {cause}. Give an attempt's id to undo it alone"
    return HarnessError(
        "undo_refused", f"cannot undo {what} for {short_name(attempts[0].rule)}: {mask(cause)}"
    )


class _Guard:
    """The checkpoint and the log around an undo."""

    def __init__(self, target: Target, backend: CheckpointBackend, log: EventLog, config: Config) -> None:
        log.patience = Patience(config.run.retry_timeout)
        self._host = target.host
        self._log = log
        self._health = HealthMonitor(target.host, log)
        self._checkpoints = Checkpoints(target.host, backend, log, log.patience, _CHOICES)

    def recover(self, leftover: Leftover | None) -> Failure | None:
        """Clear up after an undo that broke off. On an unhealthy host, keep its snapshot and say why."""
        base = self._log.state.base
        if base and self._is_half_done:
            self._checkpoints.resume(may_restore=leftover is Leftover.RESTORE)
            if not self._is_still_claimed() or leftover is Leftover.KEEP:
                self._checkpoints.drop_half_written()
            else:
                self._checkpoints.require_restorable(base, "an earlier undo broke off half way")
                self._go_back()
        self._checkpoints.require_unclaimed(ONCE_MORE)
        if failure := self._health.failure():
            return failure
        if self._is_half_done:
            self._log.add(events.UndoGivenUp())
        self._release()
        return None

    @contextmanager
    def changing(self, rule: str) -> Iterator[None]:
        """Save first. Restore, and verify that, unless the block gets through `record`."""
        try:
            self._checkpoints.save(0, as_base=True)
            self._checkpoints.diverge(events.Diverging(f"undoing {short_name(rule)}"))
            yield
        except BaseException:
            with signals.ignored():
                with suppress(HistoryUnavailable):  # An interrupt may have come just after a commit.
                    self._log.reload()
                if self._is_half_done:
                    self._go_back()
                self._release()
            raise
        with signals.ignored():
            self._release()

    def write_folder(self) -> None:
        """Only a checkpoint writes a root folder's draft into it."""
        if not self._host.boots:
            self._checkpoints.save(0)

    def record(self, attempts: Sequence[Attempt], reason: str | None, broke: Sequence[str] = ()) -> None:
        with self._log.database.write() as history:
            for attempt in attempts:
                why = reason or (attempt.withdrawn.reason if attempt.withdrawn else "It was undone.")
                history.mark_undone(attempt, why, broke, now(), self._log.id)

    @property
    def _is_half_done(self) -> bool:
        state = self._log.state
        return state.diverged or state.good != state.base

    def _is_still_claimed(self) -> bool:
        """A person who has deleted the token has taken the host back."""
        try:
            self._checkpoints.require_unclaimed(ONCE_MORE)
            return self._host.read_token() is not None
        except TargetFailed:
            return True  # A host that does not answer may be one that the undo broke.

    def _go_back(self) -> None:
        base, target = self._log.state.base, self._log.target
        assert base
        if fault := self._checkpoints.restore(base):
            raise RevertFailed(
                f"the revert of {target} failed ({fault}), so it may be broken. The snapshot {base.name} is "
                "kept: mend the cause and run `harness undo` again"
            )
        self._log.add(events.Reverted(base.name, 0))
        if failure := self._health.failure_after_restore():
            self._checkpoints.release_host()
            raise RevertFailed(
                f"{target} is back at the snapshot {base.name}, from before the undo, but is not healthy "
                f"({failure.detail}). The snapshot is kept until the next undo on a healthy host"
            )

    def _release(self) -> None:
        self._checkpoints.release_host()
        self._checkpoints.drop_all_but()


class _Undoing:
    def __init__(self, target: Target, guard: _Guard, fixes: Sequence[_KeptFix], timeout: float) -> None:
        self._host = target.host
        self._scanner = target.scanner
        self._guard = guard
        self._fixes = fixes
        self._attempts = [fix.attempt for fix in fixes]
        self._timeout = timeout

    def run(self, guarded: Sequence[str], at_stake: Sequence[str], reason: str | None) -> UndoPlan:
        whole = UndoPlan()
        for fix in self._fixes:
            plan = self._plan(fix)
            if plan.commands:
                break
            whole.extend(plan)
        else:
            self._guard.record(self._attempts, reason)
            return whole

        check = self._checker(guarded)
        with self._guard.changing(self._attempts[0].rule):
            # Each is planned for the host as the one before has left it.
            for fix in self._fixes:
                whole.extend(self._apply(fix))
            if fault := check():
                raise _refusal(self._attempts, f"{fault}. The host was put back")
            whole.broke = [rule for rule, result in self._scan(at_stake).items() if result.is_open]
            self._guard.write_folder()
            self._guard.record(self._attempts, reason, whole.broke)
        return whole

    def _plan(self, fix: _KeptFix) -> UndoPlan:
        plan = undo.plan(fix.delta, self._host.state_of(fix.delta), _restarted(fix.attempt))
        if plan.obstacles:
            raise _refusal(self._attempts, listed(plan.obstacles, _MOST_OBSTACLES), fix.attempt)
        return plan

    def _apply(self, fix: _KeptFix) -> UndoPlan:
        plan = self._plan(fix)
        if not plan.commands:
            return plan
        completed = self._host.apply(plan.script, self._timeout)
        if not completed.ok:
            cause = f"a step {completed.complaint}. The host was put back"
            raise _refusal(self._attempts, cause, fix.attempt)
        plan.left += [
            line.removeprefix(_LEFT) for line in completed.text.splitlines() if line.startswith(_LEFT)
        ]
        return plan

    def _checker(self, guarded: Sequence[str]) -> Callable[[], str | None]:
        """Takes note of how things stand. What it returns tells what has gone wrong since."""
        baseline = self._host.baseline()
        paths = _paths(self._fixes)
        complaints = self._host.complaints(paths)
        passing = self._passing(guarded)

        def check() -> str | None:
            failure = failure_of(self._host.check_health(baseline)) or failure_of(
                probes.load_checks(complaints, self._host.complaints(paths))
            )
            if failure:
                return f"without it the host is not healthy ({failure.detail})"
            if lost := sorted(set(passing) - set(self._passing(passing))):
                return f"without it {listed([short_name(rule) for rule in lost])} would fail; undo that first"
            return None

        return check

    def _passing(self, rules: Sequence[str]) -> list[str]:
        return [rule for rule, result in self._scan(rules).items() if result.passing]

    def _scan(self, rules: Sequence[str]) -> dict[str, Result]:
        """Scan those of the rules that today's content has."""
        rules = [rule for rule in rules if rule in self._scanner.rule_ids]
        results = self._scanner.scan(rules).by_rule if rules else {}
        return {rule: results[rule] for rule in rules}


def _restarted(attempt: Attempt) -> list[str]:
    """The units that the fix had read their files again."""
    units = []
    for change in shell.changes_of(attempt.fix.script or ""):
        is_reload = change.action is Action.UNIT and any(verb in (change.value or "") for verb in _RELOADS)
        if is_reload and change.subject:
            units.append(change.subject)
    return list(dict.fromkeys(units))
