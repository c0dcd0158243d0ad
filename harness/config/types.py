"""The types that the tables of `harness.toml` are made of."""

import re
from datetime import timedelta
from typing import Annotated

from msgspec import Meta, Struct

_WEEK = 7 * 24 * 3600

# msgspec checks these bounds as it reads the file, and not when our own code calls a constructor.
Seconds = Annotated[float, Meta(gt=0, le=_WEEK)]
Count = Annotated[int, Meta(ge=1, le=1_000_000)]
CountFromZero = Annotated[int, Meta(ge=0, le=1000)]
Text = Annotated[str, Meta(min_length=1)]
Arguments = Annotated[tuple[str, ...], Meta(min_length=1)]
"""A program and its arguments."""


_AGE = re.compile(r"(\d{1,6}) ?([mhdw])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_age(text: str) -> timedelta:
    """Parse an age such as `30d`. Raise ValueError if it is malformed or zero."""
    age = _AGE.fullmatch(text.strip())
    if age is None or not int(age[1]):
        raise ValueError(f"{text!r} is not an age such as 90m, 12h, 30d or 2w")
    return timedelta(**{_UNITS[age[2]]: int(age[1])})


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the config file. An unknown key in it is an error."""
