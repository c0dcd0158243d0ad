"""OVAL's functions on variables, for the values that the scanner computes and does not record."""

import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, product

from harness.oval.patterns.matching import compiled

logger = logging.getLogger(__name__)

_MOST_VALUES = 10_000  # `concat` and `arithmetic` give the cross product of their arguments.


class _NotComputable(Exception):
    """OVAL makes the variable an error for these values, or the function is one that is not known here."""


def apply(
    function: str, attributes: Mapping[str, str], arguments: Sequence[Sequence[str]]
) -> tuple[str, ...]:
    """The function's values. It has none at all if it fails on any of its arguments."""
    try:
        return tuple(islice(_values(function, attributes, arguments), _MOST_VALUES))
    except _NotComputable as reason:
        logger.debug("cannot compute the OVAL function %r: %s", function, reason)
        return ()


def _values(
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
                yield _of_one_value(function, attributes, value)


def _of_one_value(function: str, attributes: Mapping[str, str], value: str) -> str:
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
