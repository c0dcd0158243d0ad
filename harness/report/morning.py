"""What there is to tell of a target the morning after. The terminal, the page and the checklist show this."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from harness.core.attempt import Attempt
from harness.core.events import Decided, Outcome
from harness.core.evidence import Notice, Result
from harness.core.gaps import Gap
from harness.core.verdict import Mode
from harness.report.waivers import Waived


class Standing(StrEnum):
    """Where a rule belongs in a report. What needs a person most comes first."""

    GAP = "gap"
    ESCALATED = "escalated"
    LOST = "lost"
    DOUBTED = "doubted"
    OPEN = "open"
    WAIVED = "waived"
    FIXED = "fixed"
    OTHER = "other"

    @property
    def heading(self) -> str:
        return _HEADINGS[self]

    @property
    def urgent(self) -> bool:
        return self in (Standing.GAP, Standing.ESCALATED, Standing.LOST, Standing.DOUBTED)


_HEADINGS = {
    Standing.GAP: "Scanner gaps",
    Standing.ESCALATED: "Escalated",
    Standing.LOST: "Passed before, failing now",
    Standing.DOUBTED: "Passes to check",
    Standing.OPEN: "Still open",
    Standing.WAIVED: "Waived",
    Standing.FIXED: "Fixed",
    Standing.OTHER: "Other rules",
}


class Progress(StrEnum):
    FINISHED = "finished"
    STOPPED = "stopped"
    UNFINISHED = "unfinished"
    """It is still going, or it was killed."""
    NO_RUN = "no_run"
    """All attempts came from `harness evaluate`."""


class RuleReport(Struct, frozen=True, kw_only=True):
    rule: str
    title: str
    standing: Standing = Standing.OTHER
    before: Result | None = None
    after: Result | None = None
    """None if nothing has scanned the rule on the host as it was left."""
    outcome: Outcome | None = None
    reason: str = ""
    explanation: str | None = None
    doubts: tuple[str, ...] = ()
    """Why its pass may not mean what it says."""
    gap: Gap | None = None
    waiver: Waived | None = None
    decisions: tuple[Decided, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    """The run's, after any earlier ones that belong to its open gap."""


class ModeTime(Struct, frozen=True):
    mode: Mode
    attempts: int
    seconds: float


class TargetReport(Struct, frozen=True, kw_only=True):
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
    before: Mapping[Result, int]
    after: Mapping[Result, int]
    confirmed: bool = False
    """Whether `after` is a full scan that followed the closing reboot."""
    modes: tuple[ModeTime, ...]
    warnings: tuple[Notice, ...] = ()
    rules: tuple[RuleReport, ...]

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for rule in self.rules for attempt in rule.attempts if attempt.run == self.run]

    @property
    def sections(self) -> dict[Standing, list[RuleReport]]:
        grouped = {kind: [rule for rule in self.rules if rule.standing is kind] for kind in Standing}
        return {kind: rules for kind, rules in grouped.items() if rules}

    @property
    def seconds_between(self) -> float | None:
        """The run's time outside attempts: scans, snapshots, reverts and the closing reboot."""
        return self.seconds and max(0.0, self.seconds - sum(mode.seconds for mode in self.modes))


class Score(Struct, frozen=True):
    """Compliance: the rules that pass, of those that pass or fail."""

    passing: int
    failing: int

    @classmethod
    def of(cls, counts: Mapping[Result, int]) -> "Score":
        return cls(
            sum(count for result, count in counts.items() if result.passing),
            sum(count for result, count in counts.items() if result.failing),
        )

    @property
    def total(self) -> int:
        return self.passing + self.failing

    @property
    def percent(self) -> str | None:
        """Rounded down, so that 100% means all. None if no rule passes or fails."""
        return f"{100 * self.passing // self.total}%" if self.total else None


def standing_of(rule: RuleReport) -> Standing:
    if rule.waiver and rule.waiver.in_force:
        return Standing.WAIVED
    if rule.doubts:
        return Standing.DOUBTED
    if _is_open(rule):
        if rule.gap:
            return Standing.GAP
        if rule.outcome is Outcome.ESCALATED:
            return Standing.ESCALATED
        return Standing.LOST if rule.before and rule.before.passing else Standing.OPEN
    return Standing.FIXED if _was_failing(rule) else Standing.OTHER


def _was_failing(rule: RuleReport) -> bool:
    return rule.outcome is not None or (rule.before is not None and rule.before.failing)


def _is_open(rule: RuleReport) -> bool:
    if rule.after is None:
        return rule.outcome is not Outcome.CURED
    if rule.after.passing or rule.after is Result.NOT_APPLICABLE:
        return False
    return rule.after.failing or rule.after is Result.UNKNOWN or _was_failing(rule)


def moment(time: str) -> str:
    return time[:16].replace("T", " ")
