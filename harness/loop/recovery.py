"""Bring a host back to a checkpoint that holds every accepted fix, whatever step a run broke off in.

There is one way back, for a run that is resumed after a kill and for one whose step was cut off.
"""

from collections.abc import Callable
from typing import TypeVar

from harness import signals
from harness.core import events
from harness.core.policy import Policy
from harness.core.verdict import Mode
from harness.errors import CodedError, TargetFailed
from harness.loop.attempt import FailsRebootAnyway, add_unjudged
from harness.loop.bisection import Bisection
from harness.loop.checkpoints import Checkpoints
from harness.loop.failure import Failure
from harness.loop.health import HealthMonitor
from harness.loop.log import EventLog
from harness.loop.reapply import Reapplier
from harness.loop.reverts import LONGEST_WATCH, CheckpointSpoilt, Reverts
from harness.loop.scan_state import ScanState

T = TypeVar("T")

_MOST_SETBACKS = 4
"""How often one step may be cut off, and how often one recovery."""
_BROKE_OFF = "The run broke off before a verdict was reached."


class NoHeadway(CodedError):
    """A step was cut off every time. The host is healthy, with every accepted fix."""

    CODE = TargetFailed.CODE


class Recovery:
    def __init__(
        self,
        checkpoints: Checkpoints,
        reverts: Reverts,
        reapplier: Reapplier,
        bisection: Bisection,
        health: HealthMonitor,
        scan_state: ScanState,
        log: EventLog,
        policy: Policy,
    ) -> None:
        self._checkpoints = checkpoints
        self._reverts = reverts
        self._reapplier = reapplier
        self._bisection = bisection
        self._health = health
        self._scan_state = scan_state
        self._log = log
        self._policy = policy

    def see_through(self, step: Callable[[], T]) -> T:
        """Take a step. If the host cuts it off, recover and begin it again."""
        for _ in range(_MOST_SETBACKS):
            try:
                return step()
            except TargetFailed as error:
                setback = error
            self._recover(setback)
        raise NoHeadway(setback.message)

    def return_to_checkpoint(self) -> None:
        """Settle, and restore a host that has become unhealthy by itself: a power cut is a reboot."""
        state = self._log.state
        if state.diverged or state.good is None:
            self.settle()
            return
        failure = self._health.lasting_failure()
        if failure:
            found = f"found not healthy ({failure.detail})"
        elif state.base and state.base != state.good and self._checkpoints.is_at(state.base):
            # Such a revert was killed while it tried the base, before it had written anything.
            found = "found without its fixes"
        else:
            return
        # Before the host counts as diverged, so that one which a person then mends is simply taken up.
        if self._checkpoints.is_stale(state.good):
            need = f"{self._log.target} was {found}. Unless you mend that, the run needs a restore"
            raise self._checkpoints.stale_error(state.good, need)
        self._log.note(events.Diverging(found))
        self._reverts.revert()

    def settle(self) -> None:
        """Revert what has no verdict, and check again an ACCEPT whose checkpoint was not yet saved.

        If that no longer holds, the fault need not be its own. It stands, and is applied again later.
        """
        state = self._log.state
        if (
            state.unsaved
            and not self._checkpoints.has_stale_draft
            and self._reapplier.check(state.beyond_checkpoint) is None
        ):
            self._checkpoints.save(len(state.accepted))
        elif state.diverged:
            self._reverts.revert()

    def close_undecided(self, reason: str = _BROKE_OFF) -> None:
        """Call after the revert, so that a history that cannot be written never holds that up."""
        begun = self._log.state.undecided
        if begun:
            add_unjudged(self._log, self._policy, begun, Mode.INTERRUPTED, reason)

    def _recover(self, setback: TargetFailed) -> None:
        accepted = self._log.state.accepted
        for _ in range(_MOST_SETBACKS):
            self._log.note(events.Warned("recovering", setback.message))
            try:
                self._mend(setback)
                break
            except TargetFailed as error:
                setback = error
        else:
            raise setback
        # A rule that passed through a withdrawn fix would seem to be broken by the next one.
        if self._log.state.accepted != accepted and self._scan_state.results:
            self._scan_state.scan_profile()

    def _mend(self, setback: TargetFailed) -> None:
        self.return_to_checkpoint()
        self.close_undecided(f"No verdict was reached, through no fault of the fix: {setback}.")
        if isinstance(setback, CheckpointSpoilt):
            self._look_for_late_harm()
        elif isinstance(setback, FailsRebootAnyway):
            self._look_for_harm_to_the_boot()
        self._reapplier.reapply_missing_fixes()

    def _look_for_late_harm(self) -> None:
        """The checkpoint may just have caught a crash that no fix caused. Then a new one is healthy."""

        def after_a_while(_fixes: int) -> Failure | None:
            signals.pause(min(LONGEST_WATCH, self._reverts.outage_patience.seconds))
            return self._health.failure()

        if self._bisection.try_with(len(self._log.state.accepted), after_a_while):
            self._bisection.inquire(after_a_while, "after a while")

    def _look_for_harm_to_the_boot(self) -> None:
        inquiry = self._bisection.inquire(lambda _: self._health.failure_after_reboot(), "after a reboot")
        if inquiry.failure_with_no_fix:
            self._health.survives_reboot = False
