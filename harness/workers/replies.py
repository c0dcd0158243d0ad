"""Read what a program or a model replied to a brief."""

import re

import msgspec
from msgspec.structs import replace

from harness.core.brief import Answer

# A script may start with a brace or a bracket too, so it takes a key or an empty object to make it JSON.
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*("\w+"\s*:|\})')
_FENCED_BLOCK = re.compile(r"^```[ \t]*[\w+-]*[ \t]*\r?\n(.*?)^```[ \t]*\r?$", re.MULTILINE | re.DOTALL)


class MalformedReply(Exception):
    """A reply that is of no use. The message says why, and goes back to the worker."""


def script_or_answer(text: str) -> Answer:
    """A program's output: JSON, a bare script, or nothing."""
    blocks = _fenced_blocks(text)
    if len(blocks) > 1:
        # To bash, fences are command substitutions: it would run them all.
        raise MalformedReply(f"it has {len(blocks)} Markdown fences, so give the script alone")
    text = without_markdown(text)
    if text.strip() == "null":
        return Answer()
    if _JSON_START.match(text):
        return json_answer(text)
    return Answer(script=_checked_script(text))


def json_answer(text: str) -> Answer:
    try:
        answer = msgspec.json.decode(text.encode(), type=Answer)
    except UnicodeEncodeError:
        raise MalformedReply(
            "it is JSON that is not UTF-8; print the script bare to keep its bytes"
        ) from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise MalformedReply(f"it is not the JSON that was asked for ({error})") from None
    return replace(answer, script=_checked_script(answer.script))


def without_markdown(text: str) -> str:
    """The code in a reply that is prose round one Markdown fence. Any other reply stays as it is."""
    blocks = _fenced_blocks(text)
    if len(blocks) == 1:
        return blocks[0]
    return text


def _fenced_blocks(text: str) -> list[str]:
    # After a shebang or the start of a here-document, a fence is text that the script writes.
    before_fence = text.partition("```")[0]
    if text.startswith("#!") or "<<" in before_fence:
        return []
    return _FENCED_BLOCK.findall(text)


def _checked_script(text: str | None) -> str | None:
    """None for a blank one."""
    if text is None or not text.strip():
        return None
    if "\0" in text:
        raise MalformedReply("it is not text")
    return text
