"""A health file: JSON with a boolean `healthy`, or text whose first word is HEALTHY or UNHEALTHY."""

import json
import re

from harness.core.evidence import Check
from harness.errors import HarnessError
from harness.readers.source import MIB, Source, read_text

SIZE_LIMIT = 16 * MIB

_NAME = "health file"
_FIRST_WORD = re.compile(
    r"""
    (HEALTHY|UNHEALTHY)
    (?= [:.,;!]? (?:\s|$) )                     # A whole word, and no question.
    (?! [\s:]* (?: = | (?i:no|false|0)\W*$ ) )  # In `HEALTHY: no` and `HEALTHY = false` it is only a key.
    """,
    re.MULTILINE | re.VERBOSE,
)


def read_health(source: Source) -> Check:
    """Anything short of a clear yes is a failure: a probe that died must not vouch for the host."""
    try:
        text = read_text(source, limit=SIZE_LIMIT, code="health_unreadable").strip()
    except HarnessError as error:
        return Check(_NAME, ok=False, detail=error.message)
    if not text:
        return Check(_NAME, ok=False, detail="it is empty")

    healthy = _from_json(text) if text.startswith("{") else _from_first_word(text)
    if healthy is None:
        detail = 'it has neither a boolean "healthy" nor HEALTHY or UNHEALTHY as its first word'
        return Check(_NAME, ok=False, detail=detail, output=text)
    if healthy:
        return Check(_NAME, ok=True, detail="it says healthy", output=text)
    return Check(_NAME, ok=False, detail="it says unhealthy", output=text)


def _from_json(text: str) -> bool | None:
    try:
        # As a dict it would keep only the last of a repeated key, and a yes could hide a no.
        pairs = json.loads(text, object_pairs_hook=list)
    except (ValueError, RecursionError):
        return None
    answers = [value for key, value in pairs if key == "healthy"]
    if answers and all(isinstance(answer, bool) for answer in answers):
        return all(answers)
    return None


def _from_first_word(text: str) -> bool | None:
    first = _FIRST_WORD.match(text)
    if first is None:
        return None
    return first[1] == "HEALTHY"
