"""The host's health during a run, held against how it was at the start."""

from collections.abc import Sequence

from harness.core.events import Phase
from harness.core.evidence import Check, Health
from harness.core.text import listed
from harness.errors import HarnessError
from harness.loop.log import EventLog
from harness.target.host import Baseline, Host

NOT_BACK = Check("reboot", ok=False, detail="the host did not come back")


class HealthMonitor:
    def __init__(self, host: Host, log: EventLog) -> None:
        self._host = host
        self._log = log

    @property
    def baseline(self) -> Baseline | None:
        """From the log, so that a resumed run does not take what a fix broke for the normal state."""
        started = self._log.state.started
        if started is None:
            return None
        return Baseline(started.failed_units, started.scanner)

    def complaint(self) -> str | None:
        """What is wrong with the host, or None if it is healthy."""
        return _complaint_of(self._host.check_health(self.baseline))

    def complaint_after_reboot(self) -> str | None:
        self._log.working(Phase.REBOOT)
        if not self._host.reboot():
            return _complaint_of([NOT_BACK])
        return self.complaint()

    def require_healthy(self) -> None:
        """On a host that is not, every fix would be reverted and blamed."""
        self._log.working(Phase.CHECK)
        complaint = self.complaint()
        if complaint:
            message = f"{self._log.target} is not healthy before any fix ({complaint}); mend that first"
            raise HarnessError("target_unhealthy", message)


def _complaint_of(checks: Sequence[Check]) -> str | None:
    failures = [check.summary for check in Health.of(checks).failures]
    return listed(failures, most=3) or None
