"""Judge the recorded attempts again under a scenario, and compare the result with the record.

The comparison lists the judgements that change, and what stopping at each scanner gap would have saved or
lost. A replay has only the recorded attempts, though another verdict would have led to others. Each such
limit is counted as a caveat. An upgrade that changes fingerprints may also move a gap.

The fields of the classes here are the keys of `harness replay --json`.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from functools import partial
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from harness.core import evidence, judge, payload, regressions, streak
from harness.core.attempt import Attempt, AttemptId, Attempts
from harness.core.evidence import Health, Journal, JournalStatus
from harness.core.fix import Approach, Basis
from harness.core.policy import Policy
from harness.core.verdict import TABLE, Mode, Row, Signals, Verdict, decide
from harness.tuning.episodes import episode_slices, seconds_of, total
from harness.tuning.scenario import Scenario

UNUSED_FIELDS = ("changes", "diagnostics", "effective", "explanation", "vendor_fix")
"""The fields of an attempt that no replay depends on."""


class CaveatCode(StrEnum):
    NOISE_NOT_KEPT = "noise_not_kept"
    JOURNAL_UNCHECKED = "journal_unchecked"
    NOT_SCANNED = "not_scanned"
    NEVER_JUDGED = "never_judged"
    LINKED_LATE = "linked_late"
    OTHER_COURSE = "other_course"
    CUT_SHORT = "cut_short"
    UNTIMED = "untimed"


_CAVEAT_MESSAGES = {
    CaveatCode.NOISE_NOT_KEPT: "not all journal entries were stored, so the recorded journal status is used",
    CaveatCode.JOURNAL_UNCHECKED: "no journal was read, so it counts as clean",
    CaveatCode.NOT_SCANNED: "the rule was not scanned, so it counts as inconclusive",
    CaveatCode.NEVER_JUDGED: "refused or interrupted, so there is no evidence or verdict to override",
    CaveatCode.LINKED_LATE: "recorded before the rule's names were linked, so the streak may be wrong",
    CaveatCode.OTHER_COURSE: "with the other verdict, the host and the attempts after it would have differed",
    CaveatCode.CUT_SHORT: "given up at a gap that now comes later or never; more attempts might have worked",
    CaveatCode.UNTIMED: "stopping would have saved it, but its duration was not recorded",
}


class Caveat(Struct, frozen=True):
    """Something that the history cannot tell, and how many attempts it holds for."""

    code: CaveatCode
    attempts: int
    message: str


class Judgement(Struct, frozen=True):
    """The part of an attempt that a replay compares."""

    verdict: Verdict
    mode: Mode
    scanner_gap_detected: bool

    @classmethod
    def of(cls, attempt: Attempt) -> Self:
        return cls(attempt.verdict, attempt.mode, attempt.scanner_gap_detected)


class ChangedAttempt(Struct, frozen=True):
    """An attempt that the replay judges differently."""

    target: str
    rule: str
    attempt: AttemptId | None
    recorded: Judgement
    replayed: Judgement
    good_fix_lost: bool
    """Whether it was accepted, never withdrawn, and would be reverted."""

    @property
    def verdict_changed(self) -> bool:
        return self.recorded.verdict is not self.replayed.verdict

    @property
    def mode_changed(self) -> bool:
        return self.recorded.mode is not self.replayed.mode


class GapStop(Struct, frozen=True, kw_only=True):
    """An episode that went on after its scanner gap, and what stopping there would have done."""

    target: str
    rule: str
    at_attempt: int
    attempts_saved: int
    seconds_saved: float | None
    late_success: int | None
    """The number of the accepted attempt that would never have been made."""


class ReplayTotals(Struct, frozen=True):
    """Counts only, so that they can be shared. `before` is the record, and `after` the replay."""

    attempts: int
    accepted_before: int
    accepted_after: int
    verdicts_changed: int
    modes_changed: int
    good_fixes_lost: int
    gaps_before: int
    gaps_after: int
    payloads_before: int
    payloads_after: int
    attempts_saved: int
    seconds_saved: float | None
    late_successes_lost: int


class RuleTotals(Struct, frozen=True):
    target: str
    rule: str
    totals: ReplayTotals


class Comparison(Struct, frozen=True):
    totals: ReplayTotals
    changes: list[ChangedAttempt]
    stops: list[GapStop]
    cannot_tell: list[Caveat]
    rules: list[RuleTotals]


class Replayer:
    """Repeats the evaluator's two steps: the verdict, and then the attempt's place among the others."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._fixed = scenario.fixed_values
        self._table: tuple[Row, ...] = TABLE
        if scenario.policy.order == "journal-first":
            # Noise outranks a pass. This row is here, not in the core, so that no host is judged by it.
            self._table = ((Mode.JOURNAL_ERRORS, _passes_with_noise), *TABLE)

    def replay(self, attempts: Attempts) -> tuple[Attempts, list[CaveatCode]]:
        """Replay all the attempts of one rule on one target, given with the numbers they were recorded under.

        Each comes back with the replay's verdict, mode, streak, gap and payload, and still with the record's
        `reason`. A caveat stands once for each attempt that it holds for.
        """
        all_replayed = []
        caveats = []
        earlier: Attempts = []
        # Whether all that a streak is made of, the modes and the approaches, is as recorded so far.
        same_streak = self._fixed.approach is None
        for position, recorded in enumerate(attempts, start=1):
            assert recorded.attempt
            replayed, caveat = self._judge(recorded)
            if caveat:
                caveats.append(caveat)
            # A replay counts its payloads and sends none, so an outline without evidence will do.
            replayed = judge.add_history(
                replayed, recorded.attempt, earlier, partial(payload.build_without_evidence, "replay")
            )
            if replayed.mode is not recorded.mode:
                same_streak = False

            # A rule has several names, and the history learns only from a scan that they are one rule.
            # An attempt whose number is not its position was recorded blind to those under another name,
            # while here it sees them all. The history does not say when the names were linked, so the
            # record is the only source for the streak, and a reliable one only if nothing has changed.
            if recorded.number != position:
                if same_streak:
                    replayed = _with_recorded_streak(replayed, recorded)
                if not same_streak or replayed.policy != recorded.policy:
                    caveats.append(CaveatCode.LINKED_LATE)

            earlier = streak.since_accept([*earlier, replayed])
            # The verdict is the end of the chain. It is overridden last, and later attempts do not see that.
            if self._fixed.verdict is not None and recorded.mode.was_judged:
                replayed = replace(replayed, verdict=self._fixed.verdict)
            all_replayed.append(replayed)
        return all_replayed, caveats

    def _judge(self, recorded: Attempt) -> tuple[Attempt, CaveatCode | None]:
        """Return the attempt with the scenario's policy, evidence and mode, and any caveat on that mode."""
        policy = self._policy(recorded.policy)
        attempt = replace(recorded, policy=policy, reengagement=None)
        if not recorded.mode.was_judged:
            if self._scenario.intervention is None:
                return attempt, None
            return attempt, CaveatCode.NEVER_JUDGED

        journal, journal_caveat = self._journal(recorded, policy)
        attempt = replace(attempt, health=self._health(recorded, policy), journal=journal)
        if self._fixed.rule is not None:
            attempt = replace(attempt, scan=replace(attempt.scan, result=self._fixed.rule))
        if self._fixed.approach is not None:
            text = self._fixed.approach
            attempt = replace(attempt, approach=Approach(text, text, Basis.TEXT))

        if self._fixed.mode is not None:
            return _with_mode(attempt, self._fixed.mode), None
        signals = attempt.signals
        mode = decide(signals, self._table)
        attempt = _with_mode(attempt, mode)
        if mode is Mode.INCONCLUSIVE and signals.result is None and mode is not recorded.mode:
            # An unhealthy host is not scanned, so there is no result to go by once it is set to healthy.
            return attempt, CaveatCode.NOT_SCANNED
        if journal_caveat and self._journal_matters(signals, mode, journal_caveat):
            return attempt, journal_caveat
        return attempt, None

    def _policy(self, recorded: Policy) -> Policy:
        policy = self._scenario.applied_to(recorded)
        if self._fixed.gap is None:
            return policy
        # The gap is overridden by way of its threshold, so that the payloads follow too.
        return replace(policy, gap_threshold=0 if self._fixed.gap else sys.maxsize)

    def _health(self, recorded: Attempt, policy: Policy) -> Health:
        if self._fixed.health is not None:
            return Health(self._fixed.health)
        if recorded.regressions is None:
            return recorded.health
        # The built-in check for regressions comes last if it was made, and a policy bears only on that.
        other_checks = recorded.health.checks
        if other_checks and other_checks[-1].name == regressions.CHECK:
            other_checks = other_checks[:-1]
        return Health.of([*other_checks, *recorded.regressions.checks(policy)])

    def _journal(self, recorded: Attempt, policy: Policy) -> tuple[Journal, CaveatCode | None]:
        """Return the journal as the policy would have read it, and a caveat if that is not certain."""
        if self._fixed.journal is not None:
            return Journal(self._fixed.journal), None
        journal = recorded.journal
        if journal.status is JournalStatus.UNCHECKED:
            return journal, CaveatCode.JOURNAL_UNCHECKED
        if _same_journal_filter(policy, recorded.policy):
            return journal, None

        # The history has a sample of the noise, and nothing of what the policy then in force let pass.
        # One entry of the sample that is still noise proves the journal noisy. To prove it clean takes
        # every entry that this policy could count.
        if any(evidence.noise_candidates(journal.noise, policy)):
            return journal, None
        sample_is_whole = journal.noise_count <= len(journal.noise)
        if sample_is_whole and not _may_find_more_noise(policy, recorded.policy):
            return Journal(JournalStatus.CLEAN), None
        return journal, CaveatCode.NOISE_NOT_KEPT

    def _journal_matters(self, signals: Signals, mode: Mode, caveat: CaveatCode) -> bool:
        """Return whether the judgement would differ if a clean journal were noisy, or a noisy one clean."""
        otherwise = decide(replace(signals, journal_noisy=not signals.journal_noisy), self._table)
        # With no journal, the recorded mode is what any policy gives: only a verdict is in doubt.
        if caveat is CaveatCode.JOURNAL_UNCHECKED:
            return otherwise.verdict is not mode.verdict
        return otherwise is not mode


