"""The values that the interpreter works with: symbolic strings, streams, commands and steps.

The value of `"Host $(hostname -f)"` is unknown until the script runs. But to compare two scripts, it is
enough to know that they compute it in the same way. So an unknown piece stays inside its string, as the
expression that would compute it, which is roughly:

    "Host " OPEN hostname NEXT f NEXT ... CLOSE

A value is then a plain `str`, which can be joined, stored and compared with no special case.
Expressions can nest.

The markers are noncharacters, which Unicode sets aside for a program's internal use, and `sanitize` keeps
a script from forging them. Within an expression, ASCII is moved up to a private use plane, so that its
spaces, slashes and quotes mean nothing to field splitting, path handling or any regular expression.
"""

import hashlib
import re
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from harness.core.preambles import without_preambles
from harness.core.text import escape_raw_bytes

_OPEN = "\ufdd0"
_NEXT = "\ufdd1"
_CLOSE = "\ufdd2"
VOLATILE = "\ufdd3"
"""Stands for what differs on every run: a date, a process id, the name that `mktemp` picks."""

_MARKER = re.compile(f"[{_OPEN}{_NEXT}{_CLOSE}{VOLATILE}]")
_BETWEEN_MARKERS = re.compile(f"[^{_OPEN}{_NEXT}{_CLOSE}]+")
_PRIVATE_USE_PLANE = 0xF0000
_HIDE_ASCII = {code: _PRIVATE_USE_PLANE + code for code in range(128)}
_RESTORE_ASCII = {hidden: code for code, hidden in _HIDE_ASCII.items()}
_MAX_EXPRESSION_LENGTH = 2000
_DIGEST_LENGTH = 32

# Surrogates cannot be encoded, and the noncharacters are our own markers.
_RESERVED = re.compile("[\ud800-\udfff\ufdd0-\ufdef]")
BYTE_ORDER_MARK = "\ufeff"

# Effort is counted in characters handled, never in seconds, so that every machine gives up on the same
# scripts. That makes each cost a part of the fingerprint: change one, and a script near the limit may switch
# between being interpreted and being compared as text.
_MAX_EFFORT = 12_000_000
NODE_COST = 100

# Each level takes several Python frames, and they all have to fit under the recursion limit.
_MAX_DEPTH = 80

# An output redirection is recorded as a command too, whose name is the operator and operand the file.
OVERWRITE = ">"
APPEND = ">>"

Option = tuple[str, str]
"""A name without its dashes, and a value, which is empty for a flag."""


class AnalysisError(Exception):
    """The script cannot be parsed, or is too costly to interpret.

    The message is logged, so it never quotes the script.
    """


class Budget:
    """Limits the effort spent on one script, which may well be endless."""

    def __init__(self) -> None:
        self._spent = 0
        self._depth = 0

    def spend(self, effort: int) -> None:
        self._spent += effort
        if self._spent > _MAX_EFFORT:
            raise AnalysisError("it takes too much effort to follow")

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Go one node deeper into the tree."""
        self.spend(NODE_COST)
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise AnalysisError("it nests or recurses too deeply")
        yield
        self._depth -= 1


class Stream(Struct, frozen=True):
    """The data that flows through a pipe or into a file."""

    text: str = ""
    programs: frozenset[str] = frozenset()
    """The programs that made the text."""
    added_lines: tuple[str, ...] = ()
    """Literal lines that a filter puts among unknown ones."""
    files: tuple[str, ...] = ()
    """Files that are passed on whole."""


class SimpleCommand(Struct, frozen=True):
    """One run of a program, with its arguments normalized."""

    name: str
    options: tuple[Option, ...] = ()
    operands: tuple[str, ...] = ()

    @property
    def is_redirection(self) -> bool:
        return self.name in (OVERWRITE, APPEND)

    @property
    def first_operand(self) -> str:
        """The first operand, or an empty string."""
        if not self.operands:
            return ""
        return self.operands[0]

    def words(self) -> list[str]:
        """Return the command as the flat list that goes into a fingerprint."""
        words = [self.name]
        for option in self.options:
            words += option
        return [*words, "--", *self.operands]

    def dashed_options(self) -> list[str]:
        """Return the names of the options as they are typed: `-l`, `--list`."""
        dashed = []
        for name, _ in self.options:
            if len(name) == 1:
                dashed.append(f"-{name}")
            else:
                dashed.append(f"--{name}")
        return dashed

    def has(self, *names: str) -> bool:
        """Return whether any of these options is given."""
        return any(name in names for name, _ in self.options)

    def option(self, wanted: str) -> str | None:
        """Return the first value of the option, or None if it is not given."""
        for name, value in self.options:
            if name == wanted:
                return value
        return None

    def values(self, wanted: str) -> list[str]:
        return [value for name, value in self.options if name == wanted]

    def with_options(self, *options: Option) -> "SimpleCommand":
        return replace(self, options=self.options + options)

    def without_options(self, names: Container[str]) -> "SimpleCommand":
        kept = [(name, value) for name, value in self.options if name not in names]
        return replace(self, options=tuple(kept))

    def map_option(self, wanted: str, convert: Callable[[str], str]) -> "SimpleCommand":
        """Return a copy with `convert` applied to each value of the option."""
        options = []
        for name, value in self.options:
            if name == wanted:
                value = convert(value)
            options.append((name, value))
        return replace(self, options=tuple(options))

    def with_operands(self, *operands: str) -> "SimpleCommand":
        return replace(self, operands=operands)


class Step(Struct, frozen=True):
    """A command that may change the host, with its standard input."""

    command: SimpleCommand
    stdin: Stream = Stream()
    conditional: bool = False
    """Whether it stands in a branch, and so may not run."""


def sanitize(script: str) -> str:
    """Drop our own preambles, normalize line ends, and escape what could be taken for a marker."""
    script = without_preambles(script).removeprefix(BYTE_ORDER_MARK).replace("\r\n", "\n").replace("\0", "")
    return _RESERVED.sub(lambda match: ascii(match[0]), escape_raw_bytes(script))


def unknown(*expression: str) -> str:
    """Return a symbolic value: one that only evaluating `expression` on a host would give."""
    text = _NEXT.join(expression)
    if len(text) > _MAX_EXPRESSION_LENGTH:
        # An expression holds those of its inputs, so in a loop it can double with every turn.
        text = digest(text)
    return _OPEN + text.translate(_HIDE_ASCII) + _CLOSE


def unset_parameter(name: str) -> str:
    """Return the symbolic value of a parameter that the script has not set."""
    return unknown("$", name)


def is_known(value: str) -> bool:
    return not _MARKER.search(value)


def words_in(value: str) -> set[str]:
    """Return the value itself, and every word in the expressions of its unknown pieces."""
    words = {word.translate(_RESTORE_ASCII) for word in _BETWEEN_MARKERS.findall(value)}
    return words | {value}


def rewrite_words(value: str, rewrite: Callable[[str], str]) -> str:
    """Apply `rewrite` to the value as a whole, and then to each word in it."""
    value = rewrite(value)
    return _BETWEEN_MARKERS.sub(lambda word: rewrite(word[0].translate(_RESTORE_ASCII)), value)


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


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:_DIGEST_LENGTH]
