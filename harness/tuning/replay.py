"""What another policy would have done with the recorded attempts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from msgspec import Struct

from harness.core.attempt import Attempt, AttemptId, Attempts
from harness.core.verdict import Mode, Verdict
from harness.tuning.episodes import spans
from harness.tuning.figures import seconds_of, total
from harness.tuning.rejudge import Doubt, Rejudge, Rejudged
from harness.tuning.scenario import Scenario

_DOUBTS = {
    Doubt.NOISE_NOT_KEPT: "the entries that would decide were not kept, so the journal reads as recorded",
    Doubt.JOURNAL_UNCHECKED: "no journal was read, so it counts as clean",
    Doubt.NOT_SCANNED: "the rule has no result, so it counts as inconclusive",
    Doubt.NEVER_JUDGED: "refused or interrupted, so there is no signal or verdict to clamp",
    Doubt.LINKED_LATE: "recorded before the rule's names were linked, so the streak may be off",
    Doubt.OTHER_COURSE: "with the other verdict, the host and the attempts after it would have differed",
    Doubt.CUT_SHORT: "a rule's last, after a gap that now comes later or never; more might have fixed it",
    Doubt.UNTIMED: "saved by stopping, but of no recorded duration",
}


class Ruling(Struct, frozen=True):
    verdict: Verdict
    mode: Mode
    scanner_gap_detected: bool

    @classmethod
    def of(cls, attempt: Attempt) -> Self:
        return cls(attempt.verdict, attempt.mode, attempt.scanner_gap_detected)


class Change(Struct, frozen=True):
    target: str
    rule: str
    attempt: AttemptId | None
    recorded: Ruling
    replayed: Ruling
    good_fix_lost: bool
    """It was accepted, never withdrawn, and would be reverted."""


class Stop(Struct, frozen=True):
    """An episode that went on after its gap."""

    target: str
    rule: str
    at_attempt: int
    attempts_saved: int
    seconds_saved: float | None
    late_success: int | None
    """The number of the accepted attempt that would never have been made."""


class Tally(Struct, frozen=True):
    """Counts alone, so that they can be shared."""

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


class RuleTally(Struct, frozen=True):
    target: str
    rule: str
    tally: Tally


class Caveat(Struct, frozen=True):
    code: Doubt
    attempts: int
    message: str


class Replay(Struct, frozen=True):
    totals: Tally
    changes: list[Change]
    stops: list[Stop]
    cannot_tell: list[Caveat]
    rules: list[RuleTally]


def replay(trails: Iterable[Attempts], scenario: Scenario) -> Replay:
    rejudge, doubts = Rejudge(scenario), Counter[Doubt]()
    changes: list[Change] = []
    stops: list[Stop] = []
    rules: list[RuleTally] = []
    for trail in trails:
        rejudged = rejudge.trail(trail)
        episodes = [(trail[span], [each.replayed for each in rejudged[span]]) for span in spans(trail)]
        tails = [tail for _, replayed in episodes if len(tail := _from_gap_on(replayed)) > 1]
        changed, stopped = list(_changes(rejudged)), list(map(_stop, tails))
        changes += changed
        stops += stopped
        rules.append(RuleTally(trail[-1].target, trail[-1].rule, _tally(rejudged, changed, stopped)))
        doubts.update(doubt for each in rejudged for doubt in each.doubts)
        doubts[Doubt.CUT_SHORT] += sum(_was_cut_short(*episode) for episode in episodes)
        doubts[Doubt.UNTIMED] += sum(attempt.duration is None for tail in tails for attempt in tail[1:])
    totals = _summed([rule.tally for rule in rules])
    doubts[Doubt.OTHER_COURSE] = totals.verdicts_changed
    caveats = [Caveat(doubt, doubts[doubt], _DOUBTS[doubt]) for doubt in Doubt if doubts[doubt]]
    return Replay(totals, changes, stops, caveats, rules)


def _changes(rejudged: Sequence[Rejudged]) -> Iterator[Change]:
    for each in rejudged:
        recorded, replayed = each.recorded, each.replayed
        if (before := Ruling.of(recorded)) != (after := Ruling.of(replayed)):
            lost = recorded.accepted and not replayed.accepted
            yield Change(recorded.target, recorded.rule, recorded.attempt, before, after, lost)


def _from_gap_on(episode: Attempts) -> Attempts:
    """The attempt at which the loop would stop, and those after it. An ACCEPT comes before any stop."""
    for index, attempt in enumerate(episode):
        if attempt.verdict is Verdict.ACCEPT:
            break
        if attempt.scanner_gap_detected:
            return episode[index:]
    return []


def _was_cut_short(recorded: Attempts, replayed: Attempts) -> bool:
    """Whether the rule was given up after a gap that the replay puts off, with attempts to spare."""
    last = recorded[-1]
    if any(attempt.verdict is Verdict.ACCEPT for attempt in (last, *replayed)):
        return False
    to_spare = last.authorship is None or last.authorship.step < last.authorship.budget
    return to_spare and len(_from_gap_on(replayed)) < len(_from_gap_on(recorded))


def _stop(tail: Attempts) -> Stop:
    at, *saved = tail
    late_success = next((attempt.number for attempt in saved if attempt.accepted), None)
    return Stop(at.target, at.rule, at.number, len(saved), seconds_of(saved), late_success)


def _tally(rejudged: Sequence[Rejudged], changes: Sequence[Change], stops: Sequence[Stop]) -> Tally:
    before, after = [each.recorded for each in rejudged], [each.replayed for each in rejudged]
    return Tally(
        attempts=len(rejudged),
        accepted_before=sum(attempt.verdict is Verdict.ACCEPT for attempt in before),
        accepted_after=sum(attempt.verdict is Verdict.ACCEPT for attempt in after),
        verdicts_changed=sum(change.recorded.verdict is not change.replayed.verdict for change in changes),
        modes_changed=sum(change.recorded.mode is not change.replayed.mode for change in changes),
        good_fixes_lost=sum(change.good_fix_lost for change in changes),
        gaps_before=_gaps(before),
        gaps_after=_gaps(after),
        payloads_before=sum(attempt.reengagement is not None for attempt in before),
        payloads_after=sum(attempt.reengagement is not None for attempt in after),
        attempts_saved=sum(stop.attempts_saved for stop in stops),
        seconds_saved=total(stop.seconds_saved for stop in stops),
        late_successes_lost=sum(stop.late_success is not None for stop in stops),
    )


def _gaps(trail: Attempts) -> int:
    """As `report gaps --all` counts them: one stays open until an ACCEPT that stands."""
    count, is_open = 0, False
    for attempt in trail:
        count += attempt.scanner_gap_detected and not is_open
        # By the mode, because nothing follows from a verdict that a scenario overwrote.
        stands = attempt.mode is Mode.PASSED and not attempt.withdrawn
        is_open = (is_open or attempt.scanner_gap_detected) and not stands
    return count


def _summed(tallies: Sequence[Tally]) -> Tally:
    counts = [name for name in Tally.__struct_fields__ if name != "seconds_saved"]
    return Tally(
        **{name: sum(getattr(tally, name) for tally in tallies) for name in counts},
        seconds_saved=total(tally.seconds_saved for tally in tallies),
    )