def replay_and_compare(attempts_by_rule: Iterable[Attempts], scenario: Scenario) -> Comparison:
    """Replay one rule at a time. No attempt is kept, so a long history need not fit in memory."""
    replayer = Replayer(scenario)
    changes: list[ChangedAttempt] = []
    stops: list[GapStop] = []
    rules: list[RuleTotals] = []
    caveats: Counter[CaveatCode] = Counter()
    for recorded in attempts_by_rule:
        replayed, rule_caveats = replayer.replay(recorded)
        rule_changes = list(_changed_attempts(recorded, replayed))
        rule_stops = []
        # The episodes are cut as they were recorded, whatever the verdicts are now.
        for span in episode_slices(recorded):
            if stop := _gap_stop(replayed[span]):
                rule_stops.append(stop)
            rule_caveats += _gap_stop_caveats(recorded[span], replayed[span])

        rule_totals = _totals(recorded, replayed, rule_changes, rule_stops)
        rules.append(RuleTotals(recorded[-1].target, recorded[-1].rule, rule_totals))
        changes += rule_changes
        stops += rule_stops
        caveats.update(rule_caveats)

    totals = _sum_totals([rule.totals for rule in rules])
    caveats[CaveatCode.OTHER_COURSE] = totals.verdicts_changed
    cannot_tell = [
        Caveat(code, caveats[code], _CAVEAT_MESSAGES[code]) for code in CaveatCode if caveats[code]
    ]
    return Comparison(totals, changes, stops, cannot_tell, rules)


