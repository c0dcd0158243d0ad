"""Put accepted fixes back on a host that has gone back to a checkpoint without them."""

from collections.abc import Sequence
from functools import partial

from harness.core import events
from harness.core.attempt import Attempt
from harness.core.events import Phase
from harness.core.names import short_name
from harness.core.run import Accepted
from harness.core.text import listed
from harness.errors import TargetFailed
from harness.loop.checkpoints import Checkpoints
from harness.loop.failure import Failure, FailureKind
from harness.loop.health import NOT_BACK, HealthMonitor, failure_of
from harness.loop.log import EventLog
from harness.loop.reverts import LONGEST_WATCH, Reverts, spaced_out
from harness.loop.scan_state import ScanState
from harness.process import Completed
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
        """All at once, or else each checked and saved in turn. One that no longer works is withdrawn."""
        if len(missing := self._log.state.beyond_checkpoint) > 1:
            trial = partial(self._apply_and_check, missing)
            if self._reverts.repeated_failure(trial, times=1) is None:
                self._checkpoints.save(len(self._log.state.accepted))
        while missing := self._log.state.beyond_checkpoint:
            accepted = missing[0]
            trial = partial(self._apply_and_check, [accepted])
            failure = self._reverts.repeated_failure(trial, _FAILURES_TO_WITHDRAW, _well_apart)
            if failure is None:
                self._checkpoints.save(len(self._log.state.accepted) - len(missing) + 1)
                continue
            # It may only have needed a fix that is gone, or a server that is down.
            is_harmless = failure.kind is FailureKind.RULES_LOST
            self._log.withdraw(
                accepted, f"Each time that it was applied again, {failure}.", harmless=is_harmless
            )

    def apply_in_passing(self, accepted: Accepted) -> Failure | None:
        """For a bisection, which has no time to scan every fix. Raises TargetFailed if one did not take."""
        attempt = self._log.attempt(accepted)
        completed = self._apply(attempt)
        failure = self._reboot_if_it_did(attempt)
        ended_as_before = completed.code in (0, attempt.fix.exit_code)
        if failure or ended_as_before or not self._scan_state.failure_among([attempt.rule], strict=True):
            return failure
        raise TargetFailed(
            f"the fix for {short_name(attempt.rule)} did not take again: it {completed.complaint}"
        )

    def check(self, fixes: Sequence[Accepted]) -> Failure | None:
        """Whether the fixes hold on the host as it is."""
        self._log.working(Phase.CHECK, _names(fixes))
        rules = self._log.state.rules_to_pass_with(fixes)
        return self._health.failure() or self._scan_state.failure_among(rules, strict=True)

    def apply(self, fixes: Sequence[Accepted]) -> Failure | None:
        self._checkpoints.diverge(events.Diverging(f"applying the fix for {_names(fixes)} again"))
        for accepted in fixes:
            attempt = self._log.attempt(accepted)
            self._apply(attempt)
            if failure := self._reboot_if_it_did(attempt):
                return failure
        return None

    def _apply_and_check(self, fixes: Sequence[Accepted]) -> Failure | None:
        return self.apply(fixes) or self.check(fixes)

    def _apply(self, attempt: Attempt) -> Completed:
        name = short_name(attempt.rule)
        self._log.working(Phase.APPLY, f"{name} again")
        completed = self._host.apply(attempt.fix.script or "", self._fix_timeout)
        if completed.cut_off:
            raise TargetFailed(f"the fix for {name} was not applied again: it {completed.complaint}")
        return completed

    def _reboot_if_it_did(self, attempt: Attempt) -> Failure | None:
        if not attempt.fix.rebooted:
            return None
        self._log.working(Phase.REBOOT)
        if self._host.reboot():
            return None
        return failure_of([NOT_BACK])


def _names(fixes: Sequence[Accepted]) -> str:
    return listed([short_name(accepted.rule) for accepted in fixes])


def _well_apart(failure: Failure, seconds: float, may_be_last: bool) -> float:
    if may_be_last:
        return spaced_out(failure, seconds, may_be_last)
    return LONGEST_WATCH / 2
