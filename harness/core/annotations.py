"""What the history holds beside attempts: calls to models, and people's labels and waivers."""

from collections.abc import Collection, Iterable
from datetime import datetime
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from harness.core.names import key_of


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
    """A person's decision that the loop is to leave a rule alone. The latest for a rule counts."""

    time: str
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

    def status_at(self, time: str) -> WaiverStatus:
        if self.lifted:
            return WaiverStatus.LIFTED
        if self.until is not None and datetime.fromisoformat(time) > datetime.fromisoformat(self.until):
            return WaiverStatus.EXPIRED
        return WaiverStatus.IN_FORCE


def latest_waiver(waivers: Iterable[Waiver], target: str | None, keys: Collection[str]) -> Waiver | None:
    """Return a rule's latest waiver, given the keys of all its names. It may be expired or lifted."""
    latest = None
    for waiver in waivers:
        if waiver.target in (None, target) and key_of(waiver.rule) in keys:
            latest = waiver
    return latest


def active_waiver(waivers: Iterable[Waiver], target: str, keys: Collection[str], time: str) -> Waiver | None:
    """Return the waiver in force for a rule, given the keys of all its names."""
    waiver = latest_waiver(waivers, target, keys)
    if waiver and waiver.status_at(time) is WaiverStatus.IN_FORCE:
        return waiver
    return None
