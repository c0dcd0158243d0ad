"""Write out texts that a pattern is likely to match. They are guesses, which the caller must verify."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import product

from msgspec import Struct

from harness.explain.patterns import matches

_TOKEN = re.compile(
    r"""(?P<flags>\(\?[a-zA-Z-]+\))
      | (?P<open>\((?:\?(?:[a-zA-Z-]*:|[=!>|]|<[=!]|P?<\w+>))?)
      | (?P<repeat>(?:[*+?]|\{\d+(?:,\d*)?\})[?+]?)
      | (?P<set>\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\\[dDsSwWh]|\.)
      | \\?.""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\r": "\r"}
_STAND_INS = ("VALUE", "value", "1", "A", "a", "0")
_LONGEST = 2000
# Marks in a draft: a place where a space may stand, the start of a line, and that a stand-in was used.
_GAP, _LINE_START, _OPEN = "\0", "\1", "\2"


class Sample(Struct, frozen=True):
    text: str
    has_placeholder: bool


class _Kind(Enum):
    TEXT = auto()
    SET = auto()
    GROUP = auto()
    CAPTURE = auto()
    LOOKAHEAD = auto()
    BACKREFERENCE = auto()


class _Part(Struct, eq=False):
    kind: _Kind
    text: str = ""
    branches: list[list[_Part]] = []
    least: int = 1
    repeats: bool = False


class _Style(Struct, frozen=True):
    """One way to settle all that a pattern leaves open."""

    slot: _Part | None
    value: str
    branch: int
    lookaheads: bool
    optionals: bool


def samples(pattern: str, value: str | None = None) -> Iterator[Sample]:
    """The most natural first. With a `value`, each has it in one of the places that could hold it."""
    root = _parse(pattern)
    slots: list[_Part | None] = [None]
    if value is not None:
        parts = list(_descend(root))
        slots = [part for part in parts if part.kind is _Kind.CAPTURE]
        slots += [part for part in reversed(parts) if part.kind is _Kind.SET and part.repeats]
    seen = set()
    for optionals, branch, lookaheads, slot in product((False, True), range(3), (False, True), slots[:12]):
        draft = _Writer(_Style(slot, value or "", branch, lookaheads, optionals)).write(root)
        for text in _finished(draft):
            if text not in seen and len(text) < _LONGEST and (value or "") in text:
                seen.add(text)
                yield Sample(text, _OPEN in draft)


@lru_cache(maxsize=256)
def _parse(pattern: str) -> _Part:
    stack = [_Part(_Kind.GROUP, branches=[[]])]
    for token in _TOKEN.finditer(pattern):
        text, branch = token[0], stack[-1].branches[-1]
        if token["open"]:
            group = _Part(_group_kind(text), branches=[[]])
            if not text.endswith(("!", "<=")):  # What these look at is not part of the text.
                branch.append(group)
            stack.append(group)
        elif text == ")" and len(stack) > 1:
            stack.pop()
        elif text == "|":
            stack[-1].branches.append([])
        elif token["repeat"] and branch:
            count = re.search(r"\d+", text)
            branch[-1].least = min(int(count[0]), _LONGEST) if count else int(text[0] == "+")
            branch[-1].repeats = text[0] in "*+" or "," in text
        elif not token["flags"]:
            branch.append(_Part(_Kind.SET, text) if token["set"] else _literal(text))
    return stack[0]


def _group_kind(opening: str) -> _Kind:
    if opening == "(?=":
        return _Kind.LOOKAHEAD
    return _Kind.CAPTURE if re.fullmatch(r"\((\?P?<\w+>)?", opening) else _Kind.GROUP


def _literal(token: str) -> _Part:
    if re.fullmatch(r"\\[1-9]", token):
        return _Part(_Kind.BACKREFERENCE, token[1])
    anchors = {"^": _LINE_START, "$": "", "\\b": _GAP, "\\B": "", "\\A": "", "\\Z": "", "\\z": ""}
    return _Part(_Kind.TEXT, (anchors | _ESCAPES).get(token, token[-1]))


def _descend(part: _Part) -> Iterator[_Part]:
    yield part
    for branch in part.branches:
        for child in branch:
            yield from _descend(child)


class _Writer:
    def __init__(self, style: _Style) -> None:
        self._style = style
        self._captured: list[str] = []

    def write(self, part: _Part) -> str:
        if part.kind is _Kind.CAPTURE:
            self._captured.append("")
        number = len(self._captured)
        text = self._style.value if part is self._style.slot else self._spell(part)[:_LONGEST]
        if part.kind is _Kind.CAPTURE:
            self._captured[number - 1] = text
        return text

    def _spell(self, part: _Part) -> str:
        if part.kind is _Kind.SET:
            return _from_set(part)
        if part.kind is _Kind.BACKREFERENCE:
            return "".join(self._captured[int(part.text) - 1 :][:1])
        if part.kind is _Kind.TEXT:
            # An optional quote or sign is best left out, but a starred space still parts two words.
            return part.text * part.least or (_GAP if part.text == " " else "")
        if part.kind is _Kind.LOOKAHEAD:
            return self._branch(part) + _GAP if self._style.lookaheads else ""
        wanted = self._style.optionals or self._holds_slot(part)
        return self._branch(part) * max(part.least, wanted)

    def _branch(self, group: _Part) -> str:
        branches = [branch for branch in group.branches if any(map(self._holds_slot, branch))]
        # A name reads better than the number that it stands for.
        branches = branches or sorted(group.branches, key=_is_number)
        return "".join(map(self.write, branches[min(self._style.branch, len(branches) - 1)]))

    def _holds_slot(self, part: _Part) -> bool:
        return self._style.slot is not None and self._style.slot in _descend(part)


def _is_number(parts: list[_Part]) -> bool:
    return "".join(part.text for part in parts).isdigit()


def _from_set(part: _Part) -> str:
    def fits(text: str) -> bool:
        return bool(matches(rf"\A{part.text}+\Z", text))

    if not part.least:
        return _GAP if fits(" ") else ""
    if part.text == "." and not part.repeats:
        return "." * part.least  # Content often leaves the dots of a name unescaped.
    if fits(" ") and not fits("a"):
        return " " * part.least
    first_listed = re.match(r"\[\\?([^\w^\[\\]|[a-zA-Z](?!-))", part.text)
    if first_listed and not part.repeats and fits(first_listed[1]):
        return first_listed[1] * part.least
    words = (
        _STAND_INS if part.repeats and part.least == 1 else [word for word in _STAND_INS if len(word) == 1]
    )
    word = next(filter(fits, (*words, *"-_/.,:=\"'#\n\t")), "")
    return word * part.least + (_OPEN if word.isalnum() else "")


def _finished(draft: str) -> Iterator[str]:
    """Settle the marks: a gap is a space between two words, then between any two characters, then nothing."""
    draft = re.sub(f"{_GAP}+", _GAP, draft.replace(_OPEN, ""))
    lines = (line.strip(_GAP).rstrip("\n") for line in draft.split(_LINE_START))
    draft = "\n".join(line for line in lines if line)
    for between in (rf"(?<=[\w\]]){_GAP}(?=[\w/-])", rf"(?<=\S){_GAP}(?=\S)", "(?!)"):
        text = re.sub(between, " ", draft).replace(_GAP, "")
        yield from (text.strip(), text)
