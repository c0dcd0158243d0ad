"""Values as JSON text."""

import json

import msgspec

from harness.core.text import with_bytes_spelled


def to_json(value: object, *, indent: int | None = None) -> str:
    """ASCII only, so that no character from a host can act on a terminal that shows it."""
    text = json.dumps(msgspec.to_builtins(value), indent=indent)
    if "\\ud" not in text:
        return text
    # A script or a file name that is not UTF-8 brings lone surrogates, which strict JSON readers refuse.
    return json.dumps(_well_formed(json.loads(text)), indent=indent)


def _well_formed(value: object) -> object:
    if isinstance(value, str):
        return with_bytes_spelled(value).encode(errors="replace").decode()
    if isinstance(value, list):
        return [_well_formed(item) for item in value]
    if isinstance(value, dict):
        return {_well_formed(key): _well_formed(item) for key, item in value.items()}
    return value
