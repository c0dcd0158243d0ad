"""A health file: JSON with a boolean `healthy`, or text whose first word is HEALTHY or UNHEALTHY."""

import json
import re

from harness.core.evidence import Check
from harness.errors import HarnessError
from harness.readers.source import MIB, Source, read_text

_NAME = "health file"
# In `HEALTHY: no` and `HEALTHY = false` the word is a key, and not the answer.
_FIRST_WORD = re.compile(
    r"(HEALTHY|UNHEALTHY)(?=[:.,;!]?(?:\s|$))(?![\s:]*(?:=|(?i:no|false|0)\W*$))", re.MULTILINE
)


def read_health(source: Source) -> Check:
    """Anything short of a clear yes is a failure: a probe that died must not vouch for the host."""
    try:
        text = read_text(source, limit=16 * MIB, code="health_unreadable").strip()
    except HarnessError as error:
        return Check(_NAME, ok=False, detail=error.message)
    if not text:
        return Check(_NAME, ok=False, detail="it is empty")
    healthy = _from_json(text) if text.startswith("{") else _from_first_word(text)
    if healthy is None:
        detail = 'it has neither a boolean "healthy" nor HEALTHY or UNHEALTHY as its first word'
        return Check(_NAME, ok=False, detail=detail, output=text)
    return Check(_NAME, ok=healthy, detail="it says healthy" if healthy else "it says unhealthy", output=text)


def _from_json(text: str) -> bool | None:
    try:
        pairs = json.loads(text, object_pairs_hook=list)
    except (ValueError, RecursionError):
        return None
    answers = [value for key, value in pairs if key == "healthy"]
    return all(answers) if answers and all(isinstance(answer, bool) for answer in answers) else None


def _from_first_word(text: str) -> bool | None:
    first = _FIRST_WORD.match(text)
    return first and first[1] == "HEALTHY"
