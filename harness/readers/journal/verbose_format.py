"""`journalctl -o verbose`: a line with the time and the cursor, and then the fields, indented."""

import re

from harness.core.evidence import Entry
from harness.readers.journal.fields import entry_of
from harness.readers.journal.short_format import FULL_TIME

_HEAD = re.compile(rf"^({FULL_TIME}) \[s=[^\]\n]*\] *$", re.MULTILINE)
# A field is indented by four spaces, and the further lines of its value by more.
_FIELD = re.compile(r"^    ([A-Z0-9_]+)=(.*(?:\n {5,}.*)*)", re.MULTILINE)
_INDENT = re.compile(r"\n +")


def starts_entry(line: str) -> bool:
    return _HEAD.match(line) is not None


def parse(text: str) -> list[Entry]:
    # This gives whatever precedes the first entry, and then a time and a body by turns.
    parts = _HEAD.split(text)
    entries = []
    for time, body in zip(parts[1::2], parts[2::2], strict=True):
        fields = {name: _INDENT.sub("\n", value) for name, value in _FIELD.findall(body)}
        entries.append(entry_of(fields, time))
    return entries
