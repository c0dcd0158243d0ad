"""The end of a run: a reboot, health and a full scan, and taking out any fix that fails them.

A root folder has the same check without the reboot.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from harness import signals
from harness.core import events
from harness.core.evidence import AfterBoot
from harness.core.run import Checkpoint
from harness.core.text import listed
from harness.errors import CodedError, HarnessError
from harness.loop.bisection import Bisection
from harness.loop.checkpoints import Checkpoints
from harness.loop.failure import Failure, FailureKind
from harness.loop.fleeting import FleetingFixes
from harness.loop.health import HealthMonitor
from harness.loop.log import EventLog
from harness.loop.reverts import Reverts
from harness.loop.scan_state import ScanState
from harness.loop.suspects import suspect_of
from harness.scap.results import Results

_FAILURES_TO_BISECT = 2
"""A second reboot costs far less than a bisection."""
_FRUITLESS_LIMIT = 2
"""How many bisections may end with no fix to blame."""


class BootFails(CodedError):
    """The host fails a reboot, and no fix of this run is to blame."""

    CODE = "boot_fails"


@dataclass(frozen=True)
class _FullScan:
    """After a reboot, and with the host healthy to its end."""

    checkpoint: Checkpoint | None
    results: Results
    scanned: events.Scanned


class ClosingCheck:
    def __init__(
        self,
        checkpoints: Checkpoints,
        reverts: Reverts,
        fleeting: FleetingFixes,
        bisection: Bisection,
        health: HealthMonitor,
        scan_state: ScanState,
        log: EventLog,
        *,
        guard_passing_rules: bool,
        boots: bool,
    ) -> None:
        self._boots = boots
        self._name = "the closing reboot" if boots else "the closing check"
        self._when = "after a reboot" if boots else "in the closing check"
        self._checkpoints = checkpoints
        self._reverts = reverts
        self._fleeting = fleeting
        self._bisection = bisection
        self._health = health
        self._scan_state = scan_state
        self._log = log
        self._guard_passing_rules = guard_passing_rules
        # What fails with no fix to blame. The units that the attempts excused get no such credit here, since
        # an earlier fix may have broken them.
        self._excused_units: set[str] = set()
        self._heeds_units = True
        self._excused_rules: set[str] = set()
        self._scan_seconds: float | None = None
        """Set if the host failed only after the scan, so that a probe has to wait as long."""
        self._full_scan: _FullScan | None = None

    def run(self) -> None:
        """Return once the host has come back from a reboot healthy, with no rule lost through a fix."""
        fruitless = 0
        while failure := self._reverts.repeated_failure(self._reboot_and_scan, _FAILURES_TO_BISECT):
            results = self._full_scan.results if self._full_scan and failure.rules else None
            if self._boots and results and self._fleeting.withdraw_among(failure.rules, results):
                continue
            probe = partial(self._probe, watched=failure.rules)
            inquiry = self._bisection.inquire(probe, self._when, suspect_of(failure, results, self._log))
            if inquiry.withdrew_a_fix:
                continue
            innate = inquiry.failure_with_no_fix
            if innate and innate.rules:
                self._excused_rules |= innate.rules
                continue
            if innate and not innate.units:
                raise self._boot_fails(f"even without this run's fixes ({innate.detail})")
            if innate:
                self._excused_units |= innate.units
                self._warn_of_units(innate.units, "with no fix too")

            fruitless += 1
            if fruitless >= _FRUITLESS_LIMIT:
                self._give_up_on(innate or failure)

    def _give_up_on(self, failure: Failure) -> None:
        if not failure.units:
            raise self._boot_fails("now and then, with the same fixes")
        # Some units, such as those of core dumps, have another name each time.
        self._heeds_units = False
        self._warn_of_units(failure.units, "and no bisection found a cause; failed units no longer count")

    def _reboot_and_scan(self) -> Failure | None:
        self._checkpoints.diverge(events.Diverging(self._name))
        self._scan_seconds = None
        failure = self._unhealthy(reboot=True) or self._scan()
        if failure:
            self._log.note(events.Warned("closing_check_failed", f"{self._when} {failure}"))
        return failure

    def _scan(self) -> Failure | None:
        """A full scan takes minutes. From the same checkpoint, only the rules that it lost get another."""
        earlier = self._full_scan
        if earlier is None or earlier.checkpoint != self._log.state.good:
            return self._scan_profile()
        if lost := self._lost_in(earlier):
            return self._scan_state.failure_among(sorted(lost)) or self._scan_profile()
        self._scan_state.store(earlier.results, earlier.scanned)
        return None

    def _scan_profile(self) -> Failure | None:
        self._full_scan = None
        began = time.monotonic()
        try:
            results = self._scan_state.scan_profile()
            scanned = self._scan_state.as_event(results, final=True)
        except HarnessError as error:
            return Failure(FailureKind.NO_SCAN, error.message)

        # In those minutes, a service that started well may have died.
        if failure := self._unhealthy(reboot=False):
            self._scan_seconds = time.monotonic() - began
            return failure
        self._full_scan = _FullScan(self._log.state.good, results, scanned)
        if lost := self._lost_in(self._full_scan):
            return Failure(FailureKind.RULES_LOST, rules=frozenset(lost))
        self._scan_state.store(results, scanned)
        return None

    def _lost_in(self, scan: _FullScan) -> set[str]:
        failing = {rule for rule, result in scan.scanned.results.items() if result.failing}
        return failing & self._must_pass(len(self._log.state.accepted))

    def _probe(self, fixes: int, watched: Collection[str]) -> Failure | None:
        rules = sorted(self._must_pass(fixes).intersection(watched))
        failure = self._unhealthy(reboot=True) or self._scan_state.failure_among(rules)
        if failure or self._scan_seconds is None:
            return failure
        signals.pause(self._scan_seconds)
        return self._unhealthy(reboot=False)

    def _must_pass(self, fixes: int) -> set[str]:
        """The rules that the first `fixes` fixes are for, and those that passed before the run."""
        state = self._log.state
        rules = set(state.rules_to_pass_with(state.accepted[:fixes]))
        if self._guard_passing_rules and state.before:
            rules |= {rule for rule, result in state.before.results.items() if result.passing}
            after_boot = state.before.after_boot or {}
            rules |= {rule for rule in after_boot if after_boot[rule] is AfterBoot.RIGHT_ON_DISK}
        return rules - self._excused_rules

    def _unhealthy(self, *, reboot: bool) -> Failure | None:
        if reboot:
            failure = self._health.failure_after_reboot(self._excused_units)
        else:
            failure = self._health.failure(self._excused_units)
        if failure and failure.units and not self._heeds_units:
            return None
        return failure

    def _warn_of_units(self, units: frozenset[str], how: str) -> None:
        self._log.add(events.Warned("unit_failed", f"{listed(sorted(units))} failed after a reboot, {how}"))

    def _boot_fails(self, how: str) -> BootFails:
        if not self._boots:
            return BootFails(f"{self._log.target} fails the closing check {how}. It has the accepted fixes")
        return BootFails(
            f"{self._log.target} fails a reboot {how}. It was put back as it ran before, healthy and with "
            "the accepted fixes, which no reboot has confirmed"
        )
