"""What to change about a worker that fails, as a pure function of a diagnostic report."""

from enum import StrEnum
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from harness.core.text import counted, one_line

FORMAT_VIOLATION = "FORMAT_VIOLATION"
REASONING = "REASONING"

Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[int, Meta(ge=0)]


class Context(Struct, frozen=True):
    sufficient: bool


class Cognition(Struct, frozen=True):
    failure_type: str | UnsetType | None = UNSET
    low_infogain_steps: tuple[object, ...] | Amount | None = None
    """The steps that taught the worker nothing, or just how many they are."""
    knowledge_index: Share | None = None

    @property
    def low_steps(self) -> int | None:
        steps = self.low_infogain_steps
        return len(steps) if isinstance(steps, tuple) else steps


class Report(Struct, frozen=True, kw_only=True):
    """A diagnostic report. What the choice does not come to need may be left out."""

    execution_id: str = "unknown"
    layer_1_context: Context
    layer_2_cognitive: Cognition | None = None
    target_nodes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        cognition = self.layer_2_cognitive
        if not self.layer_1_context.sufficient:
            return
        if cognition is None or cognition.failure_type is UNSET:
            raise ValueError("a report whose context is sufficient needs `layer_2_cognitive.failure_type`")
        if cognition.failure_type == REASONING and None in (cognition.low_steps, cognition.knowledge_index):
            raise ValueError("a REASONING failure needs `low_infogain_steps` and `knowledge_index`")


class Thresholds(Struct, frozen=True, forbid_unknown_fields=True):
    """`[advise]`"""

    low_step_max: Amount = 2
    ki_floor: Share = 0.8


class InterventionType(StrEnum):
    RETRIEVAL_FIX = "RETRIEVAL_FIX"
    STRUCTURAL_CONSTRAINT = "STRUCTURAL_CONSTRAINT"
    PROMPT_REFINEMENT = "PROMPT_REFINEMENT"
    FINE_TUNE = "FINE_TUNE"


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


PROMPT = Intensity(1, "minutes", "easy", Risk.LOW, "Change what the worker is told, or is held to.")
FINE_TUNING = Intensity(2, "days", "moderate", Risk.MEDIUM, "Change the weights of the worker's model.")
CODE_MODIFICATION = Intensity(3, "weeks", "hard", Risk.HIGH, "Change the worker's code. Never advised.")
TIERS = (PROMPT, FINE_TUNING, CODE_MODIFICATION)

_REMEDIES = {
    InterventionType.RETRIEVAL_FIX: ("Give the worker the context that it lacked.", PROMPT),
    InterventionType.STRUCTURAL_CONSTRAINT: ("Hold the worker's replies to a schema or a grammar.", PROMPT),
    InterventionType.PROMPT_REFINEMENT: ("Refine the worker's prompt at the steps that went wrong.", PROMPT),
    InterventionType.FINE_TUNE: ("Fine-tune the worker's model, or take a stronger one.", FINE_TUNING),
}


def advise(report: Report, thresholds: Thresholds) -> Intervention:
    """The lightest change that fits the report."""
    kind, rationale = _choose(report, thresholds)
    action, intensity = _REMEDIES[kind]
    nodes = ", ".join(report.target_nodes) or "worker"
    target = "retrieval_pipeline" if kind is InterventionType.RETRIEVAL_FIX else nodes
    audit = f"{report.execution_id}: {kind} on {target}, {intensity.risk} risk, because {rationale}"
    return Intervention(
        type=kind,
        action=action,
        target=target,
        rationale=rationale,
        intensity=intensity,
        audit=one_line(audit),
    )


def _choose(report: Report, thresholds: Thresholds) -> tuple[InterventionType, str]:
    if not report.layer_1_context.sufficient:
        return InterventionType.RETRIEVAL_FIX, "the context was not sufficient"
    cognition = report.layer_2_cognitive
    assert cognition
    failure = f"the failure type is {cognition.failure_type or 'not known'}"
    if cognition.failure_type == FORMAT_VIOLATION:
        return InterventionType.STRUCTURAL_CONSTRAINT, failure
    if cognition.failure_type != REASONING:
        return InterventionType.FINE_TUNE, f"{failure}, and neither {FORMAT_VIOLATION} nor {REASONING}"
    steps, index = cognition.low_steps, cognition.knowledge_index
    assert steps is not None and index is not None
    few, knows = steps <= thresholds.low_step_max, index > thresholds.ki_floor
    rationale = (
        f"{failure}, with {counted(steps, 'low-gain step')} "
        f"({'at most' if few else 'more than'} {thresholds.low_step_max}) "
        f"and a knowledge index of {index} ({'above' if knows else 'not above'} {thresholds.ki_floor})"
    )
    return InterventionType.PROMPT_REFINEMENT if few and knows else InterventionType.FINE_TUNE, rationale
