"""A health file: JSON with a boolean `healthy`, or text whose first word is HEALTHY or UNHEALTHY."""

import json
import re

from harness.core.evidence import Check
from harness.core.text import clip, one_line
from harness.errors import HarnessError
from harness.readers.source import MIB, Source, read_text

SIZE_LIMIT = 16 * MIB

_NAME = "health file"
_QUOTE_LIMIT = 100
# A whole word, and neither a question nor the key of an assignment.
_FIRST_WORD = re.compile(r"(HEALTHY|UNHEALTHY)(?=[:.,;!]?(?:\s|$))(?![\s:]*=)")
_FLAGS = re.IGNORECASE | re.MULTILINE | re.VERBOSE
_END_OF_VALUE = r"""(?= [ \t]{0,20} (?: $ | [,;(){}"'!] | \.(?!\d) | -\s | \w+= ) )"""
# After a colon, `no` and `0` may only start a remark, as in `HEALTHY: no errors` and `HEALTHY: 0% loss`.
_HEALTHY_NO = re.compile(
    rf"""
    (?<!un) healthy ["']? \s{{0,20}} [:=-]? \s{{0,20}} ["']?
        (?: false\b | (?: no|n|0(?:/\d+)?|off|null|down|fail|failed|failing ) {_END_OF_VALUE} )
    | (?<!un) healthy [ ]? = [ ]? (?: no|0 ) \b (?! \.\d )
    | \b not [\s_-]{{1,20}} healthy \b
    """,
    _FLAGS,
)
# Any `unhealthy` but in a count of none. That count starts a phrase, unlike the 0 of `worker 0 UNHEALTHY`.
_UNHEALTHY = re.compile(
    rf"""
    (?P<none>
        (?: ^ | [,:;("] | healthy ) [ \t]{{0,20}} (?: 0|no|none ) [ ] (?: [a-z]{{1,20}}s [ ] )?
            unhealthy (?! [ ]?: )
        | unhealthy (?: [ _-]? [a-z]{{1,20}} )? ["']? [ ]? [:=] [ \t]{{0,20}} ["']?
            (?: (?: false|no|none|null|0 ) {_END_OF_VALUE} | \[\s*\] | \{{\s*\}} )
        | unhealthy [ _-]? threshold
    )
    | unhealthy
    """,
    _FLAGS,
)


def read_health(source: Source) -> Check:
    """Return a check that passes only on a clear yes, so that a probe that died cannot vouch for the host."""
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
    if not healthy:
        return Check(_NAME, ok=False, detail="it says unhealthy", output=text)
    # One yes cannot speak for the rest: a probe may report on each of several services.
    if line := _line_that_says_no(text):
        return Check(_NAME, ok=False, detail=f"it says unhealthy: {line}", output=text)
    return Check(_NAME, ok=True, detail="it says healthy", output=text)


def _line_that_says_no(text: str) -> str | None:
    starts = [found.start() for found in (_HEALTHY_NO.search(text), _first_unhealthy(text)) if found]
    if not starts:
        return None
    start = min(starts)
    line, _, _ = text[start : start + 2 * _QUOTE_LIMIT].partition("\n")
    return clip(one_line(line), _QUOTE_LIMIT)


def _first_unhealthy(text: str) -> re.Match[str] | None:
    for found in _UNHEALTHY.finditer(text):
        if not found["none"]:
            return found
    return None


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
