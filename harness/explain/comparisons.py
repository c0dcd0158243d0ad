"""Put what states expect into words."""

import re
from collections.abc import Sequence

from harness.explain.words import LONG, field_name, files_in_words, quote, series, visible
from harness.oval.compare import ExpectedStates, is_number
from harness.oval.failing_tests import FailingTest
from harness.oval.line_matcher import pattern_of
from harness.oval.modes import ModeBits
from harness.oval.paths import Files
from harness.oval.variables import field_of, profile_variables, sources_of, values_of
from harness.scap.oval import Entity

_OPERATIONS = {  # How a comparison reads, and how its opposite does.
    "equals": ("", "other than "),
    "not equal": ("other than ", ""),
    "case insensitive equals": ("", "other than "),
    "case insensitive not equal": ("other than ", ""),
    "greater than": ("above ", "at most "),
    "greater than or equal": ("at least ", "below "),
    "less than": ("below ", "at least "),
    "less than or equal": ("at most ", "above "),
    "pattern match": ("matching ", "not matching "),
    "bitwise and": ("with every bit of ", "without some bit of "),
    "bitwise or": ("with no bit outside ", "with a bit outside "),
}
_MOST_COMPARISONS = 4
_MOST_VALUES = 8


def comparisons(expected: ExpectedStates, entities: Sequence[Entity], *, name_fields: bool = True) -> str:
    """What these of the expected entities ask for: `uid 0`, `at least 1 and at most 3`."""
    phrases = []
    previous_field = None
    for entity in entities:
        phrase = _comparison(entity, expected.negated)
        if name_fields and entity.name != previous_field:
            phrase = f"{field_name(entity.name)} {phrase}"
        phrases.append(phrase)
        previous_field = entity.name
    return series(phrases, _MOST_COMPARISONS, _conjunction(either=expected.offers_choice))


def on_other_bounds(failing: FailingTest) -> str | None:
    bounds = failing.other_bounds()
    if bounds is None:
        return None
    return f"Another test of the check asks for {comparisons(bounds, bounds.entities)}."


def mode_in_words(bits: ModeBits, example: int | None = None) -> str:
    """`example` is an accepted mode, which is added unless the words have that number anyway."""
    if bits.either or bits.forbidden.bit_count() < 2:
        words = _bit_by_bit(bits)
        numbers = {bits.required, bits.forbidden} - {0}
    elif bits.loosest in (0, bits.required):
        words = f"mode {bits.loosest:04o}"
        numbers = {bits.loosest}
    else:
        words = f"mode {bits.loosest:04o} or stricter"
        numbers = {bits.loosest}
        if bits.required:
            words += f", with {bits.required:04o} set"
            numbers.add(bits.required)
    if example is None or example in numbers:
        return words
    return f"{words}, such as {example:04o}"


def _bit_by_bit(bits: ModeBits) -> str:
    parts = []
    if bits.required:
        parts.append(f"{bits.required:04o} set")
    if bits.forbidden:
        parts.append(f"{bits.forbidden:04o} clear")
    return f"a mode with {series(parts, last=_conjunction(either=bits.either))}"


def _conjunction(*, either: bool) -> str:
    return "or" if either else "and"


def _comparison(entity: Entity, negated: bool) -> str:
    if "none satisfy" in (entity.var_check, entity.entity_check):
        negated = not negated
    operation = _operation(entity, negated)
    values = _values_people_know(entity)
    origin = files_in_words(Files.of(*sources_of(entity.variable)))
    looked_up = re.match(r"\^([\w-]+):", next(filter(None, map(pattern_of, sources_of(entity.variable))), ""))
    if origin and looked_up and not values:
        return f"{operation}that of {visible(looked_up[1])} (which is not in {origin})"
    # A time in seconds since 1970 means nothing to a reader. The file that has it does.
    if origin and (not values or field_of(entity.variable) == "m_time"):
        return f"{operation}that of {origin}"
    if not values:
        return f"{operation}one that the results do not record"
    choices = _choices(entity, values)
    is_one_of_list = entity.operation == "equals" and entity.var_check == "at least one" and not negated
    if origin and is_one_of_list:
        return f"among those that the check takes from {origin}, which now gives {choices}"
    return operation + choices


def _operation(entity: Entity, negated: bool) -> str:
    """The words that lead up to the value."""
    plain, opposite = _OPERATIONS.get(entity.operation, (f"{entity.operation} ", f"not {entity.operation} "))
    if entity.entity_check == "at least one" and entity.operation == "equals":  # A list, as of options.
        plain = "including "
        opposite = "without "
    if negated:
        return opposite
    return plain


def _values_people_know(entity: Entity) -> tuple[str, ...]:
    if entity.operation.startswith("bitwise"):
        # The number compared is worked out from the profile's value, such as an octal umask.
        variables = profile_variables(entity.variable)
        if variables:
            return variables[0].values
        return tuple(f"{int(value):04o}" if is_number(value) else value for value in values_of(entity))
    return values_of(entity)


def _choices(entity: Entity, values: Sequence[str]) -> str:
    if entity.datatype in ("int", "boolean"):
        shown = [visible(value) for value in values[:_MOST_VALUES]]
    else:
        shown = [quote(value, LONG) for value in values[:_MOST_VALUES]]
    return series(shown, _MOST_VALUES, _conjunction(either=entity.var_check != "all"), len(set(values)))
