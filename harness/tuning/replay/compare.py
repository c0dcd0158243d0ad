"""The replayed attempts, held against the recorded ones."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from msgspec import Struct

from harness.core.attempt import Attempt, AttemptId, Attempts
from harness.core.verdict import Mode, Verdict
from harness.tuning.episodes import spans
from harness.tuning.figures import total
from harness.tuning.replay.caveats import Caveat, CaveatCode, worded
from harness.tuning.replay.rejudge import Rejudge
from harness.tuning.replay.scenario import Scenario
from harness.tuning.replay.stops import GapStop, caveats_of_stopping, stop_in

UNREAD = ("changes", "diagnostics", "effective", "explanation", "vendor_fix")
"""The fields of an attempt that no replay depends on."""


class Judgement(Struct, frozen=True):
    """The part of an attempt in which a difference counts as a change."""

    verdict: Verdict
    mode: Mode
    scanner_gap_detected: bool

    @classmethod
    def of(cls, attempt: Attempt) -> Self:
        return cls(attempt.verdict, attempt.mode, attempt.scanner_gap_detected)


class ChangedAttempt(Struct, frozen=True):
    """The fields are the keys of an entry of `changes` in `harness replay --json`."""

    target: str
    rule: str
    attempt: AttemptId | None
    recorded: Judgement
    replayed: Judgement
    good_fix_lost: bool
    """It was accepted, never withdrawn, and would be reverted."""

    @property
    def verdict_changed(self) -> bool:
        return self.recorded.verdict is not self.replayed.verdict

    @property
    def mode_changed(self) -> bool:
        return self.recorded.mode is not self.replayed.mode


class ReplayTotals(Struct, frozen=True):
    """Numbers alone, so that they can be shared. `before` is the record, and `after` the replay."""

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


def compare(attempts_by_rule: Iterable[Attempts], scenario: Scenario) -> Comparison:
    """Replay one rule at a time. No attempt is kept, so a long history need not fit in memory."""
    rejudge = Rejudge(scenario)
    changes: list[ChangedAttempt] = []
    stops: list[GapStop] = []
    rules: list[RuleTotals] = []
    caveats: Counter[CaveatCode] = Counter()
    for recorded in attempts_by_rule:
        replayed, rule_caveats = rejudge.attempts(recorded)
        rule_changes = list(_changes(recorded, replayed))
        rule_stops = []
        # The episodes are cut as they were recorded, whatever the verdicts are now.
        for span in spans(recorded):
            if stop := stop_in(replayed[span]):
                rule_stops.append(stop)
            rule_caveats += caveats_of_stopping(recorded[span], replayed[span])

        rule_totals = _totals(recorded, replayed, rule_changes, rule_stops)
        rules.append(RuleTotals(recorded[-1].target, recorded[-1].rule, rule_totals))
        changes += rule_changes
        stops += rule_stops
        caveats.update(rule_caveats)

    totals = _added_up([rule.totals for rule in rules])
    caveats[CaveatCode.OTHER_COURSE] = totals.verdicts_changed
    return Comparison(totals, changes, stops, worded(caveats), rules)


def _changes(recorded: Attempts, replayed: Attempts) -> Iterator[ChangedAttempt]:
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
    """As `report gaps --all` counts them: one stays open until an ACCEPT that stands."""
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


def _added_up(parts: Sequence[ReplayTotals]) -> ReplayTotals:
    counts = {}
    for name in ReplayTotals.__struct_fields__:
        if name != "seconds_saved":  # The one field that may not be recorded.
            counts[name] = sum(getattr(part, name) for part in parts)
    return ReplayTotals(**counts, seconds_saved=total(part.seconds_saved for part in parts))