def _passes_with_noise(signals: Signals) -> bool:
    return signals.journal_noisy and decide(signals) is Mode.PASSED


def _same_journal_filter(policy: Policy, other: Policy) -> bool:
    return policy.journal_priority == other.journal_priority and policy.journal_ignore == other.journal_ignore


def _may_find_more_noise(policy: Policy, other: Policy) -> bool:
    if policy.journal_priority > other.journal_priority:  # In syslog, a greater number is less severe.
        return True
    return not set(other.journal_ignore).issubset(policy.journal_ignore)


def _with_mode(attempt: Attempt, mode: Mode) -> Attempt:
    return replace(attempt, mode=mode, verdict=mode.verdict)


def _with_recorded_streak(replayed: Attempt, recorded: Attempt) -> Attempt:
    assert recorded.streak
    in_gap = recorded.streak.distinct_approaches >= replayed.policy.gap_threshold
    return replace(
        replayed, streak=recorded.streak, scanner_gap_detected=in_gap, reengagement=recorded.reengagement
    )


def _gap_stop(episode: Attempts) -> GapStop | None:
    """Return what stopping at the episode's gap would have done, or None if no attempt follows a gap."""
    from_gap = _from_gap_on(episode)
    saved = from_gap[1:]
    if not saved:
        return None
    at_gap = from_gap[0]
    return GapStop(
        target=at_gap.target,
        rule=at_gap.rule,
        at_attempt=at_gap.number,
        attempts_saved=len(saved),
        seconds_saved=seconds_of(saved),
        late_success=_first_success(saved),
    )


