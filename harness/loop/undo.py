"""Take one accepted fix off its host, under a checkpoint and the health checks."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from harness import signals
from harness.changes import undo
from harness.changes.undo import UndoPlan
from harness.clock import now
from harness.config import Config
from harness.core.attempt import Attempt, Withdrawal
from harness.core.delta import Delta
from harness.core.evidence import Health
from harness.core.fix import Action
from harness.core.names import short_name
from harness.core.secrets import mask
from harness.core.text import listed
from harness.errors import CheckpointFailed, HarnessError, RevertFailed, TargetBusy, TargetFailed
from harness.fixes import shell
from harness.loop import lock
from harness.loop.log import EventLog
from harness.retry import Patience
from harness.store.database import Database
from harness.target import probes
from harness.target.changes import marks
from harness.target.checkpoints import CheckpointBackend, open_checkpoints
from harness.target.target import Target, open_target

PREFIX = "harness-undo-"
_LEFT = "left: "
_MOST_OBSTACLES = 5
_RELOADS = ("reload", "restart")


def undo_fix(config: Config, database: Database, attempt: Attempt, reason: str) -> UndoPlan:
    """The fix is then withdrawn too. If this raises, the host and the history are as they were."""
    settings = config.configured_target(attempt.target)
    with database.read() as history:
        delta = history.delta_of(attempt)
        others = [other for other in history.accepts(attempt.target) if other.rule != attempt.rule]
    if delta is None:
        raise _refusal(attempt, "what it changed was not recorded; `harness withdraw` still works")

    def withdraw() -> None:
        if not attempt.withdrawn:
            with database.write() as history:
                history.withdraw(attempt, Withdrawal(now(), reason))

    with (
        lock.exclusive(attempt.target, settings, config.db),
        open_target(settings, config.health, config.scan, in_run=True) as target,
    ):
        last_run = EventLog.latest(database, attempt.target, lambda _: None)
        if last_run and not last_run.state.finished:
            raise TargetBusy(f"the last run on {attempt.target} has not finished; `harness run` resumes it")
        marks.forget(settings)
        undoing = _Undoing(target, open_checkpoints(settings), config, attempt)
        return undoing.run(delta, _sharing_files(delta, others), withdraw)


def _sharing_files(delta: Delta, others: Sequence[Attempt]) -> list[str]:
    """The rules whose fixes may have built on this one."""
    paths = {file.path for file in delta.files}
    rules = []
    for other in others:
        if delta.packages or any(change.path in paths for change in other.changes or ()):
            rules.append(other.rule)
    return list(dict.fromkeys(rules))


def _refusal(attempt: Attempt, cause: str) -> HarnessError:
    return HarnessError("undo_refused", f"cannot undo the fix for {short_name(attempt.rule)}: {mask(cause)}")


class _Undoing:
    def __init__(self, target: Target, backend: CheckpointBackend, config: Config, attempt: Attempt) -> None:
        self._host = target.host
        self._scanner = target.scanner
        self._backend = backend
        self._attempt = attempt
        self._timeout = config.run.fix_timeout
        self._patience = Patience(config.run.retry_timeout)

    def run(self, delta: Delta, guarded: Sequence[str], record: Callable[[], None]) -> UndoPlan:
        self._recover()
        if fault := self._fault(Health.of(self._host.check_health(None))):
            raise _refusal(self._attempt, f"the host is not healthy to begin with ({fault})")
        plan = undo.plan(delta, self._host.state_of(delta), self._restarted())
        if plan.obstacles:
            raise _refusal(self._attempt, listed(plan.obstacles, _MOST_OBSTACLES))
        if not plan.commands:
            record()
            return plan

        check = self._checker(delta, guarded)
        name = PREFIX + secrets.token_hex(4)
        self._host.write_token(name)
        try:
            self._save(name)
            self._host.write_token(f"{name}-changed")
            self._apply(plan, check)
            if not self._host.boots:  # Only a checkpoint writes a folder's draft into it.
                self._save(name)
            with signals.ignored():
                record()
                self._release(name)
        except BaseException:
            with signals.ignored():
                self._go_back(name)
            raise
        return plan

    def _restarted(self) -> list[str]:
        units = []
        for change in shell.changes_of(self._attempt.fix.script or ""):
            is_reload = change.action is Action.UNIT and any(
                verb in (change.value or "") for verb in _RELOADS
            )
            if is_reload and change.subject:
                units.append(change.subject)
        return list(dict.fromkeys(units))

    def _checker(self, delta: Delta, guarded: Sequence[str]) -> Callable[[], str | None]:
        """Takes note of how things stand. What it returns tells what has gone wrong since."""
        baseline = self._host.baseline()
        paths = [file.path for file in delta.files]
        complaints = self._host.complaints(paths)
        passing = self._passing(
            [rule for rule in guarded if rule in self._scanner.rule_ids] if guarded else []
        )

        def check() -> str | None:
            checks = self._host.check_health(baseline)
            if not Health.of(checks).failed:
                checks += probes.load_checks(complaints, self._host.complaints(paths))
            if fault := self._fault(Health.of(checks)):
                return f"without it the host is not healthy ({fault})"
            if lost := sorted(set(passing) - set(self._passing(passing))):
                return f"without it {listed([short_name(rule) for rule in lost])} would fail; undo that first"
            return None

        return check

    def _passing(self, rules: Sequence[str]) -> list[str]:
        results = self._scanner.scan(rules).by_rule if rules else {}
        return [rule for rule in rules if results[rule].passing]

    def _apply(self, plan: UndoPlan, check: Callable[[], str | None]) -> None:
        completed = self._host.apply(plan.script, self._timeout)
        fault = check() if completed.ok else f"a step {completed.complaint}"
        if fault:
            raise _refusal(self._attempt, f"{fault}. The host was put back")
        plan.left += [
            line.removeprefix(_LEFT) for line in completed.text.splitlines() if line.startswith(_LEFT)
        ]

    @staticmethod
    def _fault(health: Health) -> str:
        return listed([check.summary for check in health.failures])

    def _recover(self) -> None:
        """From an undo that was killed. A host that does not answer may be one that it broke."""
        left = [name for name in self._backend.names() or () if name.startswith(PREFIX)]
        try:
            token = self._host.read_token()
        except TargetFailed:
            if not left:
                raise
            token = f"{left[0]}-changed"
        if token and not token.startswith(PREFIX):
            raise TargetBusy(f"{self._attempt.target} is in the middle of a run; let that finish")
        if token:
            self._go_back(token.removesuffix("-changed"))
        for name in set(left).intersection(self._backend.names() or ()):
            self._backend.delete(name)

    def _save(self, name: str) -> None:
        self._host.disconnect()
        self._patience.despite(CheckpointFailed, partial(self._backend.save, name))

    def _go_back(self, name: str) -> None:
        def restore() -> None:
            self._host.disconnect()
            self._backend.restore(name)
            if not self._host.reconnect():
                raise TargetFailed("the host does not answer")

        try:
            if not self._is_unchanged(name):
                self._patience.despite((CheckpointFailed, TargetFailed), restore)
        except HarnessError as error:
            raise RevertFailed(f"{name} was not restored ({error}); run `harness undo` again") from None
        self._release(name)

    def _is_unchanged(self, name: str) -> bool:
        try:
            return self._host.read_token() == name
        except TargetFailed:
            return False

    def _release(self, name: str) -> None:
        self._patience.despite(TargetFailed, self._host.remove_token)
        with suppress(CheckpointFailed):  # It may never have been saved, and the next undo tries again.
            self._backend.delete(name)
