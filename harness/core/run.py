"""Where a run stands, as a fold over its events. A crash loses nothing that this needs."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from harness.core import events, outcomes
from harness.core.effective import Effective
from harness.core.events import Event, Logged, Outcome
from harness.core.evidence import AfterBoot, Result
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
    base: Checkpoint | None = None
    """The host as the run found it."""
    good: Checkpoint | None = None
    """What a revert goes back to."""
    checkpoints: frozenset[str] = frozenset()
    """The names of all that may exist."""
    diverged: bool = False
    """Whether the host may differ from `good`."""
    stale: frozenset[str] = frozenset()
    """The checkpoints since which people may have used the host. To restore one would undo their work."""

    # The attempts.
    undecided: events.AttemptBegun | None = None
    unsaved: Accepted | None = None
    """An ACCEPT that is on the host and not yet in a checkpoint. Of a group, the last."""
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

    def result_before(self, rule: str) -> Result | None:
        return self.results_before.get(rule)

    @property
    def beyond_checkpoint(self) -> tuple[Accepted, ...]:
        """The accepted fixes that the good checkpoint does not hold."""
        if self.good is None:
            return ()
        return self.accepted[self.good.fixes :]

    def rules_to_pass_with(self, fixes: Iterable[Accepted]) -> list[str]:
        """A fix that is withdrawn and left on the host promises nothing."""
        rules = dict.fromkeys(accepted.rule for accepted in fixes)
        return [rule for rule in rules if not self.is_withdrawn(rule)]

    def is_withdrawn(self, rule: str) -> bool:
        return rule in self.ended and self.ended[rule].outcome is Outcome.WITHDRAWN

    def in_force(self, rule: str) -> Effective | None:
        """As of the closing check."""
        return ((self.after and self.after.effective) or {}).get(rule)

    def ending_of(self, rule: str) -> events.RuleEnded | None:
        """A rule's outcome so far, with its reason."""
        if rule in self.after_boot and self.results.get(rule) is Result.NOT_CHECKED:
            return outcomes.left_for_boot(rule, self.after_boot[rule])
        return outcomes.in_run(rule, self.result_before(rule), self.results.get(rule), self.ended.get(rule))

    @property
    def outcomes(self) -> dict[str, Outcome]:
        """In the order of the rules' turns, and then for the rules that were cured without one."""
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
            if outcomes.is_lost(self.result_before(rule), result):
                lost.append(rule)
        return tuple(lost)


def fold(log: Iterable[Event]) -> RunState:
    state = RunState()
    for event in log:
        state = after(state, event)
    return state


def after(state: RunState, event: Event) -> RunState:
    """The state once `event` has happened."""
    state = _update_run(state, event)
    state = _update_host(state, event)
    state = _update_attempts(state, event)
    return _update_rules(state, event)


def tally(scan: events.Scanned | None) -> dict[Result, int]:
    if scan is None:
        return {}
    return count_results(scan.results_in_force.values())


def count_results(results: Iterable[Result | None]) -> dict[Result, int]:
    """How often each result occurs, always in the same order."""
    counts = Counter(results)
    return {result: counts[result] for result in Result if counts[result]}


def seconds_worked(log: Iterable[Logged]) -> float:
    """From a run's first event to its last, without the pauses before it was resumed."""
    seconds = 0.0
    for earlier, later in pairwise(log):
        if not isinstance(later.event, events.Resumed | events.GivingUp):
            step = datetime.fromisoformat(later.time) - datetime.fromisoformat(earlier.time)
            seconds += step.total_seconds()
    return round(seconds, 3)


def last_held(log: Iterable[Logged]) -> str | None:
    """Return the last time at which the run is known to have been in control of its host.

    A resume counts only once it has the host at a checkpoint. Otherwise one that fails every few minutes
    would keep a snapshot fresh for ever.
    """
    time = None
    is_held = True
    for logged in log:
        if isinstance(logged.event, events.Resumed):
            is_held = False
        elif isinstance(logged.event, events.Saved | events.Reverted):
            is_held = True
        if is_held:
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


def _update_host(state: RunState, event: Event) -> RunState:
    match event:
        case events.AttemptBegun() | events.Diverging():
            # From here on the host is no longer as the last ACCEPT left it, so that can no longer be saved.
            return replace(state, diverged=True, unsaved=None)
        case events.Saving(name):
            # Noted before the save, so that a crash in the middle of it leaves nothing that is forgotten.
            return replace(state, checkpoints=state.checkpoints | {name})
        case events.Saved(name, fixes, base=True):
            base = Checkpoint(name, fixes)
            return replace(state, base=base, good=base, diverged=False, unsaved=None)
        case events.Saved(name, fixes) | events.Reverted(name, fixes):
            good = Checkpoint(name, fixes)
            return replace(state, base=state.base or good, good=good, diverged=False, unsaved=None)
        case events.Dropped(name):
            return replace(state, checkpoints=state.checkpoints - {name})
        case events.Stopped() if not state.diverged:
            # The host was handed back at a checkpoint, and is its owner's from that moment.
            return replace(state, stale=state.checkpoints)
        case events.Resumed(may_restore=True):
            return replace(state, stale=frozenset())
        case events.Resumed(late=True) | events.GivingUp():
            return replace(state, stale=state.checkpoints)
        case events.Undone() | events.UndoGivenUp():
            return replace(state, base=None, good=None, diverged=False)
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
            fix = Accepted(event.attempt, event.rule)
            return replace(state, accepted=(*state.accepted, fix), unsaved=fix)
        case events.Withdrawn(attempt, left_on_host=False):
            remaining = tuple(fix for fix in state.accepted if fix.attempt != attempt)
            return replace(state, accepted=remaining, unsaved=None)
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
            return _end_turn(state, outcomes.of_accept(rule, event.after_boot))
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
    """Only a failing rule gets a turn, whatever the last full scan said of it."""
    if state.results.get(rule) in (Result.ERROR, Result.UNKNOWN):
        return state
    return _set_result(state, rule, Result.FAIL)


def _set_result(state: RunState, rule: str, result: Result | None) -> RunState:
    return replace(state, results={**state.results, rule: result})
