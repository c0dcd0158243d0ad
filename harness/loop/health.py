"""The host's health during a run, compared with how it was at the start."""

from collections.abc import Collection, Sequence
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from harness.core import events
from harness.core.events import Phase
from harness.core.evidence import Check, Health
from harness.core.names import short_name
from harness.core.text import join_items
from harness.errors import HarnessError
from harness.loop.log import EventLog
from harness.retry import RETRY_ONCE, Retry
from harness.target.host import UNITS_CHECK, Baseline, Host

REBOOT_FAILED = Check("reboot", ok=False, detail="the host did not come back")


class FailureKind(Enum):
    """Two failures of one kind are taken to have one cause."""

    UNHEALTHY = auto()
    NO_SCAN = auto()
    RULES_LOST = auto()
    NO_EXIT_CODE = auto()


class Failure(Struct, frozen=True):
    """What went wrong on a host, before any fix is blamed for it."""

    kind: FailureKind
    detail: str = ""
    units: frozenset[str] = frozenset()
    """The newly failed units, if nothing else is wrong."""
    abilities: frozenset[str] = frozenset()
    """The names of the abilities that no longer work, if nothing else is wrong."""
    rules: frozenset[str] = frozenset()
    """The rules that should have passed."""
    was_predicted: bool = False
    """Whether the fix's script foretold it, so that it is hardly chance."""
    is_certain: bool = False
    """Whether it is the very thing that the fix did, so that it cannot be chance."""

    def __str__(self) -> str:
        match self.kind:
            case FailureKind.UNHEALTHY:
                return f"the host was not healthy ({self.detail})"
            case FailureKind.NO_SCAN:
                return f"the host could not be scanned ({self.detail})"
            case FailureKind.RULES_LOST:
                return f"{join_items(sorted(map(short_name, self.rules)))} no longer passed"
            case FailureKind.NO_EXIT_CODE:
                return "the fix ended with no exit code"


def failure_of(checks: Sequence[Check]) -> Failure | None:
    summaries = [check.summary for check in Health.of(checks).failures]
    if not summaries:
        return None
    return Failure(FailureKind.UNHEALTHY, join_items(summaries, most=3))


def failure_of_abilities(lost: Collection[str]) -> Failure | None:
    if not lost:
        return None
    detail = f"it no longer holds that {join_items(sorted(lost), most=3)}"
    return Failure(FailureKind.UNHEALTHY, detail, abilities=frozenset(lost))


class HealthMonitor:
    """Runs the health checks. Each `check` method returns what is wrong, or None if the host is healthy."""

    def __init__(self, host: Host, log: EventLog) -> None:
        self._host = host
        self._log = log
        self._ignored_units: set[str] = set()
        self.survives_reboot = True
        """False once the host has failed a reboot with no fix to blame."""

    @property
    def baseline(self) -> Baseline | None:
        return self._baseline_with(self._ignored_units)

    def check(self, ignored_units: Collection[str] | None = None) -> Failure | None:
        """Check once. By default, the units that have failed with no fix on trial are ignored."""
        if ignored_units is None:
            ignored_units = self._ignored_units
        baseline = self._baseline_with(ignored_units)
        checks = self._host.check_health(baseline)
        failure = failure_of(checks)
        failed_checks = [check.name for check in Health.of(checks).failures]
        if failure and baseline and failed_checks == [UNITS_CHECK]:
            units = frozenset(self._host.failed_units()).difference(baseline.failed_units)
            return replace(failure, units=units)
        return failure

    def check_after_restore(self) -> Failure | None:
        """Check twice if need be: a service may take a moment to notice that its clock and peers moved."""
        return RETRY_ONCE.until(_is_healthy, self.check)

    def reboot_and_check(self, ignored_units: Collection[str] | None = None) -> Failure | None:
        """Reboot the host and check it. A root folder is checked as it is."""
        if self._host.boots:
            self._log.working(Phase.REBOOT)
            if not self._host.reboot():
                return failure_of([REBOOT_FAILED])
            self._log.working(Phase.CHECK)
        return self.check(ignored_units)

    def wait_until_healthy(self, retry: Retry = RETRY_ONCE) -> Failure | None:
        """Return what is still wrong when the retries run out.

        Call it with no fix on trial, since units that it finds failed are ignored from then on.
        """
        return retry.until(_is_healthy, self._check_and_ignore_units)

    def require_healthy(self) -> None:
        """Raise if the host is unhealthy, where every fix would be reverted and blamed."""
        self._log.working(Phase.CHECK)
        if failure := self.wait_until_healthy():
            raise HarnessError(
                "target_unhealthy",
                f"{self._log.target} is not healthy before any fix ({failure.detail}); repair that first",
            )

    def _check_and_ignore_units(self) -> Failure | None:
        # A unit stays failed, so waiting would not help. It joins those that had failed before the run.
        failure = self.check()
        if failure is None or not failure.units:
            return failure
        self._ignored_units |= failure.units
        units = join_items(sorted(failure.units))
        message = f"{units} failed with no fix on trial, so no attempt is blamed for that"
        self._log.defer(events.Warned("unit_failed", message))
        return None

    def _baseline_with(self, ignored_units: Collection[str]) -> Baseline | None:
        # It comes from the log, so that a resumed run does not take what a fix broke for the normal state.
        started = self._log.state.started
        if started is None:
            return None
        return Baseline((*started.failed_units, *ignored_units), started.scanner)


def _is_healthy(failure: Failure | None) -> bool:
    return failure is None
