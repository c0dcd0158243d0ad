"""What a failing test asks of the host. Each class is named for the state that the host must be in.

A test that rejects several items gives one requirement for each. All but `SystemFact` hold their `failing`
test, which has the OVAL ids and all that is `expected` of an item. Use them with `match`:

    for requirement in ways_to_pass(results, rule)[0]:
        match requirement:
            case LineValue(line=line): ...
            case FileMode(resource=Resource(path=path), mode=mode): ...
            case Present(resource=Resource(subject=Subject.PACKAGE, name=name)): ...
"""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto

from msgspec import Struct

from harness.core.explanation import Subject
from harness.oval import ssg_conventions
from harness.oval.failing_tests import FailingTest, Problem, skipped_matches
from harness.oval.line_matcher import LineMatcher, pattern_of
from harness.oval.paths import KERNEL_FOLDERS, Files, FoundLine, line_of
from harness.oval.resources import ModeBits, Resource, is_mode_bit, mode_of, property_of, resource_of, type_of
from harness.oval.tree import objects_of
from harness.oval.variables import (
    field_of,
    functions_of,
    queries_of,
    sources_of,
    unique_values_from,
    values_of,
)
from harness.scap.oval import Definition, Entity, Object, OvalItem, Test, Variable

_MOST_DUPLICATES_TRIED = 25  # Of each test. They are tried for every wrong line.


class LineRequirement(Struct, frozen=True, eq=False):
    """A requirement on the lines of a text file. Its `matcher` tells whether a given line would pass."""

    matcher: LineMatcher

    @property
    def failing(self) -> FailingTest:
        return self.matcher.failing

    @property
    def pattern(self) -> str:
        return self.matcher.pattern

    @property
    def files(self) -> Files:
        """All the files that the test reads."""
        return self.matcher.files


class LinePresent(LineRequirement, frozen=True):
    """One of the files must have a line that matches. The results do not tell whether they exist."""

    other_files: Files
    """Where other tests of the rule look for the same pattern."""

    @property
    def is_in_kernel_file(self) -> bool:
        return (self.matcher.path or "").startswith(KERNEL_FOLDERS)

    @property
    def path(self) -> str | None:
        """A file to write the line to."""
        if self.is_in_kernel_file:
            return None
        return self.matcher.path


class LineValue(LineRequirement, frozen=True):
    """This line must have another value."""

    line: FoundLine
    accepted_duplicate: FoundLine | None
    """Another line that sets the same key correctly. That is not enough: every matching line must."""


class LineAbsent(LineRequirement, frozen=True):
    """This line must be removed."""

    line: FoundLine


class LineOnce(LineRequirement, frozen=True):
    """Several lines match, and only one may."""

    def lines(self) -> Iterator[FoundLine]:
        for item in self.failing.offenders():
            yield line_of(item)

    @property
    def omits_first_line(self) -> bool:
        """Whether the test skips the first match, so that the results lack the line that may stay."""
        return skipped_matches(self.failing.object) > 0


class LineUnrecorded(LineRequirement, frozen=True):
    """The results leave out the lines, so all that is known is what the content asks for."""

    forbidden: bool
    """No line may match. Otherwise one must."""


class ResourceRequirement(Struct, frozen=True, eq=False):
    """A requirement on a whole file, package, unit, sysctl, mount or account, as `resource.subject` says."""

    failing: FailingTest
    resource: Resource


class Present(ResourceRequirement, frozen=True):
    """The resource must exist: a package must be installed, a folder must be a separate mount."""

    entities: tuple[Entity, ...]
    """The comparisons that it must also satisfy."""
    attribute: str | None
    value: str | None
    """A value of `attribute` that is verified to pass."""
    may_exist: bool
    """A filter hides what it drops, so only a search without filters proves that nothing is there."""


class Absent(ResourceRequirement, frozen=True):
    """The resource must be removed."""


class OnlyOne(ResourceRequirement, frozen=True):
    """There must be only one such resource, and there are several."""

    entities: tuple[Entity, ...]
    found: int


