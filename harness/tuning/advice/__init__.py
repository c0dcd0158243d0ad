"""`harness advise`: what to change about a worker that fails, as a pure function of a diagnostic report."""

# Every `evaluate` imports this package, for the advice in a payload. It must need nothing but the core.

from harness.core.attempt import Attempts
from harness.core.intervention import Intensity, Intervention, InterventionType, Risk, Thresholds
from harness.core.text import counted, one_line
from harness.tuning.advice.diagnosis import (
    FORMAT_VIOLATION,
    READY_SCRIPT,
    REASONING,
    SCANNER_BLIND,
    CognitiveLayer,
    DiagnosticReport,
    diagnose,
)

PROMPT = Intensity(1, "minutes", "easy", Risk.LOW, "Change what the worker is told, or is held to.")
FINE_TUNING = Intensity(2, "days", "moderate", Risk.MEDIUM, "Change the weights of the worker's model.")
CODE_MODIFICATION = Intensity(3, "weeks", "hard", Risk.HIGH, "Change the worker's code. Never advised.")
LADDER = Intensity(1, "minutes", "easy", Risk.LOW, "Change which workers get the rule.")
CONTENT = Intensity(1, "minutes", "easy", Risk.LOW, "Satisfy or waive the check. The worker stays as it is.")
TIERS = (PROMPT, FINE_TUNING, CODE_MODIFICATION)

_REMEDIES = {
    InterventionType.RETRIEVAL_FIX: ("Give the worker the context that it lacked.", PROMPT),
    InterventionType.STRUCTURAL_CONSTRAINT: ("Hold the worker's replies to a schema or a grammar.", PROMPT),
    InterventionType.PROMPT_REFINEMENT: ("Refine the worker's prompt at the steps that went wrong.", PROMPT),
    InterventionType.FINE_TUNE: ("Fine-tune the worker's model, or take a stronger one.", FINE_TUNING),
    InterventionType.ANOTHER_WORKER: ("Write a script for this rule, or add a worker that can.", LADDER),
    InterventionType.CONTENT_FIX: (
        "Write the setting as the scanner wants it, or waive the rule. Report the check with "
        "`harness export gap`.",
        CONTENT,
    ),
}


def advise_on(attempts: Attempts, thresholds: Thresholds) -> Intervention | None:
    """The advice that a rule's failed attempts lead to. None if none has failed."""
    report = diagnose(attempts)
    if report is None:
        return None
    return advise(report, thresholds)


def advise(report: DiagnosticReport, thresholds: Thresholds) -> Intervention:
    """The lightest change that fits the report."""
    kind, rationale = _choose(report, thresholds)
    action, intensity = _REMEDIES[kind]
    target = _what_to_change(kind, report.target_nodes)
    audit = f"{report.execution_id}: {kind} on {target}, {intensity.risk} risk, because {rationale}"
    return Intervention(
        type=kind,
        action=action,
        target=target,
        rationale=rationale,
        intensity=intensity,
        audit=one_line(audit),
    )


def _choose(report: DiagnosticReport, thresholds: Thresholds) -> tuple[InterventionType, str]:
    """The type of change, and the reason for it."""
    if report.layer_2_cognitive and report.layer_2_cognitive.kind == SCANNER_BLIND:
        return InterventionType.CONTENT_FIX, "the scanner rejected a fix that was in force"
    if report.layer_2_cognitive and report.layer_2_cognitive.kind == READY_SCRIPT:
        return (
            InterventionType.ANOTHER_WORKER,
            "only ready scripts were tried, which no prompt or model changes",
        )
    # A worker that lacked the facts cannot be blamed for its reasoning, so this comes before that.
    if not report.layer_1_context.sufficient:
        return InterventionType.RETRIEVAL_FIX, "the context was not sufficient"

    cognition = report.layer_2_cognitive
    assert cognition  # A report with sufficient context does not load without it.
    failure = f"the failure type is {cognition.failure_type or 'not known'}"
    if cognition.kind == FORMAT_VIOLATION:
        return InterventionType.STRUCTURAL_CONSTRAINT, failure
    if cognition.kind == REASONING:
        kind, figures = _choose_for_reasoning(cognition, thresholds)
        return kind, f"{failure}, with {figures}"
    return InterventionType.FINE_TUNE, f"{failure}, and neither {FORMAT_VIOLATION} nor {REASONING}"


def _choose_for_reasoning(cognition: CognitiveLayer, thresholds: Thresholds) -> tuple[InterventionType, str]:
    """A better prompt helps only a worker that knows the subject and seldom wastes a step."""
    steps = cognition.low_gain_count
    index = cognition.knowledge_index
    assert steps is not None and index is not None
    few_wasted = steps <= thresholds.low_step_max
    knows_enough = index > thresholds.ki_floor

    against_limit = "at most" if few_wasted else "more than"
    against_floor = "above" if knows_enough else "not above"
    figures = (
        f"{counted(steps, 'low-gain step')} ({against_limit} {thresholds.low_step_max}) "
        f"and a knowledge index of {round(index, 4)} ({against_floor} {thresholds.ki_floor})"
    )
    if few_wasted and knows_enough:
        return InterventionType.PROMPT_REFINEMENT, figures
    return InterventionType.FINE_TUNE, figures


def _what_to_change(kind: InterventionType, target_nodes: tuple[str, ...]) -> str:
    if kind is InterventionType.RETRIEVAL_FIX:
        return "retrieval_pipeline"
    if kind is InterventionType.CONTENT_FIX:
        return "content"
    return ", ".join(target_nodes) or "worker"
