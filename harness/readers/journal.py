"""Read journal entries from any `journalctl -o` mode or a syslog file, detecting the format.

A journal is read in blocks that end between two entries, so a flood takes no more memory than a page.
"""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import chain, dropwhile
from typing import AnyStr

from msgspec import Struct

from harness.core.evidence import PRIORITIES, Entry, Notice
from harness.core.text import escape_controls, pluralize
from harness.readers.source import (
    MIB,
    Source,
    encoding_of,
    name_of,
    read_chunks,
    read_error,
    starts_as_binary,
)

SIZE_LIMIT = 128 * MIB
ENTRY_LIMIT = 4 * MIB

_BANNER_LINES = 50
_BINARY_JOURNAL = "LPKSHHRH"
_NOT_TEXT = "it is binary data, not journalctl or syslog output"
# When a log is truncated under its writer, as by logrotate's copytruncate, NULs stand in for what is gone.
_LEADING_HOLE = re.compile(rb"\A\0+(?=[\t-~]{2}|\Z)")
_COLOUR_OR_LINK = re.compile(r"\x1b\[[0-9;:]*m|\x1b\]8;[^\x07\x1b]*(?:\x07|\x1b\\)")
_BEFORE_UNINDENTED_LINE = re.compile(r"\n(?=\S)")


class _Parsed(Struct, frozen=True):
    """The entries of one block."""

    entries: list[Entry]
    unreadable_lines: int = 0


