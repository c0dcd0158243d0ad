"""The history cut into episodes: one rule on one target, until a fix is accepted or its run ends."""

from collections.abc import Callable, Iterator
from functools import cache

from msgspec import Struct

from harness.core import outcomes
from harness.core.attempt import Attempt, Attempts
from harness.core.events import Outcome
from harness.core.text import inert, listed
from harness.core.verdict import Verdict
from harness.errors import HarnessError
from harness.queries import runs
from harness.store.history import History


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


class Scope(Struct, frozen=True):
    """The part of the history that a report is about. None is all of it."""

    target: str | None = None
    run: str | None = None

    def covers(self, run: str | None) -> bool:
        return self.run is None or self.run == run


def scope_of(history: History, target: str | None, run: str | None) -> Scope:
    """What `--target` and `--run` pick out."""
    if target:
        target = inert(target)
    if run is None:
        return Scope(target)
    fitting = history.runs.named(run, target)
    if len(fitting) == 1:
        return Scope(target, fitting[0])
    known = "none is recorded"
    if ids := runs.latest_first(history, target):
        known = f"the latest are {listed(ids)}"
    raise HarnessError("run_not_found", f"--run {run} does not name one run; {known}")


def episodes(history: History, scope: Scope) -> Iterator[Episode]:
    # Every rule of a run asks, and each answer takes all of the run's events.
    @cache
    def outcomes_of(run: str) -> dict[str, Outcome]:
        return runs.state_of(history, run).outcomes

    for attempts in history.attempts_by_rule(scope.target):
        last_in_run = {attempt.run: attempt for attempt in attempts}
        for span in spans(attempts):
            last = attempts[span][-1]
            if scope.covers(last.run):
                yield Episode(attempts[span], _outcome(last, last_in_run[last.run], outcomes_of))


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
