"""Compare the lines that a fix wrote with those that a check wants. Results hold no trace of a near miss."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct

from harness.core.explanation import Cause, Finding
from harness.core.fix import CONTENT_ACTIONS, Action, Change
from harness.core.text import words_in
from harness.explain.masking import masked_text
from harness.explain.paragraph import MOST_ITEMS, Paragraph
from harness.explain.respellings import fits_once_respelt, why_missed
from harness.explain.words import quote, visible
from harness.oval import ssg_conventions
from harness.oval.failing_tests import Problem
from harness.oval.items import line_of
from harness.oval.line_matcher import LineMatcher, flagged_pattern, pattern_of
from harness.oval.paths import Files
from harness.oval.patterns.matching import matches
from harness.oval.tree import objects_of
from harness.scap.oval import OvalResult, Test

_MOST_LINES = 500
_LONGEST_TEXT = 4000
_LINE_WIDTH = 140
_KEY_WORDS_PER_MISS = 5  # A line may lack one word in five of the key, and still have that key.
_LEAST_LIKENESS_ELSEWHERE = 0.5  # For a line in a file that the test does not read.


class _WrittenLine(Struct, frozen=True):
    text: str
    path: str
    needs_match: bool
    """It comes from an edit of a line that may not be there."""


class NearMisses:
    """`tests` are all those of the rule, and `unmet` those that the fix still has to satisfy."""

    def __init__(
        self, changes: Sequence[Change], tests: Sequence[Test], unmet: Sequence[Test], rule_name: str
    ) -> None:
        self._changes = changes
        self._unmet = unmet
        self._rule_name = rule_name
        self._passing = [test for test in tests if test.result is OvalResult.TRUE and test.items]

    def add_to(self, paragraph: Paragraph, matcher: LineMatcher) -> Paragraph:
        """Say what became of the line that the fix meant for this test."""
        problem = matcher.failing.problem
        if problem not in (Problem.NO_ITEM, Problem.WRONG_ITEM):
            return paragraph
        written = self._nearest(paragraph.finding.example or _literal(matcher.pattern), matcher)
        if written is None:
            return paragraph
        cause, note = _what_became_of(written, paragraph.finding, matcher)
        if problem is Problem.WRONG_ITEM:  # That line has to be mended, whatever else was done.
            cause = paragraph.finding.cause
        return paragraph.with_finding(cause=cause, fix_path=written.path, fix_line=written.text).noting(note)

    def _nearest(self, model: str, matcher: LineMatcher) -> _WrittenLine | None:
        """`model` is what the wanted line looks like."""
        lines = list(islice(_written_lines(self._changes, whole="\n" in model), _MOST_LINES))
        matching = [line for line in lines if _is_meant_to_match(line, model, matcher)]
        if matching:
            return max(matching, key=lambda line: _rank_of_match(line, matcher))
        near = []
        for line in lines:
            if self._serves_another_test(line) or not self._is_near(line, model, matcher):
                continue
            if not self._is_nearer_another_test(line, matcher):
                near.append(line)
        return max(near, key=lambda line: _rank_of_miss(line, model), default=None)

    def _serves_another_test(self, line: _WrittenLine) -> bool:
        """A line that satisfies another test of the check was meant for that one."""
        return any(matches(flagged_pattern(test.object), f"{line.text}\n") for test in self._passing)

    def _is_nearer_another_test(self, line: _WrittenLine, matcher: LineMatcher) -> bool:
        """Whether the line is more like another that the check misses in the same file."""
        own = _likeness(line, _literal(matcher.pattern))
        for test in self._unmet:
            other = _likeness(line, _literal(pattern_of(test.object) or ""))
            if other > own and Files.of(test.object).covers(line.path):
                return True
        return False

    def _is_near(self, line: _WrittenLine, model: str, matcher: LineMatcher) -> bool:
        """Whether the line is about the same setting: it has the key, or it fits once it is respelt."""
        key = self._key_words(model, matcher.pattern)
        missing = key - words_in(line.text)
        has_key = bool(key) and len(missing) <= len(key) // _KEY_WORDS_PER_MISS
        if not matcher.files.covers(line.path):
            return has_key and _likeness(line, model) >= _LEAST_LIKENESS_ELSEWHERE
        return has_key or fits_once_respelt(line.text, model, matcher.accepts)

    def _key_words(self, model: str, pattern: str) -> set[str]:
        """The words by which the wanted line is known: those of the rule's name, or else its longest."""
        if words := ssg_conventions.distinguishing_words(self._rule_name, model):
            return words
        spelled_out = [word for word in words_in(model) if word in pattern.lower()]
        if not spelled_out:
            return set()
        return {max(spelled_out, key=lambda word: (len(word), word))}


