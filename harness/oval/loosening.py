"""Find a number that a fix has loosened, in the direction of a rule's own comparison.

This serves for the files of programs that we know nothing about. If the profile says "at most 4", then 2 is
stricter than 4, although both pass.
"""

from collections.abc import Iterator

from msgspec import Struct

from harness.oval.compare import is_number
from harness.oval.paths import FoundLine, line_of
from harness.oval.tree import tests_of, trees_of
from harness.oval.variables import profile_variables
from harness.scap.oval import Test
from harness.scap.results import Results

_SIGNS = {"less than": 1, "less than or equal": 1, "greater than": -1, "greater than or equal": -1}
"""1 if a higher number is looser."""


class LoosenedLine(Struct, frozen=True):
    before: FoundLine
    after: FoundLine


def loosened_lines(before: Results, after: Results, rule: str) -> Iterator[LoosenedLine]:
    earlier = {test.id: test for test in tests_of(trees_of(before, before.rules[rule]))}
    bounded = {test: sign for test in tests_of(trees_of(after, after.rules[rule])) if (sign := _sign(test))}
    if len(set(bounded.values())) != 1:  # A range has no strict end.
        return
    for test, sign in bounded.items():
        old, new = (_loosest(each, sign) for each in (earlier.get(test.id), test))
        if old and new and new[0] > old[0]:
            yield LoosenedLine(old[1], new[1])


def _sign(test: Test) -> int | None:
    """Return the direction of a test that holds a line's number against a value of the profile."""
    for state in test.states:
        for entity in state.entities:
            if entity.name == "subexpression" and any(profile_variables(entity.variable)):
                return _SIGNS.get(entity.operation)
    return None


def _loosest(test: Test | None, sign: int) -> tuple[int, FoundLine] | None:
    """Return the loosest line with its number, unless one has 0 or less, which tends to mean "no limit"."""
    lines = []
    for item in test.items if test else ():
        value = item.get("subexpression")
        if not is_number(value) or int(value) <= 0:
            return None
        lines.append((sign * int(value), line_of(item)))
    return max(lines, key=lambda line: line[0], default=None)
