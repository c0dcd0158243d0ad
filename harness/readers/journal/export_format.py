"""`journalctl -o export`: a field on each line, and a blank line after each entry."""

import io
import re
from collections.abc import Iterable, Iterator

from harness.readers.journal.blocks import Parsed, in_blocks
from harness.readers.journal.fields import entry_of

_START = re.compile(rb"\s*(__CURSOR|__REALTIME_TIMESTAMP)=")
_BETWEEN_ENTRIES = re.compile(rb"\n\r?\n(?=__CURSOR=|__REALTIME_TIMESTAMP=)")
_FIELD_NAME = re.compile(rb"[A-Z0-9_]+")
_MARKER = b"-- "  # As in `-- cursor: ...`.
_LENGTH_BYTES = 8


def starts(data: bytes) -> bool:
    return _START.match(data) is not None


def parse_all(head: bytes, data: Iterable[bytes]) -> Iterator[Parsed]:
    # A binary value may hold a CRLF of its own. The first line is never binary, so it shows whether
    # the line ends of the whole file were converted.
    first_line, _, _ = head.lstrip().partition(b"\n")
    for block in in_blocks(data, _BETWEEN_ENTRIES):
        if first_line.endswith(b"\r"):
            block = block.replace(b"\r\n", b"\n")
        yield _parse(block)


def _parse(data: bytes) -> Parsed:
    stream = io.BytesIO(data)
    entries = []
    unreadable_lines = 0
    fields: dict[str, str] = {}
    while line := stream.readline():
        name, equals, value = line.removesuffix(b"\n").partition(b"=")
        if _FIELD_NAME.fullmatch(name):
            if not equals:
                value = _read_binary_value(stream, limit=len(data))
            fields[name.decode()] = value.decode(errors="backslashreplace")
        elif line.strip() and not name.startswith(_MARKER):
            unreadable_lines += 1
        elif fields:
            entries.append(entry_of(fields))
            fields = {}
    if fields:
        entries.append(entry_of(fields))
    return Parsed(entries, unreadable_lines)


def _read_binary_value(stream: io.BytesIO, limit: int) -> bytes:
    """A value that is not one printable line follows its name as a length, its bytes and a line end."""
    length = int.from_bytes(stream.read(_LENGTH_BYTES), "little")
    value = stream.read(min(length, limit))  # A damaged length can be more than `read` accepts.
    stream.read(1)
    return value
