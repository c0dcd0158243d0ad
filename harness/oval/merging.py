"""One example for all the tests that each judge a part of the same line, as of `MaxStartups 10:30:60`."""

import re
from collections.abc import Iterator

from harness.oval.failing_tests import as_test_of_lines
from harness.oval.items import FoundLine
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import STAND_IN, Sample
from harness.scap.oval import OvalResult

_MOST_SIBLINGS = 40
_MAY_STAND_IN = re.compile(rf"\d+|{STAND_IN}", re.IGNORECASE)


def merged_example(matcher: LineMatcher, found: FoundLine | None = None) -> Sample | None:
    example = matcher.example(found)
    if example is None:
        return None
    others = _on_other_parts(matcher, example.text)
    if not others:
        return example

    line = example.text
    for other in others:
        # A stand-in may pass by chance, and is still not what the profile asks for.
        if example.has_stand_in or not other.accepts(line):
            mended = other.with_right_value(line)
            line = mended if mended and matcher.accepts(mended) else line
    judged = {each.value_span(line) for each in (matcher, *others) if each.accepts(line)}
    is_open = example.has_stand_in and any(part.span() not in judged for part in _MAY_STAND_IN.finditer(line))
    return Sample(line, is_open, example.form if is_open else None)


def part_judged(matcher: LineMatcher, line: str) -> int | None:
    """Which of the line's values the test is about, from 1. None unless other tests judge others."""
    own = matcher.value_span(line)
    others = set(filter(None, (other.value_span(line) for other in _on_other_parts(matcher, line))))
    return 1 + sum(span < own for span in others) if own and others else None


def unmet_on_same_file(matcher: LineMatcher) -> Iterator[LineMatcher]:
    """The other tests that miss a line there."""
    for other in _on_same_file(matcher):
        test = other.failing.test
        if (
            test.result is OvalResult.FALSE
            and test.existence != "none_exist"
            and test is not matcher.failing.test
        ):
            yield other


def _on_other_parts(matcher: LineMatcher, line: str) -> list[LineMatcher]:
    own = matcher.value_span(line)
    judging = [other for other in _on_same_file(matcher) if other.failing.test.states]
    return [other for other in judging if other.value_span(line) not in (None, own)]


def _on_same_file(matcher: LineMatcher) -> Iterator[LineMatcher]:
    siblings = matcher.failing.siblings
    for test in siblings[:_MOST_SIBLINGS]:
        of_lines = as_test_of_lines(test, siblings)
        if of_lines and (other := LineMatcher(of_lines)).files.covers(matcher.path or ""):
            yield other
