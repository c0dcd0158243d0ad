"""Escape, clip and join text, and write values as JSON."""

import json
import re
from collections.abc import Iterable

import msgspec

# C0 and C1 controls but for tab and newline, and the marks that reorder or break a line on display.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_RAW_BYTE = re.compile("[\udc80-\udcff]")
_LONGEST_NAME = 200  # difflib takes quadratic time.


def as_bytes(script: str) -> bytes:
    """Return a script's own bytes. In memory, those that are not UTF-8 are surrogate escapes (PEP 383)."""
    return script.encode(errors="surrogateescape")


def escape_raw_bytes(text: str) -> str:
    """Spell out each byte that is not UTF-8, as `\\xe9`."""
    if text.isascii():
        return text
    return _RAW_BYTE.sub(lambda found: f"\\x{as_bytes(found[0]).hex()}", text)


def escape_controls(text: str) -> str:
    """Spell out control characters, so that the text can neither drive a terminal nor upset a database."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return escape_controls(" ".join(text.split()))


def clip(text: str, limit: int, mark: str = "…") -> str:
    """Return at most `limit` characters, from the start. `mark` shows that there were more."""
    if len(text) <= limit:
        return text
    return text[: max(limit - len(mark), 0)] + mark


def clip_middle(text: str, limit: int) -> str:
    """Return about `limit` characters from both ends, since a program's last words matter too."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit:,} characters left out]\n{text[-(limit // 2) :]}"


def pluralize(count: int, singular: str, plural: str | None = None) -> str:
    """Return a number with its noun: `1 attempt`, `2 attempts`."""
    if count == 1:
        return f"1 {singular}"
    return f"{count:,} {plural or singular + 's'}"


def join_items(items: list[str], most: int = 5, *, last: str | None = None, total: int | None = None) -> str:
    """Join items as `a, b, c`, or `a, b, c and 4 more`. `total` includes items that were not passed in.

    With a word for `last` it is prose: `a, b or c`, or `a, b, c or 1,200 more`.
    """
    shown = items[:most]
    more = (total or len(items)) - len(shown)
    if last is None:
        if more > 0:
            return f"{', '.join(shown)} and {more} more"
        return ", ".join(shown)
    if more > 0:
        shown.append(f"{more:,} more")
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} {last} {shown[-1]}"


def words_in(text: str) -> set[str]:
    """Return the words and numbers of a text, in lower case. A lone letter is more likely a flag."""
    return set(re.findall(r"[a-z0-9]{2,}|[0-9]", text.lower()))


def to_json(value: object, *, indent: int | None = None) -> str:
    """Return JSON in ASCII only, so that no character from a host can act on a terminal that shows it."""
    text = json.dumps(msgspec.to_builtins(value), indent=indent)
    if "\\ud" not in text:
        return text
    # A script or a file name that is not UTF-8 brings lone surrogates, which strict JSON readers refuse.
    return json.dumps(_well_formed(json.loads(text)), indent=indent)


def _well_formed(value: object) -> object:
    if isinstance(value, str):
        return escape_raw_bytes(value).encode(errors="replace").decode()
    if isinstance(value, list):
        return [_well_formed(item) for item in value]
    if isinstance(value, dict):
        return {_well_formed(key): _well_formed(item) for key, item in value.items()}
    return value


def closest_hint(name: str, valid: Iterable[str]) -> str:
    """Return the end of an error about an unknown name: the closest valid one, if any is close."""
    import difflib  # Every command loads the config, and few of them get here.

    closest = difflib.get_close_matches(name[:_LONGEST_NAME], list(valid), n=1)
    return f"; closest: {closest[0]}" if closest else ""
