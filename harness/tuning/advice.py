"""What to change about a worker that fails, as a pure function of a diagnostic report."""

from harness.core.attempt import Attempts
from harness.core.intervention import Intensity, Intervention, InterventionType, Risk, Thresholds
from harness.core.text import counted, one_line
from harness.tuning.diagnosis import FORMAT_VIOLATION, REASONING, Report, diagnose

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


def advise_on(attempts: Attempts, thresholds: Thresholds) -> Intervention | None:
    """The advice that a rule's failed attempts lead to. None if none has failed."""
    report = diagnose(attempts)
    if report is None:
        return None
    return advise(report, thresholds)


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
