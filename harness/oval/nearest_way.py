"""The questions that a run asks of a failing rule's nearest way to a pass, answered from its requirements."""

from collections.abc import Iterator, Sequence
from itertools import islice

from harness.core.escalation import UnmetSetting
from harness.core.explanation import Subject
from harness.core.fix import Change
from harness.oval.line_matcher import merged_example
from harness.oval.requirements import (
    AttributeValue,
    FileMode,
    LineAbsent,
    LineOnce,
    LinePresent,
    LineRequirement,
    LineUnrecorded,
    LineValue,
    Present,
    Requirement,
    ResourceRequirement,
)
from harness.oval.ways import Way, ways_to_pass
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_MOST_ITEMS_PER_TEST = 10
"""A test may reject a hundred thousand files, and the first few answer these questions."""


def needs_reboot(results: Results, rule: RuleResult) -> bool:
    """Return whether the files are right and only the running state fails the rule."""
    way = _nearest_way(results, rule)
    return way is not None and all(map(way.not_loaded, _requirements(way, per_test=1)))


def needs_package_change(results: Results, rule: RuleResult) -> bool:
    """Return whether a package has to be installed, removed or updated."""
    for requirement in _requirements(_nearest_way(results, rule), per_test=1):
        if isinstance(requirement, ResourceRequirement) and requirement.resource.subject is Subject.PACKAGE:
            return True
    return False


def paths_at_fault(results: Results, rule: RuleResult) -> set[str]:
    """Return the files that have to change."""
    paths = map(_path_of, _requirements(_nearest_way(results, rule)))
    return set(filter(None, paths))


def unmet_settings(
    results: Results, rule: RuleResult, changes: Sequence[Change] = ()
) -> Iterator[UnmetSetting]:
    """Yield the requirements that are about a known file or name. `changes` are what the last fix did."""
    for requirement in _requirements(_nearest_way(results, rule, changes)):
        if not isinstance(requirement, LineRequirement | ResourceRequirement):
            continue
        place = _path_of(requirement)
        if isinstance(requirement, ResourceRequirement):
            place = place or requirement.resource.name
        if place:
            yield UnmetSetting(requirement.failing.test.id, place, _wanted_value(requirement))


def _nearest_way(results: Results, rule: RuleResult, changes: Sequence[Change] = ()) -> Way | None:
    if rule.result.passing:  # The evidence next to `fixed` is from before the fix.
        return None
    return next(iter(ways_to_pass(results, rule, changes)), None)


def _requirements(way: Way | None, per_test: int = _MOST_ITEMS_PER_TEST) -> Iterator[Requirement]:
    if way is None:
        return
    for criterion in way.criteria:
        yield from islice(way.requirements_of(criterion), per_test)


def _path_of(requirement: Requirement) -> str | None:
    match requirement:
        case LineValue(line=line) | LineAbsent(line=line):
            return line.path
        case LineOnce():
            return next((line.path for line in requirement.lines()), None)
        case LinePresent():
            return requirement.path
        case LineRequirement():
            return requirement.matcher.path
        case ResourceRequirement():
            return requirement.resource.path
    return None


def _wanted_value(requirement: Requirement) -> str | None:
    match requirement:
        case LineValue():
            example = merged_example(requirement.matcher, requirement.line)
        case LinePresent() | LineOnce() | LineUnrecorded(forbidden=False):
            example = merged_example(requirement.matcher, None)
        case FileMode():
            return f"{requirement.mode:04o}"
        case AttributeValue() | Present():
            return requirement.value
        case _:
            return None
    if example is None:
        return None
    return example.text
