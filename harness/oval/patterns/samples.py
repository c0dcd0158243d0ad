"""Write out texts that a pattern is likely to match. They are guesses, which the caller must verify.

A pattern leaves much open: which alternative, whether to write what is optional, where a value goes. A
`_Style` settles all of that one way, and gives one draft. Where spaces belong shows only once the
neighbours are known, so a draft holds marks, and `_finished` turns them into text.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import product

from msgspec import Struct

from harness.oval.patterns.matching import matches
from harness.oval.patterns.syntax import Term, TermKind, parse

STAND_IN = "VALUE"
_STAND_IN_CHARACTERS = ("1", "A", "a", "0")
_STAND_IN_WORDS = (STAND_IN, "value", *_STAND_IN_CHARACTERS)
_PUNCTUATION = tuple("-_/.,:=\"'#\n\t")
_LONGEST = 2000
_MOST_SLOTS = 12
_MOST_BRANCHES = 3

# The marks in a draft.
_GAP = "\0"  # A space may stand here.
_LINE_START = "\1"
_OPEN = "\2"  # The text from here to the next of these is a stand-in.
_STOOD_IN = re.compile(f"{_OPEN}[^{_OPEN}]*{_OPEN}")

# Where a gap becomes a space, the most natural first: between words, between any characters, nowhere.
_AFTER_WORD = rf'(?:(?<=[\w\]*])|(?<=\w")|(?<="{_GAP}"))'
_SPACINGS = (rf"{_AFTER_WORD}{_GAP}(?=[\w/*-])", rf"(?<=\S){_GAP}(?=\S)", "(?!)")


class Sample(Struct, frozen=True):
    text: str
    has_stand_in: bool = False
    """The pattern leaves part of it open, and a stand-in such as `VALUE` fills that."""
    form: str | None = None
    """The text with `VALUE` for each stand-in, since one that the pattern takes may look real."""

    @property
    def shown(self) -> str:
        return self.form or self.text


class _Lookaheads(Enum):
    """Where to write what a lookahead asks for."""

    NOWHERE = auto()
    IN_PLACE = auto()
    AT_THE_END = auto()


class _Style(Struct, frozen=True):
    """One way to settle all that a pattern leaves open."""

    slot: Term | None
    """The term in whose place `value` is written."""
    value: str
    branch: int
    lookaheads: _Lookaheads
    writes_optionals: bool


def samples(pattern: str, value: str | None = None) -> Iterator[Sample]:
    """The most natural first. With a `value`, each has it in one of the places that could hold it."""
    root = parse(pattern)
    seen = set()
    for style in _styles(root, value):
        draft = _Drafter(style).draft(root)
        form = next(_finished(_STOOD_IN.sub(STAND_IN, draft))) if _OPEN in draft else None
        for text in _finished(draft):
            if text not in seen and len(text) < _LONGEST and style.value in text:
                seen.add(text)
                yield Sample(text, has_stand_in=_OPEN in draft, form=form)


def last_line(text: str) -> str:
    """An example may have lines before its own, such as a section's."""
    return text.strip().rpartition("\n")[2].strip()


def whole_list(pattern: str) -> str | None:
    """All the choices, with commas, if the pattern is for a list of some: `^((a|b|c),?)+$`."""
    for repeated in parse(pattern).descend():
        if not repeated.repeats or all(term.text != "," for term in repeated.descend()):
            continue
        choice = max(repeated.descend(), key=lambda term: len(term.branches))
        if len(choice.branches) > 1:
            return ",".join("".join(term.text for term in branch) for branch in choice.branches)
    return None


def _styles(root: Term, value: str | None) -> Iterator[_Style]:
    slots: list[Term | None] = [None]
    if value is not None:
        slots = list(_slots(root, value)[:_MOST_SLOTS])
    choices = product((False, True), range(_MOST_BRANCHES), _Lookaheads, slots)
    for writes_optionals, branch, lookaheads, slot in choices:
        yield _Style(slot, value or "", branch, lookaheads, writes_optionals)


def _slots(root: Term, value: str) -> list[Term]:
    """Where a value may go: in a capture, or else in a repeated set, of which the last is the likeliest."""
    terms = list(root.descend())
    captures = [term for term in terms if term.kind is TermKind.CAPTURE]
    sets = [term for term in reversed(terms) if term.repeats and _takes(term, value)]
    return captures + sets


