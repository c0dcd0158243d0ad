"""Write out texts that a pattern is likely to match. They are guesses, which the caller must verify."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import partial
from itertools import product

from msgspec import Struct

from harness.core.secrets import mask
from harness.explain.patterns import matches
from harness.explain.syntax import Kind, Part, parse

_STAND_INS = ("VALUE", "value", "1", "A", "a", "0")
_LONGEST = 2000
# Marks in a draft: a place where a space may stand, the start of a line, and that a stand-in was used.
_GAP, _LINE_START, _OPEN = "\0", "\1", "\2"


class Sample(Struct, frozen=True):
    text: str
    has_stand_in: bool = False
    """The pattern leaves part of it open, and a stand-in such as `VALUE` fills that."""


class _Ahead(Enum):
    """Where to write what a lookahead asks for."""

    NOWHERE = auto()
    IN_PLACE = auto()
    AT_THE_END = auto()


class _Style(Struct, frozen=True):
    """One way to settle all that a pattern leaves open."""

    slot: Part | None
    value: str
    branch: int
    lookaheads: _Ahead
    optionals: bool


def samples(pattern: str, value: str | None = None) -> Iterator[Sample]:
    """The most natural first. With a `value`, each has it in one of the places that could hold it."""
    root = parse(pattern)
    slots: list[Part | None] = [None]
    if value is not None:
        parts = list(root.descend())
        slots = [part for part in parts if part.kind is Kind.CAPTURE]
        slots += [part for part in reversed(parts) if part.repeats and _fits(part, value)]
    seen = set()
    for optionals, branch, lookaheads, slot in product((False, True), range(3), _Ahead, slots[:12]):
        draft = _Writer(_Style(slot, value or "", branch, lookaheads, optionals)).draft(root)
        for text in _finished(draft):
            if text not in seen and len(text) < _LONGEST and (value or "") in text:
                seen.add(text)
                yield Sample(text, _OPEN in draft)


def is_fragment(text: str, pattern: str) -> bool:
    """Whether the pattern asks only for the start or the middle of a line, like `*.* @` with no host."""
    goes_on = not pattern.endswith("$") or pattern.rstrip("$)").endswith(".*")
    return goes_on and (text.endswith(tuple("@/:=*")) or not re.search(r"[\s=]", text))


def with_holes_marked(text: str) -> str:
    """Put a stand-in where a `.*` was left empty though a real line has something: a value, word or hash."""
    hashed = f"{text}.1.0123456789"
    ending = ".VALUE" if mask(hashed) != hashed else ""
    return re.sub(r"(?<=\w=)(?= |$)|(?<=\S )(?= \S)", "VALUE", text) + ending


class _Writer:
    def __init__(self, style: _Style) -> None:
        self._style = style
        self._captured: list[str] = []
        self._postponed: list[str] = []

    def draft(self, root: Part) -> str:
        text = self._write(root)
        return _GAP.join([text, *self._postponed]) if self._style.lookaheads is _Ahead.AT_THE_END else text

    def _write(self, part: Part) -> str:
        if part.kind is Kind.CAPTURE:
            self._captured.append("")
        number = len(self._captured)
        text = self._filled(part) if part is self._style.slot else self._spell(part)[:_LONGEST]
        if part.kind is Kind.CAPTURE:
            self._captured[number - 1] = text
        return text

    def _filled(self, slot: Part) -> str:
        takes_anything = any(part.text == "." and part.repeats for part in slot.descend())
        return (_GAP if takes_anything else "") + self._style.value

    def _spell(self, part: Part) -> str:
        if part.kind is Kind.SET:
            return _from_set(part)
        if part.kind is Kind.BACKREFERENCE:
            return "".join(self._captured[int(part.text) - 1 :][:1])
        if part.kind is Kind.TEXT:
            # An optional quote or sign is best left out, but optional whitespace still parts two things.
            return part.text * part.least or {" ": _GAP, "\n": _LINE_START}.get(part.text, "")
        if part.kind is Kind.ANCHOR:
            return {"^": _LINE_START, "\\b": _GAP}.get(part.text, "")
        if part.kind is Kind.LOOKAHEAD:
            self._postponed.append(self._branch(part) + _GAP)
            return self._postponed.pop() if self._style.lookaheads is _Ahead.IN_PLACE else ""
        wanted = self._style.optionals or self._holds_slot(part)
        return self._branch(part) * max(part.least, wanted)

    def _branch(self, group: Part) -> str:
        branches = [branch for branch in group.branches if any(map(self._holds_slot, branch))]
        # A name reads better than the number that it stands for.
        branches = branches or sorted(group.branches, key=_is_number)
        return "".join(map(self._write, branches[min(self._style.branch, len(branches) - 1)]))

    def _holds_slot(self, part: Part) -> bool:
        return self._style.slot is not None and self._style.slot in part.descend()


def _is_number(parts: list[Part]) -> bool:
    return "".join(part.text for part in parts).isdigit()


def _fits(part: Part, text: str) -> bool:
    return part.kind is Kind.SET and bool(matches(rf"\A{part.text}+\Z", text))


def _from_set(part: Part) -> str:
    fits = partial(_fits, part)
    if not part.least:
        return _GAP if fits(" ") else f"0{_OPEN}" if part.repeats and fits("0") and not fits("a") else ""
    if part.text == "." and not part.repeats:
        return "." * part.least  # Content often leaves the dots of a name unescaped.
    if fits(" ") and (not fits("a") or re.match(r"\[(\\s| )", part.text)):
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
    for between in (rf"(?<=[\w\]*]){_GAP}(?=[\w/*-])", rf"(?<=\S){_GAP}(?=\S)", "(?!)"):
        text = re.sub(between, " ", draft).replace(_GAP, "")
        yield from (text.strip(), text)
