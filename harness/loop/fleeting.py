"""Fixes that do not outlast a reboot: the likeliest cause when a fixed rule fails after one."""

from collections.abc import Collection, Sequence

from harness import explain
from harness.core.events import Phase
from harness.core.run import Accepted
from harness.core.text import one_line
from harness.loop.checkpoints import Checkpoints
from harness.loop.failure import FailureKind
from harness.loop.health import HealthMonitor
from harness.loop.log import EventLog
from harness.loop.reapply import Reapplier
from harness.loop.reverts import Reverts
from harness.loop.scan_state import ScanState
from harness.scap.results import Results


class FleetingFixes:
    def __init__(
        self,
        checkpoints: Checkpoints,
        reverts: Reverts,
        reapplier: Reapplier,
        health: HealthMonitor,
        scan_state: ScanState,
        log: EventLog,
    ) -> None:
        self._checkpoints = checkpoints
        self._reverts = reverts
        self._reapplier = reapplier
        self._health = health
        self._scan_state = scan_state
        self._log = log

    def withdraw_among(self, lost: Collection[str], results: Results) -> bool:
        """Try the lost rules' own fixes with no other. True if a reboot undid any of them.

        Such a fix does no harm. So it is left on the host, and the later ones need not be applied again.
        """
        state = self._log.state
        own = [accepted for accepted in state.accepted if accepted.rule in lost]
        if not own:
            return False
        assert state.good and state.base
        with self._checkpoints.keeping(state.good):
            self._reverts.go_to(state.base, "trying whether some fixes outlast a reboot")
            undone = self._undone_by_a_reboot(own)
            self._reverts.revert(state.good)
        self._checkpoints.drop_spare()
        for accepted in own:
            if accepted.rule in undone:
                self._log.withdraw(accepted, _reason(accepted.rule, results), left_on_host=True)
        return bool(undone)

    def _undone_by_a_reboot(self, fixes: Sequence[Accepted]) -> frozenset[str]:
        self._log.working(Phase.BLAME, "trying the lost rules' own fixes alone")
        rules = {accepted.rule for accepted in fixes}
        if self._reapplier.apply(fixes):
            return frozenset()
        # One that needs another fix in order to pass is left to the bisection.
        not_passing = self._scan_state.failure_among(sorted(rules), strict=True)
        if not_passing:
            rules -= not_passing.rules
        if not rules or (not_passing and not_passing.kind is FailureKind.NO_SCAN):
            return frozenset()
        failure = self._health.failure_after_reboot() or self._scan_state.failure_among(sorted(rules))
        if failure is None:
            return frozenset()
        return failure.rules


def _reason(rule: str, results: Results) -> str:
    reason = "The fix does not outlast a reboot, even with no other fix on the host. It was left in place."
    explanation = explain.explain(results, results.rules[rule])
    if explanation is None:
        return reason
    return f"{reason} After the reboot: {one_line(explanation.text)}"
