"""Follow OVAL variables and sets back to their sources, and compute the values that results leave out."""

import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, product

from harness.oval.patterns import compiled
from harness.scap.oval import Component, Entity, Object, OvalItem, State, Variable

logger = logging.getLogger(__name__)

_MOST_VALUES = 10_000  # `concat` and `arithmetic` give the cross product of their arguments.

_Dependency = Object | State | Variable | Component


class _NotComputable(Exception):
    """OVAL makes the variable an error for these values, or the function is one that is not known here."""


def values_of(entity: Entity) -> tuple[str, ...]:
    """Return the values that an entity compares with, or none if its variable is empty."""
    if entity.variable:
        return _recorded_or_computed(entity.variable)
    return (entity.text,)


def apply_function(
    function: str, attributes: Mapping[str, str], arguments: Sequence[Sequence[str]]
) -> tuple[str, ...]:
    """Return the values of an OVAL function, or none at all if it fails on any of its arguments."""
    try:
        return tuple(islice(_function_values(function, attributes, arguments), _MOST_VALUES))
    except _NotComputable as reason:
        logger.debug("cannot compute the OVAL function %r: %s", function, reason)
        return ()


def computed_from(variable: Variable, item: OvalItem) -> tuple[str, ...]:
    """Return the values that a variable would have if `item` were the only item on the host."""
    if variable.component:
        return _compute(variable.component, item)
    return variable.values


def referenced_objects(*starts: _Dependency) -> list[Object]:
    """Return every object that these depend on, through sets, filters and variables, themselves included."""
    return [part for part in _transitive_dependencies(*starts) if isinstance(part, Object)]


def undecodable_files(start: Object) -> list[str]:
    """Return the files that the scanner could not search for an object, as they are not valid UTF-8."""
    return list(dict.fromkeys(path for each in referenced_objects(start) for path in each.undecodable_files))


def referenced_variables(*starts: _Dependency | None) -> list[Variable]:
    return [part for part in _transitive_dependencies(*starts) if isinstance(part, Variable)]


def profile_variables(variable: Variable | None) -> list[Variable]:
    """Return the external variables, which the profile sets, that go into a variable."""
    return [part for part in referenced_variables(variable) if part.external]


def functions_of(*variables: Variable | None) -> set[str]:
    return {part.function for part in _transitive_dependencies(*variables) if isinstance(part, Component)}


def unique_values_from(variables: Sequence[Variable], item: OvalItem) -> tuple[str, ...]:
    """Return what an item contributes to the function `unique`, if one of the variables uses that."""
    for part in _transitive_dependencies(*variables):
        if isinstance(part, Component) and part.function == "unique":
            return _compute(part, item)
    return ()


def field_of(variable: Variable | None) -> str | None:
    """Return the name of the item field that a variable copies unchanged."""
    if variable is None or variable.component is None:
        return None
    return variable.component.attributes.get("item_field")


def sources_of(variable: Variable | None) -> list[Object]:
    """Return the objects whose items make up a variable, without those that only tell them where to look."""
    if variable is None:
        return []
    queue: list[_Dependency] = [variable]
    sources = []
    for part in queue:
        if isinstance(part, Object) and part.kind != "variable":
            sources.append(part)
            continue
        for dependency in _dependencies(part):
            if dependency and dependency not in queue:
                queue.append(dependency)
    return sources


def queries_of(object_: Object) -> list[Object]:
    """Return the plain objects that a set takes its items from, without those that a complement removes."""
    if not object_.members:
        return [object_]
    members = object_.members
    if object_.set_operator == "COMPLEMENT":
        members = members[:1]
    queries = []
    for member in members:
        queries += queries_of(member)
    return list(dict.fromkeys(queries))


def share_a_query(first: Object, second: Object) -> bool:
    """Return whether both look for the same thing in the same place, though perhaps under another id."""
    ours = {_identity(query) for query in queries_of(first)}
    return any(_identity(query) in ours for query in queries_of(second))


