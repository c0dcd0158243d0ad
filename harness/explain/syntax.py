"""The structure of a Perl-style pattern, as far as it takes to write out what the pattern matches."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import islice, product

from msgspec import Struct

_TOKEN = re.compile(
    r"""(?P<flags>\(\?[a-zA-Z-]+\))
      | (?P<open>\((?:\?(?:[a-zA-Z-]*:|[=!>|]|<[=!]|P?<\w+>))?)
      | (?P<repeat>(?:[*+?]|\{\d+(?:,\d*)?\})[?+]?)
      | (?P<set>\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\\[dDsSwWh]|\.)
      | \\?.""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\r": "\r"}
_ANCHORS = ("^", "$", "\\b", "\\B", "\\A", "\\Z", "\\z")
_MOST_REPEATS = 500
_MOST_GLOBS = 24


class Kind(Enum):
    TEXT = auto()
    ANCHOR = auto()
    SET = auto()
    GROUP = auto()
    CAPTURE = auto()
    LOOKAHEAD = auto()
    BACKREFERENCE = auto()


class Part(Struct, eq=False):
    kind: Kind
    text: str = ""
    branches: list[list[Part]] = []
    least: int = 1
    repeats: bool = False

    def descend(self) -> Iterator[Part]:
        yield self
        for branch in self.branches:
            for child in branch:
                yield from child.descend()


@lru_cache(maxsize=256)
def parse(pattern: str) -> Part:
    """Lenient: a broken pattern gives some tree, whose samples then fail to verify."""
    stack = [Part(Kind.GROUP, branches=[[]])]
    for token in _TOKEN.finditer(pattern):
        text, branch = token[0], stack[-1].branches[-1]
        if token["open"]:
            group = Part(_group_kind(text), branches=[[]])
            if not text.endswith(("!", "<=")):  # What these look at is not part of the text.
                branch.append(group)
            stack.append(group)
        elif text == ")" and len(stack) > 1:
            stack.pop()
        elif text == "|":
            stack[-1].branches.append([])
        elif token["repeat"] and branch:
            count = re.search(r"\d{1,9}", text)
            branch[-1].least = min(int(count[0]), _MOST_REPEATS) if count else int(text[0] == "+")
            branch[-1].repeats = text[0] in "*+" or "," in text
        elif not token["flags"]:
            branch.append(Part(Kind.SET, text) if token["set"] else _single(text))
    return stack[0]


def globs(pattern: str) -> list[str]:
    """Shell globs that read like the pattern, one for each alternative: to show, not to match with."""
    found = [re.sub(r"\*+", "*", glob) for glob in _globs(parse(pattern))]
    floats = not pattern.startswith("^")
    return list(dict.fromkeys(f"*{glob}" if floats and glob.startswith(".") else glob for glob in found))


def _globs(part: Part) -> list[str]:
    if part.kind is Kind.SET:
        return ["*" if part.repeats else "." if part.text == "." else part.text]
    if part.kind in (Kind.ANCHOR, Kind.LOOKAHEAD):
        return [""]
    if part.repeats or part.kind is Kind.BACKREFERENCE:
        return ["*"]
    spelled = ("".join(row) for branch in part.branches for row in product(*map(_globs, branch)))
    choices = list(islice(spelled, _MOST_GLOBS)) or [part.text]
    return choices if part.least else ["", *choices]


def _group_kind(opening: str) -> Kind:
    if opening == "(?=":
        return Kind.LOOKAHEAD
    return Kind.CAPTURE if re.fullmatch(r"\((\?P?<\w+>)?", opening) else Kind.GROUP


def _single(token: str) -> Part:
    if re.fullmatch(r"\\[1-9]", token):
        return Part(Kind.BACKREFERENCE, token[1])
    return Part(Kind.ANCHOR, token) if token in _ANCHORS else Part(Kind.TEXT, _ESCAPES.get(token, token[-1]))