class AttributeValue(ResourceRequirement, frozen=True):
    """An attribute must have another value: a sysctl's, a mount's options, a unit's `ActiveState`."""

    entities: tuple[Entity, ...]
    """The comparisons that it fails. The next three fields are about the first of them."""
    attribute: str | None
    value: str | None
    """A value that is verified to pass."""
    found: tuple[str, ...]


class FileOwner(AttributeValue, frozen=True):
    """The file must belong to the uid in `value`."""


class FileGroup(AttributeValue, frozen=True):
    """The file must belong to the gid in `value`."""


class FileMode(ResourceRequirement, frozen=True):
    """The file must have another mode."""

    bits: ModeBits
    found: int

    @property
    def mode(self) -> int:
        """An accepted mode that is safe to recommend."""
        item = self.resource.item
        return self.bits.example(self.found, is_folder=item is not None and item.get("type") == "directory")


class UnitEnabled(ResourceRequirement, frozen=True):
    """The unit must be enabled."""

    target: str | None
    """The target that must pull it in."""


class Scannable(ResourceRequirement, frozen=True):
    """The scanner must be able to test the resource, and was not.

    Nothing is known to be wrong with the host.
    """


class ResourceUnrecorded(ResourceRequirement, frozen=True):
    """The results leave out what was found, so all that is known is what the content asks for."""

    entities: tuple[Entity, ...]


class Quantity(Enum):
    COUNT = auto()
    MODIFICATION_TIME = auto()
    OTHER = auto()


class ComputedValue(Struct, frozen=True, eq=False):
    """A value that the check computes, such as a count, must change, and no single item is at fault."""

    failing: FailingTest
    quantity: Quantity
    sources: tuple[Object, ...]
    """The objects that either side of the comparison is computed from, with their items."""
    pattern: str | None
    """The pattern of the lines that it is computed from."""

    def found(self) -> Iterator[str]:
        for item in self.failing.offenders():
            yield from item.fields.get("value", ())


class NoRepeats(ComputedValue, frozen=True):
    """No two items may share a value, such as a uid."""

    shared: Mapping[str, Sequence[OvalItem]]


class SystemFact(Struct, frozen=True, eq=False):
    """A definition must be `wanted` that no fix should change: the system, or a choice of the profile."""

    definition: Definition
    wanted: bool


Requirement = LineRequirement | ResourceRequirement | ComputedValue | SystemFact

_OWNERSHIP: dict[str, type[AttributeValue]] = {"user_id": FileOwner, "group_id": FileGroup}


def requirements_of(failing: FailingTest) -> Iterator[Requirement]:
    """Return what a failing test asks of the host. There is at least one requirement."""
    if failing.object.kind == "variable":
        return iter([_computed_value(failing)])
    if failing.problem is Problem.UNTESTED or pattern_of(failing.object) is None:
        return _resource_requirements(failing)
    return _line_requirements(failing)


def _line_requirements(failing: FailingTest) -> Iterator[LineRequirement]:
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
            yield LineValue(matcher, line, _find_accepted_duplicate(line, lines, failing))


def _has_text(failing: FailingTest) -> bool:
    """Return whether the results include the text of the lines, if there are any."""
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
        lines += [line_of(item) for item in items[:_MOST_DUPLICATES_TRIED]]
    return lines


def _find_accepted_duplicate(
    wrong: FoundLine, lines: Sequence[FoundLine], failing: FailingTest
) -> FoundLine | None:
    """Return an accepted line that sets the same key."""
    key = wrong.key
    if not key:
        return None
    for line in lines:
        if line.key == key and failing.accepts(line.item):
            return line
    return None


def _resource_requirements(failing: FailingTest) -> Iterator[ResourceRequirement]:
    if failing.problem is Problem.FORBIDDEN_ITEM:
        for item in failing.offenders():
            yield Absent(failing, resource_of(failing.object, item))
    elif failing.problem is Problem.WRONG_ITEM:
        for item in failing.offenders():
            yield _item_requirement(failing, item)
    else:
        yield _object_requirement(failing)


