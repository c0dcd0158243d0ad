"""Fixes that do not outlast a reboot: the likeliest cause when a fixed rule fails after one."""

from collections.abc import Collection, Sequence

from harness import explain
from harness.core.events import Phase
from harness.core.run import Accepted
from harness.core.text import one_line
from harness.loop.checkpoints import Checkpoints
from harness.loop.failure import Failure, FailureKind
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
            failure = self._try_alone(own)
            if failure and failure.kind is not FailureKind.RULES_LOST:  # That may have come by chance.
                self._reverts.revert()
                failure = self._try_alone(own)
            self._reverts.revert(state.good)
        self._checkpoints.drop_spare()
        undone = failure.rules if failure else frozenset()
        for accepted in own:
            if accepted.rule in undone:
                self._log.withdraw(accepted, _reason(accepted.rule, results), left_on_host=True)
        return bool(undone)

    def _try_alone(self, fixes: Sequence[Accepted]) -> Failure | None:
        """Any rules in the failure are those that passed until the reboot."""
        self._log.working(Phase.BLAME, "trying the lost rules' own fixes alone")
        rules = {accepted.rule for accepted in fixes}
        failure = self._reapplier.apply(fixes) or self._scan_state.failure_among(sorted(rules), strict=True)
        if failure and not failure.rules:
            return failure
        if failure:  # One that needs another fix in order to pass is left to the bisection.
            rules -= failure.rules
        if not rules:
            return None
        return self._health.failure_after_reboot() or self._scan_state.failure_among(sorted(rules))


def _reason(rule: str, results: Results) -> str:
    reason = "The fix does not outlast a reboot, even with no other fix on the host. It was left in place."
    explanation = explain.explain(results, results.rules[rule])
    if explanation is None:
        return reason
    return f"{reason} After the reboot: {one_line(explanation.text)}"
