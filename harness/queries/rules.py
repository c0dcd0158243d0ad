"""One rule in a target's report."""

import shlex
from collections.abc import Collection
from enum import StrEnum

from msgspec import Struct

from harness.core import outcomes, streak
from harness.core.attempt import Attempt, Attempts
from harness.core.effective import Effective, GapKind, gap_kind_of
from harness.core.events import Decided, Declined, Outcome
from harness.core.evidence import AfterBoot, Result
from harness.core.gaps import Gap, GapStatus, gaps_of
from harness.core.masking import masked_attempt
from harness.core.names import short_name
from harness.queries.waivers import ListedWaiver


class Standing(StrEnum):
    """What a rule needs of a person today, the most pressing first. It follows from the outcome."""

    GAP = "gap"
    ESCALATED = "escalated"
    LOST = "lost"
    DOUBTED = "doubted"
    OPEN = "open"
    AFTER_BOOT = "after_boot"
    WAIVED = "waived"
    FIXED = "fixed"
    """Nothing: its outcome is fixed or cured."""
    OTHER = "other"

    @property
    def urgent(self) -> bool:
        return self in (Standing.GAP, Standing.ESCALATED, Standing.LOST, Standing.DOUBTED)


class RuleReport(Struct, frozen=True, kw_only=True):
    """The fields are a rule's keys in `harness report run --json`."""

    rule: str
    title: str
    severity: str = "unknown"
    references: tuple[str, ...] = ()
    standing: Standing = Standing.OTHER
    before: Result | None = None
    after: Result | None = None
    """None if nothing has scanned the rule on the host as it was left."""
    after_boot: AfterBoot | None = None
    outcome: Outcome | None = None
    reason: str = ""
    explanation: str | None = None
    doubts: tuple[str, ...] = ()
    """Why its pass may not mean what it says."""
    effective: Effective | None = None
    """As of the closing check."""
    declines: tuple[Declined, ...] = ()
    needs_person: str | None = None
    """What somebody has to decide or do before it can pass."""
    conflicts_with: str | None = None
    suggestion: str | None = None
    """What a person might do about a rule whose fix harms the host."""
    gap: Gap | None = None
    waiver: ListedWaiver | None = None
    decisions: tuple[Decided, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    """The run's, after any earlier ones that belong to its open gap."""

    @property
    def is_waived(self) -> bool:
        return self.waiver is not None and self.waiver.in_force

    @property
    def unseen_by_scanner(self) -> Effective | None:
        """What was in force while the scanner said fail: on the host as it was left, or after some fix."""
        if gap_kind_of(self.after, self.effective) is GapKind.SCANNER_BLIND:
            return self.effective
        if self.gap and self.gap.gap_kind is GapKind.SCANNER_BLIND:
            return self.gap.effective
        return None

    @property
    def is_lost(self) -> bool:
        return outcomes.is_lost(self.before, self.after)


def from_attempts(rule: str, attempts: Attempts, after: Result | None, run: str | None) -> RuleReport:
    """What a rule's attempts show. `after` is its last known result, and `run` picks the attempts to list."""
    title = streak.latest_title(attempts)
    if after and after.passing:
        # However it came to pass, a gap and an explanation from when it failed are out of date.
        shown = _attempts_to_show(attempts, run, gap=None)
        return RuleReport(
            rule=rule, title=title, after=after, doubts=doubts_of_pass(attempts, None, None), attempts=shown
        )

    gap = _open_gap(attempts)
    shown = _attempts_to_show(attempts, run, gap)
    return RuleReport(
        rule=rule,
        title=title,
        after=after,
        explanation=_explanation(shown),
        gap=gap,
        attempts=shown,
    )


def result_after(attempts: Attempts) -> Result | None:
    """The rule's result on the host as these attempts left it."""
    if attempts[-1].accepted:
        return attempts[-1].scan.result
    for attempt in reversed(streak.since_accept(attempts)):
        # A pass went away with the fix that was reverted, so only a failure says anything of the host.
        if attempt.scan.result and attempt.scan.result.failing:
            return attempt.scan.result
    return None


def standing_of(rule: RuleReport) -> Standing:
    # A waiver comes first, since a person has already decided about the rule.
    if rule.is_waived:
        return Standing.WAIVED
    if rule.doubts:
        return Standing.DOUBTED
    if rule.outcome in (Outcome.FIXED, Outcome.CURED):
        return Standing.FIXED
    if rule.outcome is Outcome.AFTER_BOOT:
        return Standing.AFTER_BOOT
    if not _is_open(rule):
        return Standing.OTHER
    if rule.gap:
        return Standing.GAP
    if rule.outcome is Outcome.ESCALATED:
        return Standing.ESCALATED
    if rule.is_lost:
        return Standing.LOST
    return Standing.OPEN


def _is_open(rule: RuleReport) -> bool:
    if rule.after is None or rule.after.failing or rule.after is Result.UNKNOWN:
        return True
    if outcomes.is_settled(rule.after):
        return False
    # The scanner no longer checks it, which does not settle a rule that failed.
    failed_before = rule.before is not None and rule.before.failing
    return failed_before or rule.outcome is not None


def _open_gap(attempts: Attempts) -> Gap | None:
    for gap in gaps_of(attempts):
        if gap.status is GapStatus.OPEN:
            return gap
    return None


def _attempts_to_show(attempts: Attempts, run: str | None, gap: Gap | None) -> tuple[Attempt, ...]:
    # A gap outlasts its run, and means little without the attempts that made it.
    in_gap: set[int] = set()
    if gap:
        for approach in gap.approaches:
            in_gap.update(approach.attempts)
    shown = [attempt for attempt in attempts if attempt.run == run or attempt.number in in_gap]
    return tuple(masked_attempt(attempt) for attempt in shown)


def _explanation(attempts: Attempts) -> str | None:
    explanation = streak.latest_explanation(streak.since_accept(attempts))
    if explanation is None:
        return None
    return explanation.text


def suggestion_for(attempts: Attempts, harmless: Collection[str]) -> str | None:
    """`harmless` are the ids of attempts that were withdrawn for no harm."""
    for attempt in reversed(attempts):
        if attempt.accepted:
            return None
        is_harmless = attempt.attempt is not None and attempt.attempt.id in harmless
        if attempt.harmed_host and attempt.fix.script and not is_harmless:
            waive = shlex.join(
                ["harness", "waive", "--rule", short_name(attempt.rule), "--target", attempt.target]
            )
            return (
                f"The fix of attempt {attempt.number} harmed the host, and later runs leave it out. If the "
                f"host cannot meet this rule, give it a waiver: {waive} --reason TEXT"
            )
    return None


def doubts_of_pass(attempts: Attempts, effective: Effective | None, since: str | None) -> tuple[str, ...]:
    """`effective` is from the scan that passed, which knows nothing of a fix withdrawn `since` that time."""
    for attempt in reversed(attempts):
        # A hollow fix stays on the host, so it casts doubt on the scans of later runs too.
        if attempt.accepted:
            return attempt.doubts_given(effective)
        if since and attempt.withdrawn and attempt.withdrawn.time > since:
            return (f"its fix was withdrawn after this scan: {attempt.withdrawn.reason}",)
    if effective and effective.doubt:
        return (effective.doubt,)
    return ()
