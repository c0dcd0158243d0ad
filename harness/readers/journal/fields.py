"""An entry from journald's fields, as the verbose, JSON and export formats give them."""

from collections.abc import Mapping
from datetime import UTC, datetime

from harness.core.evidence import Entry
from harness.core.noise import PRIORITIES
from harness.core.text import inert

# journald writes the number. Tools that pass its entries on may write the name.
_LEVEL_BY_NUMBER = {str(level): level for level in range(len(PRIORITIES))}
_LEVEL_BY_NAME = {name: level for level, name in enumerate(PRIORITIES)}
_LEVELS = _LEVEL_BY_NUMBER | _LEVEL_BY_NAME
_DEFAULT_LEVEL = _LEVELS["info"]  # What journald assumes of an entry that states no priority.
_SOURCE_CHARS = 200


def entry_of(fields: Mapping[str, object], time: str | None = None) -> Entry:
    return Entry(
        message="\n".join(_values(fields.get("MESSAGE"))) or "(no message)",
        source=_source(fields),
        priority=_priority(fields),
        time=time or _from_microseconds(fields.get("__REALTIME_TIMESTAMP")),
    )


def _source(fields: Mapping[str, object]) -> str | None:
    names = _values(fields.get("SYSLOG_IDENTIFIER")) or _values(fields.get("_COMM"))
    if not names:
        return None
    return names[0][:_SOURCE_CHARS]


def _priority(fields: Mapping[str, object]) -> int:
    """The worst, if the field is repeated."""
    levels = [_LEVELS[value] for value in _values(fields.get("PRIORITY")) if value in _LEVELS]
    return min(levels, default=_DEFAULT_LEVEL)


def _values(field: object) -> list[str]:
    """A JSON field is a string, an array of bytes, an array of those (when repeated), or null."""
    if isinstance(field, str):
        if field.isascii():
            return [field]
        return [inert(field)]  # JSON can spell a lone surrogate, which no database would store.
    if isinstance(field, int):
        return [str(field)]
    if not isinstance(field, list):
        return []
    if all(isinstance(item, int) and 0 <= item <= 0xFF for item in field):
        return [bytes(field).decode(errors="backslashreplace")]
    values = []
    for item in field:
        values += _values(item)
    return values


def _from_microseconds(field: object) -> str | None:
    try:
        return datetime.fromtimestamp(int(str(field)) / 1e6, UTC).isoformat()
    except (ValueError, OverflowError, OSError):
        return None
