"""Read what a program or a model replied."""

import re
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from harness.core.brief import Answer

_Reply = TypeVar("_Reply")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*("\w+"\s*:|\})')  # A script may start with a brace too.
_FENCED = re.compile(r"^```[ \t]*[\w+-]*[ \t]*\r?\n(.*?)^```[ \t]*\r?$", re.MULTILINE | re.DOTALL)


class Malformed(Exception):
    """A reply that is of no use. The text says why, and goes back to its author."""


def decoded(text: str, kind: type[_Reply]) -> _Reply:
    try:
        return msgspec.json.decode(text.encode(errors="replace"), type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Malformed(f"it is not the JSON that was asked for ({error})") from None


def unwrapped(text: str) -> str:
    """The code in a reply that is prose round one Markdown fence. Any other reply stays as it is."""
    blocks = _blocks(text)
    return blocks[0] if len(blocks) == 1 else text


def _blocks(text: str) -> list[str]:
    in_script = text.startswith("#!") or "<<" in text.partition("```")[0]
    return [] if in_script else _FENCED.findall(text)


def json_answer(text: str) -> Answer:
    answer = decoded(text, Answer)
    return replace(answer, script=_script(answer.script or ""))


def script_or_answer(text: str) -> Answer:
    """A program's output: JSON, a bare script, or nothing."""
    if (count := len(_blocks(text))) > 1:  # To bash, fences are command substitutions: it would run them all.
        raise Malformed(f"it has {count} Markdown fences, so give the script alone")
    text = unwrapped(text)
    if text.strip() == "null":
        return Answer()
    return json_answer(text) if _JSON_START.match(text) else Answer(script=_script(text))


def _script(text: str) -> str | None:
    if "\0" in text:
        raise Malformed("it is not text")
    return text if text.strip() else None
