"""Compare an item with OVAL states, as the scanner would.

Answers have three values. None means that only the scanner could tell, as with the versions of packages.
"""

import operator
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from harness.oval.patterns import all_list_choices, matches
from harness.oval.samples import samples
from harness.oval.variables import profile_variables, values_of
from harness.scap.oval import Entity, Fields, Object, OvalItem, OvalResult, State, Test

_NUMBER_OPERATIONS: dict[str, Callable[[int, int], bool]] = {
    "equals": operator.eq,
    "not equal": operator.ne,
    "greater than": operator.gt,
    "greater than or equal": operator.ge,
    "less than": operator.lt,
    "less than or equal": operator.le,
    "bitwise and": lambda found, wanted: found & wanted == wanted,
    "bitwise or": lambda found, wanted: found | wanted == wanted,
}
_TEXT_OPERATIONS: dict[str, Callable[[str, str], bool | None]] = {
    "equals": operator.eq,
    "not equal": operator.ne,
    "case insensitive equals": lambda found, wanted: found.lower() == wanted.lower(),
    "case insensitive not equal": lambda found, wanted: found.lower() != wanted.lower(),
    "pattern match": lambda found, wanted: matches(wanted, found),
}
_STEP_FROM_BOUND = {"greater than": 1, "less than": -1}  # From a bound that is not itself allowed.
_MOST_DIGITS = 39
# Bounds on guessing: how many of an entity's values are tried, and how many samples of each pattern.
_MOST_VALUES_TRIED = 8
_MOST_SAMPLES = 3


class ExpectedStates(Struct, frozen=True):
    """The states that an item must meet: all of them, or `any_one`. If `negated`, it must fail that."""

    states: tuple[State, ...] = ()
    any_one: bool = False
    negated: bool = False

    @classmethod
    def of(cls, test: Test, *, negated: bool = False) -> Self:
        return cls(test.states, test.state_operator == "OR", negated)

    @property
    def entities(self) -> list[Entity]:
        entities: list[Entity] = []
        for state in self.states:
            entities += state.entities
        return entities

    @property
    def offers_choice(self) -> bool:
        """Whether it is enough to satisfy one of the entities."""
        if len(self.states) > 1:
            either = self.any_one
        else:
            either = any(state.operator == "OR" for state in self.states)
        return either != self.negated  # To fail "a and b" it is enough to fail one.

    def restricted_to(self, entities: Collection[Entity]) -> Self:
        """Return the same states with only these entities."""
        states = []
        for state in self.states:
            kept = tuple(entity for entity in state.entities if entity in entities)
            states.append(replace(state, entities=kept))
        return replace(self, states=tuple(states))

    def met_by(self, fields: Fields) -> bool | None:
        if not self.states:
            return True
        answers = [_state_holds(state, fields) for state in self.states]
        met = _combine("OR" if self.any_one else "AND", answers)
        if met is None:
            return None
        return met != self.negated

    def unmet_by(self, fields: Fields) -> list[Entity]:
        """Return the entities that an item is known to fail, or else those that it may fail."""
        failed = []
        undecided = []
        for entity in self.entities:
            answer = _entity_holds(entity, fields)
            if answer is None:
                undecided.append(entity)
            elif answer == self.negated:
                failed.append(entity)
        return failed or undecided or self.entities

    def candidates(self, *fields: str) -> list[str]:
        """Return unverified values that are worth trying in the named fields."""
        if self.negated:
            return []
        values: list[str] = []
        for entity in self.entities:
            if entity.name in fields:
                values += _candidates(entity)
        return list(dict.fromkeys(values))

    def value_for(self, entity: Entity) -> str | None:
        """Return a value that is verified to satisfy the entity."""
        if self.negated:
            return None
        for value in _candidates(entity):
            if _entity_holds(entity, {entity.name: (value,)}):
                return value
        return None


def with_items(test: Test, found: Sequence[Fields]) -> Test:
    """Return the test as it would be if the scanner had collected these items."""
    answers = [ExpectedStates.of(test).met_by(fields) for fields in found]
    items = tuple(OvalItem(fields, _as_result(answer)) for fields, answer in zip(found, answers, strict=True))
    right_number = {"any_exist": True, "none_exist": not found, "only_one_exists": len(found) == 1}
    met: bool | None = right_number.get(test.existence, bool(found))
    if met and found and test.states:
        met = _combine(test.check, answers)
    return replace(test, items=items, result=_as_result(met))


