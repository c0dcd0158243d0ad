"""Follow OVAL variables and sets back to where they come from, and compute variables for other input."""

from collections.abc import Iterator, Sequence

from harness.oval.functions import apply
from harness.scap.oval import Component, Entity, Object, OvalItem, State, Variable

_Dependency = Object | State | Variable | Component


def values_of(entity: Entity) -> tuple[str, ...]:
    """What an entity compares with. Empty if its variable has no value."""
    if entity.variable:
        return _recorded_or_computed(entity.variable)
    return (entity.text,)


def computed_from(variable: Variable, item: OvalItem) -> tuple[str, ...]:
    """The values that a variable would have if `item` were all that the host holds."""
    if variable.component:
        return _compute(variable.component, item)
    return variable.values


def objects_behind(*starts: _Dependency) -> list[Object]:
    """Every object that these depend on, through sets, filters and variables, themselves included."""
    return [part for part in _behind(*starts) if isinstance(part, Object)]


def undecodable_files(start: Object) -> list[str]:
    """Return the files behind an object that the scanner could not search, as they are not valid UTF-8."""
    return list(dict.fromkeys(path for each in objects_behind(start) for path in each.undecodable_files))


def variables_behind(*starts: _Dependency | None) -> list[Variable]:
    return [part for part in _behind(*starts) if isinstance(part, Variable)]


def profile_variables(variable: Variable | None) -> list[Variable]:
    """The profile's values that go into a variable."""
    return [part for part in variables_behind(variable) if part.external]


def functions_of(*variables: Variable | None) -> set[str]:
    return {part.function for part in _behind(*variables) if isinstance(part, Component)}


def made_unique(variables: Sequence[Variable], item: OvalItem) -> tuple[str, ...]:
    """What an item gives to the function `unique`, if one of the variables has that."""
    for part in _behind(*variables):
        if isinstance(part, Component) and part.function == "unique":
            return _compute(part, item)
    return ()


def field_of(variable: Variable | None) -> str | None:
    """The field of an item that a variable holds as it is."""
    if variable is None or variable.component is None:
        return None
    return variable.component.attributes.get("item_field")


def sources_of(variable: Variable | None) -> list[Object]:
    """The objects whose items make up a variable, without those that only tell them where to look."""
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
    """The plain objects that a set draws its items from. What a complement takes away is not among them."""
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
    """Whether the two look for the same thing in the same place, though perhaps under another id."""
    ours = {_identity(query) for query in queries_of(first)}
    return any(_identity(query) in ours for query in queries_of(second))


def _identity(query: Object) -> tuple[object, ...]:
    entities = [(name, values_of(entity)) for name, entity in query.entities.items()]
    return (query.kind, tuple(entities))


def _behind(*starts: _Dependency | None) -> list[_Dependency]:
    """All that these depend on, nearest first."""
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
    """With an `item`, that stands in for the items of every object whose field it has."""
    if step.variable and item:
        return computed_from(step.variable, item)
    if step.variable:
        return _recorded_or_computed(step.variable)
    if step.object:
        field = step.attributes.get("item_field", "")
        if item and field in item.fields:
            return item.fields[field]
        return _column(step.object, field)
    if step.function == "literal_component":
        return (step.text,)
    arguments = [_compute(argument, item) for argument in step.arguments]
    return apply(step.function, step.attributes, arguments)


def _column(object_: Object, field: str) -> tuple[str, ...]:
    values: list[str] = []
    for item in object_.items:
        values += item.fields.get(field, ())
    return tuple(values)
