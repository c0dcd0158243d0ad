"""Put accepted fixes back on a host that has gone back to a checkpoint without them."""

from functools import partial

from harness.core import events
from harness.core.events import Phase
from harness.core.names import short_name
from harness.core.run import Accepted
from harness.errors import TargetFailed
from harness.loop.checkpoints import Checkpoints
from harness.loop.failure import Failure
from harness.loop.health import NOT_BACK, HealthMonitor, failure_of
from harness.loop.log import EventLog
from harness.loop.reverts import Reverts
from harness.loop.scan_state import ScanState
from harness.target.host import Host

_FAILURES_TO_WITHDRAW = 3
"""More than an attempt gets, since the fix has been seen to work."""


class Reapplier:
    def __init__(
        self,
        host: Host,
        checkpoints: Checkpoints,
        reverts: Reverts,
        health: HealthMonitor,
        scan_state: ScanState,
        log: EventLog,
        fix_timeout: float,
    ) -> None:
        self._host = host
        self._checkpoints = checkpoints
        self._reverts = reverts
        self._health = health
        self._scan_state = scan_state
        self._log = log
        self._fix_timeout = fix_timeout

    def reapply_missing_fixes(self) -> None:
        """One at a time, each checked and saved. One that no longer works is withdrawn."""
        while True:
            state = self._log.state
            if state.good is None or state.good.fixes >= len(state.accepted):
                return
            accepted = state.accepted[state.good.fixes]
            trial = partial(self._apply_and_check, accepted)
            failure = self._reverts.repeated_failure(trial, _FAILURES_TO_WITHDRAW, watch=True)
            if failure:
                self._log.withdraw(accepted, f"Each time that it was applied again, {failure}.")
            else:
                self._checkpoints.save(state.good.fixes + 1)

    def apply(self, accepted: Accepted) -> Failure | None:
        """As in its attempt, with the reboot if it had one."""
        attempt = self._log.attempt(accepted)
        name = short_name(attempt.rule)
        self._log.working(Phase.APPLY, f"{name} again")
        completed = self._host.apply(attempt.fix.script or "", self._fix_timeout)
        has_vanished = (
            completed.code is None and not completed.timed_out and attempt.fix.exit_code is not None
        )
        if completed.cut_off or has_vanished:
            raise TargetFailed(f"the fix for {name} was not applied again: it {completed.complaint}")
        if attempt.fix.rebooted:
            self._log.working(Phase.REBOOT)
            if not self._host.reboot():
                return failure_of([NOT_BACK])
        return None

    def check(self, accepted: Accepted) -> Failure | None:
        """Whether the fix holds on the host as it is."""
        self._log.working(Phase.CHECK, short_name(accepted.rule))
        return self._health.failure() or self._scan_state.failure_among([accepted.rule], strict=True)

    def _apply_and_check(self, accepted: Accepted) -> Failure | None:
        self._checkpoints.diverge(events.Diverging(f"applying the fix for {short_name(accepted.rule)} again"))
        return self.apply(accepted) or self.check(accepted)
