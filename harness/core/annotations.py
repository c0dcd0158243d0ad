"""What the history holds beside attempts: calls to models, and people's labels and waivers.

`site.toml` holds waivers too, and attestations.
"""

from collections.abc import Collection, Iterable
from datetime import datetime
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

from harness.core.names import is_pattern, key_of


class Call(Struct, frozen=True, kw_only=True):
    """One request to a model. Token counts are None where the server gave none."""

    time: str
    target: str
    rule: str
    run: str | None = None
    role: Literal["worker", "architect"]
    model: str
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    seconds: float
    fault: str | None = None
    """Why the reply could not be used."""


class Label(Struct, frozen=True, kw_only=True):
    """A person's view of a verdict. The latest for an attempt counts."""

    time: str
    target: str
    rule: str
    attempt: str
    agrees: bool
    note: str | None = None


class WaiverStatus(StrEnum):
    IN_FORCE = "in_force"
    EXPIRED = "expired"
    LIFTED = "lifted"


class Waiver(Struct, frozen=True, kw_only=True):
    """A person's decision that the loop is to leave a rule alone."""

    time: str
    """When it was given. Empty for one from a site file."""
    target: str | None
    """The target, or None for every target."""
    rule: str
    reason: str
    until: str | None = None
    """Its last moment: ISO 8601, with the offset of whoever gave it, so that the date reads as they typed."""
    lifted: bool = False
    """The history only grows, so a waiver is lifted by a further one."""
    given_by: str | None = None
    approved_by: str | None = None
    """`given_by` and `approved_by` are as they were typed. Nothing proves them."""
    source: str | None = None
    """The name of the site file that holds it, or None if the history does."""

    def status_at(self, time: str) -> WaiverStatus:
        if self.lifted:
            return WaiverStatus.LIFTED
        if has_passed(self.until, time):
            return WaiverStatus.EXPIRED
        return WaiverStatus.IN_FORCE

    def covers(self, keys: Collection[str]) -> bool:
        """Return whether it is for the rule that has these keys. Only a site file holds patterns."""
        key = key_of(self.rule)
        if self.source and is_pattern(key):
            return any(fnmatchcase(each, key) for each in keys)
        return key in keys


class AttestedStatus(StrEnum):
    """What a person found, ordered from worst to best."""

    OPEN = "open"
    NOT_A_FINDING = "not_a_finding"
    NOT_APPLICABLE = "not_applicable"


class Attestation(Struct, frozen=True, kw_only=True):
    """The result of a check that a person made, and how it stands today. The fields are its keys in JSON."""

    requirement: str
    status: AttestedStatus
    evidence: str
    by: str
    until: str | None
    expired: bool
    source: str
    """The name of the site file that holds it."""


def has_passed(until: str | None, time: str) -> bool:
    return until is not None and datetime.fromisoformat(time) > datetime.fromisoformat(until)


def latest_waiver(stored: Iterable[Waiver], target: str | None, keys: Collection[str]) -> Waiver | None:
    """Return a rule's latest stored waiver, given the keys of all its names. It may be expired or lifted."""
    latest = None
    for waiver in stored:
        if waiver.target in (None, target) and waiver.covers(keys):
            latest = waiver
    return latest


def deciding_waiver(waivers: Collection[Waiver], target: str, keys: Collection[str]) -> Waiver | None:
    """Return the waiver that covers a rule for longest, among the stored ones and the target's site file's.

    A stored waiver replaces or lifts only those stored before it. A site file thus waives the same rules
    whatever the history holds.
    """
    found = [waiver for waiver in waivers if waiver.source and waiver.covers(keys)]
    stored = latest_waiver((waiver for waiver in waivers if not waiver.source), target, keys)
    if stored and not stored.lifted:
        found.append(stored)
    # Of two that end together, one for this target says more than one for all.
    return max(found, key=lambda waiver: (_end_of(waiver), waiver.target is not None), default=None)


def active_waiver(
    waivers: Collection[Waiver], target: str, keys: Collection[str], time: str
) -> Waiver | None:
    """Return the waiver in force for a rule, given the keys of all its names."""
    waiver = deciding_waiver(waivers, target, keys)
    if waiver and waiver.status_at(time) is WaiverStatus.IN_FORCE:
        return waiver
    return None


def deciding_attestation(attestations: Iterable[Attestation]) -> Attestation | None:
    """Return the worst of those in force, or else an expired one."""
    order = list(AttestedStatus)
    return min(attestations, key=lambda each: (each.expired, order.index(each.status)), default=None)


def _end_of(waiver: Waiver) -> float:
    if waiver.until is None:
        return float("inf")
    return datetime.fromisoformat(waiver.until).timestamp()
