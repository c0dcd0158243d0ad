"""The limits on following a script, which may well be endless."""

from collections.abc import Iterator
from contextlib import contextmanager

# Effort is counted in characters handled, never in seconds, so that every machine gives up on the same
# scripts. That makes each cost a part of the fingerprint: change one, and a script near the limit may switch
# between being followed and being compared as text.
_MAX_EFFORT = 12_000_000
NODE_COST = 100

# Each level takes several Python frames, and they all have to fit under the recursion limit.
_MAX_DEPTH = 80


class Unreadable(Exception):
    """The script has no syntax tree, or following it would take too long.

    The message is logged, so it never quotes the script.
    """


class Budget:
    """The effort spent on one script."""

    def __init__(self) -> None:
        self._spent = 0
        self._depth = 0

    def spend(self, effort: int) -> None:
        self._spent += effort
        if self._spent > _MAX_EFFORT:
            raise Unreadable("it takes too much effort to follow")

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Go one node deeper into the tree."""
        self.spend(NODE_COST)
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise Unreadable("it nests or recurses too deeply")
        yield
        self._depth -= 1
