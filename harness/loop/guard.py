"""The guard around every change to a host: whatever is not kept is reverted, and the revert is verified.

    with guard.changing(intent):
        guard.apply(script, timeout)
        if guard.health.check() is None:
            guard.save()

A failure that follows a fix proves nothing: services crash, timers fire and networks drop by themselves. So
every failure is reverted, and the revert is the control of the experiment. If the host is unhealthy without
the fix too, that is an outage, to be waited out. A fix is blamed only when its failure comes again.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import NoReturn

from harness import signals
from harness.core import events
from harness.core.events import Phase
from harness.core.host_state import TRANSITIONS, HostState, Move
from harness.core.run import Checkpoint
from harness.errors import HarnessError, RevertFailed, TargetFailed
from harness.loop.checkpoints import Checkpoints
from harness.loop.health import Failure, FailureKind, HealthMonitor
from harness.loop.log import EventLog
from harness.process import Completed
from harness.retry import RETRY_ONCE, Retry
from harness.target.checkpoints import CheckpointBackend
from harness.target.host import Host

logger = logging.getLogger(__name__)

LONGEST_WATCH = 60.0
"""How many seconds a host is watched for harm that takes a while to show."""
_TRIALS_APART = 5
"""The pause between two trials of a fix, as a multiple of the first one's time."""
_MOST_FALLBACKS = 3

Trial = Callable[[], Failure | None]
"""Changes the host, and returns what went wrong."""
Control = Callable[[], bool]
"""Looks at the reverted host, and returns whether that proves the trial's failure without a repeat."""
RetryDelay = Callable[[Failure, float, bool], float]
"""Gives the seconds to watch a reverted host, from the failure, its trial's time and whether it is last."""


class AfterRevert(Enum):
    """How the host was without the change."""

    HEALTHY = auto()
    OUTAGE = auto()


class CheckpointLost(TargetFailed):
    """A checkpoint cannot be used. The host is healthy at the base, and lacks the accepted fixes."""


class CheckpointUnhealthy(CheckpointLost):
    """The checkpoint can be restored, but the host is not healthy in it. One of its fixes may be to blame."""


def no_delay(_failure: Failure, _seconds: float, _may_be_last: bool) -> float:
    return 0.0


def delay_after_failure(failure: Failure, seconds: float, may_be_last: bool) -> float:
    if failure.kind is not FailureKind.UNHEALTHY or failure.was_predicted or failure.is_certain:
        return 0.0
    if may_be_last:
        # A restore winds back the host's timers, so what fails by itself may do so at the same point of
        # every trial. The control has to last as long to show that.
        return seconds
    return seconds * _TRIALS_APART  # So that one spell of trouble does not fail both.


