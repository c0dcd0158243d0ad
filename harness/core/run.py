"""The state of a run, worked out from its events alone, so that a crash loses none of it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from harness.core import events, outcomes
from harness.core.effective import Effective
from harness.core.events import Event, Logged, Outcome
from harness.core.evidence import AfterBoot, Result
from harness.core.host_state import HostState, Move, next_state
from harness.core.verdict import Mode, Verdict


class Accepted(Struct, frozen=True):
    attempt: str
    rule: str


class Checkpoint(Struct, frozen=True):
    name: str
    fixes: int
    """It holds this many of the run's accepted fixes, from the first on."""


class RunState(Struct, frozen=True):
    # The run as a whole.
    started: events.Started | None = None
    finished: events.Finished | None = None
    before: events.Scanned | None = None
    """The first scan. A resumed run keeps it."""
    after: events.Scanned | None = None
    """The scan of the closing check."""
    results_before: Mapping[str, Result] = {}
    """Those of the first scan. Here and in `results`, a pass that is not in force is `fail`."""

    # The host.
    host: HostState = HostState.UNGUARDED
    base: Checkpoint | None = None
    """The host as the run found it."""
    good: Checkpoint | None = None
    """The last known good checkpoint, to which a revert goes back."""
    checkpoints: frozenset[str] = frozenset()
    """The names of all that may exist."""
    stale: frozenset[str] = frozenset()
    """The checkpoints since which people may have used the host. To restore one would undo their work."""

    # The attempts.
    undecided: events.AttemptBegun | None = None
    """The attempt that has begun and has no verdict yet."""
    accepted: tuple[Accepted, ...] = ()
    """The ACCEPTs that stand, in order."""
    attempts: int = 0
    """How many it has spent. One that was interrupted is not among them."""
    decisions: tuple[events.Decided, ...] = ()
    declines: tuple[events.Declined, ...] = ()

    # The rules.
    ended: Mapping[str, events.RuleEnded] = {}
    """How each rule's latest turn ended. For its outcome, which may have changed since, see `ending_of`."""
    results: Mapping[str, Result | None] = {}
    """Each rule's last known result: that of the latest full scan, or what the run has seen since."""
    after_boot: Mapping[str, AfterBoot] = {}
    """As of the latest full scan of a root folder, and the ACCEPTs since."""

    @property
    def diverged(self) -> bool:
        """Whether the host may differ from the good checkpoint."""
        return self.host in (HostState.CHANGED, HostState.ACCEPTED)

    @property
    def unsaved_fixes(self) -> tuple[Accepted, ...]:
        """The accepted fixes that the good checkpoint does not hold."""
        if self.good is None:
            return ()
        return self.accepted[self.good.fixes :]

    def rules_to_pass_with(self, fixes: Iterable[Accepted]) -> list[str]:
        """Return the rules of these fixes, except those whose fix was withdrawn and left on the host."""
        rules = dict.fromkeys(accepted.rule for accepted in fixes)
        return [rule for rule in rules if not self.is_withdrawn(rule)]

    def is_withdrawn(self, rule: str) -> bool:
        return rule in self.ended and self.ended[rule].outcome is Outcome.WITHDRAWN

    def in_force(self, rule: str) -> Effective | None:
        """Return what the closing check found in force for a rule."""
        return ((self.after and self.after.effective) or {}).get(rule)

    def ending_of(self, rule: str) -> events.RuleEnded | None:
        """Return a rule's outcome so far, with its reason."""
        if rule in self.after_boot and self.results.get(rule) is Result.NOT_CHECKED:
            return outcomes.left_for_boot(rule, self.after_boot[rule])
        return outcomes.in_run(
            rule, self.results_before.get(rule), self.results.get(rule), self.ended.get(rule)
        )

    @property
    def outcomes(self) -> dict[str, Outcome]:
        """Each rule's outcome, in the order of their turns. Rules that were cured without one come last."""
        found = {}
        for rule in [*self.ended, *self.results]:
            if ending := self.ending_of(rule):
                found[rule] = ending.outcome
        return found

    @property
    def lost(self) -> tuple[str, ...]:
        """The rules that passed before the run and no longer do."""
        lost = []
        for rule, result in self.results.items():
            if outcomes.is_lost(self.results_before.get(rule), result):
                lost.append(rule)
        return tuple(lost)


