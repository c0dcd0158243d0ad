"""`journalctl -o verbose`: a line with the time and the cursor, and then the fields, indented."""

import re

from harness.readers.journal.blocks import Parsed, lines_of
from harness.readers.journal.fields import entry_of
from harness.readers.journal.short_format import FULL_TIME

_HEAD = re.compile(rf"^({FULL_TIME}) \[s=[^\]\n]*\] *$", re.MULTILINE)
# A field is indented by four spaces, and the further lines of its value by more.
_FIELD = re.compile(r"^    ([A-Z0-9_]+)=(.*(?:\n {5,}.*)*)", re.MULTILINE)
_INDENT = re.compile(r"\n +")


def starts_entry(line: str) -> bool:
    return _HEAD.match(line) is not None


def parse(text: str) -> Parsed:
    # This gives whatever precedes the first entry, and then a time and a body by turns.
    parts = _HEAD.split(text)
    entries = []
    for time, body in zip(parts[1::2], parts[2::2], strict=True):
        fields = {name: _INDENT.sub("\n", value) for name, value in _FIELD.findall(body)}
        entries.append(entry_of(fields, time))
    unreadable = [line for line in lines_of(text) if not (line.startswith("    ") or starts_entry(line))]
    return Parsed(entries, len(unreadable))