class _Drafter:
    def __init__(self, style: _Style) -> None:
        self._style = style
        self._captured: list[str] = []
        self._lookaheads: list[str] = []

    def draft(self, root: Term) -> str:
        text = self._write(root)
        if self._style.lookaheads is _Lookaheads.AT_THE_END:
            return _GAP.join([text, *self._lookaheads])
        return text

    def _write(self, term: Term) -> str:
        if term.kind is not TermKind.CAPTURE:
            return self._text_of(term)
        # Captures are numbered by where they open, so the number is taken before those within.
        index = len(self._captured)
        self._captured.append("")
        self._captured[index] = self._text_of(term)
        return self._captured[index]

    def _text_of(self, term: Term) -> str:
        if term is not self._style.slot:
            return self._spell(term)[:_LONGEST]
        # A `.*` may have stood for the space before the value too.
        if any(inner.text == "." and inner.repeats for inner in term.descend()):
            return _GAP + self._style.value
        return self._style.value

    def _spell(self, term: Term) -> str:
        match term.kind:
            case TermKind.SET:
                return _from_set(term)
            case TermKind.TEXT:
                return _from_text(term)
            case TermKind.ANCHOR:
                return {"^": _LINE_START, "\\b": _GAP}.get(term.text, "")
            case TermKind.BACKREFERENCE:
                return self._capture(int(term.text))
            case TermKind.LOOKAHEAD:
                return self._lookahead(term)
        times = term.least
        if self._style.writes_optionals or self._holds_slot(term):
            times = max(times, 1)
        return self._branch(term) * times

    def _capture(self, number: int) -> str:
        if number > len(self._captured):
            return ""
        return self._captured[number - 1]

    def _lookahead(self, term: Term) -> str:
        text = self._branch(term) + _GAP
        if self._style.lookaheads is _Lookaheads.IN_PLACE:
            return text
        self._lookaheads.append(text)
        return ""

    def _branch(self, group: Term) -> str:
        branches = [branch for branch in group.branches if self._holds_slot(*branch)]
        if not branches:
            # A name reads better than the number that it stands for.
            branches = sorted(group.branches, key=_is_number)
        chosen = branches[min(self._style.branch, len(branches) - 1)]
        return "".join(self._write(term) for term in chosen)

    def _holds_slot(self, *terms: Term) -> bool:
        slot = self._style.slot
        return slot is not None and any(slot in term.descend() for term in terms)


def _is_number(branch: list[Term]) -> bool:
    return "".join(term.text for term in branch).isdigit()


def _takes(term: Term, text: str) -> bool:
    """Whether the term is a set that has every character of the text."""
    return term.kind is TermKind.SET and bool(matches(rf"\A{term.text}+\Z", text))


def _from_text(term: Term) -> str:
    if term.least:
        return term.text * term.least
    # An optional quote or sign is best left out, but optional whitespace still parts two things.
    return {" ": _GAP, "\n": _LINE_START}.get(term.text, "")


def _from_set(term: Term) -> str:
    if not term.least:
        return _from_optional_set(term)
    if term.text == "." and not term.repeats:
        return "." * term.least  # More likely the unescaped dot of a name than any character.
    if _is_whitespace(term):
        return " " * term.least
    # Of a few characters that are listed one by one, as in `[Rr]` or `[=:]`, the first is the usual one.
    first = re.match(r"\[\\?([^\w^\[\\]|[a-zA-Z](?!-))", term.text)
    if first and not term.repeats and _takes(term, first[1]):
        return first[1] * term.least
    return _stand_in(term)


def _from_optional_set(term: Term) -> str:
    if _takes(term, " "):
        return _GAP
    if term.repeats and _takes(term, "0") and not _takes(term, "a"):  # `\d*` is meant to be a number.
        return f"{_OPEN}0{_OPEN}"
    return ""


def _is_whitespace(term: Term) -> bool:
    """`.+` and `[^#]` take a space or a letter alike, and are not meant for a space. `[\\s\\w]` is."""
    if not _takes(term, " "):
        return False
    return not _takes(term, "a") or term.text.startswith(("[\\s", "[ "))


def _stand_in(term: Term) -> str:
    candidates: tuple[str, ...] = _STAND_IN_CHARACTERS
    if term.repeats and term.least == 1:
        candidates = _STAND_IN_WORDS
    for candidate in candidates:
        if _takes(term, candidate):
            return _OPEN + candidate * term.least + _OPEN
    for sign in _PUNCTUATION:
        if _takes(term, sign):
            return sign * term.least
    return ""


def _finished(draft: str) -> Iterator[str]:
    """The texts that a draft stands for, one for each way to settle its gaps."""
    draft = re.sub(f"{_GAP}+", _GAP, draft.replace(_OPEN, ""))
    lines = []
    for piece in draft.split(_LINE_START):
        if line := piece.strip(_GAP).rstrip("\n"):
            lines.append(line)
    for spacing in _SPACINGS:
        text = re.sub(spacing, " ", "\n".join(lines)).replace(_GAP, "")
        yield text.strip()
        yield text
