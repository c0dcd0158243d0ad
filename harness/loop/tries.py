"""One try of a fix: apply the script and collect the evidence, with a reboot if the fix needs one."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import msgspec

from harness import explain
from harness.config import RunSettings
from harness.core import noise
from harness.core.attempt import TIMED_OUT, Fix
from harness.core.delta import Delta
from harness.core.events import AttemptBegun, Phase
from harness.core.evidence import Entry, Result
from harness.core.login import Login
from harness.core.policy import Policy
from harness.errors import HarnessError, ScanCutOff, TargetFailed
from harness.evaluator.collect import MarkedStart, collect
from harness.evaluator.evidence import Evidence
from harness.evaluator.watch import Watch
from harness.fixes import lockouts
from harness.loop.failure import Failure, FailureKind
from harness.loop.health import NOT_BACK, HealthMonitor, failure_of
from harness.loop.log import EventLog
from harness.loop.scan_state import ScanState
from harness.process import Completed
from harness.readers.journal import read_entries
from harness.target.health import is_locked_out
from harness.target.target import Target

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Try:
    """One application of an attempt's script. Only the last is judged."""

    fix: Fix
    evidence: Evidence
    seconds: float
    lockout_expected: bool

    @property
    def failure(self) -> Failure | None:
        """What may have gone wrong by chance. A result from the scanner needs no second try."""
        checks = self.evidence.checks
        if failure := failure_of(checks):
            was_foreseen = self.lockout_expected and is_locked_out(checks)
            return msgspec.structs.replace(failure, was_foreseen=was_foreseen)
        if self.evidence.scan_error:
            return Failure(FailureKind.NO_SCAN, self.evidence.scan_error.message)
        if self.fix.exit_code is None:
            return Failure(FailureKind.NO_EXIT_CODE)
        return None


class FixRunner:
    def __init__(
        self,
        target: Target,
        health: HealthMonitor,
        scan_state: ScanState,
        log: EventLog,
        settings: RunSettings,
        policy: Policy,
    ) -> None:
        self._target = target
        self._health = health
        self._scan_state = scan_state
        self._log = log
        self._settings = settings
        self._policy = policy
        self.old_noise: list[Entry] = []
        self.old_complaints: dict[str, Sequence[str]] = {}
        """No later fix is to be blamed for either."""

    def learn_old_faults(self) -> None:
        """Call before the first fix."""
        self.old_complaints = dict(self._target.host.complaints(None))
        try:
            entries = read_entries(self._target.host.journal_since(None) or b"")
        except HarnessError as error:
            logger.warning("all journal noise will count as new: %s", error)
        else:
            self.old_noise += noise.candidates(entries, self._policy)

    def may_lock_us_out(self, script: str) -> bool:
        return self._target.host.boots and lockouts.lockout(script, None, self._login) is not None

    @cached_property
    def _login(self) -> Login:
        return self._target.host.login()

    def run(self, begun: AttemptBegun) -> Try:
        """Raises TargetFailed if the script may not have run to its end, through no fault of its own."""
        began = time.monotonic()
        host = self._target.host
        lockout_expected = self.may_lock_us_out(begun.script)
        self._log.working(Phase.JOURNAL)
        start = MarkedStart(host.journal_mark(), self.old_noise)
        self._log.working(Phase.CHANGES)
        # A program or a model takes its time, and may have been on the host itself.
        host.mark(reuse=begun.authorship.was_ready)
        self._log.working(Phase.APPLY, begun.worker)
        completed = host.apply(begun.script, self._settings.fix_timeout)
        fix = fix_of(begun.script, completed)
        # Listed once, and so before any reboot, whose own churn is not the fix's doing.
        changed = cache(host.changed)

        self._log.working(Phase.CHECK)
        evidence = self._collect(begun, start, changed, rebooted=False)
        # On an unhealthy host, it may have been the fix that cut the connection.
        if completed.cut_off and not evidence.health_failed:
            raise TargetFailed(f"the command that runs the fix {completed.complaint}")
        may_reboot = self._settings.reboot and host.boots and self._health.survives_reboot
        if may_reboot and _needs_reboot(evidence):
            self._log.working(Phase.REBOOT)
            fix = msgspec.structs.replace(fix, rebooted=True)
            if host.reboot():
                self._log.working(Phase.CHECK)
                evidence = self._collect(begun, start, changed, rebooted=True)
            else:
                evidence = Evidence(checks=[NOT_BACK], delta=changed(), diagnostics=host.diagnostics())
        return Try(fix, evidence, time.monotonic() - began, lockout_expected)

    def _collect(
        self,
        begun: AttemptBegun,
        start: MarkedStart,
        changed: Callable[[], Delta | None],
        *,
        rebooted: bool,
    ) -> Evidence:
        def disturbed_rules(delta: Delta | None) -> dict[str, Result]:
            return self._scan_state.disturbed_by(begun.script, delta, rebooted=rebooted)

        evidence = collect(
            self._target,
            begun.rule,
            start,
            disturbed_rules,
            self._policy,
            Watch(changed, self.old_complaints),
            self._health.baseline,
            self._log.working,
        )
        if evidence.results:
            self._scan_state.warn_of_fallback()
        if not isinstance(evidence.scan_error, ScanCutOff | TargetFailed):
            return evidence
        # The fix may have been slow to take the network down. If not, the check has to be made again.
        host = self._target.host
        again = Evidence(checks=host.check_health(self._health.baseline))
        if again.health_failed:
            return replace(again, delta=evidence.delta, diagnostics=host.diagnostics())
        raise TargetFailed(evidence.scan_error.message)


def fix_of(script: str, completed: Completed) -> Fix:
    if completed.code is not None:
        return Fix(script, exit_code=completed.code, output=completed.output)
    output = f"{completed.output}\nThe fix {completed.ending}.".strip()
    if completed.timed_out and not completed.cut_off:
        return Fix(script, exit_code=TIMED_OUT, output=output)
    return Fix(script, output=output)


def _needs_reboot(evidence: Evidence) -> bool:
    """Whether all is right on disk, and only the running state lags."""
    if evidence.results is None or evidence.rule_result is None:
        return False
    explanation = explain.explain(evidence.results, evidence.rule_result)
    return explanation is not None and explanation.only_not_loaded
