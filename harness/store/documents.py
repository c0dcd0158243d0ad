"""From an attempt's stored JSON back to values."""

from collections.abc import Callable, Collection
from typing import Any

import msgspec
from msgspec.structs import replace

from harness.core.attempt import Attempt, Fix, Reengagement, Reply, Withdrawal, doubts_of
from harness.core.evidence import Notice
from harness.core.fix import Basis
from harness.fixes import shell


class _Warnings(msgspec.Struct):
    """Two keys of an attempt. msgspec skips the others without building them."""

    warnings: tuple[Notice, ...] = ()
    fix: Fix = Fix()


class _Unread:
    """Stands in a field that was skipped. None or () would pass for what was recorded."""

    def __bool__(self) -> bool:
        raise AssertionError("this field was not read from the history")


_EVIDENCE_OF_PAYLOAD = ("attempts", "explanation", "vendor_fix", "effective", "intervention")

Decode = Callable[[str], Attempt]

decode_whole: Decode = msgspec.json.Decoder(Attempt).decode
_decode_warnings = msgspec.json.Decoder(_Warnings).decode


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