def fold(log: Iterable[Event]) -> RunState:
    state = RunState()
    for event in log:
        state = apply_event(state, event)
    return state


def apply_event(state: RunState, event: Event) -> RunState:
    """Return the state once `event` has happened."""
    state = _update_run(state, event)
    state = _update_checkpoints(state, event)
    state = _update_attempts(state, event)
    state = _update_rules(state, event)
    if move := move_of(event):
        host = next_state(state.host, move, has_unsaved_fixes=bool(state.unsaved_fixes))
        return replace(state, host=host)
    return state


def move_of(event: Event) -> Move | None:
    """Return the move that an event makes in the table of host states, if it makes one."""
    match event:
        case events.AttemptBegun() | events.Diverging():
            return Move.CHANGE
        case events.Judged(verdict=Verdict.ACCEPT):
            return Move.ACCEPT
        case events.Saved():
            return Move.SAVE
        case events.Reverted():
            return Move.REVERT
        case events.Withdrawn(left_on_host=False):
            return Move.WITHDRAW
        case events.Finished():
            return Move.RELEASE
    return None


def tally(scan: events.Scanned | None) -> dict[Result, int]:
    """Count a scan's rules by result. A pass that is not in force counts as `fail`."""
    if scan is None:
        return {}
    return count_results(scan.results_in_force.values())


def count_results(results: Iterable[Result | None]) -> dict[Result, int]:
    """Count how often each result occurs, always in the same order."""
    counts = Counter(results)
    return {result: counts[result] for result in Result if counts[result]}


def time_begun(log: Sequence[Logged]) -> datetime:
    """Return when a run began. Its first event is stored only after the first scan, whose time is logged."""
    first = datetime.fromisoformat(log[0].time)
    for logged in log:
        match logged.event:
            case events.Resumed():
                break
            case events.Timed(events.RunStage.START, seconds):
                return min(
                    first, datetime.fromisoformat(logged.time) - timedelta(seconds=sum(seconds.values()))
                )
    return first


def seconds_worked(log: Sequence[Logged]) -> float:
    """Return the time from a run's start to its last event, without the pauses before it was resumed."""
    seconds = (datetime.fromisoformat(log[0].time) - time_begun(log)).total_seconds()
    for earlier, later in pairwise(log):
        if not isinstance(later.event, events.Resumed | events.GivingUp):
            step = datetime.fromisoformat(later.time) - datetime.fromisoformat(earlier.time)
            seconds += step.total_seconds()
    return round(seconds, 3)


def last_in_control(log: Iterable[Logged]) -> str | None:
    """Return the last time at which the run is known to have been in control of its host.

    A resume counts only once it has the host at a checkpoint. Otherwise one that fails every few minutes
    would keep a snapshot fresh for ever.
    """
    time = None
    is_in_control = True
    for logged in log:
        if isinstance(logged.event, events.Resumed):
            is_in_control = False
        elif isinstance(logged.event, events.Saved | events.Reverted):
            is_in_control = True
        if is_in_control:
            time = logged.time
    return time


def _update_run(state: RunState, event: Event) -> RunState:
    match event:
        case events.Started():
            return replace(state, started=event)
        case events.Scanned(final=True):
            return replace(state, after=event)
        case events.Scanned() if state.before is None:
            return replace(state, before=event, results_before=event.results_in_force)
        case events.Scanned():
            # A resumed run goes on to change the host, so an earlier closing scan no longer vouches for it.
            return replace(state, after=None)
        case events.Finished():
            return replace(state, finished=event)
    return state


