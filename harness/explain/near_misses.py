"""Find the line that a fix meant for a check, and say why it missed.

The results hold no trace of a line that does not match, so these lines come from the fix itself.

Only what the fix is known to have written is compared. From a script alone, what other programs write, such
as `update-grub`, is not known.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import combinations, islice

from msgspec import Struct

from harness.core.explanation import Cause, Finding
from harness.core.fix import CONTENT_ACTIONS, Action, Change
from harness.core.text import words_in
from harness.explain.meanings import other_audit_syntax, unit_mistake
from harness.explain.words import MOST_ITEMS, SHORT, Paragraph, join_phrases, masked_text, quote, sanitize
from harness.oval import ssg_conventions
from harness.oval.failing_tests import Problem
from harness.oval.line_matcher import LineMatcher, flagged_pattern, pattern_of
from harness.oval.paths import Files, line_of
from harness.oval.patterns import matches
from harness.oval.tree import objects_of
from harness.scap.oval import OvalResult, Test

_FORMATTING_MISTAKES = (  # What is wrong, and the substitution that undoes it.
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
_MOST_MISTAKES = 3
_MOST_DIFFERENCES = 6

_MOST_LINES = 500
_LONGEST_TEXT = 4000
_LINE_WIDTH = 140
_KEY_WORDS_PER_MISS = 5  # A line may lack one word in five of the key, and still have that key.
_LEAST_SIMILARITY_ELSEWHERE = 0.5  # For a line in a file that the test does not read.


class _Swap(Struct, frozen=True):
    """Words of the line, from the one at `start`, and the example's words in their place."""

    start: int
    old: list[str]
    new: list[str]


class _WrittenLine(Struct, frozen=True):
    text: str
    path: str
    needs_match: bool
    """It comes from an edit of a line that may not be there."""


class NearMisses:
    """Finds the line that a fix meant for a failing test.

    `tests` are all those of the rule, and `unmet` those that the fix still has to satisfy.
    """

    def __init__(
        self, changes: Sequence[Change], tests: Sequence[Test], unmet: Sequence[Test], rule_name: str
    ) -> None:
        self._changes = changes
        self._unmet = unmet
        self._rule_name = rule_name
        self._passing = [test for test in tests if test.result is OvalResult.TRUE and test.items]

    def add_to(self, paragraph: Paragraph, matcher: LineMatcher) -> Paragraph:
        """Add to the paragraph why the fix's line for this test did not satisfy it."""
        problem = matcher.failing.problem
        if problem not in (Problem.NO_ITEM, Problem.WRONG_ITEM):
            return paragraph
        written = self._closest_line(paragraph.finding.example or _without_escapes(matcher.pattern), matcher)
        if written is None:
            return paragraph
        cause, note = _diagnose(written, paragraph.finding, matcher)
        if problem is Problem.WRONG_ITEM:  # That line has to be corrected, whatever else was done.
            cause = paragraph.finding.cause
        return paragraph.with_finding(cause=cause, fix_path=written.path, fix_line=written.text).with_notes(
            note
        )

    def _closest_line(self, wanted_line: str, matcher: LineMatcher) -> _WrittenLine | None:
        """Return the line of the fix that is closest to the wanted one, if any is close."""
        lines = list(islice(_written_lines(self._changes, whole="\n" in wanted_line), _MOST_LINES))
        matching = [line for line in lines if _is_meant_to_match(line, wanted_line, matcher)]
        if matching:
            return max(matching, key=lambda line: _rank_of_match(line, matcher))
        near = []
        for line in lines:
            if self._satisfies_another_test(line) or not self._is_same_setting(line, wanted_line, matcher):
                continue
            if not self._is_closer_to_another_test(line, matcher):
                near.append(line)
        return max(near, key=lambda line: _rank_of_miss(line, wanted_line), default=None)

    def _satisfies_another_test(self, line: _WrittenLine) -> bool:
        return any(matches(flagged_pattern(test.object), f"{line.text}\n") for test in self._passing)

    def _is_closer_to_another_test(self, line: _WrittenLine, matcher: LineMatcher) -> bool:
        """Return whether the line is more like another that the check lacks in the same file."""
        own = _similarity(line, _without_escapes(matcher.pattern))
        for test in self._unmet:
            other = _similarity(line, _without_escapes(pattern_of(test.object) or ""))
            if other > own and Files.of(test.object).covers(line.path):
                return True
        return False

    def _is_same_setting(self, line: _WrittenLine, wanted_line: str, matcher: LineMatcher) -> bool:
        """Return whether the line has the wanted key, or passes once its formatting is corrected."""
        key = self._key_words(wanted_line, matcher.pattern)
        missing = key - words_in(line.text)
        has_key = bool(key) and len(missing) <= len(key) // _KEY_WORDS_PER_MISS
        if not matcher.files.covers(line.path):
            is_alike = _similarity(line, wanted_line) >= _LEAST_SIMILARITY_ELSEWHERE
            return has_key and (is_alike or _keyword(line.text) == _keyword(wanted_line) != "")
        return has_key or _passes_once_reformatted(line.text, wanted_line, matcher)

    def _key_words(self, wanted_line: str, pattern: str) -> set[str]:
        """Return the words that identify the wanted line: those of the rule's name, or else its longest."""
        if words := ssg_conventions.distinguishing_words(self._rule_name, wanted_line):
            return words
        spelled_out = [word for word in words_in(wanted_line) if word in pattern.lower()]
        if not spelled_out:
            return set()
        return {max(spelled_out, key=lambda word: (len(word), word))}


