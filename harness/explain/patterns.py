"""Run the scanner's patterns. They come from a file, so each match has a time limit."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

TIMEOUT = 0.1
# `regex` unrolls counted repeats while it compiles, which no timeout covers.
_COUNT = re.compile(r"\{(\d{1,9})")
_UNROLLED_LIMIT = 100_000


class Pattern:
    """A Perl-style pattern. One that is broken, or that once ran out of time, is no longer `usable`."""

    def __init__(self, source: str) -> None:
        import regex  # Slow to import, and a passing rule seldom needs it.

        self._compiled: regex.Pattern[str] | None = None
        try:
            if _unrolled_size(source) < _UNROLLED_LIMIT:
                self._compiled = regex.compile(source, regex.ASCII)
        except (regex.error, RecursionError, ValueError):
            pass

    @property
    def usable(self) -> bool:
        return self._compiled is not None

    def search(self, text: str) -> regex.Match[str] | None:
        try:
            return self._compiled.search(text, timeout=TIMEOUT) if self._compiled else None
        except TimeoutError:
            self._compiled = None
            return None


@lru_cache(maxsize=2048)
def compiled(source: str) -> Pattern:
    return Pattern(source)


def matches(source: str, text: str) -> bool | None:
    """None if the pattern cannot be run."""
    pattern = compiled(source)
    return pattern.search(text) is not None if pattern.usable else None


def _unrolled_size(source: str) -> int:
    """An upper bound. Only the repeat of a group can multiply another."""
    size = len(source)
    for count in _COUNT.finditer(source):
        repeats_group = source[count.start() - 1] == ")"
        size = size * max(int(count[1]), 1) if repeats_group else size + int(count[1])
    return size