class JournalFile:
    """A journal whose entries can be iterated once.

    An empty file has none, and any other kind of file raises.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._unreadable_lines = 0

    def __iter__(self) -> Iterator[Entry]:
        try:
            for parsed in _parse(read_chunks(self._source, limit=SIZE_LIMIT, code="journal_unreadable")):
                self._unreadable_lines += parsed.unreadable_lines
                yield from parsed.entries
        except ValueError as error:
            raise read_error(self._source, error, code="journal_unreadable") from None

    @property
    def warnings(self) -> list[Notice]:
        """Warnings about what has been read so far."""
        if not self._unreadable_lines:
            return []
        message = f"{pluralize(self._unreadable_lines, 'line')} of the journal could not be read"
        if not isinstance(self._source, bytes):
            message += f" in {name_of(self._source)}"
        return [Notice("journal_lines_unreadable", message)]


def read_entries(source: Source) -> list[Entry]:
    """Return all entries at once, for a journal of known and modest size."""
    return list(JournalFile(source))


def _parse(data: Iterator[bytes]) -> Iterator[_Parsed]:
    data = dropwhile(lambda chunk: not chunk.strip(b"\0"), data)
    head = _LEADING_HOLE.sub(b"", _peek(data, b""))
    data = chain([head], data)
    # The export format counts bytes, so it is read before any decoding can move them.
    if _is_export(head):
        return _parse_export(head, data)
    if starts_as_binary(head):
        raise ValueError(_NOT_TEXT)

    texts: Iterator[str] = codecs.iterdecode(data, encoding_of(head), errors="backslashreplace")
    start = _peek(texts, "")
    texts = chain([start], texts)
    if "\n" not in start:  # Among LF lines, a lone CR is content.
        texts = (text.replace("\r", "\n") for text in texts)
        start = start.replace("\r", "\n")
    if _is_export(start[:1024].encode()):  # An editor, or PowerShell, has saved it as text.
        return _parse_export(start.encode(), (text.encode() for text in texts))
    return _parse_text(start, texts)


def _parse_text(start: str, texts: Iterable[str]) -> Iterator[_Parsed]:
    parse = _detect_format(start)
    between_entries = _BEFORE_UNINDENTED_LINE
    if parse is _parse_json:
        between_entries = _BETWEEN_JSON_ENTRIES

    has_entries = False
    for block in _split_into_blocks(texts, between_entries):
        parsed = parse(_without_escapes(block))
        has_entries = has_entries or bool(parsed.entries)
        yield parsed
    if has_entries:
        return
    # A journal that could not be read must not pass for a clean one.
    if parse is _parse_json:
        raise ValueError("it starts like JSON but holds no complete entry")
    if errors := _entry_lines(_without_escapes(start), keep_errors=True):
        raise ValueError(f"the command could not read the journal ({errors[0].strip()[:100]})")


def _detect_format(start: str) -> Callable[[str], _Parsed]:
    if start.startswith(_BINARY_JOURNAL):
        raise ValueError("it is a binary journal; convert it with journalctl --file FILE -o json")
    text = _without_escapes(start)
    # A banner may come first, so the first line of a known shape decides.
    for line in _entry_lines(text)[:_BANNER_LINES]:
        if _starts_verbose_entry(line):
            return _parse_verbose
        if _starts_short_entry(line):
            return _parse_short
        # Without any such field, it is `-o cat` of a program that logs in JSON.
        if _starts_json_entry(line) and _JOURNAL_FIELD.search(text):
            return _parse_json
    # A crash leaves runs of NULs in a log file, so they count against a file only if it has no known shape.
    if "\0" in start[:1024].strip("\0"):
        raise ValueError(_NOT_TEXT)
    return _parse_cat


def _parse_cat(text: str) -> _Parsed:
    """Parse `-o cat`, which has bare messages."""
    return _Parsed([Entry(line) for line in _entry_lines(text)])


def _without_escapes(text: str) -> str:
    return _COLOUR_OR_LINK.sub("", text.replace("\r\n", "\n")).replace("\0", "")


# Blocks and lines.


_HEAD_SIZE = 1 << 17
# What journalctl prints between its entries, and an empty JSON array.
_MARKER = re.compile(
    r"-- (No entries|Boot [0-9a-f]{32}|Reboot|(Logs begin|Journal begins) at .*) --\s*$|-- cursor: |\[\s*\]$"
)
# The error messages of journalctl, and of ssh and sudo on the way to it, which `2>&1` mixes in.
_ERROR_MESSAGE = re.compile(
    r"Hint: You are currently not seeing|\s+Users in (the )?groups? '|\s+Pass -q to turn off"
    r"|No journal files were|Journal file \S+ (is truncated|uses an unsupported)"
    r"|Failed to (open journal|seek to cursor|parse timestamp|add match)"
    r"|ssh: (connect to host|Could not resolve)|sudo: a (password|terminal) is required"
    r"|\S+: Permission denied \(publickey"
)


def _peek(pieces: Iterator[AnyStr], head: AnyStr) -> AnyStr:
    """Add pieces to `head` until it is enough to tell a format by."""
    while len(head) < _HEAD_SIZE:
        piece = next(pieces, None)
        if piece is None:
            break
        head += piece
    return head


def _split_into_blocks(pieces: Iterable[AnyStr], between_entries: re.Pattern[AnyStr]) -> Iterator[AnyStr]:
    """Yield the same text, cut where one entry ends and the next begins.

    An entry past the limit is cut too.
    """
    block = None
    for piece in pieces:
        if block is None:
            block = piece
        elif boundary := between_entries.search(piece):
            yield block + piece[: boundary.end()]
            block = piece[boundary.end() :]
        elif len(block) > ENTRY_LIMIT:
            yield block
            block = piece
        else:
            block += piece
    if block:
        yield block


def _entry_lines(text: str, *, keep_errors: bool = False) -> list[str]:
    """Return the lines that are, or should be, part of an entry."""
    # Lines copied from a page or a mail have no-break spaces.
    text = text.replace("\xa0", " ")
    # Not splitlines(): journalctl leaves U+2028 and its kin raw inside messages.
    lines = [line for line in text.split("\n") if line.strip() and not _MARKER.match(line)]
    if keep_errors:
        return lines
    return [line for line in lines if not _ERROR_MESSAGE.match(line)]


# A line for each entry: the `journalctl -o short` family, and syslog files.

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_FULL_TIME = rf"\w+\.? \d{{4}}-\d\d-\d\d {_CLOCK} \S+"
_TIME = "|".join(
    (
        rf"[^\W\d]{{3,5}}\.? [ \d]?\d {_CLOCK}",  # short, short-precise, classic syslog
        rf"\d{{4}}-\d\d-\d\dT{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?",  # short-iso, RFC 3339
        _FULL_TIME,  # short-full, with-unit
        r"\d{9,}\.\d{6}",  # short-unix
        r"\[ *\d+\.\d{6}[^\]]{0,30}\]",  # short-monotonic, short-delta
    )
)
# <PRI>TIME HOST SOURCE[PID]: MESSAGE, of which only the time is always there.
_SHORT_LINE = re.compile(
    rf"(?:<(?P<pri>\d{{1,3}})>)?(?P<time>{_TIME}) "
    r"(?:(?:\S+ )??(?P<source>[^\s\[]+?)(?:\[\d+\])?:(?: |$))?(?P<message>.*)"
)
# <PRI>1 TIME HOST SOURCE PID MSGID [STRUCTURED DATA] MESSAGE
_RFC_5424 = re.compile(
    r"<(?P<pri>\d{1,3})>1 (?P<time>\S+) \S+ (?P<source>\S+) \S+ \S+ (?:-|(?:\[[^\]]*\])+) ?(?P<message>.*)"
)
_PRIORITIES_PER_FACILITY = 8


def _starts_short_entry(line: str) -> bool:
    return _match_short_line(line) is not None


def _parse_short(text: str) -> _Parsed:
    entries: list[tuple[re.Match[str], list[str]]] = []
    unreadable_lines = 0
    for line in _entry_lines(text):
        head = _match_short_line(line)
        if head:
            entries.append((head, [head["message"]]))
        elif entries and line[0].isspace():  # journalctl indents the further lines of a message.
            _, message = entries[-1]
            message.append(line.strip())
        else:
            unreadable_lines += 1
    return _Parsed([_short_entry(head, message) for head, message in entries], unreadable_lines)


def _match_short_line(line: str) -> re.Match[str] | None:
    return _SHORT_LINE.match(line) or _RFC_5424.match(line)


def _short_entry(head: re.Match[str], message: list[str]) -> Entry:
    priority = None
    if head["pri"]:
        priority = int(head["pri"]) % _PRIORITIES_PER_FACILITY
    return Entry("\n".join(message), head["source"], priority, head["time"])


# `journalctl -o verbose`: a line with the time and the cursor, and then the fields, indented.

_VERBOSE_HEAD = re.compile(rf"^({_FULL_TIME}) \[s=[^\]\n]*\] *$", re.MULTILINE)
# A field is indented by four spaces, and the further lines of its value by more.
_VERBOSE_FIELD = re.compile(r"^    ([A-Z0-9_]+)=(.*(?:\n {5,}.*)*)", re.MULTILINE)
_INDENT = re.compile(r"\n +")


def _starts_verbose_entry(line: str) -> bool:
    return _VERBOSE_HEAD.match(line) is not None


def _parse_verbose(text: str) -> _Parsed:
    # This gives whatever precedes the first entry, and then a time and a body by turns.
    parts = _VERBOSE_HEAD.split(text)
    entries = []
    for time, body in zip(parts[1::2], parts[2::2], strict=True):
        fields = {name: _INDENT.sub("\n", value) for name, value in _VERBOSE_FIELD.findall(body)}
        entries.append(_entry_from_fields(fields, time))
    unreadable = [
        line for line in _entry_lines(text) if not (line.startswith("    ") or _starts_verbose_entry(line))
    ]
    return _Parsed(entries, len(unreadable))


# `journalctl -o json`, `json-pretty`, `json-seq` and `json-sse`, and an array of such objects.

# What may precede an object on its line: json-seq's separator, json-sse's label, an array's bracket or
# an array's indent.
_OBJECT_START = re.compile(r"^(?:\x1e|data: |\[\s*|  )?(?=\{)", re.MULTILINE)
_NEXT_IN_ARRAY = re.compile(r"\s*,\s*(?=\{)")
# Within a string, the quote would be escaped.
_BETWEEN_JSON_ENTRIES = re.compile(r'\n(?=(?:\x1e|data: |  )?\{)|\}, ?(?=\{")')
_ARRAY_SYNTAX = "[], \t"
_JOURNAL_FIELD = re.compile(r'"(__CURSOR|__REALTIME_TIMESTAMP|MESSAGE|PRIORITY)"\s*:')


def _starts_json_entry(line: str) -> bool:
    return line == "[" or _OBJECT_START.match(line) is not None


def _parse_json(text: str) -> _Parsed:
    """Decode object after object, whatever stands between them."""
    decoder = json.JSONDecoder(strict=False)
    entries = []
    skipped = []
    read_up_to = 0
    start = _OBJECT_START.search(text)
    while start:
        try:
            fields, position = decoder.raw_decode(text, start.end())
            entries.append(_entry_from_fields(fields))
        except (ValueError, RecursionError):
            position = start.end() + 1  # A line that was cut off costs only its own entry.
        else:
            skipped.append(text[read_up_to : start.start()])
            read_up_to = position
        start = _NEXT_IN_ARRAY.match(text, position) or _OBJECT_START.search(text, position)
    skipped.append(text[read_up_to:])
    unreadable = [line for line in _entry_lines("\n".join(skipped)) if line.strip(_ARRAY_SYNTAX)]
    return _Parsed(entries, len(unreadable))


# `journalctl -o export`: a field on each line, and a blank line after each entry.

_EXPORT_START = re.compile(rb"\s*(__CURSOR|__REALTIME_TIMESTAMP)=")
_BETWEEN_EXPORT_ENTRIES = re.compile(rb"\n\r?\n(?=__CURSOR=|__REALTIME_TIMESTAMP=)")
_FIELD_NAME = re.compile(rb"[A-Z0-9_]+")
_EXPORT_MARKER = b"-- "  # As in `-- cursor: ...`.
_LENGTH_BYTES = 8


def _is_export(data: bytes) -> bool:
    return _EXPORT_START.match(data) is not None


def _parse_export(head: bytes, data: Iterable[bytes]) -> Iterator[_Parsed]:
    # A binary value may hold a CRLF of its own. The first line is never binary, so it shows whether
    # the line ends of the whole file were converted.
    first_line, _, _ = head.lstrip().partition(b"\n")
    for block in _split_into_blocks(data, _BETWEEN_EXPORT_ENTRIES):
        if first_line.endswith(b"\r"):
            block = block.replace(b"\r\n", b"\n")
        yield _parse_export_block(block)


def _parse_export_block(data: bytes) -> _Parsed:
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
        elif line.strip() and not name.startswith(_EXPORT_MARKER):
            unreadable_lines += 1
        elif fields:
            entries.append(_entry_from_fields(fields))
            fields = {}
    if fields:
        entries.append(_entry_from_fields(fields))
    return _Parsed(entries, unreadable_lines)


def _read_binary_value(stream: io.BytesIO, limit: int) -> bytes:
    """Read a value that is not one printable line: a length, the bytes and a line end."""
    length = int.from_bytes(stream.read(_LENGTH_BYTES), "little")
    value = stream.read(min(length, limit))  # A damaged length can be more than `read` accepts.
    stream.read(1)
    return value


# journald's fields, as the verbose, JSON and export formats give them.

# journald writes the number. Tools that pass its entries on may write the name.
_LEVEL_BY_NUMBER = {str(level): level for level in range(len(PRIORITIES))}
_LEVEL_BY_NAME = {name: level for level, name in enumerate(PRIORITIES)}
_LEVELS = _LEVEL_BY_NUMBER | _LEVEL_BY_NAME
_DEFAULT_LEVEL = _LEVELS["info"]  # What journald assumes of an entry that states no priority.
_SOURCE_CHARS = 200


def _entry_from_fields(fields: Mapping[str, object], time: str | None = None) -> Entry:
    return Entry(
        message="\n".join(_field_values(fields.get("MESSAGE"))) or "(no message)",
        source=_source(fields),
        priority=_priority(fields),
        time=time or _from_microseconds(fields.get("__REALTIME_TIMESTAMP")),
    )


def _source(fields: Mapping[str, object]) -> str | None:
    names = _field_values(fields.get("SYSLOG_IDENTIFIER")) or _field_values(fields.get("_COMM"))
    if not names:
        return None
    return names[0][:_SOURCE_CHARS]


def _priority(fields: Mapping[str, object]) -> int:
    """Return the entry's priority, or the most severe if the field is repeated."""
    levels = [_LEVELS[value] for value in _field_values(fields.get("PRIORITY")) if value in _LEVELS]
    return min(levels, default=_DEFAULT_LEVEL)


def _field_values(field: object) -> list[str]:
    """Return a field's values. In JSON it is a string, an array of bytes, an array of those, or null."""
    if isinstance(field, str):
        if field.isascii():
            return [field]
        return [escape_controls(field)]  # JSON can spell a lone surrogate, which no database would store.
    if isinstance(field, int):
        return [str(field)]
    if not isinstance(field, list):
        return []
    if all(isinstance(item, int) and 0 <= item <= 0xFF for item in field):
        return [bytes(field).decode(errors="backslashreplace")]
    values = []
    for item in field:
        values += _field_values(item)
    return values


def _from_microseconds(field: object) -> str | None:
    try:
        return datetime.fromtimestamp(int(str(field)) / 1e6, UTC).isoformat()
    except (ValueError, OverflowError, OSError):
        return None
