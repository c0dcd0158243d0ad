"""`journalctl -o json`, `json-pretty`, `json-seq` and `json-sse`, and an array of such objects."""

import json
import re

from harness.readers.journal.blocks import Parsed, lines_of
from harness.readers.journal.fields import entry_of

# What may precede an object on its line: json-seq's separator, json-sse's label, an array's bracket or
# an array's indent.
_OBJECT_START = re.compile(r"^(?:\x1e|data: |\[\s*|  )?(?=\{)", re.MULTILINE)
_NEXT_IN_ARRAY = re.compile(r"\s*,\s*(?=\{)")
# Within a string, the quote would be escaped.
BETWEEN_ENTRIES = re.compile(r'\n(?=(?:\x1e|data: |  )?\{)|\}, ?(?=\{")')
_ARRAY_SYNTAX = "[], \t"
_JOURNAL_FIELD = re.compile(r'"(__CURSOR|__REALTIME_TIMESTAMP|MESSAGE|PRIORITY)"\s*:')


def starts_entry(line: str) -> bool:
    return line == "[" or _OBJECT_START.match(line) is not None


def has_journal_fields(text: str) -> bool:
    """Without any, it is `-o cat` of a program that logs in JSON."""
    return _JOURNAL_FIELD.search(text) is not None


def parse(text: str) -> Parsed:
    """Decode object after object, whatever stands between them."""
    decoder = json.JSONDecoder(strict=False)
    entries = []
    skipped = []
    read_up_to = 0
    start = _OBJECT_START.search(text)
    while start:
        try:
            fields, position = decoder.raw_decode(text, start.end())
            entries.append(entry_of(fields))
        except (ValueError, RecursionError):
            position = start.end() + 1  # A line that was cut off costs only its own entry.
        else:
            skipped.append(text[read_up_to : start.start()])
            read_up_to = position
        start = _NEXT_IN_ARRAY.match(text, position) or _OBJECT_START.search(text, position)
    skipped.append(text[read_up_to:])
    unreadable = [line for line in lines_of("\n".join(skipped)) if line.strip(_ARRAY_SYNTAX)]
    return Parsed(entries, len(unreadable))
