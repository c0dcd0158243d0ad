"""One rule in a target's report: its result, its attempts, any doubts, and what it needs of a person."""

import shlex
from collections.abc import Collection
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from harness import explain
from harness.core import outcomes, streak
from harness.core.annotations import Attestation, AttestedStatus, deciding_attestation
from harness.core.attempt import Attempt, Attempts
from harness.core.effective import Effective, GapKind, gap_kind_of
from harness.core.events import Decided, Declined, Outcome, RuleEnded
from harness.core.evidence import AfterBoot, Result, is_satisfied
from harness.core.masking import masked
from harness.core.names import short_name
from harness.core.run import RunState
from harness.core.streak import Gap, GapStatus, gaps_of
from harness.reports.site import attestation_sentence
from harness.reports.state import RuleState
from harness.reports.waivers import ListedWaiver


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
    """It needs nothing: its outcome is fixed or cured."""
    OTHER = "other"

    @property
    def urgent(self) -> bool:
        return self in (Standing.GAP, Standing.ESCALATED, Standing.LOST, Standing.DOUBTED)


class RuleReport(Struct, frozen=True, kw_only=True):
    """What is known of a rule on one target. The fields are its keys in `harness report run --json`."""

    rule: str
    title: str
    severity: str = "unknown"
    references: tuple[str, ...] = ()
    standing: Standing = Standing.OTHER
    before: Result | None = None
    after: Result | None = None
    """The latest result. It is None if nothing has scanned the rule on the host as it was left."""
    not_in_force: bool = False
    """Whether `after` is `fail` although the scanner is satisfied."""
    after_boot: AfterBoot | None = None
    outcome: Outcome | None = None
    reason: str = ""
    explanation: str | None = None
    doubts: tuple[str, ...] = ()
    """Why its pass may not mean what it says."""
    effective: Effective | None = None
    """The value in force when its program was last asked."""
    declines: tuple[Declined, ...] = ()
    needs_person: str | None = None
    """What somebody has to decide or do before it can pass."""
    conflicts_with: str | None = None
    suggestion: str | None = None
    """What a person might do about a rule whose fix harms the host."""
    gap: Gap | None = None
    waiver: ListedWaiver | None = None
    attestations: tuple[Attestation, ...] = ()
    only_attested: bool = False
    """Whether it is no rule of the scan, but a requirement that an attestation names."""
    decisions: tuple[Decided, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    """The run's attempts, after any earlier ones that belong to the rule's open gap."""

    @property
    def is_waived(self) -> bool:
        return self.waiver is not None and self.waiver.in_force

    @property
    def is_manual(self) -> bool:
        """Whether the scanner leaves it to a person, and has not been seen to fail it."""
        failed_before = self.before is not None and self.before.is_open
        is_unchecked = self.after in (Result.NOT_CHECKED, Result.NOT_SELECTED)
        return is_unchecked and not (self.after_boot or self.doubts or failed_before)

    @property
    def attested(self) -> AttestedStatus | None:
        """What a person found, if that counts. Only a finding counts against the scanner's result."""
        attestation = deciding_attestation(self.attestations)
        if attestation is None or attestation.expired:
            return None
        if self.is_manual or attestation.status is AttestedStatus.OPEN:
            return attestation.status
        return None

    @property
    def attestation_note(self) -> str | None:
        attestation = deciding_attestation(self.attestations)
        if attestation is None:
            return None
        return attestation_sentence(attestation, counts=self.attested is not None)

    @property
    def fails_scan(self) -> bool:
        return (self.after is not None and self.after.is_open) or self.after_boot is AfterBoot.WRONG_ON_DISK

    @property
    def is_finding(self) -> bool:
        """Whether a scan or a person has found it failing, waived or not."""
        return self.fails_scan or self.attested is AttestedStatus.OPEN

    @property
    def unseen_by_scanner(self) -> Effective | None:
        """The right value that was in force while the scanner said fail, at the end or after some fix."""
        if gap_kind_of(self.after, self.effective) is GapKind.SCANNER_BLIND:
            return self.effective
        if self.gap and self.gap.gap_kind is GapKind.SCANNER_BLIND:
            return self.gap.effective
        return None

    @property
    def is_lost(self) -> bool:
        return outcomes.is_lost(self.before, self.after)


def rule_in_run(name: str, attempts: Attempts, run: str, state: RunState, ended: str) -> RuleReport:
    """Return the rule as a run left it."""
    rule = replace(
        _from_attempts(name, attempts, state.results[name], run),
        before=state.results_before.get(name),
        after_boot=state.after_boot.get(name),
        effective=state.in_force(name),
        decisions=tuple(decided for decided in state.decisions if decided.rule == name),
        declines=tuple(declined for declined in state.declines if declined.rule == name),
    )
    if state.after and state.after.is_false_pass(name):
        explanation = explain.not_in_force(rule.effective)
        rule = replace(rule, not_in_force=True, explanation=explanation and explanation.text)
    elif is_satisfied(rule.after, rule.after_boot):
        rule = replace(rule, doubts=_doubts_of_pass(attempts, rule.effective, since=ended))
    return _with_ending(rule, state.ending_of(name))


def rule_since_run(
    rule: RuleReport | None, state: RuleState, attempts: Attempts, run: str | None
) -> RuleReport:
    """Return a rule of a run's report as it stands now. `rule` is None if the run did not scan it."""
    if rule is None:
        return rule_outside_run(state, attempts)
    is_from_other_scan = state.scan is not None and state.scan.run != run
    if is_from_other_scan or (state.changed_by and (state.cause or state.changed_by.run != run)):
        now = rule_outside_run(state, attempts)
        return replace(now, before=rule.before, decisions=rule.decisions, attempts=rule.attempts)
    if state.is_false_pass and not rule.not_in_force:
        return _with_state(rule, state)
    if rule.doubts:
        return rule
    return replace(rule, doubts=_doubts_in(state, attempts))


def rule_outside_run(state: RuleState, attempts: Attempts) -> RuleReport:
    """Return the rule as its latest scan has it, or as the attempts since have left it."""
    rule = rule_in_scan(state, attempts, run=None)
    scan_time = state.scan.time if state.scan else ""
    if not attempts or max(attempts[-1].time, state.time) <= scan_time:
        return rule
    if state.changed_by and state.changed_by not in attempts:  # Another rule's fix decides.
        return rule
    if ending := outcomes.outside_run(attempts[-1]):
        return _with_ending(rule, ending)
    return replace(rule, reason=attempts[-1].reason)


def rule_in_scan(state: RuleState, attempts: Attempts, run: str | None) -> RuleReport:
    """Return the rule as a scan has it. Gaps and doubts of earlier attempts hold; explanations do not."""
    rule = _from_attempts(state.rule, attempts, state.result, run)
    if state.scanned and state.changed_by is None:
        rule = replace(rule, explanation=state.scanned.explanation)
    return _with_state(replace(rule, doubts=_doubts_in(state, attempts)), state)


def standing_of(rule: RuleReport) -> Standing:
    # A waiver comes first, since a person has already decided about the rule.
    if rule.is_waived:
        return Standing.WAIVED
    if rule.attested is AttestedStatus.OPEN and not _is_open(rule):
        return Standing.OPEN
    if rule.doubts:
        return Standing.DOUBTED
    if rule.outcome in (Outcome.FIXED, Outcome.CURED) and not rule.not_in_force:
        return Standing.FIXED
    if rule.outcome is Outcome.AFTER_BOOT and not rule.not_in_force:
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


def suggestion_for(attempts: Attempts, harmless: Collection[str]) -> str | None:
    """Suggest a waiver if a fix harmed the host. `harmless` has the ids of attempts withdrawn for no harm."""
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


def _from_attempts(rule: str, attempts: Attempts, after: Result | None, run: str | None) -> RuleReport:
    """Return what a rule's attempts show. `after` is its last result; `run` picks the attempts to list."""
    title = streak.latest_title(attempts)
    if after and after.passing:
        # However it came to pass, a gap and an explanation from when it failed are out of date.
        shown = _attempts_to_show(attempts, run, gap=None)
        return RuleReport(
            rule=rule, title=title, after=after, doubts=_doubts_of_pass(attempts, None, None), attempts=shown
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


def _with_state(rule: RuleReport, state: RuleState) -> RuleReport:
    return replace(
        rule,
        after=state.result,
        not_in_force=state.is_false_pass,
        after_boot=state.after_boot,
        effective=state.effective,
        explanation=state.explanation or rule.explanation,
        doubts=() if state.is_false_pass else rule.doubts,
    )


def _doubts_in(state: RuleState, attempts: Attempts) -> tuple[str, ...]:
    if state.result is None or state.result.is_open:
        return ()
    doubts: tuple[str, ...] = ()
    if is_satisfied(state.result, state.after_boot):
        doubts = _doubts_of_pass(attempts, state.effective, since=state.time)
        if state.is_unanswered:
            doubts += ("its program failed or timed out when asked, so the setting may not be in force",)
    override = state.scanned.override if state.scanned and state.changed_by is None else None
    if override and not any(override in doubt for doubt in doubts):
        doubts += (f"the scanner did not pass it: {override}",)
    return doubts


def _with_ending(rule: RuleReport, ending: RuleEnded | None) -> RuleReport:
    if ending is None:
        return rule
    # The loop explains a rule that no worker had a fix for, of which there is no attempt to ask.
    explanation = ending.explanation or rule.explanation
    rule = replace(rule, outcome=ending.outcome, reason=ending.reason, explanation=explanation)
    if ending.conflicts_with:
        return replace(rule, needs_person=ending.reason, conflicts_with=ending.conflicts_with)
    questions = [declined.reason for declined in rule.declines if declined.needs_person]
    if questions and (rule.doubts or (rule.after and rule.after.is_open)):
        return replace(rule, needs_person=questions[-1])
    return rule


def _is_open(rule: RuleReport) -> bool:
    if rule.after is None or rule.after.is_open:
        return True
    if outcomes.is_settled(rule.after):
        return False
    # The scanner no longer checks it, which does not settle a rule that failed.
    failed_before = rule.before is not None and rule.before.is_open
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
    return tuple(masked(attempt) for attempt in shown)


def _explanation(attempts: Attempts) -> str | None:
    explanation = streak.latest_explanation(streak.since_accept(attempts))
    if explanation is None:
        return None
    return explanation.text


def _doubts_of_pass(attempts: Attempts, effective: Effective | None, since: str | None) -> tuple[str, ...]:
    """Return why a pass may not be real.

    `effective` is from the scan that passed, which knows nothing of a fix withdrawn `since` that time.
    """
    for attempt in reversed(attempts):
        # A hollow fix stays on the host, so it casts doubt on the scans of later runs too.
        if attempt.accepted:
            return attempt.doubts_after(effective)
        if since and attempt.withdrawn and attempt.withdrawn.time > since:
            return (f"its fix was withdrawn after this scan: {attempt.withdrawn.reason}",)
    if effective and effective.doubt:
        return (effective.doubt,)
    return ()
