"""The history cut into episodes: one rule on one target, until a fix is accepted or its run ends."""

from collections.abc import Iterator
from functools import cache

from msgspec import Struct

from harness.core.attempt import Attempt, Attempts, Decision
from harness.core.events import Outcome
from harness.core.run import fold
from harness.core.text import inert, listed
from harness.core.verdict import Verdict
from harness.errors import HarnessError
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
        return self.run in (None, run)


def scope_of(history: History, target: str | None, run: str | None) -> Scope:
    target = target and inert(target)
    if run is None:
        return Scope(target)
    fitting = history.runs.named(run, target)
    if len(fitting) != 1:
        ids = history.runs.ids(target)
        known = f"the latest are {listed(ids[::-1])}" if ids else "none is recorded"
        raise HarnessError("run_not_found", f"--run {run} does not name one run; {known}")
    return Scope(target, fitting[0])


def episodes(history: History, scope: Scope) -> Iterator[Episode]:
    @cache
    def outcomes(run: str) -> dict[str, Outcome]:
        return fold(logged.event for logged in history.runs.events(run)).outcomes

    for trail in history.attempts_by_rule(scope.target):
        for attempts in (trail[span] for span in spans(trail)):
            last = attempts[-1]
            if scope.covers(last.run):
                logged = outcomes(last.run).get(last.rule) if last.run else None
                yield Episode(attempts, _outcome(last, logged))


def spans(trail: Attempts) -> Iterator[slice]:
    """Where a trail's episodes lie."""
    start = 0
    for end, attempt in enumerate(trail, start=1):
        if attempt.verdict is Verdict.ACCEPT or end == len(trail) or trail[end].run != attempt.run:
            yield slice(start, end)
            start = end


def was_ready(attempt: Attempt) -> bool:
    """Whether the script is known to have come off a shelf, and not from a model or a program."""
    return attempt.authorship is not None and attempt.authorship.was_ready


def _outcome(last: Attempt, logged: Outcome | None) -> Outcome | None:
    if last.verdict is Verdict.ACCEPT:
        return Outcome.WITHDRAWN if last.withdrawn else Outcome.FIXED
    if last.run:
        return None if logged is Outcome.FIXED else logged
    reply = last.reengagement.reply if last.reengagement else None
    return Outcome.ESCALATED if reply and reply.decision is Decision.ESCALATE else None
