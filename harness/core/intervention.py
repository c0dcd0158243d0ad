"""Advice on a worker that fails, as a payload carries it. `tuning.advice` works it out."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[int, Meta(ge=0)]


class Thresholds(Struct, frozen=True, forbid_unknown_fields=True):
    """`[advise]`"""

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