def _function_values(
    function: str, attributes: Mapping[str, str], arguments: Sequence[Sequence[str]]
) -> Iterator[str]:
    values = list(chain.from_iterable(arguments))
    match function:
        case "concat":
            for pieces in product(*arguments):
                yield "".join(pieces)
        case "arithmetic":
            for operands in product(*arguments):
                yield _arithmetic(_attribute(attributes, "arithmetic_operation"), operands)
        case "split":
            for value in values:
                yield from _split(value, _attribute(attributes, "delimiter"))
        case "unique":
            yield from dict.fromkeys(values)
        case "count":
            yield str(len(values))
        case _:
            for value in values:
                yield _apply_to_value(function, attributes, value)


def _apply_to_value(function: str, attributes: Mapping[str, str], value: str) -> str:
    match function:
        case "substring":
            start = _integer(_attribute(attributes, "substring_start"))
            length = _integer(_attribute(attributes, "substring_length"))
            return _substring(value, start, length)
        case "regex_capture":
            return _capture(value, _attribute(attributes, "pattern"))
        case "begin":
            prefix = _attribute(attributes, "character")
            return prefix + value.removeprefix(prefix)
        case "end":
            suffix = _attribute(attributes, "character")
            return value.removesuffix(suffix) + suffix
        case "escape_regex":
            return re.escape(value)
        case "glob_to_regex":
            return "^" + re.escape(value).replace(r"\*", "[^/]*") + "$"
    raise _NotComputable("it is not known")


def _arithmetic(operation: str, operands: Sequence[str]) -> str:
    numbers = [_integer(operand) for operand in operands]
    result = sum(numbers) if operation == "add" else math.prod(numbers)
    try:
        return str(result)
    except ValueError:  # Python refuses to print a number of thousands of digits.
        raise _NotComputable("the result is too large") from None


def _split(value: str, delimiter: str) -> list[str]:
    if not delimiter:
        raise _NotComputable("the delimiter is empty")
    return value.split(delimiter)


def _substring(value: str, start: int, length: int) -> str:
    offset = max(start, 1) - 1  # OVAL counts from 1, and takes any lower start for that.
    if offset >= len(value):
        raise _NotComputable("the start is beyond the end")
    if length < 0:
        return value[offset:]
    return value[offset : offset + length]


def _capture(value: str, pattern: str) -> str:
    found = compiled(pattern).search(value)
    if found is None or not found.groups():
        return ""
    return found[1] or ""


def _attribute(attributes: Mapping[str, str], name: str) -> str:
    if name not in attributes:
        raise _NotComputable(f"it lacks {name}")
    return attributes[name]


def _integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise _NotComputable("a value is not a number") from None


def _identity(query: Object) -> tuple[object, ...]:
    entities = [(name, values_of(entity)) for name, entity in query.entities.items()]
    return (query.kind, tuple(entities))


def _transitive_dependencies(*starts: _Dependency | None) -> list[_Dependency]:
    """Return these and all that they depend on, nearest first."""
    queue = [start for start in starts if start]
    seen = set(queue)
    for part in queue:  # It grows as it is read.
        for dependency in _dependencies(part):
            if dependency and dependency not in seen:
                seen.add(dependency)
                queue.append(dependency)
    return queue


def _dependencies(part: _Dependency) -> Iterator[_Dependency | None]:
    match part:
        case Variable():
            yield part.component
        case Component():
            yield from part.arguments
            yield part.variable
            yield part.object
        case State():
            for entity in part.entities:
                yield entity.variable
        case Object():
            yield from part.members
            for entity in part.entities.values():
                yield entity.variable
            for filter_ in part.filters:
                yield filter_.state


def _recorded_or_computed(variable: Variable) -> tuple[str, ...]:
    if variable.values or variable.component is None:
        return variable.values
    return _compute(variable.component, None)


def _compute(step: Component, item: OvalItem | None) -> tuple[str, ...]:
    """Return the values of one step. An `item` replaces the items of every object whose field it has."""
    if step.variable and item:
        return computed_from(step.variable, item)
    if step.variable:
        return _recorded_or_computed(step.variable)
    if step.object:
        field = step.attributes.get("item_field", "")
        if item and field in item.fields:
            return item.fields[field]
        return _field_values(step.object, field)
    if step.function == "literal_component":
        return (step.text,)
    arguments = [_compute(argument, item) for argument in step.arguments]
    return apply_function(step.function, step.attributes, arguments)


def _field_values(object_: Object, field: str) -> tuple[str, ...]:
    values: list[str] = []
    for item in object_.items:
        values += item.fields.get(field, ())
    return tuple(values)
