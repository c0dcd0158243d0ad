"""The end of a run: a reboot, health and a full scan, and taking out any fix that fails them."""

from collections.abc import Collection

from msgspec import Struct

from harness.core import events
from harness.core.events import Phase
from harness.core.names import short_name
from harness.core.text import listed
from harness.errors import CodedError, HarnessError
from harness.loop.checkpoints import Checkpoints
from harness.loop.health import HealthMonitor
from harness.loop.log import EventLog
from harness.loop.recovery import Recovery
from harness.loop.scan_state import ScanState

_UNEXPLAINED_LIMIT = 2
"""How often the closing check may fail in a way that does not repeat."""


class BootFails(CodedError):
    """The host fails a reboot, and no fix of this run is to blame."""

    CODE = "boot_fails"


class RebootFailure(Struct, frozen=True):
    """What went wrong after a reboot: health, or else rules that should have passed."""

    unhealthy: str | None = None
    lost: frozenset[str] = frozenset()

    def __str__(self) -> str:
        if self.unhealthy:
            return f"the host was not healthy ({self.unhealthy})"
        return f"{listed(sorted(map(short_name, self.lost)))} no longer passed"


class ClosingCheck:
    def __init__(
        self,
        checkpoints: Checkpoints,
        health: HealthMonitor,
        scan_state: ScanState,
        recovery: Recovery,
        log: EventLog,
        *,
        guard_passing_rules: bool,
    ) -> None:
        self._checkpoints = checkpoints
        self._health = health
        self._scan_state = scan_state
        self._recovery = recovery
        self._log = log
        self._guard_passing_rules = guard_passing_rules

    def run(self) -> None:
        """Return once the host has come back from a reboot healthy, with no rule lost through a fix."""
        unexplained = 0
        lost_with_no_fix: set[str] = set()
        while first_failure := self._reboot_and_scan(excused=lost_with_no_fix):
            message = f"after the reboot {first_failure}; looking for the fix to blame"
            self._log.add(events.Warned("closing_check_failed", message))
            fixes, failure = self._bisect(watched=first_failure.lost)
            if failure is None:
                unexplained += 1
                if unexplained == _UNEXPLAINED_LIMIT:
                    raise self._boot_fails("now and then, with the same fixes")
            elif fixes > 0:
                to_blame = self._log.state.accepted[fixes - 1]
                self._log.withdraw(to_blame, f"With this fix, after a reboot {failure}.")
                self._recovery.reapply_missing_fixes()
            elif failure.unhealthy:
                raise self._boot_fails(f"even without this run's fixes ({failure.unhealthy})")
            else:
                lost_with_no_fix |= failure.lost

    def _reboot_and_scan(self, excused: Collection[str]) -> RebootFailure | None:
        self._checkpoints.diverge(events.Diverging("the closing reboot"))
        complaint = self._health.complaint_after_reboot()
        if complaint:
            return RebootFailure(complaint)
        try:
            scanned = self._scan_state.as_event(self._scan_state.scan_profile(), final=True)
        except HarnessError as error:
            return RebootFailure(error.message)
        failing = {rule for rule, result in scanned.results.items() if result.failing}
        must_pass = self._must_pass(len(self._log.state.accepted)).difference(excused)
        if failing & must_pass:
            return RebootFailure(lost=frozenset(failing & must_pass))
        self._log.add(scanned)
        return None

    def _bisect(self, watched: Collection[str]) -> tuple[int, RebootFailure | None]:
        """The fewest of the accepted fixes with which a reboot goes wrong, and how it does.

        Where the last of those is to blame, the host is left just before it. Where it takes no fix to go
        wrong, or the failure does not repeat, the host is left with all of them.
        """
        with_all_fixes = self._log.state.good
        self._checkpoints.revert(self._log.state.base)
        # A reboot goes well with `good` fixes and badly with `bad`. Both start one step outside what can be
        # tried, so a fix is blamed only once a reboot has been seen to work without it and to fail with it.
        good = -1
        bad = len(self._log.state.accepted) + 1
        failure_at_bad = None
        while bad - good > 1:
            middle = (good + bad + 1) // 2
            failure = self._reboot_with(middle, watched)
            if failure:
                bad = middle
                failure_at_bad = failure
                self._checkpoints.revert()
            else:
                # Saved, so that the next step applies only the fixes after these.
                good = middle
                self._checkpoints.save(good, keeping=with_all_fixes)
        if bad == 0:
            self._checkpoints.revert(with_all_fixes)
        self._checkpoints.drop_all_but(self._log.state.base, self._log.state.good)
        return bad, failure_at_bad

    def _reboot_with(self, fixes: int, watched: Collection[str]) -> RebootFailure | None:
        """Reboot with the first `fixes` fixes."""
        state = self._log.state
        assert state.good and state.before
        self._log.working(Phase.BLAME, f"trying a reboot with {fixes} of {len(state.accepted)} fixes")
        self._checkpoints.diverge(events.Diverging("looking for the fix to blame"))
        for accepted in state.accepted[state.good.fixes : fixes]:
            self._recovery.apply_again(accepted)
        complaint = self._health.complaint_after_reboot()
        if complaint:
            return RebootFailure(complaint)

        rules = sorted(self._must_pass(fixes).intersection(watched))
        # With no rule to watch, any one shows whether the scanner still works.
        any_rule = list(state.before.results)[:1]
        try:
            results = self._scan_state.scan(rules or any_rule).by_rule
        except HarnessError as error:
            return RebootFailure(error.message)
        lost = frozenset(rule for rule in rules if results[rule].failing)
        if lost:
            return RebootFailure(lost=lost)
        return None

    def _must_pass(self, fixes: int) -> set[str]:
        """The rules that the first `fixes` fixes are for, and those that passed before the run."""
        state = self._log.state
        rules = {accepted.rule for accepted in state.accepted[:fixes]}
        if self._guard_passing_rules and state.before:
            rules |= {rule for rule, result in state.before.results.items() if result.passing}
        return rules

    def _boot_fails(self, how: str) -> BootFails:
        return BootFails(
            f"{self._log.target} fails a reboot {how}. It was put back as it ran before, healthy and with "
            "the accepted fixes, which no reboot has confirmed"
        )