def why_rejected(line: str, example: str | None, matcher: LineMatcher) -> str | None:
    """Return all the reasons why a line misses the test's pattern, and whether its value would do."""
    path, example = matcher.path or "", example or ""
    if reason := _formatting_mistakes(line, path, matcher.accepts) or other_audit_syntax(line, example, path):
        return reason
    if reason := _formatting_mistakes(line, path, matcher.matches):
        return f"{reason}, and its value is not accepted either"
    # A change that also gets the value right is the truer reason.
    reason = mismatch_reason(line, example, matcher.accepts)
    return reason or mismatch_reason(line, example, matcher.matches)


def mismatch_reason(line: str, example: str, passes: Callable[[str], bool]) -> str | None:
    """Return why a line misses a pattern, by finding the smallest change of words that makes it pass."""
    if heading := _missing_section(line, example, passes):
        return f"it does not stand below {quote(heading, SHORT)}"
    words = line.split()
    for swaps in _candidate_swaps(words, example.split()):
        if passes(_swapped(words, swaps)):
            return join_phrases(_describe_swap(swap) for swap in swaps)
    return None


def _passes_once_reformatted(line: str, example: str, matcher: LineMatcher) -> bool:
    """Return whether the line can be made to pass without taking any of the example's words."""
    return bool(
        _formatting_mistakes(line, matcher.path or "", matcher.accepts, most=1)
        or mismatch_reason(line, "", matcher.accepts)
        or _missing_section(line, example, matcher.accepts)
    )


def _formatting_mistakes(
    line: str, path: str, passes: Callable[[str], bool], most: int = _MOST_MISTAKES
) -> str | None:
    """Return the fewest mistakes without which the line would pass."""
    reasons_by_line: dict[str, tuple[str, ...]] = {line: ()}
    for _ in range(most):
        for text, reasons in list(reasons_by_line.items()):
            for reason, corrected in _corrections(text, path):
                if corrected not in reasons_by_line:
                    if passes(corrected):
                        return join_phrases([*reasons, reason])
                    reasons_by_line[corrected] = (*reasons, reason)
    return None


def _corrections(line: str, path: str) -> Iterator[tuple[str, str]]:
    for reason, pattern, replacement in _FORMATTING_MISTAKES:
        yield reason, re.sub(pattern, replacement, line)
    if unit := unit_mistake(line, path):
        yield unit


def _missing_section(line: str, example: str, passes: Callable[[str], bool]) -> str | None:
    """Return the example's `[section]`, if the line passes once it stands below that."""
    heading = re.match(r"\[.*\](?=\n)", example)
    if heading and passes(f"{heading[0]}\n{line}"):
        return heading[0]
    return None


def _candidate_swaps(words: list[str], example: list[str]) -> Iterator[Sequence[_Swap]]:
    """Yield swaps, smallest first: each difference's first word, then all of it, then two at a time."""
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
    result = list(words)
    for swap in reversed(swaps):  # From the right, so that the other's position stays true.
        result[swap.start : swap.start + len(swap.old)] = swap.new
    return " ".join(result)


def _describe_swap(swap: _Swap) -> str:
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


def _written_lines(changes: Sequence[Change], *, whole: bool) -> Iterator[_WrittenLine]:
    """Yield each line that the fix writes or, with `whole`, all that it writes to a file as one text."""
    by_file: dict[tuple[str, bool], list[str]] = {}
    for change in changes:
        if change.action in CONTENT_ACTIONS and change.subject:
            needs_match = change.action is Action.EDIT and change.value != "insert"
            by_file.setdefault((change.subject, needs_match), []).extend(change.lines)
    for (path, needs_match), texts in by_file.items():
        if whole:
            texts = ["\n".join(texts)]
        for text in texts:
            if 0 < len(text.strip()) < _LONGEST_TEXT:
                yield _WrittenLine(text, path, needs_match)


