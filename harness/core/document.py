"""Values as JSON text."""

import json

import msgspec


def to_json(value: object, *, indent: int | None = None) -> str:
    """ASCII only, so that no character from a host can act on a terminal that shows it."""
    text = json.dumps(msgspec.to_builtins(value), indent=indent)
    if "\\ud" not in text:
        return text
    # A file name that is not UTF-8 brings lone surrogates, which strict JSON readers refuse.
    valid = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
    return json.dumps(json.loads(valid), indent=indent)
