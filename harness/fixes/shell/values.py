"""Text as a script computes it, in which some pieces are known only when the script runs.

Such a piece stays inside the string, as a record of how it is computed. So two of them are equal when they
are computed alike, and ordinary string operations carry them along.
"""

import hashlib
import re
from collections.abc import Callable

from msgspec import Struct

# Unicode sets these code points aside for a program's internal use.
_OPEN, _NEXT, _CLOSE = "\ufdd0", "\ufdd1", "\ufdd2"
VOLATILE = "\ufdd3"
"""Stands for what differs on every run: a date, a process id, the name that `mktemp` picks."""

_MARK = re.compile("[\ufdd0-\ufdd3]")
_PIECE = re.compile("[^\ufdd0-\ufdd2]+")
_HIDDEN = {code: 0xF0000 + code for code in range(128)}
_SHOWN = {hidden: code for code, hidden in _HIDDEN.items()}
_LONGEST_RECORD = 2000


class Unreadable(Exception):
    """The script has no syntax tree, or following it would take too long."""


class Stream(Struct, frozen=True):
    """What flows through a pipe or into a file."""

    text: str = ""
    tools: frozenset[str] = frozenset()
    """The programs that made the text."""
    added: tuple[str, ...] = ()
    """Literal lines that a filter puts among unknown ones."""
    files: tuple[str, ...] = ()
    """Files that are passed on whole."""


def joined(streams: list[Stream]) -> Stream:
    return Stream(
        "".join(stream.text for stream in streams),
        frozenset(tool for stream in streams for tool in stream.tools),
        tuple(line for stream in streams for line in stream.added),
        tuple(path for stream in streams for path in stream.files),
    )


def unknown(*recipe: str) -> str:
    """A value that only running `recipe` would tell. It has no ASCII, so nothing splits or unquotes it."""
    record = _NEXT.join(recipe)
    if len(record) > _LONGEST_RECORD:
        record = digest(record)
    return _OPEN + record.translate(_HIDDEN) + _CLOSE


def is_known(value: str) -> bool:
    return not _MARK.search(value)


def ingredients(value: str) -> set[str]:
    """The value itself, and every word that went into its unknown pieces."""
    return {value, *(piece.translate(_SHOWN) for piece in _PIECE.findall(value))}


def rewritten(value: str, rewrite: Callable[[str], str]) -> str:
    """Apply `rewrite` to each of the value's ingredients."""
    return _PIECE.sub(lambda piece: rewrite(piece[0].translate(_SHOWN)), rewrite(value))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
