"""Sums and ratios. None stands for "not recorded", which is not the same as zero."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec import Struct

from harness.core.attempt import Attempt
from harness.report.figures import NOT_RECORDED

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")
_Number = TypeVar("_Number", int, float)

# Times are given to the millisecond, which hides the error that adding floats leaves.
DECIMALS = 3


class Ratio(Struct, frozen=True):
    """How many of some cases a statement holds for."""

    count: int
    of: int
    rate: float


def ratio(answers: Iterable[bool | None]) -> Ratio | None:
    """How many are true, of those that are known."""
    known = [answer for answer in answers if answer is not None]
    if not known:
        return None
    count = sum(known)
    return Ratio(count, len(known), count / len(known))


def percentage(part: Ratio | None) -> str:
    """`75% (3/4)`."""
    if part is None:
        return NOT_RECORDED
    return f"{part.rate:.0%} ({part.count:,}/{part.of:,})"


def total(values: Iterable[_Number | None]) -> _Number | None:
    """The sum of those that are known."""
    known = [value for value in values if value is not None]
    if not known:
        return None
    return round(sum(known), DECIMALS)


def seconds_of(attempts: Iterable[Attempt]) -> float | None:
    return total(attempt.duration for attempt in attempts)


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """In order of first appearance. Unlike `itertools.groupby`, this needs no sorted input."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
