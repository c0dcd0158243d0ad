"""The history cut into episodes: one rule on one target, until a fix is accepted or its run ends."""

from collections.abc import Callable, Collection, Iterator
from functools import cache

from msgspec import Struct

from harness.core import outcomes
from harness.core.attempt import Attempt, Attempts
from harness.core.events import Outcome
from harness.core.verdict import Verdict
from harness.queries import runs
from harness.store.history import History
from harness.tuning.selection import Selection


class Episode(Struct, frozen=True):
    attempts: Attempts
    outcome: Outcome | None
    """None while nothing has ended it."""

    @property
    def last(self) -> Attempt:
        return self.attempts[-1]

    @property
    def fixed(self) -> bool:
        return self.outcome is Outcome.FIXED


def read_episodes(history: History, selection: Selection, *, unread: Collection[str]) -> Iterator[Episode]:
    """One rule at a time, and so not in the order of time. None whose end only a boot would tell."""

    # Every rule of a run asks, and each answer takes all of the run's events.
    @cache
    def outcomes_of(run: str) -> dict[str, Outcome]:
        return runs.state_of(history, run).outcomes

    for attempts in history.attempts_by_rule(selection.target, unread=unread):
        # A resumed run takes up a fixed rule that fails again, so one run can have two episodes of it.
        last_in_run = {attempt.run: attempt for attempt in attempts}
        for span in spans(attempts):
            last = attempts[span][-1]
            if not selection.covers(last.run):
                continue
            outcome = _outcome(last, last_in_run[last.run], outcomes_of)
            if outcome is not Outcome.AFTER_BOOT:
                yield Episode(attempts[span], outcome)


def spans(attempts: Attempts) -> Iterator[slice]:
    """Where the episodes lie among a rule's attempts."""
    start = 0
    for end, attempt in enumerate(attempts, start=1):
        run_goes_on = end < len(attempts) and attempts[end].run == attempt.run
        if attempt.verdict is Verdict.ACCEPT or not run_goes_on:
            yield slice(start, end)
            start = end


def _outcome(
    last: Attempt, last_in_run: Attempt, outcomes_of: Callable[[str], dict[str, Outcome]]
) -> Outcome | None:
    """The outcome of the episode that ends with `last`."""
    if last.run:
        if last.verdict is Verdict.ACCEPT and last is not last_in_run:
            return outcomes.of_superseded(last)
        return outcomes_of(last.run).get(last.rule)
    if ending := outcomes.outside_run(last):
        return ending.outcome
    return None