def _computed_value(failing: FailingTest) -> ComputedValue:
    """Return the requirement of a test on a variable that could not be traced to single items."""
    variables = [entity.variable for entity in failing.object.entities.values() if entity.variable]
    sources = []
    for object_ in objects_of([failing.test]):
        is_set = not object_.id  # Its members are among them too.
        if object_.kind != "variable" and not is_set:
            sources.append(object_)
    compared = [entity.variable for entity in failing.expected.entities if entity.variable]
    if shared := _shared_values([*variables, *compared], sources):
        return NoRepeats(failing, Quantity.COUNT, tuple(sources), _first_pattern(variables), shared)
    return ComputedValue(failing, _quantity(variables), tuple(sources), _first_pattern(variables))


def _shared_values(variables: Sequence[Variable], sources: Sequence[Object]) -> dict[str, list[OvalItem]]:
    """Return the values that several items share, if the check counts with and without `unique`."""
    by_value: dict[str, list[OvalItem]] = {}
    for source in sources:
        for item in source.items:
            for value in unique_values_from(variables, item):
                by_value.setdefault(value, []).append(item)
    return {value: items for value, items in by_value.items() if len(items) > 1}


def _object_requirement(failing: FailingTest) -> ResourceRequirement:
    """Return the requirement of a test in which no single item is at fault."""
    resource = resource_of(failing.object)
    if failing.problem is Problem.UNTESTED:
        return Scannable(failing, resource)
    entities = _entities_besides_name(failing)
    if failing.problem is Problem.UNRECORDED:
        return ResourceUnrecorded(failing, resource, entities)
    if failing.problem is Problem.TOO_MANY_ITEMS:
        return OnlyOne(failing, resource, entities, found=len(failing.items))
    attribute, value = _first_setting(failing, entities)
    is_filtered = any(object_.filters for object_ in (failing.object, *queries_of(failing.object)))
    return Present(failing, resource, entities, attribute, value, may_exist=is_filtered)


def _entities_besides_name(failing: FailingTest) -> tuple[Entity, ...]:
    if failing.variable:  # They are about what is worked out from the item, and say nothing of the item.
        return ()
    name_field = type_of(failing.object).name_field
    return tuple(entity for entity in failing.expected.entities if entity.name != name_field)


def _item_requirement(failing: FailingTest, item: OvalItem) -> ResourceRequirement:
    unmet = tuple(failing.expected.unmet_by(item.fields))
    if ssg_conventions.asks_for_enabled_unit(failing.object) and not failing.expected.negated:
        unit = Resource(Subject.UNIT, name=next(iter(values_of(unmet[0])), ""))
        return UnitEnabled(failing, unit, target=item.get("unit") or None)
    resource = resource_of(failing.object, item)
    if item.fields and any(is_mode_bit(entity) for entity in unmet):
        return FileMode(failing, resource, ModeBits.of(failing.expected), found=mode_of(item))
    if not unmet:  # The results lack the states.
        return AttributeValue(failing, resource, entities=(), attribute=None, value=None, found=())
    field = unmet[0].name
    requirement_class = AttributeValue
    if failing.object.kind == "file":
        requirement_class = _OWNERSHIP.get(field, AttributeValue)
    attribute, value = _first_setting(failing, unmet)
    return requirement_class(failing, resource, unmet, attribute, value, found=item.fields.get(field, ()))


def _first_setting(failing: FailingTest, entities: Sequence[Entity]) -> tuple[str | None, str | None]:
    """Return the attribute that the first entity is about, and an accepted value for it."""
    if not entities:
        return None, None
    attribute = property_of(failing.object) or entities[0].name
    return attribute, failing.expected.value_for(entities[0])


def _quantity(variables: Sequence[Variable]) -> Quantity:
    if "count" in functions_of(*variables):
        return Quantity.COUNT
    if any(field_of(variable) == "m_time" for variable in variables):
        return Quantity.MODIFICATION_TIME
    return Quantity.OTHER


def _first_pattern(variables: Sequence[Variable]) -> str | None:
    for variable in variables:
        if sources := sources_of(variable):
            return pattern_of(sources[0])
    return None
