"""Results by worker, and whether it paid to ask a worker before those that follow it."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from msgspec import Struct

from harness.analysis.episodes import Episode, was_ready
from harness.analysis.figures import grouped, seconds_of, total
from harness.core.streak import Trail


class Route(Struct, frozen=True, kw_only=True):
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


class _Turn(Struct, frozen=True):
    """One worker's part in an episode."""

    own: Trail
    later: Trail

    @property
    def fixed(self) -> bool:
        return self.own[-1].accepted


def routes(worked: Sequence[Episode]) -> list[Route]:
    turns = (turn for episode in worked for turn in _turns(episode))
    found = (_route(worker, own) for worker, own in grouped(turns, lambda turn: turn.own[0].worker).items())
    return sorted(found, key=lambda route: (-route.rules, route.worker or ""))


def _turns(episode: Episode) -> Iterator[_Turn]:
    ends = {attempt.worker: end for end, attempt in enumerate(episode.attempts, start=1)}
    for worker, own in grouped(episode.attempts, lambda attempt: attempt.worker).items():
        yield _Turn(own, episode.attempts[ends[worker] :])


def _route(worker: str | None, turns: Sequence[_Turn]) -> Route:
    passed_on = [turn for turn in turns if turn.later]
    return Route(
        worker=worker,
        rules=len(turns),
        attempts=sum(len(turn.own) for turn in turns),
        fixed=sum(turn.fixed for turn in turns),
        seconds=total(seconds_of(turn.own) for turn in turns),
        fallbacks=len(passed_on),
        fixed_by_fallback=sum(turn.later[-1].accepted for turn in passed_on),
        net_seconds_lost=_net_loss([turn for turn in turns if turn.fixed or turn.later]),
    )


def _net_loss(turns: Sequence[_Turn]) -> float | None:
    """Ready scripts could not take over every rule, so only workers that write their own are compared."""
    behind = (seconds_of(turn.later) for turn in turns if not all(map(was_ready, turn.later)))
    prices = [seconds for seconds in behind if seconds is not None]
    spent = total(seconds_of(turn.own) for turn in turns)
    if spent is None or not prices:
        return None
    return round(spent - sum(turn.fixed for turn in turns) * fmean(prices), 3)
