"""Mask the secrets that only their place gives away. `visible` masks those that look like one."""

import re

from msgspec.structs import replace

from harness.core.secrets import MASK, mask
from harness.oval.items import FoundLine, line_of
from harness.scap.oval import OvalItem

_FILE_OF_HASHES = re.compile(r"/g?shadow-?$")
# The second field of a line. Its lock marks and its scheme stay, since rules ask about them.
_HASH_FIELD = re.compile(r"(?m)^([^:\n]*:!*(?:\$\w{1,9}\$)?)[^:\n]{3,}")
_NO_PASSWORD = re.compile(r"[x*!]{0,2}")


def masked_line(line: FoundLine) -> FoundLine:
    values = masked_values(line.item, "subexpression")
    return replace(line, text=_without_hashes(line.text, line.item), values=values)


def masked_text(item: OvalItem) -> str:
    """The line that a text test matched."""
    return _without_hashes(line_of(item).text, item)


def masked_values(item: OvalItem, field: str) -> tuple[str, ...]:
    values = item.fields.get(field, ())
    if field == "password":
        return tuple(_masked_password(value) for value in values)
    if field == "subexpression":
        harmless = mask(_without_hashes(item.get("text"), item))
        return tuple(_masked_capture(value, harmless) for value in values)
    return values


def _without_hashes(text: str, item: OvalItem) -> str:
    """A pattern may stop inside a hash, which then no longer looks like one."""
    if _FILE_OF_HASHES.search(item.get("filepath")):
        return _HASH_FIELD.sub(rf"\1{MASK}", text)
    return text


def _masked_password(value: str) -> str:
    # What `mask` knows is left to it, as it keeps the scheme.
    if _NO_PASSWORD.fullmatch(value) or mask(value) != value:
        return value
    return MASK


def _masked_capture(value: str, masked_match: str) -> str:
    """Cut from its line, a secret has lost the key that marks it. Masking the line shows if it was one."""
    if value in masked_match:
        return value
    return MASK
