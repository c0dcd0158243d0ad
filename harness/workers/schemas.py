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
_NULL = {"type": "null"}
_TEXT = {"type": "string"}


def published(name: str) -> Schema:
    text = json.dumps(msgspec.json.schema(PUBLISHED[name]))
    for ours, released in _RELEASED_NAMES.items():
        # As a key of `$defs`, as a title, and at the end of a `$ref`.
        text = re.sub(rf'(?<=["/]){ours}(?=")', released, text)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **json.loads(text)}


def for_worker(*, with_tools: bool) -> Schema:
    tools = map(_tool, get_args(Request)) if with_tools else ()
    return _strict(
        hypothesis=_TEXT,
        tool={"anyOf": [*tools, _NULL]},
        script=_TEXT,  # Empty for none. Offered a null, a small model takes it and never writes a fix.
        claimed_success={"anyOf": [{"type": "boolean"}, _NULL]},
    )


def for_architect() -> Schema:
    return _strict(
        hypothesis=_TEXT, decision={**_TEXT, "enum": list(Decision)}, plan={"anyOf": [_TEXT, _NULL]}
    )


def _tool(request: type) -> Schema:
    members = msgspec.json.schema(request)["$defs"][request.__name__]["properties"]
    return _strict(
        **{
            name: {**_TEXT, **{key: value for key, value in member.items() if key != "default"}}
            for name, member in members.items()
        }
    )


def _strict(**members: Schema) -> Schema:
    """The dialect that every server takes: no references, no defaults, and each member required and typed."""
    return {"type": "object", "properties": members, "required": list(members), "additionalProperties": False}
