"""`journalctl -o export`: a field on each line, and a blank line after each entry."""

import io
import re

from harness.core.evidence import Entry
from harness.readers.journal.fields import entry_of

_START = re.compile(rb"\s*(__CURSOR|__REALTIME_TIMESTAMP)=")
_MARKER = b"-- "  # As in `-- cursor: ...`.
_LENGTH_BYTES = 8


def starts(data: bytes) -> bool:
    return _START.match(data) is not None


def parse(data: bytes) -> list[Entry]:
    # A binary value may hold a CRLF of its own. The first line is never binary, so it shows whether
    # the line ends of the whole file were converted.
    first_line, _, _ = data.lstrip().partition(b"\n")
    if first_line.endswith(b"\r"):
        data = data.replace(b"\r\n", b"\n")

    stream = io.BytesIO(data)
    entries = []
    fields: dict[str, str] = {}
    while line := stream.readline():
        name, equals, value = line.removesuffix(b"\n").partition(b"=")
        if name and not name.startswith(_MARKER):
            if not equals:
                value = _read_binary_value(stream, limit=len(data))
            fields[name.decode(errors="replace")] = value.decode(errors="backslashreplace")
        elif fields:
            entries.append(entry_of(fields))
            fields = {}
    if fields:
        entries.append(entry_of(fields))
    return entries


def _read_binary_value(stream: io.BytesIO, limit: int) -> bytes:
    """A value that is not one printable line follows its name as a length, its bytes and a line end."""
    length = int.from_bytes(stream.read(_LENGTH_BYTES), "little")
    value = stream.read(min(length, limit))  # A damaged length can be more than `read` accepts.
    stream.read(1)
    return value
