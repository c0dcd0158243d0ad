"""Find the accepted fix that is to blame for a failure which showed only later."""

from collections.abc import Callable

from msgspec import Struct

from harness.core import events
from harness.core.events import Phase
from harness.loop.checkpoints import Checkpoints
from harness.loop.failure import Failure
from harness.loop.log import EventLog
from harness.loop.reapply import Reapplier
from harness.loop.reverts import Reverts

Probe = Callable[[int], Failure | None]
"""Looks for the failure on a host that has this many of the accepted fixes."""

_PURPOSE = "looking for the fix to blame"


class _Onset(Struct, frozen=True):
    fixes: int
    """The fewest of the accepted fixes with which the failure comes."""
    failure: Failure


class Inquiry(Struct, frozen=True):
    """What a bisection found. With neither, the failure did not repeat."""

    withdrew_a_fix: bool = False
    failure_with_no_fix: Failure | None = None


class Bisection:
    def __init__(
        self, checkpoints: Checkpoints, reverts: Reverts, reapplier: Reapplier, log: EventLog
    ) -> None:
        self._checkpoints = checkpoints
        self._reverts = reverts
        self._reapplier = reapplier
        self._log = log

    def inquire(self, probe: Probe, when: str, suspect: int | None = None) -> Inquiry:
        """Withdraw the fix to blame, if one is, and leave the host with all the others.

        `when` says what the probe does, as in "after a reboot". `suspect` is a place among the accepted
        fixes, from 1, at which to look first.
        """
        at_first = self._log.state.good
        assert at_first
        with self._checkpoints.keeping(at_first):
            onset = self._find_onset(probe, suspect)
            if onset and onset.fixes > 0:
                to_blame = self._log.state.accepted[onset.fixes - 1]
                self._log.withdraw(to_blame, f"With this fix, {when} {onset.failure}.")
                inquiry = Inquiry(withdrew_a_fix=True)
            else:
                self._reverts.go_to(at_first, "putting the accepted fixes back")
                inquiry = Inquiry(failure_with_no_fix=onset.failure if onset else None)
        self._checkpoints.drop_spare()
        self._reapplier.reapply_missing_fixes()
        return inquiry

    def try_with(self, fixes: int, probe: Probe) -> Failure | None:
        """Probe the host with its first `fixes` fixes. It is saved if that goes well, and reverted if not."""

        def trial() -> Failure | None:
            state = self._log.state
            assert state.good
            self._log.working(Phase.BLAME, f"trying {fixes} of {len(state.accepted)} fixes")
            self._checkpoints.diverge(events.Diverging(_PURPOSE))
            for accepted in state.accepted[state.good.fixes : fixes]:
                if failure := self._reapplier.apply_in_passing(accepted):
                    return failure
            return probe(fixes)

        failure = self._reverts.repeated_failure(trial, times=1)
        if failure is None:
            self._checkpoints.save(fixes)  # So that the next step applies only the fixes after these.
        return failure

    def _find_onset(self, probe: Probe, suspect: int | None) -> _Onset | None:
        """Where there is an onset, the host is left just before its last fix."""
        state = self._log.state
        assert state.base
        self._reverts.go_to(state.base, _PURPOSE)
        # The probe goes well with `good` fixes and badly with `bad`. Both start one step outside what can be
        # tried, so both are seen before a fix is blamed.
        good = -1
        bad = len(state.accepted) + 1
        failure_at_bad = None
        has_just_failed = False
        while bad - good > 1:
            likely = [] if suspect is None else [suspect - 1, suspect]
            middle = next((fixes for fixes in likely if good < fixes < bad), (good + bad + 1) // 2)
            failure = self.try_with(middle, probe)
            has_just_failed = failure is not None
            if failure:
                bad = middle
                failure_at_bad = failure
            else:
                good = middle
        if failure_at_bad is None:
            return None

        # One failure by chance is enough to lead a bisection to an innocent fix. So the host has to fail
        # with the suspect once more, and that right after it has done well without it.
        if has_just_failed and bad > 0:
            failure_without = self.try_with(good, probe)
            if failure_without:
                return None
        again = self.try_with(bad, probe)
        if again is None or again.kind is not failure_at_bad.kind:
            return None
        return _Onset(bad, again)
