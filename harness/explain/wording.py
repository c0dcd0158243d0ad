"""Put values into words. All text from a host passes through `visible`."""

import re
from collections.abc import Iterable
from functools import lru_cache

from harness.core.secrets import MASK, mask
from harness.scap.oval import Item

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
