"""The requirements of a failing test on anything but lines."""

from collections.abc import Iterator, Sequence

from harness.core.explanation import Subject
from harness.oval import ssg_conventions
from harness.oval.failing_tests import FailingTest, Problem
from harness.oval.line_matcher import pattern_of
from harness.oval.modes import ModeBits, is_mode_bit, mode_of
from harness.oval.requirements import (
    Absent,
    AttributeValue,
    ComputedValue,
    FileGroup,
    FileMode,
    FileOwner,
    NoRepeats,
    OnlyOne,
    Present,
    Quantity,
    ResourceRequirement,
    ResourceUnrecorded,
    Scannable,
    UnitEnabled,
)
from harness.oval.resources import Resource, property_of, resource_of, type_of
from harness.oval.tree import objects_of
from harness.oval.variables import field_of, functions_of, made_unique, queries_of, sources_of, values_of
from harness.scap.oval import Entity, Object, OvalItem, Variable

_OWNERSHIP: dict[str, type[AttributeValue]] = {"user_id": FileOwner, "group_id": FileGroup}


def resource_requirements(failing: FailingTest) -> Iterator[ResourceRequirement]:
    """At least one."""
    if failing.problem is Problem.FORBIDDEN_ITEM:
        for item in failing.offenders():
            yield Absent(failing, resource_of(failing.object, item))
    elif failing.problem is Problem.WRONG_ITEM:
        for item in failing.offenders():
            yield _of_wrong_item(failing, item)
    else:
        yield _of_object(failing)


def computed_value(failing: FailingTest) -> ComputedValue:
    """The requirement of a test on a variable that could not be traced to single items."""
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
    """A check for repeats counts some values, and then counts them again without repeats."""
    by_value: dict[str, list[OvalItem]] = {}
    for source in sources:
        for item in source.items:
            for value in made_unique(variables, item):
                by_value.setdefault(value, []).append(item)
    return {value: items for value, items in by_value.items() if len(items) > 1}


def _of_object(failing: FailingTest) -> ResourceRequirement:
    """Where no one item is to blame."""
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


def _of_wrong_item(failing: FailingTest, item: OvalItem) -> ResourceRequirement:
    unmet = tuple(failing.expected.unmet_by(item.fields))
    if ssg_conventions.asks_for_enabled_unit(failing.object) and not failing.expected.negated:
        unit = Resource(Subject.UNIT, name=_first_value(unmet[0]))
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
    """The attribute that the first of the entities is about, and a value for it."""
    if not entities:
        return None, None
    attribute = property_of(failing.object) or entities[0].name
    return attribute, failing.expected.value_for(entities[0])


def _first_value(entity: Entity) -> str:
    for value in values_of(entity):
        return value
    return ""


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
