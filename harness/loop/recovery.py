"""Bring a host back to a checkpoint that holds every accepted fix, whatever step a run broke off in."""

from harness.core import events
from harness.core.events import Phase
from harness.core.names import short_name
from harness.core.policy import Policy
from harness.core.run import Accepted
from harness.core.verdict import Mode
from harness.errors import HarnessError
from harness.loop.attempt import add_unjudged
from harness.loop.checkpoints import Checkpoints
from harness.loop.health import HealthMonitor
from harness.loop.log import EventLog
from harness.loop.scan_state import ScanState
from harness.target.host import Host


class Recovery:
    def __init__(
        self,
        host: Host,
        checkpoints: Checkpoints,
        health: HealthMonitor,
        scan_state: ScanState,
        log: EventLog,
        fix_timeout: float,
        policy: Policy,
    ) -> None:
        self._host = host
        self._checkpoints = checkpoints
        self._health = health
        self._scan_state = scan_state
        self._log = log
        self._fix_timeout = fix_timeout
        self._policy = policy

    def resume(self) -> None:
        """Settle, and restore a host that has become unhealthy since: a power cut is a reboot."""
        was_in_mid_step = self._log.state.diverged
        self.settle()
        if was_in_mid_step or self._log.state.good is None:
            return  # Settling has just checked its health, or there is nothing to go back to.
        complaint = self._health.complaint()
        if complaint:
            self._log.add(events.Diverging(f"found not healthy ({complaint})"))
            self._checkpoints.revert()

    def settle(self) -> None:
        """Revert what has no verdict, and check again an ACCEPT whose checkpoint was not yet saved."""
        state = self._log.state
        if state.unsaved:
            self._save_or_withdraw(state.unsaved)
        elif state.diverged:
            self._checkpoints.revert()
        # A revert comes before its record, so that a history that cannot be written never holds it up.
        self.close_undecided()

    def close_undecided(self) -> None:
        begun = self._log.state.undecided
        if begun:
            reason = "The run broke off before a verdict was reached."
            add_unjudged(self._log, self._policy, begun, Mode.INTERRUPTED, reason)

    def reapply_missing_fixes(self) -> None:
        """The good checkpoint lacks accepted fixes after a bisection, or a fall back to the base."""
        while True:
            state = self._log.state
            if state.good is None or state.good.fixes >= len(state.accepted):
                return
            accepted = state.accepted[state.good.fixes]
            purpose = f"applying the fix for {short_name(accepted.rule)} again"
            self._checkpoints.diverge(events.Diverging(purpose))
            self.apply_again(accepted)
            fault = self._check_again(accepted.rule)
            if fault:
                reason = f"When it was applied again, after another fix was taken out, {fault}."
                self._log.withdraw(accepted, reason)
                self._checkpoints.revert()
            else:
                self._checkpoints.save(state.good.fixes + 1)

    def apply_again(self, accepted: Accepted) -> None:
        attempt = self._log.attempt(accepted)
        self._log.working(Phase.APPLY, f"{short_name(attempt.rule)} again")
        self._host.apply(attempt.fix.script or "", self._fix_timeout)
        if attempt.fix.rebooted:
            self._log.working(Phase.REBOOT)
            self._host.reboot()

    def _save_or_withdraw(self, accepted: Accepted) -> None:
        fault = self._check_again(accepted.rule)
        if fault:
            self._checkpoints.revert()
            reason = f"The run broke off before the fix was saved, and on a second look {fault}."
            self._log.withdraw(accepted, reason)
        else:
            self._checkpoints.save(len(self._log.state.accepted))

    def _check_again(self, rule: str) -> str | None:
        """Why an accepted fix no longer holds, if it does not."""
        self._log.working(Phase.CHECK, short_name(rule))
        complaint = self._health.complaint()
        if complaint:
            return f"the host was not healthy ({complaint})"
        try:
            result = self._scan_state.scan([rule]).find(rule).result
        except HarnessError as error:
            return f"the rule could not be scanned ({error})"
        if not result.passing:
            return f"the rule's result was {result}"
        return None
