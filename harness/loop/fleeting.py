"""Fixes that do not outlast a reboot: the likeliest cause when a fixed rule fails after one."""

from collections.abc import Collection, Sequence
from itertools import takewhile

from harness import explain
from harness.core.events import Phase
from harness.core.names import short_name
from harness.core.run import Accepted
from harness.core.text import one_line
from harness.errors import TargetFailed
from harness.loop.checkpoints import Checkpoints
from harness.loop.failure import Failure, FailureKind
from harness.loop.health import HealthMonitor
from harness.loop.log import EventLog
from harness.loop.reapply import Reapplier
from harness.loop.reverts import Reverts
from harness.loop.scan_state import ScanState
from harness.scap.results import Results

_TRIES = 2
"""Any other failure than the rule's may have come by chance."""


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
        """Try each lost rule's own fix with no other. True if a reboot undid any of them.

        Such a fix does no harm. So it is left on the host, and the later ones need not be applied again.
        """
        state = self._log.state
        own: dict[str, list[Accepted]] = {}
        for accepted in state.accepted:
            if accepted.rule in lost and not state.is_withdrawn(accepted.rule):
                own.setdefault(accepted.rule, []).append(accepted)
        if not own:
            return False
        assert state.good and state.base
        with self._checkpoints.keeping(state.good):
            self._reverts.go_to(state.base, "trying whether a fix outlasts a reboot")
            # The first that lasts points to some other fix, which may have cost us all the rest.
            undone = list(takewhile(lambda rule: self._is_undone_by_a_reboot(own[rule]), own))
            self._reverts.go_to(state.good, "putting the accepted fixes back")
        self._checkpoints.drop_spare()
        for rule in undone:
            for accepted in own[rule]:
                self._log.withdraw(accepted, _reason(rule, results), left_on_host=True)
        return bool(undone)

    def _is_undone_by_a_reboot(self, fixes: Sequence[Accepted]) -> bool:
        """Leaves the host at the base."""
        for _ in range(_TRIES):
            failure = self._try_alone(fixes)
            self._reverts.revert()
            if failure is None or failure.kind is FailureKind.RULES_LOST:
                return failure is not None
        return False

    def _try_alone(self, fixes: Sequence[Accepted]) -> Failure | None:
        rule = fixes[0].rule
        self._log.working(Phase.BLAME, f"trying the fix for {short_name(rule)} alone")
        try:
            failure = self._reapplier.apply(fixes) or self._scan_state.failure_among([rule], strict=True)
        except TargetFailed:  # It has never been run without the earlier fixes, and may lock us out.
            return Failure(FailureKind.NO_EXIT_CODE)
        if failure and failure.kind is FailureKind.RULES_LOST:
            return None  # It needs another fix in order to pass, and is left to the bisection.
        return failure or self._health.failure_after_reboot() or self._scan_state.failure_among([rule])


def _reason(rule: str, results: Results) -> str:
    reason = "The fix does not outlast a reboot, even with no other fix on the host."
    explanation = explain.explain(results, results.rules[rule])
    if explanation is None:
        return reason
    return f"{reason} After the reboot: {one_line(explanation.text)}"
