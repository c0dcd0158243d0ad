"""Take the host back to a healthy checkpoint, and learn from that whether a fix was to blame.

A failure that follows a fix proves nothing: services crash, timers fire and networks drop by themselves. So
every failure is reverted, and the revert is the control of the experiment. If the host is unhealthy without
the fix too, that is an outage, to be waited out. A fix is blamed only when its failure comes again.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from enum import Enum, auto
from typing import NoReturn

from harness import signals
from harness.core import events
from harness.core.events import Phase
from harness.core.run import Checkpoint
from harness.errors import RevertFailed, TargetFailed
from harness.loop.checkpoints import Checkpoints
from harness.loop.failure import Failure, FailureKind
from harness.loop.health import HealthMonitor
from harness.loop.log import EventLog
from harness.retry import ONCE_MORE, Patience

LONGEST_WATCH = 60.0
"""How many seconds a host is watched for harm that takes a while to show."""
_TRIALS_APART = 5
_MOST_FALL_BACKS = 3

Trial = Callable[[], Failure | None]
"""Changes the host, and says what went wrong."""
Spacing = Callable[[Failure, float, bool], float]
"""How long to watch the reverted host, by the failure, its trial's time, and whether it may be the last."""


def back_to_back(_failure: Failure, _seconds: float, _may_be_last: bool) -> float:
    return 0.0


def spaced_out(failure: Failure, seconds: float, may_be_last: bool) -> float:
    if failure.kind is not FailureKind.UNHEALTHY or failure.was_foreseen:
        return 0.0
    if may_be_last:
        # A restore winds back the host's timers, so what fails by itself may do so at the same point of
        # every trial. The control has to last as long to show that.
        return seconds
    return seconds * _TRIALS_APART  # So that one spell of trouble does not fail both.


class Control(Enum):
    """How the host was without the change."""

    HEALTHY = auto()
    OUTAGE = auto()


class CheckpointLost(TargetFailed):
    """A checkpoint will not do. The host is healthy at the base, and lacks the accepted fixes."""


class CheckpointSpoilt(CheckpointLost):
    """It can be restored, but the host is not healthy in it. One of its fixes may be to blame."""


