"""Journal entries from any `journalctl -o` mode or a syslog file, told apart by their shape."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice

from harness.core.evidence import Entry
from harness.core.noise import PRIORITIES
from harness.core.text import inert
from harness.errors import HarnessError
from harness.readers.source import MIB, Source, decode, marked_encoding, name_of, read_bytes

SIZE_LIMIT = 128 * MIB
_LEVELS = {word: level for level, name in enumerate(PRIORITIES) for word in (name, str(level))}
_INFO = 6  # What journald assumes of an entry that states no priority.

_COLOUR = re.compile(r"\x1b\[[0-9;:]*m|\x1b\]8;[^\x07\x1b]*(?:\x07|\x1b\\)")
_MARKER = re.compile(
    r"-- (No entries|Boot [0-9a-f]{32}|Reboot|(Logs begin|Journal begins) at .*) --\s*$|-- cursor: |\[\s*\]$"
)
# The complaints of journalctl, and of ssh and sudo on the way to it, which `2>&1` mixes in.
_COMPLAINT = re.compile(
    r"Hint: You are currently not seeing|\s+Users in (the )?groups? '|\s+Pass -q to turn off"
    r"|No journal files were|Journal file \S+ (is truncated|uses an unsupported)"
    r"|Failed to (open journal|seek to cursor|parse timestamp|add match)"
    r"|ssh: (connect to host|Could not resolve)|sudo: a (password|terminal) is required"
    r"|\S+: Permission denied \(publickey"
)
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
_LINE = re.compile(
    rf"(?:<(?P<pri>\d{{1,3}})>)?(?P<time>{_TIME}) "
    r"(?:(?:\S+ )??(?P<source>[^\s\[]+?)(?:\[\d+\])?:(?: |$))?(?P<message>.*)"
)
_RFC_5424 = re.compile(
    r"<(?P<pri>\d{1,3})>1 (?P<time>\S+) \S+ (?P<source>\S+) \S+ \S+ (?:-|(?:\[[^\]]*\])+) ?(?P<message>.*)"
)
_VERBOSE_HEAD = re.compile(rf"^({_FULL_TIME}) \[s=[^\]\n]*\] *$", re.MULTILINE)
_VERBOSE_FIELD = re.compile(r"^    ([A-Z0-9_]+)=(.*(?:\n {5,}.*)*)", re.MULTILINE)
_JSON_START = re.compile(r"^(?:\x1e|data: |\[\s*|  )?(?=\{)", re.MULTILINE)
_NEXT_IN_ARRAY = re.compile(r"\s*,\s*(?=\{)")
_JSON_FIELD = re.compile(r'"(__CURSOR|__REALTIME_TIMESTAMP|MESSAGE|PRIORITY)"\s*:')
_EXPORT_START = re.compile(rb"\s*(__CURSOR|__REALTIME_TIMESTAMP)=")


def read_entries(source: Source) -> list[Entry]:
    """Every entry in a journal file. An empty file has none; one that is no journal is an error."""
    data = read_bytes(source, limit=SIZE_LIMIT, code="journal_unreadable")
    if marked_encoding(data):
        data = decode(data).encode()
    try:
        if _EXPORT_START.match(data):
            return list(_from_export(data))
        return _from_text(_COLOUR.sub("", decode(data)))
    except ValueError as error:
        raise HarnessError("journal_unreadable", f"cannot read {name_of(source)}: {error}") from None


def _from_text(text: str) -> list[Entry]:
    if text.startswith("LPKSHHRH"):
        raise ValueError("it is a binary journal; convert it with journalctl --file FILE -o json")
    is_binary = "\0" in text[:1024].strip("\0")
    text = text.replace("\0", "")  # A crash leaves runs of them in a log file.
    spaced = text.replace("\xa0", " ")  # Lines copied from a page or a mail have no-break spaces.
    # Not splitlines(): journalctl leaves U+2028 and its kin raw inside messages.
    lines = [line for line in spaced.split("\n") if line.strip() and not _MARKER.match(line)]
    complaints = [line for line in lines if _COMPLAINT.match(line)]
    if complaints and len(complaints) == len(lines):
        raise ValueError(f"the command could not read the journal ({complaints[0].strip()[:100]})")
    if complaints:
        lines = [line for line in lines if not _COMPLAINT.match(line)]
    # A banner may come first, so the first line of a known shape decides.
    for line in islice(lines, 50):
        if _VERBOSE_HEAD.match(line):
            return list(_from_verbose(text))
        if _LINE.match(line) or _RFC_5424.match(line):
            return list(_from_lines(lines))
        if (line == "[" or _JSON_START.match(line)) and _JSON_FIELD.search(text):
            return _from_json(text)
    if is_binary:
        raise ValueError("it is binary data, not journalctl or syslog output")
    return [Entry(line) for line in lines]  # -o cat


def _from_lines(lines: list[str]) -> Iterator[Entry]:
    entries: list[tuple[re.Match[str], list[str]]] = []
    for line in lines:
        if head := _LINE.match(line) or _RFC_5424.match(line):
            entries.append((head, [head["message"]]))
        elif entries and line[0].isspace():
            entries[-1][1].append(line.strip())
    for head, message in entries:
        priority = int(head["pri"]) % 8 if head["pri"] else None
        yield Entry("\n".join(message), head["source"], priority, head["time"])


def _from_verbose(text: str) -> Iterator[Entry]:
    _, *parts = _VERBOSE_HEAD.split(text)
    for time, body in zip(parts[::2], parts[1::2], strict=True):
        fields = {name: re.sub(r"\n +", "\n", value) for name, value in _VERBOSE_FIELD.findall(body)}
        yield _entry(fields, time)


def _from_json(text: str) -> list[Entry]:
    """Decode object after object, which serves json, json-pretty, json-seq, json-sse and an array."""
    decoder, entries, position = json.JSONDecoder(strict=False), [], 0
    start = _JSON_START.search(text)
    while start:
        try:
            fields, position = decoder.raw_decode(text, start.end())
            entries.append(_entry(fields))
        except (ValueError, RecursionError):  # A line that was cut off costs only its own entry.
            position = start.end() + 1
        start = _NEXT_IN_ARRAY.match(text, position) or _JSON_START.search(text, position)
    if not entries:
        raise ValueError("it starts like JSON but holds no complete entry")
    return entries


def _from_export(data: bytes) -> Iterator[Entry]:
    if data.lstrip().partition(b"\n")[0].endswith(b"\r"):
        data = data.replace(b"\r\n", b"\n")
    fields: dict[str, str] = {}
    position = 0
    while position < len(data):
        end = data.find(b"\n", position)
        end = len(data) if end < 0 else end
        name, equals, value = data[position:end].partition(b"=")
        position = end + 1
        if name and not equals and not name.startswith(b"-- "):  # A binary field: its length, then its bytes.
            size = int.from_bytes(data[position : position + 8], "little")
            value = data[position + 8 : position + 8 + size]
            position += 8 + size + 1
        if name and not name.startswith(b"-- "):
            fields[name.decode(errors="replace")] = value.decode(errors="backslashreplace")
        elif fields:
            yield _entry(fields)
            fields = {}
    if fields:
        yield _entry(fields)


def _entry(fields: Mapping[str, object], time: str | None = None) -> Entry:
    priorities = [_LEVELS[value] for value in _values(fields.get("PRIORITY")) if value in _LEVELS]
    sources = _values(fields.get("SYSLOG_IDENTIFIER")) or _values(fields.get("_COMM"))
    return Entry(
        message="\n".join(_values(fields.get("MESSAGE"))) or "(no message)",
        source=sources[0][:200] if sources else None,
        priority=min(priorities, default=_INFO),
        time=time or _from_microseconds(fields.get("__REALTIME_TIMESTAMP")),
    )


def _values(field: object) -> list[str]:
    """A JSON field is a string, an array of bytes, an array of those (when repeated), or null."""
    if isinstance(field, str):
        return [field if field.isascii() else inert(field)]
    if isinstance(field, int):
        return [str(field)]
    if not isinstance(field, list):
        return []
    if all(isinstance(item, int) and 0 <= item < 256 for item in field):
        return [bytes(field).decode(errors="backslashreplace")]
    return [value for item in field for value in _values(item)]


def _from_microseconds(field: object) -> str | None:
    try:
        return datetime.fromtimestamp(int(str(field)) / 1e6, UTC).isoformat()
    except (ValueError, OverflowError, OSError):
        return None
