"""An intervention: values that a replay holds fixed, whatever was recorded."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from harness.core.document import to_json
from harness.core.evidence import HealthStatus, JournalStatus, Result
from harness.core.verdict import TABLE, Verdict

Value = str | bool


class Kind(StrEnum):
    FEATURE = "feature_node"
    LATENT = "latent_node"
    TARGET = "target"


_VALUES: dict[Kind, dict[str | None, Sequence[Value] | None]] = {
    Kind.FEATURE: {
        "health": tuple(HealthStatus),
        "rule": tuple(result for result in Result if result is not Result.NOT_SELECTED),
        "journal": tuple(JournalStatus),
    },
    Kind.LATENT: {"approach": None, "mode": tuple(mode for mode, _ in TABLE), "gap": (True, False)},
    Kind.TARGET: {None: tuple(Verdict)},
}
"""What each kind may name, and the values that it takes. None is any text."""


class Clamp(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """`[[intervention.targets]]`"""

    target_kind: Kind
    name: str | None = None
    value: Value

    def __post_init__(self) -> None:
        names = _VALUES[self.target_kind]
        if self.name not in names:
            wanted = "no name" if None in names else f"one of the names {', '.join(filter(None, names))}"
            given = "none" if self.name is None else to_json(self.name)
            raise ValueError(f"`{self.target_kind}` takes {wanted}, and was given {given}")
        values = names[self.name]
        if values is None and not (isinstance(self.value, str) and self.value.strip()):
            raise ValueError(f"the value of {self.node} must be some text")
        if values is not None and self.value not in values:
            allowed = ", ".join(map(to_json, values))
            raise ValueError(f"the value of {self.node} is {to_json(self.value)}, not one of {allowed}")

    @property
    def node(self) -> str:
        return self.name or "verdict"


def canonical(clamps: Sequence[Clamp]) -> tuple[Clamp, ...]:
    """In one order, whichever they were written in. Raises ValueError if two select the same node."""
    for node, count in Counter(clamp.node for clamp in clamps).items():
        if count > 1:
            raise ValueError(f"{count} targets collide on {node}; keep one")
    return tuple(sorted(clamps, key=lambda clamp: (clamp.target_kind, clamp.node)))


def signature_of(clamps: Sequence[Clamp]) -> str:
    return hashlib.sha256(to_json(canonical(clamps)).encode()).hexdigest()
