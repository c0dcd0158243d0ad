"""Conflicts between rules: what one rule needs is just what would make another fail."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from harness.core.delta import Changed
from harness.core.explanation import Subject
from harness.oval.assumptions import with_assumption, with_tests
from harness.oval.compare import with_items
from harness.oval.failing_tests import as_line_test
from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import line_of
from harness.oval.requirements import Absent, AttributeValue, LineValue, Present, ResourceRequirement
from harness.oval.resources import names_of, property_of, type_of
from harness.oval.tree import ResultTree
from harness.oval.ways import Way
from harness.scap.oval import OvalResult, Test

_MOST_REQUIREMENTS = 50

Disputed = LineValue | Present | Absent | AttributeValue
"""What two rules can disagree on: a line's value, whether a package is installed, and a unit's state."""


def changed_by(way: Way) -> Changed:
    """Return the files in which a way would change a value, and the packages and units that it would."""
    paths, packages, units = [], set[str](), set[str]()
    for requirement in _disputable(way):
        if isinstance(requirement, LineValue):
            paths.append(requirement.line.path)
        elif name := requirement.resource.name:
            (units if isinstance(requirement, AttributeValue) else packages).add(name)
    return Changed(paths, frozenset(packages), frozenset(units))


def find_conflict(ways: Sequence[Way], passing: Sequence[ResultTree]) -> Disputed | None:
    """Return a requirement of the nearest way that a passing rule forbids, if it blocks every way."""
    blocked = []
    for way in ways:
        requirement = next((each for each in _disputable(way) if _would_break(each, passing)), None)
        if requirement is None:
            return None
        blocked.append(requirement)
    return next(iter(blocked), None)


def needed_package(ways: Sequence[Way]) -> str | None:
    """Return a missing package that every way asks for."""
    if not ways:
        return None
    return min(set.intersection(*map(missing_packages, ways)), default=None)


def needs_package(passing: Sequence[ResultTree], package: str) -> bool:
    """Return whether a passing rule would fail without a package. It is the only one that it looks at."""
    for tree in passing:
        tests = [test for test in tree.root.tests() if type_of(test.object).subject is Subject.PACKAGE]
        if len(tests) == 1 and tests[0].items and names_of(tests[0].object) == [package]:
            return with_assumption({tests[0]: False}.get, tree.root, tree.want).result is not tree.root.result
    return False


def missing_packages(way: Way) -> set[str]:
    return {
        each.resource.name for each in _disputable(way) if isinstance(each, Present) and each.resource.name
    }


def want_different_values(one: LineMatcher, other: LineMatcher) -> bool:
    """Return whether two tests read the same line, and neither takes the value that the other wants."""
    if not other.files.covers(one.path or ""):
        return False
    lines = []
    for own, theirs in ((one, other), (other, one)):
        example = own.example()
        if example is None or example.has_placeholder or not _rejects(theirs, example.text):
            return False
        lines.append(example.text)
    return not any(one.accepts(line) and other.accepts(line) for line in _with_both_values(one, *lines))


def _with_both_values(matcher: LineMatcher, first: str, second: str) -> list[str]:
    """Return lines that list both values, since each test may want only one member of a list."""
    end, added = matcher.value_span(first), matcher.value_span(second)
    if end is None or added is None:
        return []
    return [first[: end[1]] + sign + second[slice(*added)] + first[end[1] :] for sign in ", "]


def _disputable(way: Way) -> Iterator[Disputed]:
    for requirement in islice(way, _MOST_REQUIREMENTS):
        match requirement:
            case LineValue():
                yield requirement
            case Present() | Absent() if requirement.resource.subject is Subject.PACKAGE:
                yield requirement
            case AttributeValue(value=str()) if requirement.resource.subject is Subject.UNIT:
                yield requirement


def _would_break(requirement: Disputed, trees: Sequence[ResultTree]) -> bool:
    for tree in trees:
        if isinstance(requirement, AttributeValue):
            after = with_tests(partial(_with_unit_state, requirement), tree.root)
        else:
            tests = tree.root.tests()
            turned = [test for test in tests if _would_turn(test, requirement, tests)]
            after = with_assumption(dict.fromkeys(turned, False).get, tree.root, tree.want)
        if after.result not in (tree.root.result, OvalResult.of(tree.want)):
            return True
    return False


def _with_unit_state(requirement: AttributeValue, test: Test) -> Test:
    """Return the test as it would be if the unit had the state that is required."""
    unit = (requirement.resource.name,)
    found = [item.fields for item in test.items]
    if property_of(test.object) != requirement.attribute or all(each.get("unit") != unit for each in found):
        return test
    state = {"value": (requirement.value or "",)}
    return with_items(test, [{**each, **state} if each.get("unit") == unit else each for each in found])


def _would_turn(test: Test, requirement: LineValue | Present | Absent, siblings: Sequence[Test]) -> bool:
    if isinstance(requirement, ResourceRequirement):
        is_on_package = type_of(test.object).subject is Subject.PACKAGE
        return is_on_package and _is_sole_demand(test, siblings, requirement)
    of_lines = as_line_test(test, siblings) if test.result is OvalResult.TRUE else None
    if of_lines is None or all(line_of(item).path != requirement.line.path for item in of_lines.items):
        return False
    matcher = LineMatcher(of_lines)
    return matcher.accepts(requirement.line.text) and want_different_values(requirement.matcher, matcher)


def _is_sole_demand(test: Test, siblings: Sequence[Test], requirement: ResourceRequirement) -> bool:
    """Return whether the test is the rule's only one, and asks the opposite about the same package.

    A rule that passes because a package is missing, but has settings for it, can pass with the package too.
    """
    is_other_way_round = (test.existence == "none_exist") == isinstance(requirement, Present)
    return len(siblings) == 1 and is_other_way_round and names_of(test.object) == [requirement.resource.name]


def _rejects(matcher: LineMatcher, line: str) -> bool:
    return matcher.matches(line) and not matcher.accepts(line)
