"""Attempts and events as stored JSON, and back.

JSON cannot hold a script that is not UTF-8. Its document spells those bytes out, as all output does, and has
one more key with the script's exact bytes.
"""

from collections.abc import Callable, Collection
from typing import Any

import msgspec
from msgspec.structs import replace

from harness.core.attempt import Attempt, Fix, Reengagement
from harness.core.events import AttemptBegun, Event
from harness.core.evidence import Notice
from harness.core.text import as_bytes, escape_raw_bytes

_EVIDENCE_OF_PAYLOAD = ("attempts", "explanation", "vendor_fix", "effective", "intervention")

Decode = Callable[[str], Attempt]

_decode_plain_attempt: Decode = msgspec.json.Decoder(Attempt).decode
_decode_plain_event = msgspec.json.Decoder(Event).decode


class AttemptWarnings(msgspec.Struct):
    """The two keys of a stored attempt that tell its doubts. msgspec skips the others."""

    warnings: tuple[Notice, ...] = ()
    fix: Fix = Fix()


class _ExactScript(msgspec.Struct):
    script_base64: bytes | None = None


decode_warnings = msgspec.json.Decoder(AttemptWarnings).decode


def document_of_attempt(attempt: Attempt) -> object:
    return _with_exact_script(attempt, attempt.fix.script)


def decode_attempt(document: str) -> Attempt:
    attempt = _decode_plain_attempt(document)
    if script := _exact_script(document):
        return replace(attempt, fix=replace(attempt.fix, script=script))
    return attempt


def document_of_event(event: Event) -> object:
    return _with_exact_script(event, event.script if isinstance(event, AttemptBegun) else None)


def decode_event(document: str) -> Event:
    event: Event = _decode_plain_event(document)
    if script := _exact_script(document):
        return replace(event, script=script)
    return event


def decoder_without(unread: Collection[str]) -> Decode:
    """Return a decoder that skips these fields and a payload's evidence, which cost the most to build."""
    outline = _without(Reengagement, _EVIDENCE_OF_PAYLOAD)
    partial = _without(Attempt, unread, ("reengagement", outline | None, None))
    decode: Decode = msgspec.json.Decoder(partial).decode
    return decode


class _Unread:
    """A placeholder for a field that was skipped. None or () would pass for what was recorded."""

    def __bool__(self) -> bool:
        raise AssertionError("this field was not read from the history")


def _with_exact_script(value: Attempt | Event, script: str | None) -> object:
    if script is None or escape_raw_bytes(script) == script:
        return value
    return msgspec.to_builtins(value) | msgspec.to_builtins(_ExactScript(as_bytes(script)))


def _exact_script(document: str) -> str | None:
    if "script_base64" not in document:  # This spares nearly every document a second pass.
        return None
    data = msgspec.json.decode(document, type=_ExactScript).script_base64
    return None if data is None else data.decode(errors="surrogateescape")


def _without(base: type, unread: Collection[str], *other_fields: tuple[str, Any, Any]) -> Any:
    """Return a subclass that takes none of these fields from a document."""
    fields = list(other_fields)
    for name in unread:
        # msgspec skips a key that it does not know, so the field gets a key that no document has.
        fields.append((name, Any, msgspec.field(name=f"unread {name}", default=_Unread())))
    return msgspec.defstruct(f"Partial{base.__name__}", fields, bases=(base,), kw_only=True)
