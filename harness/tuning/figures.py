"""Sums and shares. None stands for "not recorded", which is not the same as zero."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec import Struct

from harness.core.attempt import Attempt

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")
_Number = TypeVar("_Number", int, float)


class Share(Struct, frozen=True):
    count: int
    of: int
    rate: float


def share(answers: Iterable[bool | None]) -> Share | None:
    """How many are true, of those that are known."""
    known = [answer for answer in answers if answer is not None]
    return Share(sum(known), len(known), sum(known) / len(known)) if known else None


def total(values: Iterable[_Number | None]) -> _Number | None:
    known = [value for value in values if value is not None]
    return round(sum(known), 3) if known else None


def seconds_of(attempts: Iterable[Attempt]) -> float | None:
    return total(attempt.duration for attempt in attempts)


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """In order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
