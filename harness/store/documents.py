"""Attempts and events as stored JSON, and back.

JSON cannot hold a script that is not UTF-8. Its document spells those bytes out, as all output does, and has
one more key with the script's exact bytes.
"""

from collections.abc import Callable, Collection
from typing import Any

import msgspec
from msgspec.structs import replace

from harness.core.attempt import Attempt, Fix, Reengagement, Reply, Withdrawal, doubts_of
from harness.core.events import AttemptBegun, Event
from harness.core.evidence import Notice
from harness.core.fix import Basis
from harness.core.text import as_bytes, with_bytes_spelled
from harness.fixes import shell


class _Warnings(msgspec.Struct):
    """Two keys of an attempt. msgspec skips the others without building them."""

    warnings: tuple[Notice, ...] = ()
    fix: Fix = Fix()


class _ExactScript(msgspec.Struct):
    script_base64: bytes | None = None


class _Unread:
    """Stands in a field that was skipped. None or () would pass for what was recorded."""

    def __bool__(self) -> bool:
        raise AssertionError("this field was not read from the history")


_EVIDENCE_OF_PAYLOAD = ("attempts", "explanation", "vendor_fix", "effective", "intervention")

Decode = Callable[[str], Attempt]

_decode_attempt: Decode = msgspec.json.Decoder(Attempt).decode
_decode_event = msgspec.json.Decoder(Event).decode
_decode_warnings = msgspec.json.Decoder(_Warnings).decode


def document_of_attempt(attempt: Attempt) -> object:
    return _with_exact_script(attempt, attempt.fix.script)


def decode_whole(document: str) -> Attempt:
    attempt = _decode_attempt(document)
    if script := _exact_script(document):
        return replace(attempt, fix=replace(attempt.fix, script=script))
    return attempt


def document_of_event(event: Event) -> object:
    return _with_exact_script(event, event.script if isinstance(event, AttemptBegun) else None)


def decode_event(document: str) -> Event:
    event: Event = _decode_event(document)
    if script := _exact_script(document):
        return replace(event, script=script)
    return event


def _with_exact_script(value: Attempt | Event, script: str | None) -> object:
    if script is None or with_bytes_spelled(script) == script:
        return value
    return msgspec.to_builtins(value) | msgspec.to_builtins(_ExactScript(as_bytes(script)))


def _exact_script(document: str) -> str | None:
    if "script_base64" not in document:  # This spares nearly every document a second pass.
        return None
    data = msgspec.json.decode(document, type=_ExactScript).script_base64
    return None if data is None else data.decode(errors="surrogateescape")


def decoder_without(unread: Collection[str]) -> Decode:
    """Skips these fields and a payload's evidence. Building them is most of the cost of reading."""
    outline = _without(Reengagement, _EVIDENCE_OF_PAYLOAD)
    partial = _without(Attempt, unread, ("reengagement", outline | None, None))
    decode: Decode = msgspec.json.Decoder(partial).decode
    return decode


def _without(base: type, unread: Collection[str], *other_fields: tuple[str, Any, Any]) -> Any:
    """A subclass that takes none of these fields from a document."""
    fields = list(other_fields)
    for name in unread:
        # msgspec skips a key that it does not know, so the field gets a key that no document has.
        fields.append((name, Any, msgspec.field(name=f"unread {name}", default=_Unread())))
    return msgspec.defstruct(f"Partial{base.__name__}", fields, bases=(base,), kw_only=True)


def as_it_stands(attempt: Attempt, withdrawal: Withdrawal | None, reply_document: str | None) -> Attempt:
    """The attempt as it stands now, with what has happened to it since it was stored."""
    if withdrawal is not None:
        attempt = replace(attempt, withdrawn=withdrawal)
    if reply_document is not None and attempt.reengagement:
        reply = msgspec.json.decode(reply_document, type=Reply)
        attempt = replace(attempt, reengagement=replace(attempt.reengagement, reply=reply))
    return _with_current_fingerprint(attempt)


def is_unproven(document: str) -> bool:
    """Whether the attempt has `doubts` or is to check after boot, at a fraction of the cost of reading it."""
    keys = _decode_warnings(document)
    awaits_boot = any(warning.code == "check_after_boot" for warning in keys.warnings)
    return awaits_boot or bool(doubts_of(keys.warnings, keys.fix))


def _with_current_fingerprint(attempt: Attempt) -> Attempt:
    """Fingerprints of two versions cannot be compared, so an old one is worked out again from its script."""
    stored = attempt.approach
    if stored is None or stored.basis is not Basis.SCRIPT:
        return attempt
    if stored.fingerprint.startswith(f"{shell.VERSION}:"):
        return attempt
    current = shell.approach_of(attempt.fix.script or "")
    if current is None:
        return replace(attempt, approach=None)
    return replace(attempt, approach=replace(stored, fingerprint=current.fingerprint))
