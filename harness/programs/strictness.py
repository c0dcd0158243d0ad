"""Which of two values of a setting is stricter.

An `Order` maps a value to what it permits: a number or a set. One value is looser than another if it permits
something that the other does not.
"""

import math
import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase

from msgspec import Struct

Permits = float | frozenset[object]
_NUMBER = re.compile(r"[+-]?\d{1,18}(?:\.\d{1,18})?")
_OCTAL = re.compile(r"[0-7]{1,5}")


class Order(Struct, frozen=True):
    permits: Callable[[str], Permits | None]
    """Returns None for a value that it cannot read."""
    unset: str | None = None
    """What holds when nothing sets it, if that is known."""

    def is_looser(self, new: str, old: str) -> bool:
        match self.permits(new), self.permits(old):
            case frozenset() as now, frozenset() as before:
                return not now <= before
            case float(now), float(before):
                return now > before
        return False

    def describe(self, new: str, old: str) -> str:
        """Word how a value has become looser."""
        if "," in new:
            return f"by adding {', '.join(item for item in new.split(',') if item not in old.split(','))}"
        return f"from {old} to {new}"

    def no_looser_than(self, wanted: str, own: str) -> list[str]:
        """Return the values to try in place of `wanted`, the nearest to it first."""
        shared = ",".join(item for item in wanted.split(",") if item in own.split(","))
        return [value for value in dict.fromkeys([shared, own]) if value and not self.is_looser(value, own)]


Orders = Mapping[str, Order]
"""By a glob for the setting's name."""


def order_of(orders: Orders, name: str) -> Order | None:
    return next((order for glob, order in orders.items() if fnmatchcase(name, glob)), None)


def at_most(unset: str | None = None, *, off: Callable[[float], bool] = lambda _: False) -> Order:
    """A lower number is stricter, unless it turns the limit `off`."""

    def permits(value: str) -> float | None:
        if not _NUMBER.fullmatch(value):
            return None
        return math.inf if off(float(value)) else float(value)

    return Order(permits, unset)


def at_least(unset: str | None = None, *, forever: str | None = None) -> Order:
    """A higher number is stricter, and `forever` is the strictest."""

    def permits(value: str) -> float | None:
        if value == forever:
            return -math.inf
        return -float(value) if _NUMBER.fullmatch(value) else None

    return Order(permits, unset)


def ranked(*values: str, unset: str | None = None) -> Order:
    """The values go from the strictest to the loosest. `a|b` are equally strict."""
    ranks = {word: float(rank) for rank, words in enumerate(values) for word in words.split("|")}
    return Order(lambda value: ranks.get(value.lower()), unset)


def _bits(value: str) -> frozenset[object] | None:
    if not _OCTAL.fullmatch(value):
        return None
    return frozenset(bit for bit in range(9) if int(value, 8) >> bit & 1)


def _unmasked_bits(value: str) -> frozenset[object] | None:
    masked = _bits(value)
    return None if masked is None else frozenset(range(9)) - masked


def items(value: str) -> frozenset[object] | None:
    """Read a list with commas. One that starts with a sign only changes another list."""
    return None if value.startswith(("+", "-", "^")) else frozenset(value.split(","))


MODE = Order(_bits)
UMASK = Order(_unmasked_bits, "022")
TIMEOUT = at_most("0", off=lambda seconds: seconds <= 0)
"""A lower number is stricter, and zero or less is no limit."""
LIMIT = at_most("-1", off=lambda days: days < 0)
"""A lower number is stricter, and a negative one is no limit."""
NO_IS_STRICTER = ranked("no|false|off|0", "yes|true|on|1|set")
YES_IS_STRICTER = ranked("yes|true|on|1|set", "no|false|off|0", unset="no")
