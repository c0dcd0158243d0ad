"""The content's regular expressions: run them, parse them, and show them as shell globs.

They run on PCRE, as in the scanner, but within limits, since they come from a file.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import islice, product
from typing import TYPE_CHECKING, TypeAlias

from msgspec import Struct

if TYPE_CHECKING:
    import pcre2  # type: ignore[import-untyped]

Match: TypeAlias = "pcre2.Match"

logger = logging.getLogger(__name__)

# Backtracking steps, of which this many take some 30 ms, and KiB of memory.
_LIMITS = "(*LIMIT_MATCH=3000000)(*LIMIT_HEAP=32768)"
# PCRE counts steps anew at each position where it tries a match. With this in front, the pattern itself
# moves through the text, and so one limit covers the whole search.
_SKIP_AHEAD = r"\G(?s:.*?)\K"
# Python keeps a script's invalid bytes as lone surrogates, and PCRE takes only valid UTF-8.
_SURROGATE = re.compile("[\ud800-\udfff]")


_TOKEN = re.compile(
    r"""(?P<flags>\(\?[a-zA-Z-]+\))
      | (?P<open>\((?:\?(?:[a-zA-Z-]*:|[=!>|]|<[=!]|P?<\w+>))?)
      | (?P<repeat>(?:[*+?]|\{\d+(?:,\d*)?\})[?+]?)
      | (?P<set>\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\\[dDsSwWhHvVN]|\.)
      | \\?.""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\r": "\r"}
_ANCHORS = ("^", "$", "\\b", "\\B", "\\A", "\\Z", "\\z")
# What a negative lookaround or a lookbehind looks at is no part of the text that the pattern matches.
_UNWRITTEN_GROUPS = ("(?!", "(?<!", "(?<=")
_MOST_REPEATS = 500

_MOST_GLOBS = 24  # Each group multiplies them.


class TermKind(Enum):
    TEXT = auto()
    ANCHOR = auto()
    SET = auto()
    GROUP = auto()
    CAPTURE = auto()
    LOOKAHEAD = auto()
    BACKREFERENCE = auto()


class Term(Struct, eq=False):
    """One element of a pattern, with its quantifier."""

    kind: TermKind
    text: str = ""
    branches: list[list[Term]] = []
    """A group's alternatives."""
    min_count: int = 1
    """How often it must occur."""
    repeats: bool = False
    """It may occur more often than that."""

    def walk(self) -> Iterator[Term]:
        """Yield this term and all within it, from left to right."""
        yield self
        for branch in self.branches:
            for child in branch:
                yield from child.walk()


class Pattern:
    """A compiled pattern. It is not `usable` if it is invalid, or once a search has exceeded a limit."""

    def __init__(self, source: str) -> None:
        self._compiled = _compile(_valid_unicode(source))

    @property
    def usable(self) -> bool:
        return self._compiled is not None

    def search(self, text: str) -> Match | None:
        import pcre2

        if self._compiled is None:
            return None
        try:
            return self._compiled.search(_valid_unicode(text))
        except pcre2.LibraryError as error:
            logger.info("a pattern of the content was stopped, and is not run again: %s", error)
            self._compiled = None
            return None

    def find_all(self, text: str) -> list[tuple[str, ...]] | None:
        """Return each match with its groups, or None if the search cannot be finished."""
        import pcre2

        if self._compiled is None:
            return None
        try:
            return [(match[0], *match.groups("")) for match in self._compiled.finditer(_valid_unicode(text))]
        except pcre2.LibraryError:
            return None


@lru_cache(maxsize=2048)
def compiled(source: str) -> Pattern:
    return Pattern(source)


def matches(source: str, text: str) -> bool | None:
    """Return whether the pattern matches anywhere in the text, or None if it cannot be run."""
    pattern = compiled(source)
    found = pattern.search(text)
    if not pattern.usable:
        return None
    return found is not None


@lru_cache(maxsize=256)
def parse(pattern: str) -> Term:
    """Return the pattern's syntax tree. An invalid pattern still gives one, whose samples fail to verify."""
    open_groups = [Term(TermKind.GROUP, branches=[[]])]
    for token in _TOKEN.finditer(pattern):
        text = token[0]
        branch = open_groups[-1].branches[-1]
        if token["open"]:
            group = Term(_group_kind(text), branches=[[]])
            if text not in _UNWRITTEN_GROUPS:
                branch.append(group)
            open_groups.append(group)
        elif text == ")" and len(open_groups) > 1:
            open_groups.pop()
        elif text == "|":
            open_groups[-1].branches.append([])
        elif token["repeat"] and branch:
            _apply_quantifier(branch[-1], text)
        elif token["set"]:
            branch.append(Term(TermKind.SET, text))
        elif not token["flags"]:
            branch.append(_character(text))
    return open_groups[0]


def all_list_choices(pattern: str) -> str | None:
    """Return all the choices joined by commas, if the pattern is for a list: `^((a|b|c),?)+$`."""
    for repeated in parse(pattern).walk():
        if not repeated.repeats or all(term.text != "," for term in repeated.walk()):
            continue
        choice = max(repeated.walk(), key=lambda term: len(term.branches))
        if len(choice.branches) > 1:
            return ",".join("".join(term.text for term in branch) for branch in choice.branches)
    return None


def to_globs(pattern: str) -> list[str]:
    """Return shell globs that read like a path pattern: to show, not to match with.

    There is one for each alternative: `^/etc/(a|b)-auth$` gives `/etc/a-auth` and `/etc/b-auth`.
    """
    found = []
    for spelling in _term_globs(parse(pattern)):
        glob = re.sub(r"\*+", "*", spelling)
        if glob.startswith(".") and not pattern.startswith("^"):  # An extension, as in `\.conf$`.
            glob = f"*{glob}"
        found.append(glob)
    return list(dict.fromkeys(found))


def _compile(source: str) -> pcre2.Pattern | None:
    r"""Compile without JIT, and with `\w` and `\s` for ASCII alone, as the scanner does.

    One difference remains: the `pcre2` package knows the escape `\x41`, but not the form `\x{41}`.
    """
    import pcre2  # Slow to import, and a passing rule seldom needs it.

    try:
        pcre2.compile(source, jit=False)  # The group round it would hide a stray `)(`.
        return pcre2.compile(rf"{_LIMITS}{_SKIP_AHEAD}(?:{source}\E)", pcre2.ASCII, jit=False)
    except pcre2.PatternError as error:
        # The pattern is not logged: a variable may have built it from the text of a file.
        logger.debug("a pattern of the content does not compile: %s", error)
        return None


def _valid_unicode(text: str) -> str:
    return _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)


