"""Clamps: values that a replay holds fixed, whatever was recorded."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Self

import msgspec
from msgspec import Struct

from harness.core.document import to_json
from harness.core.evidence import HealthStatus, JournalStatus, Result
from harness.core.verdict import TABLE, Mode, Verdict


class ClampKind(StrEnum):
    """Where a clamp acts. A judgement is a chain of nodes, from the evidence to the verdict."""

    FEATURE = "feature_node"
    """On the evidence."""
    LATENT = "latent_node"
    """On something that is worked out from the evidence."""
    TARGET = "target"
    """On the verdict itself."""


_ANY_TEXT = None
# For each kind, the names that it takes, and for each name the values.
_CHOICES: dict[ClampKind, dict[str | None, Sequence[str | bool] | None]] = {
    ClampKind.FEATURE: {
        "health": tuple(HealthStatus),
        "rule": tuple(result for result in Result if result is not Result.NOT_SELECTED),
        "journal": tuple(JournalStatus),
    },
    ClampKind.LATENT: {
        "approach": _ANY_TEXT,
        # Only those that a judgement can give, and so neither `refused` nor `interrupted`.
        "mode": tuple(mode for mode, _ in TABLE),
        "gap": (True, False),
    },
    # There is one verdict, so it takes no name.
    ClampKind.TARGET: {None: tuple(Verdict)},
}


class Clamp(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """`[[intervention.targets]]`"""

    # A signature is a digest of these fields as JSON. To rename or reorder them changes every signature.
    target_kind: ClampKind
    name: str | None = None
    value: str | bool

    def __post_init__(self) -> None:
        self._check_name()
        self._check_value()

    @property
    def node(self) -> str:
        return self.name or "verdict"

    def _check_name(self) -> None:
        names = _CHOICES[self.target_kind]
        if self.name in names:
            return
        wanted = "no name"
        if None not in names:
            wanted = "one of the names " + ", ".join(str(name) for name in names)
        given = "none" if self.name is None else to_json(self.name)
        raise ValueError(f"`{self.target_kind}` takes {wanted}, and was given {given}")

    def _check_value(self) -> None:
        values = _CHOICES[self.target_kind][self.name]
        if values is _ANY_TEXT:
            if not isinstance(self.value, str) or not self.value.strip():
                raise ValueError(f"the value of {self.node} must be some text")
        elif self.value not in values:
            allowed = ", ".join(to_json(value) for value in values)
            raise ValueError(f"the value of {self.node} is {to_json(self.value)}, not one of {allowed}")


class ClampedValues(Struct, frozen=True):
    """The value at which each node is held. None leaves a node free."""

    health: HealthStatus | None = None
    rule: Result | None = None
    journal: JournalStatus | None = None
    approach: str | None = None
    mode: Mode | None = None
    gap: bool | None = None
    verdict: Verdict | None = None

    @classmethod
    def of(cls, clamps: Iterable[Clamp]) -> Self:
        return msgspec.convert({clamp.node: clamp.value for clamp in clamps}, cls)


def canonical(clamps: Sequence[Clamp]) -> tuple[Clamp, ...]:
    """In one order, whichever they were written in. Raises ValueError if two select the same node."""
    for node, count in Counter(clamp.node for clamp in clamps).items():
        if count > 1:
            raise ValueError(f"{count} targets collide on {node}; keep one")
    return tuple(sorted(clamps, key=lambda clamp: (clamp.target_kind, clamp.node)))


def signature_of(clamps: Sequence[Clamp]) -> str:
    """Tells whether two replays had the same clamps, without spelling out their values."""
    return hashlib.sha256(to_json(canonical(clamps)).encode()).hexdigest()
