"""The report of one target, which the terminal, the HTML page and the checklist all show, and its sections.

Each rule is listed in one section, by its standing. Some sections share their name with a line of the run's
summary, which counts outcomes, and the two need not hold the same rules: a fix that is doubted is still
fixed, but is listed among the passes to check. Such a section gives the summary's number beside its own.
"""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from harness.core.attempt import Attempt
from harness.core.events import Outcome
from harness.core.evidence import Notice, Result
from harness.core.scans import ScanSummary, Tailoring
from harness.core.verdict import Mode
from harness.reports.drift import Drift
from harness.reports.phases import PhaseTime
from harness.reports.rules import RuleReport, Standing
from harness.reports.text import worst_first

# By name, in the order of a report. The names are the standings, and two more.
HEADINGS = {
    "gap": "Scanner gaps",
    "escalated": "Escalated",
    "lost": "Passed before, failing now",
    "doubted": "Passes to check",
    "question": "Questions for a person",
    "open": "Still open",
    "after_boot": "To check after boot",
    "waived": "Waived",
    "fixed": "Fixed",
    "cured": "Cured",
    "other": "Other rules",
}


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
    """What is known of one target. The fields are its keys in `harness report run --json`."""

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
    """The changes since the previous scan. It is None if the history has no scan to go with this report."""
    rules: tuple[RuleReport, ...]

    @property
    def scan(self) -> ScanSummary | None:
        """The latest stored scan that went into it."""
        return self.drift.latest if self.drift else None

    @property
    def left_out(self) -> tuple[str, ...]:
        """The rules of the profile that a tailoring left out."""
        return self.tailoring.deselected if self.tailoring else ()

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


class RuleSection(Struct, frozen=True):
    name: str
    rules: list[RuleReport]
    remark: str
    """What follows the number of its rules where the summary has another, such as `of 3; see also Waived`."""

    @property
    def heading(self) -> str:
        return HEADINGS[self.name]

    @property
    def standing(self) -> Standing:
        return self.rules[0].standing


def drifts_in(reports: Sequence[TargetReport]) -> list[Drift]:
    return [report.drift for report in reports if report.drift]


def attempts_in_run(rules: tuple[RuleReport, ...], run: str | None) -> list[Attempt]:
    """Return a run's own attempts. A rule in a gap also lists earlier ones, which must not be counted."""
    attempts = []
    for rule in rules:
        attempts += [attempt for attempt in rule.attempts if attempt.run == run]
    return attempts


def sections_of(report: TargetReport) -> list[RuleSection]:
    """Return the sections that have a rule, each with the most severe rules first."""
    sections = []
    for name in HEADINGS:
        rules = worst_first(listed_under(name, report.rules))
        if rules:
            sections.append(RuleSection(name, rules, _remark(name, rules, report)))
    return sections


def section_name(rule: RuleReport) -> str:
    if rule.standing is Standing.FIXED and rule.outcome is Outcome.CURED:
        return "cured"
    if rule.standing is Standing.OPEN and rule.needs_person:
        return "question"
    return rule.standing.value


def listed_under(name: str, rules: Sequence[RuleReport]) -> list[RuleReport]:
    return [rule for rule in rules if section_name(rule) == name]


def counted_as(name: str, rules: Sequence[RuleReport]) -> list[RuleReport]:
    """Return the rules that a run's summary counts under this name, or else those of the section."""
    if name == "lost":
        return [rule for rule in rules if rule.is_lost]
    if name == "open":
        return [rule for rule in rules if rule.standing is Standing.OPEN]
    if name in list(Outcome):
        return [rule for rule in rules if rule.outcome == name]
    return listed_under(name, rules)


def _remark(name: str, listed: list[RuleReport], report: TargetReport) -> str:
    counted = counted_as(name, report.rules)
    if len(counted) == len(listed):
        return ""
    if name == "waived":
        # Waivers are given and expire after a run, so here neither number is a part of the other.
        if report.run is None:
            return ""
        return f"today, {len(counted)} in the run"
    elsewhere = {section_name(rule) for rule in counted} - {name}
    headings = [heading for other, heading in HEADINGS.items() if other in elsewhere]
    return f"of {len(counted)}; see also {' and '.join(headings)}"
