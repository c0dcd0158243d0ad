"""The requirements of a failing text test."""

from collections.abc import Iterator, Sequence

from harness.oval.failing_tests import FailingTest, Problem
from harness.oval.items import FoundLine, line_of
from harness.oval.line_matcher import LineMatcher, pattern_of
from harness.oval.paths import Files
from harness.oval.requirements import (
    LineAbsent,
    LineOnce,
    LinePresent,
    LineRequirement,
    LineUnrecorded,
    LineValue,
)
from harness.scap.oval import Test

_MOST_RIVALS_TRIED = 25  # Of each test. They are tried for every wrong line.


def line_requirements(failing: FailingTest) -> Iterator[LineRequirement]:
    """At least one."""
    matcher = LineMatcher(failing)
    same_pattern = [test for test in failing.siblings if pattern_of(test.object) == matcher.pattern]
    if not _has_text(failing):
        yield LineUnrecorded(matcher, forbidden=_forbids_lines(failing))
    elif failing.problem is Problem.NO_ITEM:
        yield LinePresent(matcher, _other_files(matcher.files, same_pattern))
    elif failing.problem is Problem.TOO_MANY_ITEMS:
        yield LineOnce(matcher)
    elif failing.problem is Problem.FORBIDDEN_ITEM:
        for item in failing.offenders():
            yield LineAbsent(matcher, line_of(item))
    else:
        lines = _first_lines(same_pattern)
        for item in failing.offenders():
            line = line_of(item)
            yield LineValue(matcher, line, _rival(line, lines, failing))


def _has_text(failing: FailingTest) -> bool:
    """Whether the results hold the text of the lines, if there are any."""
    if failing.problem is Problem.UNRECORDED:
        return False
    return not failing.items or bool(failing.items[0].fields.get("text"))


def _forbids_lines(failing: FailingTest) -> bool:
    if failing.problem is Problem.FORBIDDEN_ITEM:
        return True
    return failing.expected.negated and not failing.expected.states


def _other_files(own: Files, tests: Sequence[Test]) -> Files:
    read = Files.of(*[test.object for test in tests])
    known = set(own.locations)
    return Files(tuple(location for location in read.locations if location not in known))


def _first_lines(tests: Sequence[Test]) -> list[FoundLine]:
    lines = []
    for test in tests:
        # Where a test's result lists no items, those that its object collected serve as well.
        items = test.items or test.object.items
        lines += [line_of(item) for item in items[:_MOST_RIVALS_TRIED]]
    return lines


def _rival(wrong: FoundLine, lines: Sequence[FoundLine], failing: FailingTest) -> FoundLine | None:
    """An accepted line that sets the same key."""
    key = wrong.key
    if not key:
        return None
    for line in lines:
        if line.key == key and failing.accepts(line.item):
            return line
    return None