def _is_meant_to_match(line: _WrittenLine, wanted_line: str, matcher: LineMatcher) -> bool:
    if not matcher.matches(line.text):
        return False
    # Some patterns match any line, so one in another file must also look like the one wanted.
    return matcher.files.covers(line.path) or _similarity(line, wanted_line) > 0


def _rank_of_match(line: _WrittenLine, matcher: LineMatcher) -> tuple[bool, bool]:
    return matcher.accepts(line.text), matcher.files.covers(line.path)


def _rank_of_miss(line: _WrittenLine, wanted_line: str) -> tuple[bool, bool, float]:
    is_comment = line.text.lstrip().startswith("#")
    lacks_value = "=" in wanted_line and "=" not in line.text
    return not is_comment, not lacks_value, _similarity(line, wanted_line)


def _keyword(line: str) -> str:
    """Return the name in a line that has only a name and a value, or else ""."""
    found = re.fullmatch(r"\s*([A-Za-z][\w.-]+)(?:\s*=\s*|\s+)\S+\s*(?:#.*)?", line)
    return found[1].lower() if found else ""


def _without_escapes(pattern: str) -> str:
    """Remove escapes such as `\\s`, whose letter would join the next word."""
    return re.sub(r"\\[a-zA-Z]", " ", pattern)


def _similarity(line: _WrittenLine, wanted_line: str) -> float:
    """Return the share of their words that both lines have."""
    wanted = words_in(wanted_line)
    written = words_in(line.text)
    return len(wanted & written) / max(len(wanted | written), 1)


def _diagnose(line: _WrittenLine, finding: Finding, matcher: LineMatcher) -> tuple[Cause, str | None]:
    if not matcher.files.covers(line.path):
        return Cause.WRONG_FILE, _wrong_file_note(line, finding.example, matcher)
    if not matcher.matches(line.text):
        return Cause.PATTERN_MISSED, _missed_pattern_note(line, finding.example, matcher)
    if not matcher.accepts(line.text):
        return finding.cause, _rejected_value_note(line, matcher)
    if finding.cause is Cause.CONFLICT:  # The note on the accepted duplicate says it all.
        return Cause.NO_EFFECT, None
    return Cause.NO_EFFECT, _no_effect_note(line, matcher)


def _wrong_file_note(line: _WrittenLine, example: str | None, matcher: LineMatcher) -> str:
    text = quote(line.text, _LINE_WIDTH)
    note = f"Your fix wrote {text} to {sanitize(line.path)}, which this check does not read."
    if matcher.accepts(line.text):
        return note
    reason = (
        "its value is not accepted"
        if matcher.matches(line.text)
        else why_rejected(line.text, example, matcher)
    )
    return f"{note} The line would not pass there either{f': {reason}' if reason else ''}."


def _missed_pattern_note(line: _WrittenLine, example: str | None, matcher: LineMatcher) -> str:
    note = f"Your fix wrote {quote(line.text, _LINE_WIDTH)}, which misses the pattern"
    reason = why_rejected(line.text, example, matcher)
    return f"{note}: {reason}." if reason else f"{note}."


def _rejected_value_note(line: _WrittenLine, matcher: LineMatcher) -> str:
    for item in matcher.failing.items[:MOST_ITEMS]:
        if masked_text(item).strip() in line.text:
            return "Your fix wrote that line."
    return f"Your fix has {quote(line.text, _LINE_WIDTH)}, whose value is not accepted."


def _no_effect_note(line: _WrittenLine, matcher: LineMatcher) -> str:
    """Explain a fix that has a correct line for the right file, and still fails."""
    text = quote(line.text, _LINE_WIDTH)
    path = sanitize(line.path)
    wrong_items = matcher.failing.items
    if wrong_items and matcher.reads_only_first_match:
        return f"Your fix adds {text}, but the check reads only the first match in a file."
    if wrong_items and _last_wins(line.text, masked_text(wrong_items[0]), matcher):
        return f"Your fix has {text}, but the check reads only the last match in a file, and that is another."
    if _was_collected(line, matcher):
        return f"The scan found your fix's {text} in {path}, and that is right, but not enough."
    if line.needs_match:
        return f"Your fix edits {path} to get {text}, but an edit does nothing if it matches no line."
    return f"Your fix has {text} for {path}, which would pass, but the scan did not find it there."


def _was_collected(line: _WrittenLine, matcher: LineMatcher) -> bool:
    for object_ in objects_of(matcher.failing.siblings):
        for found in map(line_of, object_.items[:_MOST_LINES]):
            if found.path == line.path and found.text.strip() and found.text.strip() in line.text:
                return True
    return False


def _last_wins(right: str, wrong: str, matcher: LineMatcher) -> bool:
    return matcher.accepts(f"{wrong}\n{right}") and not matcher.accepts(f"{right}\n{wrong}")
