"""JSON Schemas: those that we publish, and those that a model's reply is held to."""

import json
import re
from typing import Any, get_args

import msgspec

from harness.core.attempt import Attempt, Decision, Reengagement
from harness.core.brief import Answer, Brief
from harness.core.tools import Request

Schema = dict[str, Any]
PUBLISHED = {"brief": Brief, "answer": Answer, "verdict": Attempt, "payload": Reengagement}
# msgspec names each definition after its class, and other people's programs refer to these names.
_RELEASED_NAMES = {"Attempt": "Evaluation", "AttemptSummary": "Tried", "AttemptDetails": "Failed"}
_STRING = {"type": "string"}


def published(name: str) -> Schema:
    text = json.dumps(msgspec.json.schema(PUBLISHED[name]))
    for ours, released in _RELEASED_NAMES.items():
        # As a key of `$defs`, as a title, and at the end of a `$ref`.
        text = re.sub(rf'(?<=["/]){ours}(?=")', released, text)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **json.loads(text)}


def for_worker(*, with_tools: bool) -> Schema:
    tools = []
    if with_tools:
        tools = [_tool_request(request) for request in get_args(Request)]
    # A model writes the properties in this order, so it states its hypothesis before it acts on it.
    properties: dict[str, Schema] = {
        "hypothesis": _STRING,
        "tool": _nullable(*tools),
        "script": _STRING,  # Empty for none. Offered a null, a small model takes it and never writes a fix.
        "claimed_success": _nullable({"type": "boolean"}),
    }
    return _strict_object(properties)


def for_architect() -> Schema:
    properties: dict[str, Schema] = {
        "hypothesis": _STRING,
        "decision": {"type": "string", "enum": list(Decision)},
        "plan": _nullable(_STRING),
    }
    return _strict_object(properties)


def _tool_request(request: type) -> Schema:
    definition = msgspec.json.schema(request)["$defs"][request.__name__]
    properties = {}
    for name, schema in definition["properties"].items():
        schema.pop("default", None)
        properties[name] = _STRING | schema  # msgspec gives the tool's `name` an `enum` and no type.
    return _strict_object(properties)


def _nullable(*alternatives: Schema) -> Schema:
    return {"anyOf": [*alternatives, {"type": "null"}]}


def _strict_object(properties: dict[str, Schema]) -> Schema:
    """What every server takes: no references, no defaults, and each property required and typed."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