def passes_filters(object_: Object, fields: Fields) -> bool:
    """Return whether the object's filters keep the item. A filter that cannot be evaluated does."""
    return all(
        ExpectedStates((each.state,)).met_by(fields) in (each.include, None) for each in object_.filters
    )


def is_number(text: str) -> bool:
    """Return whether oscap reads the text as an integer: leading space is allowed, trailing text is not."""
    digits = text.lstrip().removeprefix("-").removeprefix("+")
    return digits.isascii() and digits.isdigit() and len(digits) <= _MOST_DIGITS


def is_true(text: str) -> bool:
    return text in ("true", "1")


def _as_result(answer: bool | None) -> OvalResult:
    if answer is None:
        return OvalResult.UNKNOWN
    return OvalResult.of(answer)


def _state_holds(state: State, fields: Fields) -> bool | None:
    return _combine(state.operator, [_entity_holds(entity, fields) for entity in state.entities])


def _entity_holds(entity: Entity, fields: Fields) -> bool | None:
    found_values = fields.get(entity.name)
    if not found_values:
        return None
    wanted_values = values_of(entity)
    if not wanted_values:
        return None
    # Both sides may have several values. `var_check` combines over the wanted, `entity_check` the found.
    answers = []
    for found in found_values:
        comparisons = [_compare(entity, found, wanted) for wanted in wanted_values]
        answers.append(_combine(entity.var_check, comparisons))
    return _combine(entity.entity_check, answers)


def _compare(entity: Entity, found: str, wanted: str) -> bool | None:
    compare_numbers = _NUMBER_OPERATIONS.get(entity.operation)
    if compare_numbers and entity.datatype == "int":
        return is_number(found) and is_number(wanted) and compare_numbers(int(found), int(wanted))
    if compare_numbers and entity.datatype == "version":
        return compare_numbers(_three_way_compare(_version(found), _version(wanted)), 0)
    compare_text = _TEXT_OPERATIONS.get(entity.operation)
    if compare_text is None:
        return None
    if entity.datatype == "boolean":
        return compare_text(str(is_true(found)), str(is_true(wanted)))
    return compare_text(found, wanted)


def _version(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,30}", text)]


def _three_way_compare(first: list[int], second: list[int]) -> int:
    return (first > second) - (first < second)


def _combine(rule: str, answers: Sequence[bool | None]) -> bool | None:
    """Apply one of OVAL's operators or checks. An unknown answer matters only if it could tip the result."""
    fewest = answers.count(True)
    most = fewest + answers.count(None)
    possible = {_is_enough(rule, count, len(answers)) for count in range(fewest, most + 1)}
    if len(possible) > 1:
        return None
    return possible.pop()


def _is_enough(rule: str, true: int, total: int) -> bool:
    match rule:
        case "OR" | "at least one":
            return true > 0
        case "ONE" | "only one":
            return true == 1
        case "XOR":
            return true % 2 == 1
        case "none satisfy" | "none exist":
            return true == 0
    return true == total


def _candidates(entity: Entity) -> Iterator[str]:
    values = values_of(entity)[:_MOST_VALUES_TRIED]
    if entity.operation == "pattern match":
        for pattern in values:
            yield from _texts_matching(pattern)
    elif entity.operation in _STEP_FROM_BOUND:
        for bound in values:
            if is_number(bound):
                yield str(int(bound) + _STEP_FROM_BOUND[entity.operation])
    elif "not equal" not in entity.operation:
        # A check may take the profile's value apart before it compares. The file holds it whole.
        for variable in profile_variables(entity.variable):
            yield from variable.values
        if entity.operation.startswith("bitwise"):  # A mode or a mask, which a file has in octal.
            yield from (f"{int(value):04o}" for value in values if is_number(value))
        yield from values


def _texts_matching(pattern: str) -> list[str]:
    texts = []
    if (choices := all_list_choices(pattern)) and matches(pattern, choices):
        texts.append(choices)
    for sample in samples(pattern):
        if not sample.has_placeholder and matches(pattern, sample.text):
            texts.append(sample.text)
        if len(texts) == _MOST_SAMPLES:
            break
    return texts
