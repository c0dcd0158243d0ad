"""Where a run stands, as a fold over its events. A crash loses nothing that this needs."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import reduce

from msgspec import Struct
from msgspec.structs import replace

from harness.core import events
from harness.core.events import Event, Outcome
from harness.core.evidence import Result
from harness.core.verdict import Verdict


class Accepted(Struct, frozen=True):
    attempt: str
    rule: str


class Snapshot(Struct, frozen=True):
    name: str
    fixes: int
    """It holds this many of the run's accepted fixes, from the first on."""


class RunState(Struct, frozen=True):
    started: events.Started | None = None
    finished: events.Finished | None = None
    before: events.Scanned | None = None
    after: events.Scanned | None = None

    base: Snapshot | None = None
    good: Snapshot | None = None
    """What a revert goes back to."""
    snapshots: frozenset[str] = frozenset()
    """All that may exist."""
    diverged: bool = False
    """Whether the host may differ from `good`."""

    undecided: events.AttemptBegun | None = None
    unsaved: Accepted | None = None
    """An ACCEPT that is on the host and not yet in a snapshot."""
    accepted: tuple[Accepted, ...] = ()
    """The ACCEPTs that stand, in order."""
    attempts: int = 0
    decisions: tuple[events.Decided, ...] = ()
    ended: Mapping[str, events.RuleEnded] = {}

    @property
    def outcomes(self) -> dict[str, Outcome]:
        """How each rule ended. Whether another fix cured it is for the closing scan to say."""
        outcomes = {rule: ended.outcome for rule, ended in self.ended.items()}
        for rule, result in self.after.results.items() if self.after else ():
            if result.passing and outcomes.get(rule, Outcome.FIXED) is not Outcome.FIXED:
                outcomes[rule] = Outcome.CURED
            elif result.failing and outcomes.get(rule) is Outcome.CURED:
                outcomes[rule] = Outcome.UNFIXED
        return outcomes

    @property
    def lost(self) -> tuple[str, ...]:
        """The rules that passed before the run and fail after it."""
        before, after = (scan.results if scan else {} for scan in (self.before, self.after))
        return tuple(rule for rule, now in after.items() if now.failing and before.get(rule, now).passing)


def fold(log: Iterable[Event]) -> RunState:
    return reduce(after, log, RunState())


def after(state: RunState, event: Event) -> RunState:
    return _of_rules(_of_host(_of_run(state, event), event), event)


def tally(scan: events.Scanned | None) -> dict[Result, int]:
    counts = Counter(scan.results.values() if scan else ())
    return {result: counts[result] for result in Result if counts[result]}


def _of_run(state: RunState, event: Event) -> RunState:
    match event:
        case events.Started():
            return replace(state, started=event)
        case events.Scanned(final=True):
            return replace(state, after=event)
        case events.Scanned():
            return replace(state, before=state.before or event, after=None)
        case events.Finished():
            return replace(state, finished=event)
    return state


def _of_host(state: RunState, event: Event) -> RunState:
    match event:
        case events.AttemptBegun() | events.Diverging():
            return replace(state, diverged=True, unsaved=None)
        case events.Saving(name):
            return replace(state, snapshots=state.snapshots | {name})
        case events.Saved(name, fixes) | events.Reverted(name, fixes):
            good = Snapshot(name, fixes)
            return replace(state, base=state.base or good, good=good, diverged=False, unsaved=None)
        case events.Dropped(name):
            return replace(state, snapshots=state.snapshots - {name})
    return state


def _of_rules(state: RunState, event: Event) -> RunState:
    match event:
        case events.AttemptBegun():
            return replace(state, undecided=event)
        case events.Judged(verdict=Verdict.ACCEPT):
            kept = Accepted(event.attempt, event.rule)
            state = _ended(state, events.RuleEnded(event.rule, Outcome.FIXED))
            state = replace(state, accepted=(*state.accepted, kept), unsaved=kept)
            return replace(state, undecided=None, attempts=state.attempts + 1)
        case events.Judged():
            return replace(state, undecided=None, attempts=state.attempts + 1)
        case events.Withdrawn(attempt, rule, reason):
            accepted = tuple(kept for kept in state.accepted if kept.attempt != attempt)
            state = _ended(state, events.RuleEnded(rule, Outcome.WITHDRAWN, reason))
            return replace(state, accepted=accepted, unsaved=None)
        case events.Decided():
            return replace(state, decisions=(*state.decisions, event))
        case events.RuleEnded():
            return _ended(state, event)
    return state


def _ended(state: RunState, event: events.RuleEnded) -> RunState:
    return replace(state, ended={**state.ended, event.rule: event})
