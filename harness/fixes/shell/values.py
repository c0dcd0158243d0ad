"""Text as a script computes it, in which some pieces are known only when the script runs."""

import hashlib
import re
from collections.abc import Callable

from msgspec import Struct

from harness.core.text import with_bytes_spelled

# Nobody knows what `"Host $(hostname -f)"` comes to without running it. But to compare two scripts, it is
# enough to know that they compute it alike. So an unknown piece stays inside its string, as the recipe for
# it, which is roughly:
#
#     "Host " OPEN hostname NEXT f NEXT ... CLOSE
#
# A value is then a plain `str`, which can be joined, stored and compared with no special case. Recipes nest.
#
# The marks are noncharacters, which Unicode sets aside for a program's internal use, and `sanitized` keeps
# a script from forging them. Within a recipe, ASCII is moved up to a private use plane, so that its spaces,
# slashes and quotes mean nothing to field splitting, path handling or any regular expression.
_OPEN = "\ufdd0"
_NEXT = "\ufdd1"
_CLOSE = "\ufdd2"
VOLATILE = "\ufdd3"
"""Stands for what differs on every run: a date, a process id, the name that `mktemp` picks."""

_MARK = re.compile(f"[{_OPEN}{_NEXT}{_CLOSE}{VOLATILE}]")
_BETWEEN_MARKS = re.compile(f"[^{_OPEN}{_NEXT}{_CLOSE}]+")
_PRIVATE_USE_PLANE = 0xF0000
_HIDE_ASCII = {code: _PRIVATE_USE_PLANE + code for code in range(128)}
_RESTORE_ASCII = {hidden: code for code, hidden in _HIDE_ASCII.items()}
_MAX_RECIPE_LENGTH = 2000
_DIGEST_LENGTH = 32

# Surrogates cannot be encoded, and the noncharacters are our own marks.
_RESERVED = re.compile("[\ud800-\udfff\ufdd0-\ufdef]")
BYTE_ORDER_MARK = "\ufeff"


class Stream(Struct, frozen=True):
    """What flows through a pipe or into a file."""

    text: str = ""
    programs: frozenset[str] = frozenset()
    """The programs that made the text."""
    added_lines: tuple[str, ...] = ()
    """Literal lines that a filter puts among unknown ones."""
    files: tuple[str, ...] = ()
    """Files that are passed on whole."""


def concatenate(streams: list[Stream]) -> Stream:
    texts: list[str] = []
    programs: set[str] = set()
    added_lines: list[str] = []
    files: list[str] = []
    for stream in streams:
        texts.append(stream.text)
        programs |= stream.programs
        added_lines += stream.added_lines
        files += stream.files
    return Stream("".join(texts), frozenset(programs), tuple(added_lines), tuple(files))


def sanitized(script: str) -> str:
    """The script with plain line ends, and with no character that could be taken for a mark."""
    script = script.removeprefix(BYTE_ORDER_MARK).replace("\r\n", "\n").replace("\0", "")
    return _RESERVED.sub(lambda match: ascii(match[0]), with_bytes_spelled(script))


def unknown(*recipe: str) -> str:
    """A value that only running `recipe` would tell."""
    text = _NEXT.join(recipe)
    if len(text) > _MAX_RECIPE_LENGTH:
        # A recipe holds those of its inputs, so in a loop it can double with every turn.
        text = digest(text)
    return _OPEN + text.translate(_HIDE_ASCII) + _CLOSE


def is_known(value: str) -> bool:
    return not _MARK.search(value)


def ingredients(value: str) -> set[str]:
    """The value itself, and every word that went into its unknown pieces."""
    words = {word.translate(_RESTORE_ASCII) for word in _BETWEEN_MARKS.findall(value)}
    return words | {value}


def rewrite_ingredients(value: str, rewrite: Callable[[str], str]) -> str:
    """Apply `rewrite` to the value as a whole, and then to each word in it."""
    value = rewrite(value)
    return _BETWEEN_MARKS.sub(lambda word: rewrite(word[0].translate(_RESTORE_ASCII)), value)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:_DIGEST_LENGTH]
