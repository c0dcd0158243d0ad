"""One example for all the tests that each judge a part of the same line, as of `MaxStartups 10:30:60`."""

import re

from harness.oval.failing_tests import as_test_of_lines
from harness.oval.items import FoundLine
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import STAND_IN, Sample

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


def _on_other_parts(matcher: LineMatcher, line: str) -> list[LineMatcher]:
    siblings = matcher.failing.siblings
    own = matcher.value_span(line)
    others = []
    for test in siblings[:_MOST_SIBLINGS]:
        of_lines = as_test_of_lines(test, siblings) if test.states else None
        other = LineMatcher(of_lines) if of_lines else None
        if other and other.value_span(line) not in (None, own) and other.files.covers(matcher.path or ""):
            others.append(other)
    return others
