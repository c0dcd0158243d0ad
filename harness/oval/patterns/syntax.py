"""The structure of a Perl-style pattern, as far as it takes to write out what the pattern matches."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache

from msgspec import Struct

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
    least: int = 1
    """How often it must occur."""
    repeats: bool = False
    """It may occur more often than that."""

    def descend(self) -> Iterator[Term]:
        """This term and all within it, from left to right."""
        yield self
        for branch in self.branches:
            for child in branch:
                yield from child.descend()


@lru_cache(maxsize=256)
def parse(pattern: str) -> Term:
    """Lenient: a broken pattern gives some tree, whose samples then fail to verify."""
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
            _quantify(branch[-1], text)
        elif token["set"]:
            branch.append(Term(TermKind.SET, text))
        elif not token["flags"]:
            branch.append(_character(text))
    return open_groups[0]


def _quantify(term: Term, quantifier: str) -> None:
    count = re.search(r"\d{1,9}", quantifier)
    if count:
        term.least = min(int(count[0]), _MOST_REPEATS)
    elif quantifier.startswith("+"):
        term.least = 1
    else:
        term.least = 0
    term.repeats = quantifier.startswith(("*", "+")) or "," in quantifier


def _group_kind(opening: str) -> TermKind:
    if opening == "(?=":
        return TermKind.LOOKAHEAD
    if re.fullmatch(r"\((\?P?<\w+>)?", opening):
        return TermKind.CAPTURE
    return TermKind.GROUP


def _character(token: str) -> Term:
    """A single character, perhaps behind a backslash."""
    if re.fullmatch(r"\\[1-9]", token):
        return Term(TermKind.BACKREFERENCE, token[1])
    if token in _ANCHORS:
        return Term(TermKind.ANCHOR, token)
    return Term(TermKind.TEXT, _ESCAPES.get(token, token[-1]))
