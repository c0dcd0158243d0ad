"""`journalctl -o json`, `json-pretty`, `json-seq` and `json-sse`, and an array of such objects."""

import json
import logging
import re

from harness.core.evidence import Entry
from harness.readers.journal.fields import entry_of

logger = logging.getLogger(__name__)

# What may precede an object on its line: json-seq's separator, json-sse's label, an array's bracket or
# an array's indent.
_OBJECT_START = re.compile(r"^(?:\x1e|data: |\[\s*|  )?(?=\{)", re.MULTILINE)
_NEXT_IN_ARRAY = re.compile(r"\s*,\s*(?=\{)")
_JOURNAL_FIELD = re.compile(r'"(__CURSOR|__REALTIME_TIMESTAMP|MESSAGE|PRIORITY)"\s*:')


def starts_entry(line: str) -> bool:
    return line == "[" or _OBJECT_START.match(line) is not None


def has_journal_fields(text: str) -> bool:
    """Without any, it is `-o cat` of a program that logs in JSON."""
    return _JOURNAL_FIELD.search(text) is not None


def parse(text: str) -> list[Entry]:
    """Decode object after object, whatever stands between them."""
    decoder = json.JSONDecoder(strict=False)
    entries = []
    start = _OBJECT_START.search(text)
    while start:
        try:
            fields, position = decoder.raw_decode(text, start.end())
            entries.append(entry_of(fields))
        except (ValueError, RecursionError):
            # A line that was cut off costs only its own entry.
            logger.debug("skipped a broken journal entry at character %d", start.end())
            position = start.end() + 1
        start = _NEXT_IN_ARRAY.match(text, position) or _OBJECT_START.search(text, position)
    if not entries:
        raise ValueError("it starts like JSON but holds no complete entry")
    return entries
