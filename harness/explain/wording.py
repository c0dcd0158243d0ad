"""Put values and comparisons into words. All text from a host passes through `visible`."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from harness.core.secrets import MASK, mask
from harness.explain.demands import Demand
from harness.explain.variables import settings_of, values_of
from harness.scap.oval import Entity, Item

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
_FIELDS = {
    "subexpression": "value",
    "text": "line",
    "user_id": "uid",
    "group_id": "gid",
    "chg_allow": "minimum password age",
    "chg_req": "maximum password age",
    "chg_lst": "day of last password change",
    "exp_warn": "days of warning before expiry",
    "exp_inact": "days of inactivity allowed",
    "encrypt_method": "password hash",
    "evr": "version",
    "canonical_path": "link target",
    "value_of": "value",
}
_FILE_OF_HASHES = re.compile(r"/g?shadow-?$")
_NO_SECRET = re.compile(r"[x*!]{0,2}")


@lru_cache(maxsize=256)
def visible(text: str, limit: int = 200) -> str:
    """One line of bounded length, with secrets masked and control characters spelled out."""
    masked = mask(text[: limit + 4000])
    return clip("".join(char if char.isprintable() else ascii(char)[1:-1] for char in masked), limit)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: max(limit - 3, 0)] + "..."


def quote(text: str, limit: int = 200) -> str:
    return f"`{visible(text, limit)}`"


def listed(names: Iterable[str], most: int = 3, last: str = "and", total: int | None = None) -> str:
    """`a, b and c`, or `a, b, c and 7 more`. `total` counts those that were not even passed in."""
    unique = list(dict.fromkeys(names))
    shown = unique[:most]
    more = (total or len(unique)) - len(shown)
    words = [*shown, f"{more:,} more"] if more > 0 else shown
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def words_in(text: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]{2,}|[0-9]", text.lower()))


def sentence(text: str) -> str:
    return text if text.endswith(".") else f"{text}."


def field_name(name: str) -> str:
    return _FIELDS.get(name, name.replace("_", " "))


def text_of(item: Item) -> str:
    """What a pattern matched. It may stop inside a hash, so in files of hashes the place decides."""
    if not _FILE_OF_HASHES.search(item.get("filepath")):
        return item.get("text")
    return re.sub(r"(?m)^([^:\n]*:!*(?:\$\w{1,9}\$)?)[^:\n]{3,}", rf"\1{MASK}", item.get("text"))


def field_values(item: Item, name: str) -> tuple[str, ...]:
    """An item's values, less those that are secrets by their place and not by their looks."""
    values = item.fields.get(name, ())
    if name == "password":
        return tuple(
            value if _NO_SECRET.fullmatch(value) or mask(value) != value else MASK for value in values
        )
    if name == "subexpression":
        harmless = mask(text_of(item))
        return tuple(value if value in harmless else MASK for value in values)
    return values


def requirement(demand: Demand, entities: Sequence[Entity], *, named: bool = True) -> str:
    """What the entities of a demand ask for: `uid 0`, `at least 1 and at most 3`."""
    phrases: list[str] = []
    previous = None
    for entity in entities:
        label = f"{field_name(entity.name)} " if named and entity.name != previous else ""
        phrases.append(label + _comparison(entity, demand.negated))
        previous = entity.name
    return listed(phrases, 4, "or" if demand.offers_choice else "and")


def _comparison(entity: Entity, negated: bool) -> str:
    values = values_of(entity)
    if entity.operation.startswith("bitwise"):
        # The number compared is worked out from the profile's value, which is the one that people know.
        values = next((setting.values for setting in settings_of(entity.variable)), values)
    if not values:
        return "(no value is recorded)"
    negated ^= "none satisfy" in (entity.var_check, entity.entity_check)
    lead = _OPERATIONS.get(entity.operation, (f"{entity.operation} ", f"not {entity.operation} "))[negated]
    if entity.entity_check == "at least one" and entity.operation == "equals":
        lead = "without " if negated else "including "
    plain = entity.datatype in ("int", "boolean")
    shown = [visible(value) if plain else quote(value, 300) for value in values[:8]]
    return lead + listed(shown, 8, "and" if entity.var_check == "all" else "or", len(set(values)))
