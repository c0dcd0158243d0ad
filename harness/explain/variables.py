"""Follow OVAL variables back to where they come from, and compute them for other input."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, product

from harness.explain.patterns import compiled
from harness.scap.oval import Component, Entity, Item, Object, State, Variable

_MOST_VALUES = 10_000
Part = Object | Variable | Component


def values_of(entity: Entity) -> tuple[str, ...]:
    return _recorded_or_computed(entity.variable) if entity.variable else (entity.text,)


def computed_from(variable: Variable, item: Item) -> tuple[str, ...]:
    """The values that a variable would have if `item` were all that the host holds."""
    return _compute(variable.component, item) if variable.component else variable.values


def behind(*starts: Part | State | None) -> list[Part]:
    """The objects, variables and steps that these depend on, themselves included, nearest first."""
    queue = [start for start in starts if start]
    seen = set(queue)
    for part in queue:
        fresh = [next_ for next_ in dict.fromkeys(_next_to(part)) if next_ and next_ not in seen]
        seen.update(fresh)
        queue.extend(fresh)
    return [part for part in queue if not isinstance(part, State)]


def sources_of(variable: Variable) -> list[Object]:
    """The objects whose items make up a variable, without those that only tell them where to look."""
    queue: list[Part | State] = [variable]
    sources = []
    for part in queue:
        if isinstance(part, Object) and part.kind != "variable":
            sources.append(part)
        else:
            queue.extend(next_ for next_ in _next_to(part) if next_ and next_ not in queue)
    return sources


def settings_of(variable: Variable | None) -> list[Variable]:
    """The profile's values that go into a variable."""
    return [part for part in behind(variable) if isinstance(part, Variable) and part.external]


def functions_of(variable: Variable | None) -> set[str]:
    return {part.function for part in behind(variable) if isinstance(part, Component)}


def field_of(variable: Variable | None) -> str | None:
    """The field of an item that a variable holds as it is."""
    return variable.component.attributes.get("item_field") if variable and variable.component else None


def queries_of(object_: Object) -> list[Object]:
    """The plain objects that a set draws its items from. What a complement takes away is not among them."""
    if not object_.members:
        return [object_]
    members = object_.members[:1] if object_.set_operator == "COMPLEMENT" else object_.members
    return list(dict.fromkeys(query for member in members for query in queries_of(member)))


def _next_to(part: Part | State) -> Iterator[Part | State | None]:
    match part:
        case Variable():
            yield part.component
        case Component():
            yield from (*part.arguments, part.variable, part.object)
        case State():
            yield from (entity.variable for entity in part.entities)
        case Object():
            yield from part.members
            yield from (entity.variable for entity in part.entities.values())
            yield from (filter_.state for filter_ in part.filters)


def _recorded_or_computed(variable: Variable) -> tuple[str, ...]:
    return variable.values or (_compute(variable.component, None) if variable.component else ())


def _compute(step: Component, item: Item | None) -> tuple[str, ...]:
    if step.variable:
        return computed_from(step.variable, item) if item else _recorded_or_computed(step.variable)
    if step.object:
        field = step.attributes.get("item_field", "")
        items = [item] if item and field in item.fields else step.object.items
        return tuple(value for found in items for value in found.fields.get(field, ()))
    if step.function == "literal_component":
        return (step.text,)
    arguments = [_compute(argument, item) for argument in step.arguments]
    try:
        return tuple(islice(_apply(step.function, step.attributes, arguments), _MOST_VALUES))
    except (ValueError, KeyError):
        return ()


def _apply(function: str, options: Mapping[str, str], arguments: Sequence[Sequence[str]]) -> Iterator[str]:
    values = [value for argument in arguments for value in argument]
    match function:
        case "concat":
            return map("".join, product(*arguments))
        case "arithmetic":
            adds = options["arithmetic_operation"] == "add"
            return (
                str(sum(map(int, row)) if adds else math.prod(map(int, row))) for row in product(*arguments)
            )
        case "split":
            return (piece for value in values for piece in value.split(options["delimiter"]))
        case "unique":
            return iter(dict.fromkeys(values))
        case "count":
            return iter([str(len(values))])
    return (_ONE_BY_ONE[function](value, options) for value in values)


def _substring(value: str, options: Mapping[str, str]) -> str:
    start, length = max(int(options["substring_start"]), 1) - 1, int(options["substring_length"])
    if start >= len(value):
        raise ValueError("OVAL makes a start beyond the end an error")
    return value[start:] if length < 0 else value[start : start + length]


def _capture(value: str, options: Mapping[str, str]) -> str:
    found = compiled(options["pattern"]).search(value)
    return (found[1] or "") if found and found.groups() else ""


_ONE_BY_ONE: dict[str, Callable[[str, Mapping[str, str]], str]] = {
    "substring": _substring,
    "regex_capture": _capture,
    "begin": lambda value, options: options["character"] + value.removeprefix(options["character"]),
    "end": lambda value, options: value.removesuffix(options["character"]) + options["character"],
    "escape_regex": lambda value, _: re.escape(value),
    "glob_to_regex": lambda value, _: "^" + re.escape(value).replace(r"\*", "[^/]*") + "$",
}