def _gap_stop_caveats(recorded: Attempts, replayed: Attempts) -> list[CaveatCode]:
    """Return one episode's caveats on stopping, each once for every attempt that it holds for."""
    caveats = []
    for attempt in _from_gap_on(replayed)[1:]:
        if attempt.duration is None:
            caveats.append(CaveatCode.UNTIMED)
    if _was_cut_short(recorded, replayed):
        caveats.append(CaveatCode.CUT_SHORT)
    return caveats


def _was_cut_short(recorded: Attempts, replayed: Attempts) -> bool:
    """Return whether an episode was given up after a gap that the replay puts off, with attempts to spare."""
    last = recorded[-1]
    if last.verdict is Verdict.ACCEPT:
        return False
    if any(attempt.verdict is Verdict.ACCEPT for attempt in replayed):
        return False
    # Its budget would have ended it there, gap or no gap.
    if last.authorship and last.authorship.step >= last.authorship.budget:
        return False
    return len(_from_gap_on(replayed)) < len(_from_gap_on(recorded))


def _from_gap_on(episode: Attempts) -> Attempts:
    """Return the attempt at which the loop would stop, and those after it."""
    for index, attempt in enumerate(episode):
        # A replay may accept in the middle of an episode, and the loop would have ended there.
        if attempt.verdict is Verdict.ACCEPT:
            break
        if attempt.scanner_gap_detected:
            return episode[index:]
    return []


def _first_success(attempts: Attempts) -> int | None:
    for attempt in attempts:
        if attempt.accepted:
            return attempt.number
    return None


def _changed_attempts(recorded: Attempts, replayed: Attempts) -> Iterator[ChangedAttempt]:
    for before, after in zip(recorded, replayed, strict=True):
        if Judgement.of(before) == Judgement.of(after):
            continue
        yield ChangedAttempt(
            target=before.target,
            rule=before.rule,
            attempt=before.attempt,
            recorded=Judgement.of(before),
            replayed=Judgement.of(after),
            good_fix_lost=before.accepted and not after.accepted,
        )


def _totals(
    recorded: Attempts, replayed: Attempts, changes: Sequence[ChangedAttempt], stops: Sequence[GapStop]
) -> ReplayTotals:
    return ReplayTotals(
        attempts=len(recorded),
        accepted_before=_count_accepts(recorded),
        accepted_after=_count_accepts(replayed),
        verdicts_changed=sum(change.verdict_changed for change in changes),
        modes_changed=sum(change.mode_changed for change in changes),
        good_fixes_lost=sum(change.good_fix_lost for change in changes),
        gaps_before=_count_gaps(recorded),
        gaps_after=_count_gaps(replayed),
        payloads_before=_count_payloads(recorded),
        payloads_after=_count_payloads(replayed),
        attempts_saved=sum(stop.attempts_saved for stop in stops),
        seconds_saved=total(stop.seconds_saved for stop in stops),
        late_successes_lost=sum(stop.late_success is not None for stop in stops),
    )


def _count_accepts(attempts: Attempts) -> int:
    return sum(attempt.verdict is Verdict.ACCEPT for attempt in attempts)


def _count_payloads(attempts: Attempts) -> int:
    return sum(attempt.reengagement is not None for attempt in attempts)


def _count_gaps(attempts: Attempts) -> int:
    """Count gaps as `report gaps --all` does: one stays open until an ACCEPT that is not withdrawn."""
    count = 0
    is_open = False
    for attempt in attempts:
        if attempt.scanner_gap_detected and not is_open:
            count += 1
            is_open = True
        # By the mode, because nothing follows from a verdict that a scenario overwrote.
        if attempt.mode is Mode.PASSED and not attempt.withdrawn:
            is_open = False
    return count


def _sum_totals(parts: Sequence[ReplayTotals]) -> ReplayTotals:
    counts = {}
    for name in ReplayTotals.__struct_fields__:
        if name != "seconds_saved":  # The one field that may not be recorded.
            counts[name] = sum(getattr(part, name) for part in parts)
    return ReplayTotals(**counts, seconds_saved=total(part.seconds_saved for part in parts))
