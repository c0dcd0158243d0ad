"""Tell when what one rule needs is just what would make another fail."""

from collections.abc import Sequence
from itertools import islice

from harness.core.delta import Changed
from harness.core.explanation import Subject
from harness.oval.assumptions import assuming
from harness.oval.failing_tests import as_test_of_lines
from harness.oval.items import line_of
from harness.oval.line_matcher import LineMatcher
from harness.oval.requirements import Absent, LineValue, Present, Requirement, ResourceRequirement
from harness.oval.resources import names_of, type_of
from harness.oval.tree import ResultTree
from harness.oval.ways import Way
from harness.scap.oval import OvalResult, Test

_MOST_REQUIREMENTS = 50

Disputed = LineValue | Present | Absent


def at_stake(way: Way) -> Changed:
    """The files in which it would change a value, and the packages that would come or go."""
    paths, packages = [], []
    for requirement in filter(None, map(_disputable, islice(way, _MOST_REQUIREMENTS))):
        if isinstance(requirement, LineValue):
            paths.append(requirement.line.path)
        elif requirement.resource.name:
            packages.append(requirement.resource.name)
    return Changed(paths, frozenset(packages))


def disputed(ways: Sequence[Way], passing: Sequence[ResultTree]) -> Disputed | None:
    """A requirement of the nearest way that a passing rule forbids, if it bars every other way too."""
    barred = []
    for way in ways:
        candidates = filter(None, map(_disputable, islice(way, _MOST_REQUIREMENTS)))
        requirement = next((each for each in candidates if _would_break(each, passing)), None)
        if requirement is None:
            return None
        barred.append(requirement)
    return barred[0] if barred else None


def needed_package(ways: Sequence[Way]) -> str | None:
    """A missing package that every way asks for."""
    if not ways:
        return None
    return min(set.intersection(*map(missing_packages, ways)), default=None)


def missing_packages(way: Way) -> set[str]:
    disputable = map(_disputable, islice(way, _MOST_REQUIREMENTS))
    return {each.resource.name for each in disputable if isinstance(each, Present) and each.resource.name}


def want_other_values(one: LineMatcher, other: LineMatcher) -> bool:
    """Whether two tests read the same line, and neither takes the value that the other wants."""
    if not other.files.covers(one.path or ""):
        return False
    lines = []
    for own, theirs in ((one, other), (other, one)):
        example = own.example()
        if example is None or example.has_stand_in or not _rejects(theirs, example.text):
            return False
        lines.append(example.text)
    return not any(one.accepts(line) and other.accepts(line) for line in _with_both_values(one, *lines))


def _with_both_values(matcher: LineMatcher, first: str, second: str) -> list[str]:
    """Each test may want only one member of a list."""
    end, added = matcher.value_span(first), matcher.value_span(second)
    if end is None or added is None:
        return []
    return [first[: end[1]] + sign + second[slice(*added)] + first[end[1] :] for sign in ", "]


def _disputable(requirement: Requirement) -> Disputed | None:
    if isinstance(requirement, LineValue):
        return requirement
    if isinstance(requirement, Present | Absent) and requirement.resource.subject is Subject.PACKAGE:
        return requirement
    return None


def _would_break(requirement: Disputed, trees: Sequence[ResultTree]) -> bool:
    for tree in trees:
        tests = tree.root.tests()
        turned = [test for test in tests if _would_turn(test, requirement, tests)]
        after = assuming(dict.fromkeys(turned, False).get, tree.root, tree.want)
        if turned and after.result is not OvalResult.of(tree.want):
            return True
    return False


def _would_turn(test: Test, requirement: Disputed, siblings: Sequence[Test]) -> bool:
    if isinstance(requirement, ResourceRequirement):
        is_on_package = type_of(test.object).subject is Subject.PACKAGE
        return is_on_package and _is_sole_demand(test, siblings, requirement)
    of_lines = as_test_of_lines(test, siblings) if test.result is OvalResult.TRUE else None
    if of_lines is None or all(line_of(item).path != requirement.line.path for item in of_lines.items):
        return False
    matcher = LineMatcher(of_lines)
    return matcher.accepts(requirement.line.text) and want_other_values(requirement.matcher, matcher)


def _is_sole_demand(test: Test, siblings: Sequence[Test], requirement: ResourceRequirement) -> bool:
    """A rule that passes for want of a package, but has settings for it, can pass with the package too."""
    is_other_way_round = (test.existence == "none_exist") == isinstance(requirement, Present)
    return len(siblings) == 1 and is_other_way_round and names_of(test.object) == [requirement.resource.name]


def _rejects(matcher: LineMatcher, line: str) -> bool:
    return matcher.matches(line) and not matcher.accepts(line)
