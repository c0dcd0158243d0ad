"""The settings that decisions depend on, which each attempt stores, and the advice in a payload."""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[int, Meta(ge=0)]


class Thresholds(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[advise]` section of the config."""

    low_step_max: Amount = 2
    ki_floor: Share = 0.8


class InterventionType(StrEnum):
    RETRIEVAL_FIX = "RETRIEVAL_FIX"
    STRUCTURAL_CONSTRAINT = "STRUCTURAL_CONSTRAINT"
    PROMPT_REFINEMENT = "PROMPT_REFINEMENT"
    FINE_TUNE = "FINE_TUNE"
    ANOTHER_WORKER = "ANOTHER_WORKER"
    CONTENT_FIX = "CONTENT_FIX"


class Risk(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


class Intensity(Struct, frozen=True):
    """How heavy a kind of change is. A higher `tier` is slower, riskier and harder to undo."""

    tier: int
    speed: str
    reversibility: str
    risk: Risk
    description: str


class Intervention(Struct, frozen=True, kw_only=True):
    """What to change about the worker. `rationale` is the condition that fired."""

    type: InterventionType
    action: str
    target: str
    rationale: str
    intensity: Intensity
    audit: str


class Policy(Struct, frozen=True):
    gap_threshold: int = 3
    architect_every: int = 3
    max_pivots: int = 2
    journal_priority: int = 4
    journal_ignore: tuple[str, ...] = ()
    on_regression: Literal["revert", "warn"] = "revert"
    on_ineffective: Literal["revert", "warn"] = "warn"
    health_required: bool = False
    advise: Thresholds = field(default_factory=Thresholds)