def _update_checkpoints(state: RunState, event: Event) -> RunState:
    match event:
        case events.Saving(name):
            # Noted before the save, so that a crash in the middle of it leaves nothing that is forgotten.
            return replace(state, checkpoints=state.checkpoints | {name})
        case events.Saved(name, fixes, base=True):
            base = Checkpoint(name, fixes)
            return replace(state, base=base, good=base)
        case events.Saved(name, fixes) | events.Reverted(name, fixes):
            good = Checkpoint(name, fixes)
            return replace(state, base=state.base or good, good=good)
        case events.Dropped(name):
            return replace(state, checkpoints=state.checkpoints - {name})
        case events.Stopped() if not state.diverged:
            # The host was handed back at a checkpoint, and is its owner's from that moment.
            return replace(state, stale=state.checkpoints)
        case events.Resumed(may_restore=True):
            return replace(state, stale=frozenset())
        case events.Resumed(late=True) | events.GivingUp():
            return replace(state, stale=state.checkpoints)
    return state


def _update_attempts(state: RunState, event: Event) -> RunState:
    match event:
        case events.AttemptBegun():
            return replace(state, undecided=event)
        case events.Judged():
            if event.mode is Mode.INTERRUPTED:
                return replace(state, undecided=None)
            state = replace(state, undecided=None, attempts=state.attempts + 1)
            if event.verdict is not Verdict.ACCEPT:
                return state
            return replace(state, accepted=(*state.accepted, Accepted(event.attempt, event.rule)))
        case events.Withdrawn(attempt, left_on_host=False):
            remaining = tuple(fix for fix in state.accepted if fix.attempt != attempt)
            return replace(state, accepted=remaining)
        case events.Declined() if event not in state.declines:
            return replace(state, declines=(*state.declines, event))
        case events.Decided():
            return replace(state, decisions=(*state.decisions, event))
    return state


def _update_rules(state: RunState, event: Event) -> RunState:
    match event:
        case events.Scanned():
            results = {**state.results, **event.results_in_force}
            return replace(state, results=results, after_boot=event.after_boot or {})
        case events.RuleBegun(rule):
            return _mark_failing(state, rule)
        case events.Judged(rule=rule, verdict=Verdict.ACCEPT):
            # The verdict itself ends the turn, since a crash may come before the RuleEnded that follows it.
            state = _set_result(state, rule, Result.PASS)
            return _end_turn(state, outcomes.after_accept(rule, event.after_boot))
        case events.Withdrawn(rule=rule, reason=reason):
            return _end_turn(state, events.RuleEnded(rule, Outcome.WITHDRAWN, reason))
        case events.RuleEnded():
            return _end_turn(state, event)
    return state


def _end_turn(state: RunState, ended: events.RuleEnded) -> RunState:
    state = replace(state, ended={**state.ended, ended.rule: ended})
    if ended.outcome is Outcome.FIXED:
        return state
    if ended.outcome is Outcome.AFTER_BOOT:
        after_boot = {**state.after_boot, ended.rule: ended.after_boot or AfterBoot.UNSEEN}
        return _set_result(replace(state, after_boot=after_boot), ended.rule, Result.NOT_CHECKED)
    if ended.outcome is Outcome.CURED:
        # The rule no longer fails, but the event does not say what its result is.
        return _set_result(state, ended.rule, None)
    return _mark_failing(state, ended.rule)


def _mark_failing(state: RunState, rule: str) -> RunState:
    """Mark a rule as failing: only such a rule gets a turn, whatever the last full scan said of it."""
    if state.results.get(rule) in (Result.ERROR, Result.UNKNOWN):
        return state
    return _set_result(state, rule, Result.FAIL)


def _set_result(state: RunState, rule: str, result: Result | None) -> RunState:
    return replace(state, results={**state.results, rule: result})
