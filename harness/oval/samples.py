"""Generate texts that a pattern is likely to match. They are guesses, which the caller must verify.

A pattern leaves much open: which alternative, whether to write what is optional, where a value goes. A
`_Style` decides all of that one way, and gives one draft. Where spaces belong depends on the neighbours, so
a draft holds marks, and `_resolve_marks` turns them into text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import product

from msgspec import Struct

from harness.oval.patterns import Term, TermKind, matches, parse

PLACEHOLDER = "VALUE"
_PLACEHOLDER_CHARACTERS = ("1", "A", "a", "0")
_PLACEHOLDER_WORDS = (PLACEHOLDER, "value", *_PLACEHOLDER_CHARACTERS)
_PUNCTUATION = tuple("-_/.,:=\"'#\n\t")
_LONGEST_SAMPLE = 2000
_MOST_SLOTS = 12
_MOST_BRANCHES = 3

# The marks in a draft.
_GAP = "\0"  # A space may stand here.
_LINE_START = "\1"
_PLACEHOLDER_EDGE = "\2"  # A placeholder stands between two of these.
_MARKED_PLACEHOLDER = re.compile(f"{_PLACEHOLDER_EDGE}[^{_PLACEHOLDER_EDGE}]*{_PLACEHOLDER_EDGE}")

# Where a gap becomes a space, the most natural first: between words, between any characters, nowhere.
_AFTER_WORD = rf'(?:(?<=[\w\]*])|(?<=\w")|(?<="{_GAP}"))'
_SPACINGS = (rf"{_AFTER_WORD}{_GAP}(?=[\w/*-])", rf"(?<=\S){_GAP}(?=\S)", "(?!)")


class Sample(Struct, frozen=True):
    """A text that a pattern is likely to match."""

    text: str
    has_placeholder: bool = False
    """The pattern leaves part of the text open, and a placeholder such as `VALUE` fills that."""
    template: str | None = None
    """The text with `VALUE` for each placeholder, since one that the pattern accepts may look real."""

    @property
    def display_text(self) -> str:
        return self.template or self.text


class _Lookaheads(Enum):
    """Where to write what a lookahead asks for."""

    NOWHERE = auto()
    IN_PLACE = auto()
    AT_THE_END = auto()


class _Style(Struct, frozen=True):
    """One choice for everything that a pattern leaves open."""

    slot: Term | None
    """The term in whose place `value` is written."""
    value: str
    branch: int
    lookaheads: _Lookaheads
    writes_optionals: bool


def samples(pattern: str, value: str | None = None) -> Iterator[Sample]:
    """Yield likely matches, most natural first. With a `value`, each has it in one of the possible places."""
    root = parse(pattern)
    seen = set()
    for style in _styles(root, value):
        draft = _Drafter(style).draft(root)
        form = (
            next(_resolve_marks(_MARKED_PLACEHOLDER.sub(PLACEHOLDER, draft)))
            if _PLACEHOLDER_EDGE in draft
            else None
        )
        for text in _resolve_marks(draft):
            if text not in seen and len(text) < _LONGEST_SAMPLE and style.value in text:
                seen.add(text)
                yield Sample(text, has_placeholder=_PLACEHOLDER_EDGE in draft, template=form)


def last_line(text: str) -> str:
    """Return an example's own line, without those before it, such as a section header."""
    return text.strip().rpartition("\n")[2].strip()


def _styles(root: Term, value: str | None) -> Iterator[_Style]:
    slots: list[Term | None] = [None]
    if value is not None:
        slots = list(_slots(root, value)[:_MOST_SLOTS])
    choices = product((False, True), range(_MOST_BRANCHES), _Lookaheads, slots)
    for writes_optionals, branch, lookaheads, slot in choices:
        yield _Style(slot, value or "", branch, lookaheads, writes_optionals)


def _slots(root: Term, value: str) -> list[Term]:
    """Return the terms that could hold a value: the captures, then the repeated sets from last to first."""
    terms = list(root.walk())
    captures = [term for term in terms if term.kind is TermKind.CAPTURE]
    sets = [term for term in reversed(terms) if term.repeats and _set_matches(term, value)]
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
            return self._render(term)[:_LONGEST_SAMPLE]
        # A `.*` may have stood for the space before the value too.
        if any(inner.text == "." and inner.repeats for inner in term.walk()):
            return _GAP + self._style.value
        return self._style.value

    def _render(self, term: Term) -> str:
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
        times = term.min_count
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
        return slot is not None and any(slot in term.walk() for term in terms)


def _is_number(branch: list[Term]) -> bool:
    return "".join(term.text for term in branch).isdigit()


def _set_matches(term: Term, text: str) -> bool:
    """Return whether the term is a set that contains every character of the text."""
    return term.kind is TermKind.SET and bool(matches(rf"\A{term.text}+\Z", text))


def _from_text(term: Term) -> str:
    if term.min_count:
        return term.text * term.min_count
    # An optional quote or sign is best left out, but optional whitespace still parts two things.
    return {" ": _GAP, "\n": _LINE_START}.get(term.text, "")


def _from_set(term: Term) -> str:
    if not term.min_count:
        return _from_optional_set(term)
    if term.text == "." and not term.repeats:
        return "." * term.min_count  # More likely the unescaped dot of a name than any character.
    if _is_whitespace(term):
        return " " * term.min_count
    # Of a few characters that are listed one by one, as in `[Rr]` or `[=:]`, the first is the usual one.
    first = re.match(r"\[\\?([^\w^\[\\]|[a-zA-Z](?!-))", term.text)
    if first and not term.repeats and _set_matches(term, first[1]):
        return first[1] * term.min_count
    return _placeholder(term)


def _from_optional_set(term: Term) -> str:
    if _set_matches(term, " "):
        return _GAP
    if (
        term.repeats and _set_matches(term, "0") and not _set_matches(term, "a")
    ):  # `\d*` is meant to be a number.
        return f"{_PLACEHOLDER_EDGE}0{_PLACEHOLDER_EDGE}"
    return ""


def _is_whitespace(term: Term) -> bool:
    """Return whether a set is meant for a space. `.+` and `[^#]` match one, but are not meant for it."""
    if not _set_matches(term, " "):
        return False
    return not _set_matches(term, "a") or term.text.startswith(("[\\s", "[ "))


def _placeholder(term: Term) -> str:
    candidates: tuple[str, ...] = _PLACEHOLDER_CHARACTERS
    if term.repeats and term.min_count == 1:
        candidates = _PLACEHOLDER_WORDS
    for candidate in candidates:
        if _set_matches(term, candidate):
            return _PLACEHOLDER_EDGE + candidate * term.min_count + _PLACEHOLDER_EDGE
    for character in _PUNCTUATION:
        if _set_matches(term, character):
            return character * term.min_count
    return ""


def _resolve_marks(draft: str) -> Iterator[str]:
    """Yield the texts that a draft stands for, one for each way to fill its gaps."""
    draft = re.sub(f"{_GAP}+", _GAP, draft.replace(_PLACEHOLDER_EDGE, ""))
    lines = []
    for piece in draft.split(_LINE_START):
        if line := piece.strip(_GAP).rstrip("\n"):
            lines.append(line)
    for spacing in _SPACINGS:
        text = re.sub(spacing, " ", "\n".join(lines)).replace(_GAP, "")
        yield text.strip()
        yield text