def _written_lines(changes: Sequence[Change], *, whole: bool) -> Iterator[_WrittenLine]:
    """Each line that the fix writes. With `whole`, for a pattern that spans lines, all that a file gets."""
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


def _is_meant_to_match(line: _WrittenLine, model: str, matcher: LineMatcher) -> bool:
    if not matcher.matches(line.text):
        return False
    # Some patterns match any line, so one in another file must also look like the one wanted.
    return matcher.files.covers(line.path) or _likeness(line, model) > 0


def _rank_of_match(line: _WrittenLine, matcher: LineMatcher) -> tuple[bool, bool]:
    return matcher.accepts(line.text), matcher.files.covers(line.path)


def _rank_of_miss(line: _WrittenLine, model: str) -> tuple[bool, bool, float]:
    is_comment = line.text.lstrip().startswith("#")
    lacks_value = "=" in model and "=" not in line.text
    return not is_comment, not lacks_value, _likeness(line, model)


def _literal(pattern: str) -> str:
    """Without escapes such as `\\s`, whose letter would join the next word."""
    return re.sub(r"\\[a-zA-Z]", " ", pattern)


def _likeness(line: _WrittenLine, model: str) -> float:
    """The share of their words that both have."""
    wanted = words_in(model)
    written = words_in(line.text)
    return len(wanted & written) / max(len(wanted | written), 1)


def _what_became_of(line: _WrittenLine, finding: Finding, matcher: LineMatcher) -> tuple[Cause, str | None]:
    if not matcher.files.covers(line.path):
        return Cause.WRONG_FILE, _on_wrong_file(line, matcher)
    if not matcher.matches(line.text):
        return Cause.PATTERN_MISSED, _on_missed_pattern(line, finding.example, matcher)
    if not matcher.accepts(line.text):
        return finding.cause, _on_rejected_value(line, matcher)
    if finding.cause is Cause.CONFLICT:  # The note on the rival line says it all.
        return Cause.NO_EFFECT, None
    return Cause.NO_EFFECT, _on_unseen_line(line, matcher)


def _on_wrong_file(line: _WrittenLine, matcher: LineMatcher) -> str:
    text = quote(line.text, _LINE_WIDTH)
    note = f"Your fix wrote {text} to {visible(line.path)}, which this check does not read."
    if matcher.accepts(line.text):
        return note
    return f"{note} The line would not pass there either."


def _on_missed_pattern(line: _WrittenLine, example: str | None, matcher: LineMatcher) -> str:
    note = f"Your fix wrote {quote(line.text, _LINE_WIDTH)}, which misses the pattern"
    # A change that also gets the value right is the truer reason.
    for fits in (matcher.accepts, matcher.matches):
        if reason := why_missed(line.text, example, fits):
            return f"{note}: {reason}."
    return f"{note}."


def _on_rejected_value(line: _WrittenLine, matcher: LineMatcher) -> str:
    for item in matcher.failing.items[:MOST_ITEMS]:
        if masked_text(item).strip() in line.text:
            return "Your fix wrote that line."
    return f"Your fix has {quote(line.text, _LINE_WIDTH)}, whose value is not accepted."


def _on_unseen_line(line: _WrittenLine, matcher: LineMatcher) -> str:
    """The fix spells out a line that would pass, for a file that is read."""
    text = quote(line.text, _LINE_WIDTH)
    path = visible(line.path)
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
