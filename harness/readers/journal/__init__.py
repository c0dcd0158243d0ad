"""Journal entries from any `journalctl -o` mode or a syslog file, told apart by their shape."""

import re

from harness.core.evidence import Entry
from harness.readers.journal import export_format, json_format, short_format, verbose_format
from harness.readers.source import MIB, Source, decode, read_bytes, starts_as_binary, unreadable

SIZE_LIMIT = 128 * MIB

_BANNER_LINES = 50
_BINARY_JOURNAL = "LPKSHHRH"
_NOT_TEXT = "it is binary data, not journalctl or syslog output"
# When a log is truncated under its writer, as by logrotate's copytruncate, NULs stand in for what is gone.
_LEADING_HOLE = re.compile(rb"\A\0+(?=[\t-~]{2}|\Z)")
_COLOUR_OR_LINK = re.compile(r"\x1b\[[0-9;:]*m|\x1b\]8;[^\x07\x1b]*(?:\x07|\x1b\\)")
# What journalctl prints between its entries, and an empty JSON array.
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


def read_entries(source: Source) -> list[Entry]:
    """Every entry in a journal file. An empty file has none; one that is no journal is an error."""
    data = read_bytes(source, limit=SIZE_LIMIT, code="journal_unreadable")
    try:
        return _from_bytes(_LEADING_HOLE.sub(b"", data))
    except ValueError as error:
        raise unreadable(source, error, code="journal_unreadable") from None


def _from_bytes(data: bytes) -> list[Entry]:
    # The export format counts bytes, so it is read before any decoding can move them.
    if export_format.starts(data):
        return export_format.parse(data)
    if starts_as_binary(data):
        raise ValueError(_NOT_TEXT)
    text = decode(data)
    if export_format.starts(text[:1024].encode()):  # An editor, or PowerShell, has saved it as text.
        return export_format.parse(text.encode())
    return _from_text(_COLOUR_OR_LINK.sub("", text))


def _from_text(text: str) -> list[Entry]:
    if text.startswith(_BINARY_JOURNAL):
        raise ValueError("it is a binary journal; convert it with journalctl --file FILE -o json")
    # A crash leaves runs of NULs in a log file, so they count against a file only if it has no known shape.
    looks_binary = "\0" in text[:1024].strip("\0")
    text = text.replace("\0", "")
    lines = _without_complaints(_lines_of(text))

    # A banner may come first, so the first line of a known shape decides.
    for line in lines[:_BANNER_LINES]:
        if verbose_format.starts_entry(line):
            return verbose_format.parse(text)
        if short_format.starts_entry(line):
            return short_format.parse(lines)
        if json_format.starts_entry(line) and json_format.has_journal_fields(text):
            return json_format.parse(text)
    if looks_binary:
        raise ValueError(_NOT_TEXT)
    return [Entry(line) for line in lines]  # `-o cat` has no shape: it prints bare messages.


def _lines_of(text: str) -> list[str]:
    # Lines copied from a page or a mail have no-break spaces.
    text = text.replace("\xa0", " ")
    # Not splitlines(): journalctl leaves U+2028 and its kin raw inside messages.
    return [line for line in text.split("\n") if line.strip() and not _MARKER.match(line)]


def _without_complaints(lines: list[str]) -> list[str]:
    kept = [line for line in lines if not _COMPLAINT.match(line)]
    # A journal that could not be read must not pass for a clean one.
    if lines and not kept:
        raise ValueError(f"the command could not read the journal ({lines[0].strip()[:100]})")
    return kept
