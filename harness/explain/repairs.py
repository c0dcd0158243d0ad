"""Tell why a line misses a pattern, by finding the smallest change that makes it match."""

import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher

from harness.explain.wording import listed, quote

_RESPELLINGS = (  # The fault, and the substitution that undoes it.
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


def why_missed(line: str, example: str | None, fits: Callable[[str], bool]) -> str | None:
    """A reason, given only if undoing it makes the line fit."""
    for reason, pattern, replacement in _RESPELLINGS:
        if fits(re.sub(pattern, replacement, line)):
            return reason
    if heading := missed_heading(line, example or "", fits):
        return f"it does not stand below {quote(heading, 80)}"
    for swaps, mended in _word_swaps(line.split(), (example or "").split()):
        if fits(" ".join(mended)):
            return listed(_swap_in_words(old, new) for old, new in swaps)
    return None


def missed_heading(line: str, example: str, fits: Callable[[str], bool]) -> str | None:
    """The example's `[section]`, if the line fits once it stands below that."""
    heading = re.match(r"\[.*\](?=\n)", example)
    return heading[0] if heading and fits(f"{heading[0]}\n{line}") else None


def _word_swaps(words: list[str], model: list[str]) -> Iterator[tuple[list[tuple[str, str]], list[str]]]:
    """Take over each difference from the model: its first word alone, all of it, then two at a time."""
    edits = [edit[1:] for edit in SequenceMatcher(None, words, model).get_opcodes() if edit[0] != "equal"][:6]
    firsts = [(a, a + 1, c, d) for a, b, c, d in edits if b > a + 1]
    pairs = [[first, second] for index, first in enumerate(edits) for second in edits[index + 1 :]]
    for chosen in (*([edit] for edit in (*firsts, *edits)), *pairs):
        mended = list(words)
        for start, end, model_start, model_end in reversed(chosen):
            mended[start:end] = model[model_start:model_end]
        if chosen != [(0, len(words), 0, len(model))] or len(words) == 1:
            yield [(" ".join(words[a:b]), " ".join(model[c:d])) for a, b, c, d in chosen], mended


def _swap_in_words(old: str, new: str) -> str:
    if not old:
        return f"it lacks {quote(new, 80)}"
    if not new:
        return f"{quote(old, 80)} is in the way"
    case = ", and case matters" if old.lower() == new.lower() else ""
    return f"it has {quote(old, 80)} where {quote(new, 80)} would match{case}"
