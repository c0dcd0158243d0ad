"""A rule's recorded attempts through the core again, under a scenario."""

import sys
from functools import partial

from msgspec.structs import replace

from harness.core import judge, noise, payload, regressions, streak
from harness.core.attempt import Attempt, Attempts
from harness.core.evidence import Health, Journal, JournalStatus
from harness.core.fix import Approach, Basis
from harness.core.policy import Policy
from harness.core.verdict import TABLE, Mode, Row, Signals, decide
from harness.tuning.replay.caveats import CaveatCode
from harness.tuning.replay.scenario import Scenario


def _passes_with_noise(signals: Signals) -> bool:
    return signals.journal_noisy and decide(signals) is Mode.PASSED


# The order in which noise outranks a pass. It is here, not in the core, so that no host is judged by it.
_JOURNAL_FIRST: tuple[Row, ...] = ((Mode.JOURNAL_ERRORS, _passes_with_noise), *TABLE)

# A replay counts its payloads and sends none, so they need no evidence.
_outline_payload = partial(payload.outline, "replay")


class Rejudge:
    """Takes the evaluator's two steps again: the verdict, and then the attempt's place among the others."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._clamped = scenario.clamped
        self._table = TABLE
        if scenario.policy.order == "journal-first":
            self._table = _JOURNAL_FIRST

    def attempts(self, attempts: Attempts) -> tuple[Attempts, list[CaveatCode]]:
        """Replay all the attempts of one rule on one target, given with the numbers they were recorded under.

        Each comes back with the replay's verdict, mode, streak, gap and payload, and still with the record's
        `reason`. A caveat stands once for each attempt that it holds for.
        """
        all_replayed = []
        caveats = []
        earlier: Attempts = []
        # Whether all that a streak is made of, the modes and the approaches, is as recorded so far.
        same_streak = self._clamped.approach is None
        for position, recorded in enumerate(attempts, start=1):
            assert recorded.attempt
            replayed, caveat = self._judge(recorded)
            if caveat:
                caveats.append(caveat)
            replayed = judge.place(replayed, recorded.attempt, earlier, _outline_payload)
            if replayed.mode is not recorded.mode:
                same_streak = False

            # A rule has several names, and the history learns only from a scan that they are one rule.
            # An attempt whose number is not its position was recorded blind to those under another name,
            # while here it sees them all. The history does not say when the names were linked, so the
            # record is the only witness of the streak, and a sure one only if nothing has changed.
            if recorded.number != position:
                if same_streak:
                    replayed = _with_recorded_streak(replayed, recorded)
                if not same_streak or replayed.policy != recorded.policy:
                    caveats.append(CaveatCode.LINKED_LATE)

            earlier = streak.since_accept([*earlier, replayed])
            # The verdict is the end of the chain. It is clamped last, and later attempts do not see that.
            if self._clamped.verdict is not None and recorded.mode.was_judged:
                replayed = replace(replayed, verdict=self._clamped.verdict)
            all_replayed.append(replayed)
        return all_replayed, caveats

    def _judge(self, recorded: Attempt) -> tuple[Attempt, CaveatCode | None]:
        """The attempt with the scenario's policy, evidence and mode, and any caveat on that mode."""
        policy = self._policy(recorded.policy)
        attempt = replace(recorded, policy=policy, reengagement=None)
        if not recorded.mode.was_judged:
            if self._scenario.intervention is None:
                return attempt, None
            return attempt, CaveatCode.NEVER_JUDGED

        journal, journal_caveat = self._journal(recorded, policy)
        attempt = replace(attempt, health=self._health(recorded, policy), journal=journal)
        if self._clamped.rule is not None:
            attempt = replace(attempt, scan=replace(attempt.scan, result=self._clamped.rule))
        if self._clamped.approach is not None:
            text = self._clamped.approach
            attempt = replace(attempt, approach=Approach(text, text, Basis.TEXT))

        if self._clamped.mode is not None:
            return _with_mode(attempt, self._clamped.mode), None
        signals = attempt.signals
        mode = decide(signals, self._table)
        attempt = _with_mode(attempt, mode)
        if mode is Mode.INCONCLUSIVE and signals.result is None and mode is not recorded.mode:
            # An unhealthy host is not scanned, so there is no result to go by once it is held healthy.
            return attempt, CaveatCode.NOT_SCANNED
        if journal_caveat and self._journal_matters(signals, mode, journal_caveat):
            return attempt, journal_caveat
        return attempt, None

    def _policy(self, recorded: Policy) -> Policy:
        policy = self._scenario.applied_to(recorded)
        if self._clamped.gap is None:
            return policy
        # The gap is clamped by way of its threshold, so that the payloads follow too.
        return replace(policy, gap_threshold=0 if self._clamped.gap else sys.maxsize)

    def _health(self, recorded: Attempt, policy: Policy) -> Health:
        if self._clamped.health is not None:
            return Health(self._clamped.health)
        if recorded.regressions is None:
            return recorded.health
        # The built-in check for regressions comes last if it was made, and a policy bears only on that.
        other_checks = recorded.health.checks
        if other_checks and other_checks[-1].name == regressions.CHECK:
            other_checks = other_checks[:-1]
        return Health.of([*other_checks, *recorded.regressions.checks(policy)])

    def _journal(self, recorded: Attempt, policy: Policy) -> tuple[Journal, CaveatCode | None]:
        """The journal as the policy would have read it, and why that is not certain, if it is not."""
        if self._clamped.journal is not None:
            return Journal(self._clamped.journal), None
        journal = recorded.journal
        if journal.status is JournalStatus.UNCHECKED:
            return journal, CaveatCode.JOURNAL_UNCHECKED
        if _same_noise(policy, recorded.policy):
            return journal, None

        # The history has a sample of the noise, and nothing of what the policy then in force let pass.
        # One entry of the sample that is still noise proves the journal noisy. To prove it clean takes
        # every entry that this policy could count.
        if any(noise.candidates(journal.noise, policy)):
            return journal, None
        sample_is_whole = journal.noise_count <= len(journal.noise)
        if sample_is_whole and not _may_find_more_noise(policy, recorded.policy):
            return Journal(JournalStatus.CLEAN), None
        return journal, CaveatCode.NOISE_NOT_KEPT

    def _journal_matters(self, signals: Signals, mode: Mode, caveat: CaveatCode) -> bool:
        """Whether the judgement would differ, had the journal been the other way."""
        otherwise = decide(replace(signals, journal_noisy=not signals.journal_noisy), self._table)
        # With no journal, the recorded mode is what any policy gives: only a verdict is in doubt.
        if caveat is CaveatCode.JOURNAL_UNCHECKED:
            return otherwise.verdict is not mode.verdict
        return otherwise is not mode


def _same_noise(policy: Policy, other: Policy) -> bool:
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
