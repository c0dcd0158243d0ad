"""Tell why a line misses a pattern, by finding the smallest change that makes it match."""

import re
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import combinations

from msgspec import Struct

from harness.explain.words import SHORT, quote, series

_RESPELLINGS = (  # What is wrong, and the substitution that undoes it.
    ("it ends in a carriage return", r"\r$", ""),
    ("it ends in whitespace", r"\s+$", ""),
    ("it is indented", r"^\s+", ""),
    ("it is commented out", r"^\s*#+\s*", ""),
    ("it starts with a dash", r"^\s*-(?=\w\w)", ""),
    ("it ends in a comment", r"\s+#.*", ""),
    ("it has spaces round `=`", r"\s*=\s*", "="),
    ("it has no spaces round `=`", r"\s*=\s*", " = "),
    ("it has `=` where whitespace is needed", r"\s*=\s*", " "),
    ("it has quotes", r"[\"']", ""),
    ("it has single quotes", r"'", '"'),
    ("its value has no quotes", r"=(\s*)([^\"']+)$", r'=\1"\2"'),
    ("it has a tab or several spaces where one space is needed", r"\s+", " "),
    ("it has one space between its fields, where two or more are needed", r"(?<=\S) (?=\S)", "  "),
)
_MOST_DIFFERENCES = 6


class _Swap(Struct, frozen=True):
    """Words of the line, from the one at `start`, and the example's words in their place."""

    start: int
    old: list[str]
    new: list[str]


def why_missed(line: str, example: str | None, fits: Callable[[str], bool]) -> str | None:
    """A reason, given only if undoing it makes the line fit."""
    if reason := _misspelling(line, fits):
        return reason
    example = example or ""
    if heading := _missed_heading(line, example, fits):
        return f"it does not stand below {quote(heading, SHORT)}"
    words = line.split()
    for swaps in _choices_of_swaps(words, example.split()):
        if fits(_swapped(words, swaps)):
            return series(_in_words(swap) for swap in swaps)
    return None


def fits_once_respelt(line: str, example: str, fits: Callable[[str], bool]) -> bool:
    """Whether the line would fit without taking over any of the example's words."""
    return why_missed(line, None, fits) is not None or _missed_heading(line, example, fits) is not None


def _misspelling(line: str, fits: Callable[[str], bool]) -> str | None:
    for reason, pattern, replacement in _RESPELLINGS:
        if fits(re.sub(pattern, replacement, line)):
            return reason
    return None


def _missed_heading(line: str, example: str, fits: Callable[[str], bool]) -> str | None:
    """The example's `[section]`, if the line fits once it stands below that."""
    heading = re.match(r"\[.*\](?=\n)", example)
    if heading and fits(f"{heading[0]}\n{line}"):
        return heading[0]
    return None


def _choices_of_swaps(words: list[str], example: list[str]) -> Iterator[Sequence[_Swap]]:
    """The smallest first: of each difference its first word alone, then all of it, then two at a time."""
    differences = _differences(words, example)[:_MOST_DIFFERENCES]
    for swap in differences:
        if len(swap.old) > 1:
            yield [_Swap(swap.start, swap.old[:1], swap.new)]
    for swap in differences:
        # To put the example in the place of the whole line explains nothing, unless that is one word.
        if swap != _Swap(0, words, example) or len(words) == 1:
            yield [swap]
    yield from combinations(differences, 2)


def _differences(words: list[str], example: list[str]) -> list[_Swap]:
    swaps = []
    for tag, start, end, example_start, example_end in SequenceMatcher(None, words, example).get_opcodes():
        if tag != "equal":
            swaps.append(_Swap(start, words[start:end], example[example_start:example_end]))
    return swaps


def _swapped(words: list[str], swaps: Sequence[_Swap]) -> str:
    mended = list(words)
    for swap in reversed(swaps):  # From the right, so that the other's position stays true.
        mended[swap.start : swap.start + len(swap.old)] = swap.new
    return " ".join(mended)


def _in_words(swap: _Swap) -> str:
    old = " ".join(swap.old)
    new = " ".join(swap.new)
    if not old:
        return f"it lacks {quote(new, SHORT)}"
    if not new:
        return f"{quote(old, SHORT)} is in the way"
    reason = f"it has {quote(old, SHORT)} where {quote(new, SHORT)} would match"
    if old.lower() == new.lower():
        return f"{reason}, and case matters"
    return reason