class Reverts:
    def __init__(
        self, checkpoints: Checkpoints, health: HealthMonitor, log: EventLog, outage: Patience
    ) -> None:
        self._checkpoints = checkpoints
        self._health = health
        self._log = log
        self.outage_patience = outage
        self._fall_backs = 0

    def repeated_failure(self, trial: Trial, times: int, spacing: Spacing = back_to_back) -> Failure | None:
        """Run a trial until it goes well, or has failed `times` times in one way. Each failure is reverted.

        A failure with an outage after it is weaker proof, so then it takes one more. It is some proof, since
        the host was healthy before each trial, and a fix may do harm that outlasts its revert for a while.
        """
        controls = defaultdict[FailureKind, list[Control]](list)
        while True:
            began = time.monotonic()
            failure = trial()
            if failure is None:
                return None
            so_far = controls[failure.kind]
            may_be_last = len(so_far) + 1 >= times
            seconds = spacing(failure, time.monotonic() - began, may_be_last)
            so_far.append(self.revert(watch_seconds=min(seconds, LONGEST_WATCH)))
            if so_far.count(Control.HEALTHY) == times or len(so_far) > times:
                return failure
            self._log.show(events.Warned("trying_again", f"{failure}; reverted, to see whether that repeats"))

    def revert(self, to: Checkpoint | None = None, *, watch_seconds: float = 0.0) -> Control:
        """Go back to the good checkpoint, or to another.

        Raises CheckpointLost or RevertFailed if the host cannot be had healthy there.
        """
        to = to or self._log.state.good
        assert to
        self._restore(to, watch_seconds)
        failure = self._health.failure_after_restore()
        if failure:
            self._outlast(failure, to, watch_seconds)
            return Control.OUTAGE
        self._log.add(events.Reverted(to.name, to.fixes))
        return Control.HEALTHY

    def go_to(self, checkpoint: Checkpoint, purpose: str) -> None:
        """Leave the good checkpoint for another."""
        if checkpoint != self._log.state.good:
            self._checkpoints.require_restorable(checkpoint, f"the run has to go back, {purpose}")
            self._log.add(events.Diverging(purpose))
            self.revert(checkpoint)

    def prove(self) -> None:
        """Show that a revert works, before there is a fix that needs one."""
        self._log.working(Phase.PROVE)
        self._checkpoints.diverge(events.Diverging("proving that a revert works"))
        self.revert()

    def _restore(self, to: Checkpoint, watch_seconds: float) -> None:
        fault = self._checkpoints.restore(to)
        if fault:
            self._fall_back_to_base(to, fault, CheckpointLost)
        signals.pause(watch_seconds)

    def _outlast(self, failure: Failure, to: Checkpoint, watch_seconds: float) -> None:
        patience = self.outage_patience
        if not failure.units:
            message = f"after a revert too {failure}; waiting for up to {patience.seconds:g} s"
            self._log.note(events.Warned("outage", message))
        self._log.working(Phase.WAIT, failure.detail)
        is_base = to == self._log.state.base
        remaining = self._health.lasting_failure(patience)
        if remaining and is_base and patience is not ONCE_MORE:
            # Nothing lies before the base to make it anew from, but a reboot starts what had crashed in it.
            remaining = self._health.failure_after_reboot()
        if remaining is None:
            # Saved anew, in case the outage was caught in the checkpoint and would come back with it.
            self._checkpoints.save(to.fixes, as_base=is_base)
            return

        base = self._log.state.base
        if base and not is_base and not self._checkpoints.can_restore(base):
            self._log.add(events.Reverted(to.name, to.fixes))
            need = f"{self._log.target} is not healthy after a revert ({remaining.detail}), perhaps by a fix"
            raise self._checkpoints.stale_error(base, need)

        # The checkpoint is at fault only if the host is healthy without it, and then unhealthy with it again.
        base_is_healthy = self._try_base(in_place_of=to)
        self._restore(to, watch_seconds)
        lasting = self._health.lasting_failure()
        if lasting and base_is_healthy:
            self._fall_back_to_base(to, f"the host is still not healthy: {lasting.detail}", CheckpointSpoilt)
        # Even if it is not healthy, so that the next run does not revert what a person mends meanwhile.
        self._log.add(events.Reverted(to.name, to.fixes))
        if lasting:
            raise RevertFailed(
                f"{self._log.target} is still not healthy after a revert ({lasting.detail}). No snapshot of "
                "this run cures that, so no fix is blamed; mend the cause and run again"
            )

    def _try_base(self, *, in_place_of: Checkpoint) -> bool:
        """Whether the host is now healthy at the base."""
        base = self._log.state.base
        assert base
        if base == in_place_of:
            return False
        fault = self._checkpoints.restore(base, ONCE_MORE)
        return fault is None and self._health.lasting_failure() is None

    def _fall_back_to_base(self, failed: Checkpoint, fault: str, lost: type[CheckpointLost]) -> NoReturn:
        base = self._log.state.base
        assert base
        problem = f"the revert of {self._log.target} failed ({fault})"
        self._checkpoints.require_restorable(base, problem)
        if not self._try_base(in_place_of=failed):
            raise RevertFailed(
                f"{problem}. The host may be broken: restore the snapshot {failed.name}, or {base.name} from "
                "before the run, yourself; or mend the cause and run again"
            )
        self._log.add(events.Reverted(base.name, 0))
        self._fall_backs += 1
        if self._fall_backs > _MOST_FALL_BACKS:
            raise RevertFailed(
                f"{problem}. The host is healthy, as it was before the run; run again to put the accepted "
                "fixes back"
            )
        raise lost(f"{problem}, so the host went back to how it was before the run")