class Guard:
    def __init__(
        self, host: Host, backend: CheckpointBackend, log: EventLog, retry: Retry, outage_wait: Retry
    ) -> None:
        """`retry` is for single calls that fail, and `outage_wait` for a reverted host that is unhealthy."""
        self.checkpoints = Checkpoints(host, backend, log, retry)
        self.health = HealthMonitor(host, log)
        self.outage_wait = outage_wait
        self._host = host
        self._log = log
        self._fallbacks = 0

    @property
    def state(self) -> HostState:
        return self._log.state.host

    def require(self, move: Move) -> None:
        """Raise unless the table of host states allows the move. If it does not, that is a bug."""
        if move not in TRANSITIONS[self.state]:
            raise AssertionError(f"a host that is {self.state.name} allows no {move.name}")

    @contextmanager
    def changing(self, intent: events.AttemptBegun | events.Diverging) -> Iterator[None]:
        """Let the block change the host, and revert it if it is still CHANGED however the block ends.

        A host with no checkpoint is saved first. To keep its change, the block records an ACCEPT, saves, or
        ends the run.
        """
        if self.state is HostState.UNGUARDED:
            self.checkpoints.save(0, as_base=True)
        try:
            self._begin_change(intent)
            yield
        except RevertFailed:
            raise  # That has tried all there is, and says how it left the host.
        except TargetFailed:
            self.discard()  # The run will go on, so an outage is worth waiting for.
            raise
        except BaseException:
            with self.stopping(), suppress(TargetFailed):  # Which the run would recover from, and go on.
                self.discard()
            raise
        self.discard()

    @contextmanager
    def stopping(self) -> Iterator[None]:
        """Run the block as the last steps after an error or an interrupt, with signals ignored.

        Since no signal can end a wait, only the hypervisor, which a revert needs, is given time.
        """
        usual = self._log.retry, self.outage_wait
        with signals.ignored():
            self._log.retry = self.outage_wait = RETRY_ONCE
            try:
                self._log.reload()
            except HarnessError as error:
                logger.warning("stopping by the state in memory: %s", error)
            try:
                yield
            finally:
                self._log.retry, self.outage_wait = usual

    def apply(self, script: str, timeout: float) -> Completed:
        """Run a script on the host. Call within `changing`."""
        if self.state is not HostState.CHANGED:
            raise AssertionError(f"no script may run on a host that is {self.state.name}")
        return self._host.apply(script, timeout)

    def save(self) -> None:
        """Save the host, which has every accepted fix, as the good checkpoint."""
        self.checkpoints.save(len(self._log.state.accepted))

    def discard(self) -> None:
        """Revert the host if it has a change that was not kept."""
        if self.state is HostState.CHANGED:
            self.revert()

    def confirm_failure(
        self, trial: Trial, times: int, delay: RetryDelay = no_delay, control: Control = lambda: False
    ) -> Failure | None:
        """Run a trial until it goes well, or has failed `times` times in one way. Call within `changing`.

        Each failure is reverted. One with an outage after it is weaker proof, so then it takes one more. It
        is some proof, since the host was healthy before each trial, and a fix may do harm that outlasts its
        revert for a while. A failure that is certain needs no repeat, if the revert cures it.
        """
        reverts = defaultdict[FailureKind, list[AfterRevert]](list)
        while True:
            began = time.monotonic()
            failure = trial()
            if failure is None:
                return None
            so_far = reverts[failure.kind]
            may_be_last = len(so_far) + 1 >= times
            seconds = delay(failure, time.monotonic() - began, may_be_last)
            so_far.append(self.revert(watch_seconds=min(seconds, LONGEST_WATCH)))
            needed = 1 if failure.is_certain else times
            if so_far.count(AfterRevert.HEALTHY) >= needed or len(so_far) > times:
                return failure
            if control() and so_far[-1] is AfterRevert.HEALTHY:
                return failure
            self._log.show(events.Warned("trying_again", f"{failure}; reverted, to see whether that repeats"))
            self._begin_change(events.Diverging("trying again"))

    def revert(self, to: Checkpoint | None = None, *, watch_seconds: float = 0.0) -> AfterRevert:
        """Restore the good checkpoint, or another, and see that the host is healthy there.

        Raises CheckpointLost if the host had to go back to the base, and RevertFailed if that failed too.
        """
        to = to or self._log.state.good
        assert to
        self._restore(to, watch_seconds)
        if failure := self.health.check_after_restore():
            self._wait_out(failure, to, watch_seconds)
            return AfterRevert.OUTAGE
        self._log.add(events.Reverted(to.name, to.fixes))
        return AfterRevert.HEALTHY

    def go_to(self, checkpoint: Checkpoint, purpose: str) -> None:
        """Leave the good checkpoint for another, which then is the good one."""
        if checkpoint != self._log.state.good:
            self.checkpoints.require_restorable(checkpoint, f"the run has to go back, {purpose}")
            self._log.add(events.Diverging(purpose))
            self.revert(checkpoint)

    def test_revert(self) -> None:
        """Show that a revert works, before there is a fix that needs one."""
        self._log.working(Phase.PROVE)
        with self.changing(events.Diverging("proving that a revert works")):
            pass  # The changed token is all that the revert has to take back.

    def _begin_change(self, intent: events.Event) -> None:
        self.require(Move.CHANGE)
        self._log.add(intent)
        self.checkpoints.mark_changed()

    def _restore(self, to: Checkpoint, watch_seconds: float) -> None:
        if fault := self.checkpoints.restore(to):
            self._fall_back_to_base(to, fault, CheckpointLost)
        signals.pause(watch_seconds)

    def _wait_out(self, failure: Failure, to: Checkpoint, watch_seconds: float) -> None:
        """Wait for a host that is unhealthy after a revert to recover."""
        wait = self.outage_wait
        if not failure.units:
            message = f"{failure}, even after the revert; waiting for up to {wait.seconds:g} s"
            self._log.defer(events.Warned("outage", message))
        self._log.working(Phase.WAIT, failure.detail)
        is_base = to == self._log.state.base
        remaining = self.health.wait_until_healthy(wait)
        if remaining and is_base and wait is not RETRY_ONCE:
            # Nothing lies before the base to make it anew from, but a reboot starts what had crashed in it.
            remaining = self.health.reboot_and_check()
        if remaining:
            self._test_checkpoint(to, remaining, watch_seconds)
        else:
            # Saved anew, in case the outage was caught in the checkpoint and would come back with it.
            self.checkpoints.save(to.fixes, as_base=is_base)

    def _test_checkpoint(self, suspect: Checkpoint, failure: Failure, watch_seconds: float) -> None:
        """Find out whether a checkpoint causes an outage that does not end. Returns only if it has ended."""
        base, target = self._log.state.base, self._log.target
        if base and base != suspect and not self.checkpoints.can_restore(base):
            self._log.add(events.Reverted(suspect.name, suspect.fixes))
            need = f"{target} is not healthy after a revert ({failure.detail}), perhaps by a fix"
            raise self.checkpoints.stale_error(base, need)

        # The checkpoint is at fault only if the host is healthy without it, and then unhealthy with it again.
        base_is_healthy = self._try_base(in_place_of=suspect)
        self._restore(suspect, watch_seconds)
        lasting = self.health.wait_until_healthy()
        if lasting and base_is_healthy:
            fault = f"the host is still not healthy: {lasting.detail}"
            self._fall_back_to_base(suspect, fault, CheckpointUnhealthy)
        # Even if it is not healthy, so that the next run does not revert what a person repairs meanwhile.
        self._log.add(events.Reverted(suspect.name, suspect.fixes))
        if lasting:
            raise RevertFailed(
                f"{target} is still not healthy after a revert ({lasting.detail}). No snapshot cures that, "
                f"so no fix is blamed. The snapshot {suspect.name} is kept; repair the cause and repeat the "
                "command"
            )

    def _try_base(self, *, in_place_of: Checkpoint) -> bool:
        """Restore the base, and return whether the host is healthy there."""
        base = self._log.state.base
        assert base
        if base == in_place_of:
            return False
        fault = self.checkpoints.restore(base, RETRY_ONCE)
        return fault is None and self.health.wait_until_healthy() is None

    def _fall_back_to_base(self, failed: Checkpoint, fault: str, error: type[CheckpointLost]) -> NoReturn:
        base = self._log.state.base
        assert base
        problem = f"the revert of {self._log.target} failed ({fault})"
        self.checkpoints.require_restorable(base, problem)
        if not self._try_base(in_place_of=failed):
            snapshots = failed.name
            if failed != base:
                snapshots += f", or {base.name} from before the run,"
            raise RevertFailed(
                f"{problem}. The host may be broken: restore the snapshot {snapshots} yourself; or repair "
                "the cause and repeat the command"
            )
        self._log.add(events.Reverted(base.name, 0))
        self._fallbacks += 1
        if self._fallbacks > _MOST_FALLBACKS:
            raise RevertFailed(
                f"{problem}. The host is healthy, as it was before the run; run again to put the accepted "
                "fixes back"
            )
        raise error(f"{problem}, so the host went back to how it was before the run")
