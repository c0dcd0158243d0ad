"""A recorded trail through the core again, under a scenario."""

import sys
from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from harness.core import judge, noise, streak
from harness.core.attempt import Attempt, Attempts
from harness.core.evidence import Health, HealthStatus, Journal, JournalStatus, Result
from harness.core.fix import Approach, Basis
from harness.core.policy import Policy
from harness.core.verdict import TABLE, Mode, Row, Signals, Verdict, decide
from harness.tuning.advice import advise_on
from harness.tuning.clamps import Value
from harness.tuning.scenario import Scenario


def _passes_noisily(seen: Signals) -> bool:
    return seen.journal_noisy and decide(seen) is Mode.PASSED


JOURNAL_FIRST: tuple[Row, ...] = ((Mode.JOURNAL_ERRORS, _passes_noisily), *TABLE)
"""The old order. It is here, and not in the core, so that no host is ever judged by it."""


class Doubt(StrEnum):
    """Why the history cannot tell what would have happened."""

    NOISE_NOT_KEPT = "noise_not_kept"
    JOURNAL_UNCHECKED = "journal_unchecked"
    NOT_SCANNED = "not_scanned"
    NEVER_JUDGED = "never_judged"
    LINKED_LATE = "linked_late"
    OTHER_COURSE = "other_course"
    CUT_SHORT = "cut_short"
    UNTIMED = "untimed"


class Rejudged(Struct, frozen=True):
    recorded: Attempt
    replayed: Attempt
    """Its verdict, mode, streak, gap and payload are the replay's. Its `reason` is still the record's."""
    doubts: frozenset[Doubt]


class Rejudge:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._clamps = scenario.clamps
        self._table = JOURNAL_FIRST if scenario.policy.order == "journal-first" else TABLE

    def trail(self, trail: Attempts) -> list[Rejudged]:
        rejudged: list[Rejudged] = []
        earlier: Attempts = []
        on_course = True
        for position, recorded in enumerate(trail, start=1):
            assert recorded.attempt
            judged, doubts = self._judged(recorded)
            placed = judge.place(judged, recorded.attempt, earlier, "replay", advise_on)
            on_course = on_course and judged.mode is recorded.mode and "approach" not in self._clamps
            # Its number shows that it was recorded blind to attempts under another name of the rule.
            if recorded.number != position:
                placed = _with_recorded_streak(placed, recorded) if on_course else placed
                doubts |= set() if on_course and judged.policy == recorded.policy else {Doubt.LINKED_LATE}
            earlier = streak.since_accept([*earlier, placed])
            if "verdict" in self._clamps and recorded.mode.was_judged:
                placed = replace(placed, verdict=Verdict(str(self._clamps["verdict"])))
            rejudged.append(Rejudged(recorded, placed, frozenset(doubts)))
        return rejudged

    def _judged(self, recorded: Attempt) -> tuple[Attempt, set[Doubt]]:
        policy = self._scenario.over(recorded.policy)
        if "gap" in self._clamps:  # By way of the threshold, so that the payloads follow too.
            policy = replace(policy, gap_threshold=0 if self._clamps["gap"] else sys.maxsize)
        attempt = replace(recorded, policy=policy, reengagement=None)
        if not recorded.mode.was_judged:
            return attempt, {Doubt.NEVER_JUDGED} if self._clamps else set()
        journal, doubt = _journal_under(policy, recorded)
        attempt = _clamped(
            replace(attempt, health=_health_under(policy, recorded), journal=journal), self._clamps
        )
        if "mode" in self._clamps:
            mode, doubts = Mode(str(self._clamps["mode"])), set[Doubt]()
        else:
            mode = decide(attempt.signals, self._table)
            doubts = self._doubts(attempt, mode, None if "journal" in self._clamps else doubt)
        return replace(attempt, mode=mode, verdict=mode.verdict), doubts

    def _doubts(self, attempt: Attempt, mode: Mode, about_journal: Doubt | None) -> set[Doubt]:
        """Missing evidence matters only where it could have changed the outcome."""
        if attempt.scan.result is None and mode is not attempt.mode and mode is Mode.INCONCLUSIVE:
            return {Doubt.NOT_SCANNED}
        seen = attempt.signals
        otherwise = decide(replace(seen, journal_noisy=not seen.journal_noisy), self._table)
        # With no journal, the recorded mode is what any policy gives: only a verdict is in doubt.
        if about_journal is Doubt.JOURNAL_UNCHECKED:
            return {about_journal} if otherwise.verdict is not mode.verdict else set()
        return {about_journal} if about_journal and otherwise is not mode else set()


def _health_under(policy: Policy, recorded: Attempt) -> Health:
    if recorded.regressions is None:
        return recorded.health
    *given, _built_in = recorded.health.checks
    return Health.of([*given, *recorded.regressions.checks(policy)])


def _journal_under(policy: Policy, recorded: Attempt) -> tuple[Journal, Doubt | None]:
    """The history has a sample of the noise, and nothing of what the policy then in force let pass."""
    journal, then = recorded.journal, recorded.policy
    if journal.status is JournalStatus.UNCHECKED:
        return journal, Doubt.JOURNAL_UNCHECKED
    same = (policy.journal_priority, policy.journal_ignore) == (then.journal_priority, then.journal_ignore)
    if same or noise.candidates(journal.noise, policy):
        return journal, None
    wider = policy.journal_priority > then.journal_priority or set(then.journal_ignore).difference(
        policy.journal_ignore
    )
    if wider or journal.noise_count > len(journal.noise):
        return journal, Doubt.NOISE_NOT_KEPT
    return Journal(JournalStatus.CLEAN), None


def _clamped(attempt: Attempt, clamps: Mapping[str, Value]) -> Attempt:
    for node, value in clamps.items():
        match node, value:
            case "health", str(status):
                attempt = replace(attempt, health=Health(HealthStatus(status)))
            case "rule", str(result):
                attempt = replace(attempt, scan=replace(attempt.scan, result=Result(result)))
            case "journal", str(status):
                attempt = replace(attempt, journal=Journal(JournalStatus(status)))
            case "approach", str(text):
                attempt = replace(attempt, approach=Approach(text, text, Basis.TEXT))
    return attempt


def _with_recorded_streak(placed: Attempt, recorded: Attempt) -> Attempt:
    """The history does not say when two names were linked, so the record is the only witness."""
    assert recorded.streak
    in_gap = recorded.streak.distinct_approaches >= placed.policy.gap_threshold
    return replace(
        placed, streak=recorded.streak, scanner_gap_detected=in_gap, reengagement=recorded.reengagement
    )
