"""What is known of one target. The terminal, the page and the checklist all show this."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from harness.core.attempt import Attempt
from harness.core.evidence import Notice, Result
from harness.core.scans import ScanSummary, Tailoring
from harness.core.verdict import Mode
from harness.queries.drift import Drift
from harness.queries.phases import PhaseTime
from harness.queries.rules import RuleReport


class Progress(StrEnum):
    FINISHED = "finished"
    STOPPED = "stopped"
    UNFINISHED = "unfinished"
    """It is still going, or it was killed."""
    NO_RUN = "no_run"
    """All attempts came from `harness evaluate`."""
    SCANNED = "scanned"
    """The latest that is known of the target is a scan outside any run."""


class ModeTime(Struct, frozen=True):
    mode: Mode
    attempts: int
    seconds: float


class TargetReport(Struct, frozen=True, kw_only=True):
    """The fields are a target's keys in `harness report run --json`."""

    target: str
    run: str | None = None
    previous_run: str | None = None
    progress: Progress
    summary: str
    began: str
    ended: str
    resumed: tuple[str, ...] = ()
    seconds: float | None = None
    """How long the run worked, without the pauses before it was resumed."""
    benchmark: str | None
    benchmark_version: str | None
    profile: str | None
    tailoring: Tailoring | None = None
    before: Mapping[Result, int]
    after: Mapping[Result, int]
    confirmed: bool = False
    """Whether `after` is from a scan: that of the closing check, or one outside a run."""
    modes: tuple[ModeTime, ...]
    phases: tuple[PhaseTime, ...] = ()
    warnings: tuple[Notice, ...] = ()
    drift: Drift | None = None
    """None if the history has no whole scan to go with this report."""
    rules: tuple[RuleReport, ...]

    @property
    def scan(self) -> ScanSummary | None:
        """The latest stored scan that went into it."""
        return self.drift.latest if self.drift else None

    @property
    def attempts(self) -> list[Attempt]:
        return attempts_in_run(self.rules, self.run)

    @property
    def seconds_between(self) -> float | None:
        """The run's time outside attempts: scans, checkpoints, reverts and the closing reboot."""
        if self.seconds is None:
            return None
        in_attempts = sum(mode.seconds for mode in self.modes)
        return max(0.0, self.seconds - in_attempts)


def drifts_in(reports: Sequence[TargetReport]) -> list[Drift]:
    return [report.drift for report in reports if report.drift]


def attempts_in_run(rules: tuple[RuleReport, ...], run: str | None) -> list[Attempt]:
    """A rule in a gap also lists attempts of earlier runs, which must not count towards this one."""
    attempts = []
    for rule in rules:
        attempts += [attempt for attempt in rule.attempts if attempt.run == run]
    return attempts