def _apply_quantifier(term: Term, quantifier: str) -> None:
    count = re.search(r"\d{1,9}", quantifier)
    if count:
        term.min_count = min(int(count[0]), _MOST_REPEATS)
    elif quantifier.startswith("+"):
        term.min_count = 1
    else:
        term.min_count = 0
    term.repeats = quantifier.startswith(("*", "+")) or "," in quantifier


def _group_kind(opening: str) -> TermKind:
    if opening == "(?=":
        return TermKind.LOOKAHEAD
    if re.fullmatch(r"\((\?P?<\w+>)?", opening):
        return TermKind.CAPTURE
    return TermKind.GROUP


def _character(token: str) -> Term:
    """Return the term for a single character, which may be escaped."""
    if re.fullmatch(r"\\[1-9]", token):
        return Term(TermKind.BACKREFERENCE, token[1])
    if token in _ANCHORS:
        return Term(TermKind.ANCHOR, token)
    return Term(TermKind.TEXT, _ESCAPES.get(token, token[-1]))


def _term_globs(term: Term) -> list[str]:
    if term.kind in (TermKind.ANCHOR, TermKind.LOOKAHEAD):
        return [""]
    if term.repeats or term.kind is TermKind.BACKREFERENCE:
        return ["*"]
    if term.kind is TermKind.SET:
        return [term.text]
    choices = list(islice(_branch_globs(term), _MOST_GLOBS)) or [term.text]
    if term.min_count == 0:
        return ["", *choices]
    return choices


def _branch_globs(group: Term) -> Iterator[str]:
    for branch in group.branches:
        choices = [_term_globs(term) for term in branch]
        for pieces in product(*choices):
            yield "".join(pieces)
