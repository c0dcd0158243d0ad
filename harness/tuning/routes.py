"""Results by worker, and whether it paid to ask a worker before those that follow it."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from msgspec import Struct

from harness.core.attempt import Attempts
from harness.tuning.episodes import Episode, was_ready
from harness.tuning.figures import grouped, seconds_of, total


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


class _Leg(Struct, frozen=True):
    """One worker's attempts in an episode, and those that came after its last."""

    own: Attempts
    later: Attempts

    @property
    def fixed(self) -> bool:
        return self.own[-1].accepted


def routes(worked: Sequence[Episode]) -> list[Route]:
    legs = (leg for episode in worked for leg in _legs(episode))
    found = (_route(worker, own) for worker, own in grouped(legs, lambda leg: leg.own[0].worker).items())
    return sorted(found, key=lambda route: (-route.rules, route.worker or ""))


def _legs(episode: Episode) -> Iterator[_Leg]:
    ends = {attempt.worker: end for end, attempt in enumerate(episode.attempts, start=1)}
    for worker, own in grouped(episode.attempts, lambda attempt: attempt.worker).items():
        yield _Leg(own, episode.attempts[ends[worker] :])


def _route(worker: str | None, legs: Sequence[_Leg]) -> Route:
    passed_on = [leg for leg in legs if leg.later]
    return Route(
        worker=worker,
        rules=len(legs),
        attempts=sum(len(leg.own) for leg in legs),
        fixed=sum(leg.fixed for leg in legs),
        seconds=total(seconds_of(leg.own) for leg in legs),
        fallbacks=len(passed_on),
        fixed_by_fallback=sum(leg.later[-1].accepted for leg in passed_on),
        net_seconds_lost=_net_loss([leg for leg in legs if leg.fixed or leg.later]),
    )


def _net_loss(legs: Sequence[_Leg]) -> float | None:
    """Ready scripts could not take over every rule, so only workers that write their own are compared."""
    behind = (seconds_of(leg.later) for leg in legs if not all(map(was_ready, leg.later)))
    prices = [seconds for seconds in behind if seconds is not None]
    spent = total(seconds_of(leg.own) for leg in legs)
    if spent is None or not prices:
        return None
    return round(spent - sum(leg.fixed for leg in legs) * fmean(prices), 3)
