"""Results by worker, and whether it paid to ask a worker before those that follow it on the ladder."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from msgspec import Struct

from harness.core.attempt import Attempts
from harness.tuning.authorship import was_ready
from harness.tuning.episodes import Episode
from harness.tuning.figures import DECIMALS, grouped, seconds_of, total


class WorkerCost(Struct, frozen=True, kw_only=True):
    """The fields are the keys of an entry of `by_worker` in `harness report loop --json`."""

    worker: str | None
    rules: int
    attempts: int
    fixed: int
    seconds: float | None
    fallbacks: int
    """The rules that passed from it to another worker."""
    fixed_by_fallback: int
    net_seconds_lost: float | None
    """Its time, less what the workers behind it would have taken over the rules that it fixed."""


class _WorkerEpisode(Struct, frozen=True):
    """An episode as one of its workers saw it."""

    own: Attempts
    later: Attempts
    """The attempts of other workers after its last."""
    ended_fixed: bool

    @property
    def fixed(self) -> bool:
        return self.ended_fixed and not self.later


def by_worker(episodes: Sequence[Episode]) -> list[WorkerCost]:
    """The worker with the most rules first."""
    episodes_of: defaultdict[str | None, list[_WorkerEpisode]] = defaultdict(list)
    for episode in episodes:
        for worker, worker_episode in _split_by_worker(episode):
            episodes_of[worker].append(worker_episode)
    costs = [_cost(worker, its_episodes) for worker, its_episodes in episodes_of.items()]
    return sorted(costs, key=lambda cost: (-cost.rules, cost.worker or ""))


def _split_by_worker(episode: Episode) -> Iterator[tuple[str | None, _WorkerEpisode]]:
    attempts = episode.attempts
    # Workers may take turns, so a worker's attempts need not be in a row.
    last_index = {attempt.worker: index for index, attempt in enumerate(attempts)}
    for worker, own in grouped(attempts, lambda attempt: attempt.worker).items():
        yield worker, _WorkerEpisode(own, later=attempts[last_index[worker] + 1 :], ended_fixed=episode.fixed)


def _cost(worker: str | None, episodes: Sequence[_WorkerEpisode]) -> WorkerCost:
    passed_on = [episode for episode in episodes if episode.later]
    fixed = [episode for episode in episodes if episode.fixed]
    return WorkerCost(
        worker=worker,
        rules=len(episodes),
        attempts=sum(len(episode.own) for episode in episodes),
        fixed=len(fixed),
        seconds=total(seconds_of(episode.own) for episode in episodes),
        fallbacks=len(passed_on),
        fixed_by_fallback=sum(episode.ended_fixed for episode in passed_on),
        net_seconds_lost=_net_seconds_lost(episodes, len(fixed)),
    )


def _net_seconds_lost(episodes: Sequence[_WorkerEpisode], fixed: int) -> float | None:
    """The time that would have been saved without this worker. It is negative if the worker paid off."""
    # Without it, each rule that it fixed would have gone to the workers behind it. We price such a rule at
    # their mean time for the rules that did fall to them. Those are the harder ones, so the estimate
    # favours this worker.
    prices = list(_seconds_after_fallback(episodes))
    # A rule that it neither fixed nor passed on had nobody behind it to compare with.
    spent = total(seconds_of(episode.own) for episode in episodes if episode.fixed or episode.later)
    if spent is None or not prices:
        return None
    return round(spent - fixed * fmean(prices), DECIMALS)


def _seconds_after_fallback(episodes: Sequence[_WorkerEpisode]) -> Iterator[float]:
    for episode in episodes:
        # Ready scripts could not take over every rule, so only workers that write their own are compared.
        if all(was_ready(attempt) for attempt in episode.later):
            continue
        seconds = seconds_of(episode.later)
        if seconds is not None:
            yield seconds
