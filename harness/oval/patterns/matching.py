"""Run the scanner's patterns. They come from a file, so each match has a time limit."""

from __future__ import annotations

import logging
import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 0.1
# `regex` unrolls counted repeats while it compiles, which no timeout covers.
_COUNTED_REPEAT = re.compile(r"\{(\d{1,9})")
_LARGEST_UNROLLED = 100_000
# The scanner runs PCRE, which has no time limit. These are the escapes that `regex` lacks or reads otherwise.
_ESCAPES = {
    r"\N": r"[^\n]",
    r"\H": r"[^ \t]",
    r"\v": r"[\n-\r]",
    r"\V": r"[^\n-\r]",
    r"\e": r"\x1b",
    r"\Z": r"(?=\n?\Z)",
    r"\z": r"\Z",
}
_SET_OR_ESCAPE = re.compile(r"\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]|\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)


class Pattern:
    """A Perl-style pattern. One that is broken, or that once ran out of time, is no longer `usable`."""

    def __init__(self, source: str) -> None:
        self._compiled = _compile(source)

    @property
    def usable(self) -> bool:
        return self._compiled is not None

    def search(self, text: str) -> regex.Match[str] | None:
        if self._compiled is None:
            return None
        try:
            return self._compiled.search(text, timeout=_TIMEOUT_SECONDS)
        except TimeoutError:
            logger.info("a pattern of the content ran out of time, and is not run again")
            self._compiled = None
            return None

    def find_all(self, text: str) -> list[tuple[str, ...]] | None:
        """Each match and its groups. None if that cannot be told in time."""
        if self._compiled is None:
            return None
        try:
            matches = self._compiled.finditer(text, timeout=_TIMEOUT_SECONDS)
            return [(match[0], *match.groups("")) for match in matches]
        except TimeoutError:
            return None


@lru_cache(maxsize=2048)
def compiled(source: str) -> Pattern:
    return Pattern(source)


def matches(source: str, text: str) -> bool | None:
    """None if the pattern cannot be run."""
    pattern = compiled(source)
    if not pattern.usable:
        return None
    return pattern.search(text) is not None


def _compile(source: str) -> regex.Pattern[str] | None:
    import regex  # Slow to import, and a passing rule seldom needs it.

    if _unrolled_size(source) >= _LARGEST_UNROLLED:
        logger.debug("a pattern of the content is too large to compile")
        return None
    try:
        return regex.compile(_SET_OR_ESCAPE.sub(_translated, source), regex.ASCII)
    except (regex.error, RecursionError, ValueError) as error:
        # The pattern is not logged: a variable may have built it from the text of a file.
        logger.debug("a pattern of the content does not compile (%s)", type(error).__name__)
        return None


def _translated(token: re.Match[str]) -> str:
    if token[1] is not None:
        return re.escape(token[1])
    return _ESCAPES.get(token[0], token[0])


def _unrolled_size(source: str) -> int:
    """An upper bound. Only the repeat of a group can multiply another."""
    size = len(source)
    for repeat in _COUNTED_REPEAT.finditer(source):
        count = int(repeat[1])
        if source[repeat.start() - 1] == ")":
            size *= max(count, 1)
        else:
            size += count
    return size
