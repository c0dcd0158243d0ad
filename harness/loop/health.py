"""The host's health during a run, held against how it was at the start."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from harness.core import events
from harness.core.events import Phase
from harness.core.evidence import Check, Health
from harness.core.text import listed
from harness.errors import HarnessError
from harness.loop.failure import Failure, FailureKind
from harness.loop.log import EventLog
from harness.retry import ONCE_MORE, Patience
from harness.target.host import UNITS_CHECK, Baseline, Host

NOT_BACK = Check("reboot", ok=False, detail="the host did not come back")


class HealthMonitor:
    def __init__(self, host: Host, log: EventLog) -> None:
        self._host = host
        self._log = log
        self._excused_units: set[str] = set()
        self.survives_reboot = True
        """False once the host has failed to, with no fix to blame."""

    @property
    def baseline(self) -> Baseline | None:
        return self._baseline_with(self._excused_units)

    def failure(self, excused_units: Collection[str] | None = None) -> Failure | None:
        """What is wrong with the host, or None if it is healthy. By default, the run's own excuses hold."""
        if excused_units is None:
            excused_units = self._excused_units
        baseline = self._baseline_with(excused_units)
        checks = self._host.check_health(baseline)
        failure = failure_of(checks)
        failed_checks = [check.name for check in Health.of(checks).failures]
        if failure and baseline and failed_checks == [UNITS_CHECK]:
            units = frozenset(self._host.failed_units()).difference(baseline.failed_units)
            return replace(failure, units=units)
        return failure

    def failure_after_restore(self) -> Failure | None:
        """Looks twice: a service may need a moment to notice that its clock and its peers have moved."""
        return ONCE_MORE.until(_is_healthy, self.failure)

    def failure_after_reboot(self, excused_units: Collection[str] | None = None) -> Failure | None:
        """A root folder is checked as it is."""
        if self._host.boots:
            self._log.working(Phase.REBOOT)
            if not self._host.reboot():
                return failure_of([NOT_BACK])
            self._log.working(Phase.CHECK)
        return self.failure(excused_units)

    def lasting_failure(self, patience: Patience = ONCE_MORE) -> Failure | None:
        """What is still wrong when patience is up. Call with no fix on trial, since it excuses units."""
        return patience.until(_is_healthy, self._failure_but_for_units)

    def require_healthy(self) -> None:
        """On a host that is not, every fix would be reverted and blamed."""
        self._log.working(Phase.CHECK)
        failure = self.lasting_failure()
        if failure:
            message = f"{self._log.target} is not healthy before any fix ({failure.detail}); mend that first"
            raise HarnessError("target_unhealthy", message)

    def _failure_but_for_units(self) -> Failure | None:
        """A unit stays failed, so there is no end to wait for. It joins those that failed before the run."""
        failure = self.failure()
        if failure is None or not failure.units:
            return failure
        self._excused_units |= failure.units
        message = (
            f"{listed(sorted(failure.units))} failed with no fix on trial, so no attempt is blamed for that"
        )
        self._log.note(events.Warned("unit_failed", message))
        return None

    def _baseline_with(self, excused_units: Collection[str]) -> Baseline | None:
        """From the log, so that a resumed run does not take what a fix broke for the normal state."""
        started = self._log.state.started
        if started is None:
            return None
        return Baseline((*started.failed_units, *excused_units), started.scanner)


def failure_of(checks: Sequence[Check]) -> Failure | None:
    summaries = [check.summary for check in Health.of(checks).failures]
    if not summaries:
        return None
    return Failure(FailureKind.UNHEALTHY, listed(summaries, most=3))


def _is_healthy(failure: Failure | None) -> bool:
    return failure is None
