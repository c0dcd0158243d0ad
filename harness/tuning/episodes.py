"""Read the history as episodes, and compute and format the figures that the reports on them share.

An episode is one rule's attempts on one target, until a fix is accepted or the run ends. A rule that two runs
worked on therefore counts twice. In every figure, None means "not recorded", which is not the same as zero.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from textwrap import fill
from typing import TypeVar

from msgspec import Struct

from harness.core import outcomes
from harness.core.attempt import Attempt, Attempts
from harness.core.events import Outcome
from harness.core.text import escape_controls, join_items
from harness.core.verdict import Verdict
from harness.errors import HarnessError
from harness.reports import lookup
from harness.reports.text import NOT_RECORDED
from harness.store.history import History

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")
_Number = TypeVar("_Number", int, float)

# Times are given to the millisecond, which hides the error that adding floats leaves.
DECIMALS = 3
_TEXT_WIDTH = 100


class Selection(Struct, frozen=True):
    """The part of the history that `--target` and `--run` pick out. None stands for all."""

    target: str | None = None
    run: str | None = None

    def covers(self, run: str | None) -> bool:
        return self.run is None or self.run == run


class Episode(Struct, frozen=True):
    attempts: Attempts
    outcome: Outcome | None
    """How it ended, or None if it is still open."""

    @property
    def last(self) -> Attempt:
        return self.attempts[-1]

    @property
    def fixed(self) -> bool:
        return self.outcome is Outcome.FIXED


class Ratio(Struct, frozen=True):
    """A share, with the counts that it comes from."""

    count: int
    of: int
    rate: float


def select(history: History, target: str | None, run: str | None) -> Selection:
    """Resolve `--target` and `--run`. The run is `last`, an id or the start of one."""
    if target:
        target = escape_controls(target)
    if run is None:
        return Selection(target)
    matches = history.runs.named(run, target)
    if len(matches) == 1:
        return Selection(target, matches[0])
    known = "none is recorded"
    if ids := lookup.runs_latest_first(history, target):
        known = f"the latest are {join_items(ids)}"
    raise HarnessError("run_not_found", f"--run {run} does not name one run; {known}")


def read_episodes(
    history: History, selection: Selection, *, unread: Collection[str], one_per_run: bool = False
) -> Iterator[Episode]:
    """Yield the episodes rule by rule, and so not in order of time.

    Those whose outcome only a boot would tell are skipped. `unread` names fields of an attempt not to load.
    With `one_per_run`, an episode goes on if its run takes the rule up again after an ACCEPT.
    """

    # Every rule of a run asks, and each answer takes all of the run's events.
    @cache
    def outcomes_of(run: str) -> dict[str, Outcome]:
        return lookup.run_state(history, run).outcomes

    for attempts in history.attempts_by_rule(selection.target, unread=unread):
        # A resumed run takes up a fixed rule that fails again, so one run can have two episodes of it.
        last_in_run = {attempt.run: attempt for attempt in attempts}
        for span in episode_slices(attempts, one_per_run=one_per_run):
            last = attempts[span][-1]
            if not selection.covers(last.run):
                continue
            outcome = _outcome(last, last_in_run[last.run], outcomes_of)
            if outcome is not Outcome.AFTER_BOOT:
                yield Episode(attempts[span], outcome)


def episode_slices(attempts: Attempts, *, one_per_run: bool = False) -> Iterator[slice]:
    """Yield the slice of a rule's attempts that each episode takes up."""
    start = 0
    for end, attempt in enumerate(attempts, start=1):
        run_goes_on = end < len(attempts) and attempts[end].run == attempt.run
        ends_here = attempt.verdict is Verdict.ACCEPT and not (one_per_run and attempt.run)
        if ends_here or not run_goes_on:
            yield slice(start, end)
            start = end


def count_by_last_worker(attempts: Attempts) -> int:
    """Return how many of the attempts were made by the worker that made the last."""
    return sum(attempt.worker == attempts[-1].worker for attempt in attempts)


def ratio(answers: Iterable[bool | None]) -> Ratio | None:
    """Return the share of the answers that are true, ignoring None."""
    known = [answer for answer in answers if answer is not None]
    if not known:
        return None
    count = sum(known)
    return Ratio(count, len(known), count / len(known))


def indented(paragraph: str) -> str:
    return fill(paragraph, _TEXT_WIDTH, initial_indent="  ", subsequent_indent="  ")


def percentage(part: Ratio | None) -> str:
    """Format a ratio as `75% (3/4)`."""
    if part is None:
        return NOT_RECORDED
    return f"{part.rate:.0%} ({part.count:,}/{part.of:,})"


def total(values: Iterable[_Number | None]) -> _Number | None:
    """Sum the values that are not None. Return None if there are none."""
    known = [value for value in values if value is not None]
    if not known:
        return None
    return round(sum(known), DECIMALS)


def seconds_of(attempts: Iterable[Attempt]) -> float | None:
    return total(attempt.duration for attempt in attempts)


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """Group items in order of first appearance. Unlike `itertools.groupby`, this needs no sorted input."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _outcome(
    last: Attempt, last_in_run: Attempt, outcomes_of: Callable[[str], dict[str, Outcome]]
) -> Outcome | None:
    """Return the outcome of the episode that ends with `last`."""
    if last.run:
        if last.verdict is Verdict.ACCEPT and last is not last_in_run:
            return outcomes.after_superseded_accept(last)
        return outcomes_of(last.run).get(last.rule)
    if ending := outcomes.outside_run(last):
        return ending.outcome
    return None
