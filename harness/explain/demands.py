"""What a test asks of an item, and whether an item meets it."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from msgspec import Struct

from harness.explain.patterns import matches
from harness.explain.samples import samples
from harness.explain.variables import settings_of, values_of
from harness.scap.oval import Entity, Fields, State

_ON_NUMBERS: dict[str, Callable[[int, int], bool]] = {
    "equals": operator.eq,
    "not equal": operator.ne,
    "greater than": operator.gt,
    "greater than or equal": operator.ge,
    "less than": operator.lt,
    "less than or equal": operator.le,
    "bitwise and": lambda found, wanted: found & wanted == wanted,
    "bitwise or": lambda found, wanted: found | wanted == wanted,
}
_ON_TEXT: dict[str, Callable[[str, str], bool | None]] = {
    "equals": operator.eq,
    "not equal": operator.ne,
    "case insensitive equals": lambda found, wanted: found.lower() == wanted.lower(),
    "case insensitive not equal": lambda found, wanted: found.lower() != wanted.lower(),
    "pattern match": lambda found, wanted: matches(wanted, found),
}
_STEPS = {"greater than": 1, "less than": -1}


class Demand(Struct, frozen=True):
    """The states that an item must meet: all of them, or `any_one`. If `negated`, it must fail that."""

    states: tuple[State, ...] = ()
    any_one: bool = False
    negated: bool = False

    @property
    def entities(self) -> list[Entity]:
        return [entity for state in self.states for entity in state.entities]

    @property
    def offers_choice(self) -> bool:
        """Whether mending one of the entities is enough."""
        either = self.any_one if len(self.states) > 1 else any(s.operator == "OR" for s in self.states)
        return either != self.negated

    def met_by(self, fields: Fields) -> bool | None:
        """None if only the scanner could tell, as with the versions of packages."""
        if not self.states:
            return True
        met = _combine("OR" if self.any_one else "AND", (_meets(state, fields) for state in self.states))
        return None if met is None else met != self.negated

    def unmet_by(self, fields: Fields) -> list[Entity]:
        """The entities that an item is known to fail, or else those that it may."""
        verdicts = [(entity, holds(entity, fields)) for entity in self.entities]
        known = [entity for entity, verdict in verdicts if verdict is self.negated]
        return known or [entity for entity, verdict in verdicts if verdict is None] or self.entities

    def suggestions(self, *names: str) -> list[str]:
        """Values worth trying in the named fields. They are not verified."""
        entities = [entity for entity in self.entities if entity.name in names and not self.negated]
        return list(dict.fromkeys(value for entity in entities for value in _suggestions(entity)))


def holds(entity: Entity, fields: Fields) -> bool | None:
    if not fields.get(entity.name):
        return None
    wanted = values_of(entity)
    verdicts = (
        _combine(entity.var_check, (_compare(entity, found, value) for value in wanted))
        for found in fields[entity.name]
    )
    return _combine(entity.entity_check, verdicts) if wanted else None


def is_number(text: str) -> bool:
    """As oscap reads one: it skips leading space, and takes nothing after the digits."""
    digits = text.lstrip().removeprefix("-").removeprefix("+")
    return digits.isascii() and digits.isdigit() and len(digits) < 40


def _meets(state: State, fields: Fields) -> bool | None:
    return _combine(state.operator, (holds(entity, fields) for entity in state.entities))


def _compare(entity: Entity, found: str, wanted: str) -> bool | None:
    if entity.datatype == "int" and entity.operation in _ON_NUMBERS:
        numbers = is_number(found) and is_number(wanted)
        return numbers and _ON_NUMBERS[entity.operation](int(found), int(wanted))
    if entity.datatype == "version" and entity.operation in _ON_NUMBERS:
        return _ON_NUMBERS[entity.operation](_order(found, wanted), 0)
    if entity.datatype == "boolean":
        found, wanted = str(is_true(found)), str(is_true(wanted))
    compare = _ON_TEXT.get(entity.operation)
    return compare(found, wanted) if compare else None


def _order(version: str, other: str) -> int:
    ours, theirs = ([int(number) for number in re.findall(r"\d{1,30}", text)] for text in (version, other))
    return (ours > theirs) - (ours < theirs)


def is_true(text: str) -> bool:
    return text in ("true", "1")


def _combine(rule: str, verdicts: Iterable[bool | None]) -> bool | None:
    """Apply one of OVAL's operators or checks. An unknown verdict matters only if it could tip the result."""
    listed = list(verdicts)
    sure, unsure = listed.count(True), listed.count(None)
    possible = {_count_passes(rule, count, len(listed)) for count in range(sure, sure + unsure + 1)}
    return possible.pop() if len(possible) == 1 else None


def _count_passes(rule: str, count: int, total: int) -> bool:
    match rule:
        case "OR" | "at least one":
            return count > 0
        case "ONE" | "only one":
            return count == 1
        case "XOR":
            return count % 2 == 1
        case "none satisfy" | "none exist":
            return count == 0
    return count == total


def _suggestions(entity: Entity) -> Iterator[str]:
    settings = [value for setting in settings_of(entity.variable) for value in setting.values]
    values = values_of(entity)[:8]
    if entity.operation == "pattern match":
        for pattern in values:
            found = (sample.text for sample in samples(pattern) if not sample.has_stand_in)
            yield from islice((text for text in found if matches(pattern, text)), 3)
    elif entity.operation in _STEPS:
        yield from (str(int(value) + _STEPS[entity.operation]) for value in values if is_number(value))
    elif "not equal" not in entity.operation:
        # A check may take the profile's value apart before it compares. The file holds it whole.
        yield from (*settings, *values)
