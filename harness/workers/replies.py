"""Parse a worker's reply to a brief, and build the JSON Schemas that a model's reply must follow."""

import re
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from harness.core.attempt import Decision
from harness.core.brief import Answer, Request

Schema = dict[str, Any]

_STRING = {"type": "string"}
# A script may start with a brace or a bracket too, so only a key or an empty object marks JSON.
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*("\w+"\s*:|\})')
_FENCED_BLOCK = re.compile(r"^```[ \t]*[\w+-]*[ \t]*\r?\n(.*?)^```[ \t]*\r?$", re.MULTILINE | re.DOTALL)


class MalformedReply(Exception):
    """A reply that cannot be used. The message says why, and is sent back to the worker."""


def parse_command_reply(text: str) -> Answer:
    """Parse a program's output: JSON, a bare script, or nothing."""
    blocks = _fenced_blocks(text)
    if len(blocks) > 1:
        # To bash, fences are command substitutions: it would run them all.
        raise MalformedReply(f"it has {len(blocks)} Markdown fences, so give the script alone")
    text = strip_markdown(text)
    if text.strip() == "null":
        return Answer()
    if _JSON_START.match(text):
        return _parse_json(text)
    return Answer(script=_script_or_none(text))


def parse_model_reply(text: str) -> Answer:
    """Parse a model's reply. Unlike a program, it must use JSON and state a hypothesis."""
    answer = _parse_json(text)
    if answer.hypothesis is None or not answer.hypothesis.strip():
        raise MalformedReply("it states no `hypothesis`")
    return answer


def strip_markdown(text: str) -> str:
    """Return the code of a reply that has exactly one Markdown fence, and any other reply unchanged."""
    blocks = _fenced_blocks(text)
    if len(blocks) == 1:
        return blocks[0]
    return text


def answer_schema(*, with_tools: bool) -> Schema:
    """Return the schema for a model that is a worker."""
    tools = []
    if with_tools:
        tools = [_tool_schema(request) for request in get_args(Request)]
    # A model writes the properties in this order, so it states its hypothesis before it acts on it.
    properties: dict[str, Schema] = {
        "hypothesis": _STRING,
        "tool": _nullable(*tools),
        "script": _STRING,  # Empty for none. Offered a null, a small model takes it and never writes a fix.
        "claimed_success": _nullable({"type": "boolean"}),
    }
    return _strict_object(properties)


def decision_schema() -> Schema:
    """Return the schema for a model that is the architect."""
    properties: dict[str, Schema] = {
        "hypothesis": _STRING,
        "decision": {"type": "string", "enum": list(Decision)},
        "plan": _nullable(_STRING),
    }
    return _strict_object(properties)


def _parse_json(text: str) -> Answer:
    try:
        answer = msgspec.json.decode(text.encode(), type=Answer)
    except UnicodeEncodeError:
        raise MalformedReply(
            "it is JSON that is not UTF-8; print the script bare to keep its bytes"
        ) from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise MalformedReply(f"it is not the JSON that was asked for ({error})") from None
    return replace(answer, script=_script_or_none(answer.script))


def _fenced_blocks(text: str) -> list[str]:
    # After a shebang or the start of a here-document, a fence is text that the script writes.
    before_fence = text.partition("```")[0]
    if text.startswith("#!") or "<<" in before_fence:
        return []
    return _FENCED_BLOCK.findall(text)


def _script_or_none(text: str | None) -> str | None:
    if text is None or not text.strip():
        return None
    if "\0" in text:
        raise MalformedReply("it is not text")
    return text


def _tool_schema(request: type) -> Schema:
    definition = msgspec.json.schema(request)["$defs"][request.__name__]
    properties = {}
    for name, schema in definition["properties"].items():
        schema.pop("default", None)
        properties[name] = _STRING | schema  # msgspec gives the tool's `name` an `enum` and no type.
    return _strict_object(properties)


def _nullable(*alternatives: Schema) -> Schema:
    return {"anyOf": [*alternatives, {"type": "null"}]}


def _strict_object(properties: dict[str, Schema]) -> Schema:
    """Return an object that every server accepts: no references or defaults, and all properties required."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
