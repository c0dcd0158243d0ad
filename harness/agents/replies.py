"""Read what a program or a model replied."""

import re
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from harness.core.brief import Answer

_Reply = TypeVar("_Reply")
_JSON_START = re.compile(r'\s*\{\s*("\w+"\s*:|\})')  # A script may start with a brace too.
_FENCED = re.compile(r"^```\w*[ \t]*\r?\n(.*?)^```[ \t]*\r?$", re.MULTILINE | re.DOTALL)


class Malformed(Exception):
    """A reply that is of no use. The text says why, and goes back to its author."""


def decoded(text: str, kind: type[_Reply]) -> _Reply:
    try:
        return msgspec.json.decode(text.encode(errors="replace"), type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Malformed(f"it is not the JSON that was asked for ({error})") from None


def unwrapped(text: str) -> str:
    """The code in a reply that is prose round one Markdown fence. Any other reply stays as it is."""
    blocks = list(_FENCED.finditer(text))
    in_script = text.startswith("#!") or "<<" in text.partition("```")[0]
    return blocks[0][1] if len(blocks) == 1 and not in_script else text


def json_answer(text: str) -> Answer:
    answer = decoded(text, Answer)
    return answer if answer.script and answer.script.strip() else replace(answer, script=None)


def script_or_answer(text: str) -> Answer:
    """A program's output: JSON, a bare script, or nothing."""
    text = unwrapped(text)
    if "\0" in text:
        raise Malformed("it is not text")
    return json_answer(text) if _JSON_START.match(text) else Answer(script=text if text.strip() else None)
