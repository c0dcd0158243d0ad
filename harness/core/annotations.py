"""What the history holds beside attempts: calls to models, and people's labels and waivers."""

from collections.abc import Collection, Iterable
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
    """Why the reply was of no use, if it was not."""


class Label(Struct, frozen=True, kw_only=True):
    """A person's view of a verdict. The latest for an attempt counts."""

    time: str
    target: str
    rule: str
    attempt: str
    agrees: bool
    note: str | None = None


class Waiver(Struct, frozen=True, kw_only=True):
    """A person's decision that the loop is to leave a rule alone. The latest for a rule counts."""

    time: str
    target: str | None
    """None for every target."""
    rule: str
    reason: str
    until: str | None = None
    """When it lapses: UTC, ISO 8601."""

    def holds_at(self, time: str) -> bool:
        return self.until is None or time < self.until


def waiver_of(waivers: Iterable[Waiver], target: str, keys: Collection[str], time: str) -> Waiver | None:
    """The waiver in force for a rule, given the keys of all its names."""
    fitting = [
        waiver for waiver in waivers if waiver.target in (None, target) and key_of(waiver.rule) in keys
    ]
    return fitting[-1] if fitting and fitting[-1].holds_at(time) else None
