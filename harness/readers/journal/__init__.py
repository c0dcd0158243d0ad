"""Journal entries from any `journalctl -o` mode or a syslog file, told apart by their shape.

A journal is read in blocks that end between two entries, so a flood takes no more memory than a page.
"""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, dropwhile

from harness.core.evidence import Entry, Notice
from harness.core.text import counted
from harness.readers.journal import export_format, json_format, short_format, verbose_format
from harness.readers.journal.blocks import Parsed, in_blocks, lines_of, peek
from harness.readers.source import MIB, Source, chunks, encoding_of, name_of, starts_as_binary, unreadable

SIZE_LIMIT = 128 * MIB

_BANNER_LINES = 50
_BINARY_JOURNAL = "LPKSHHRH"
_NOT_TEXT = "it is binary data, not journalctl or syslog output"
# When a log is truncated under its writer, as by logrotate's copytruncate, NULs stand in for what is gone.
_LEADING_HOLE = re.compile(rb"\A\0+(?=[\t-~]{2}|\Z)")
_COLOUR_OR_LINK = re.compile(r"\x1b\[[0-9;:]*m|\x1b\]8;[^\x07\x1b]*(?:\x07|\x1b\\)")
_BEFORE_UNINDENTED_LINE = re.compile(r"\n(?=\S)")


class JournalFile:
    """Its entries, to be gone through once. An empty file has none; one that is no journal is an error."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._unreadable_lines = 0

    def __iter__(self) -> Iterator[Entry]:
        try:
            for parsed in _parse(chunks(self._source, limit=SIZE_LIMIT, code="journal_unreadable")):
                self._unreadable_lines += parsed.unreadable_lines
                yield from parsed.entries
        except ValueError as error:
            raise unreadable(self._source, error, code="journal_unreadable") from None

    @property
    def warnings(self) -> list[Notice]:
        """Of what has been read so far."""
        if not self._unreadable_lines:
            return []
        lines = counted(self._unreadable_lines, "line")
        return [Notice("journal_lines_unreadable", f"{lines} of the journal could not be read{self._where}")]

    @property
    def _where(self) -> str:
        if isinstance(self._source, bytes):
            return ""
        return f" in {name_of(self._source)}"


def read_entries(source: Source) -> list[Entry]:
    """All at once, for a journal of known and modest size."""
    return list(JournalFile(source))


def _parse(data: Iterator[bytes]) -> Iterator[Parsed]:
    data = dropwhile(lambda chunk: not chunk.strip(b"\0"), data)
    head = _LEADING_HOLE.sub(b"", peek(data, b""))
    data = chain([head], data)
    # The export format counts bytes, so it is read before any decoding can move them.
    if export_format.starts(head):
        return export_format.parse_all(head, data)
    if starts_as_binary(head):
        raise ValueError(_NOT_TEXT)

    texts: Iterator[str] = codecs.iterdecode(data, encoding_of(head), errors="backslashreplace")
    start = peek(texts, "")
    texts = chain([start], texts)
    if "\n" not in start:  # Among LF lines, a lone CR is content.
        texts = (text.replace("\r", "\n") for text in texts)
        start = start.replace("\r", "\n")
    if export_format.starts(start[:1024].encode()):  # An editor, or PowerShell, has saved it as text.
        return export_format.parse_all(start.encode(), (text.encode() for text in texts))
    return _parse_text(start, texts)


def _parse_text(start: str, texts: Iterable[str]) -> Iterator[Parsed]:
    parse = _format_of(start)
    between_entries = _BEFORE_UNINDENTED_LINE
    if parse is json_format.parse:
        between_entries = json_format.BETWEEN_ENTRIES

    has_entries = False
    for block in in_blocks(texts, between_entries):
        parsed = parse(_plain(block))
        has_entries = has_entries or bool(parsed.entries)
        yield parsed
    if has_entries:
        return
    # A journal that could not be read must not pass for a clean one.
    if parse is json_format.parse:
        raise ValueError("it starts like JSON but holds no complete entry")
    if complaints := lines_of(_plain(start), keep_complaints=True):
        raise ValueError(f"the command could not read the journal ({complaints[0].strip()[:100]})")


def _format_of(start: str) -> Callable[[str], Parsed]:
    if start.startswith(_BINARY_JOURNAL):
        raise ValueError("it is a binary journal; convert it with journalctl --file FILE -o json")
    text = _plain(start)
    # A banner may come first, so the first line of a known shape decides.
    for line in lines_of(text)[:_BANNER_LINES]:
        if verbose_format.starts_entry(line):
            return verbose_format.parse
        if short_format.starts_entry(line):
            return short_format.parse
        if json_format.starts_entry(line) and json_format.has_journal_fields(text):
            return json_format.parse
    # A crash leaves runs of NULs in a log file, so they count against a file only if it has no known shape.
    if "\0" in start[:1024].strip("\0"):
        raise ValueError(_NOT_TEXT)
    return _bare_messages


def _bare_messages(text: str) -> Parsed:
    """`-o cat` has no shape."""
    return Parsed([Entry(line) for line in lines_of(text)])


def _plain(text: str) -> str:
    return _COLOUR_OR_LINK.sub("", text.replace("\r\n", "\n")).replace("\0", "")
