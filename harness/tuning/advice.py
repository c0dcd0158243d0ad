"""Diagnose why a worker fails at a rule, and advise the lightest change that would help.

`diagnose` builds a diagnostic report from a rule's failed attempts; another tool may supply one as JSON.
`advise` is a pure function of that report, and takes the first row that fits:

    The scanner rejected a fix that was in force      CONTENT_FIX
    Only ready scripts were tried                     ANOTHER_WORKER
    The worker lacked context                         RETRIEVAL_FIX
    Its replies were malformed                        STRUCTURAL_CONSTRAINT
    It reasoned badly, but within both thresholds     PROMPT_REFINEMENT
    Anything else                                     FINE_TUNE
"""

from msgspec import UNSET, Struct, UnsetType

from harness.core import streak
from harness.core.attempt import Attempt, Attempts
from harness.core.effective import GapKind
from harness.core.escalation import mentions
from harness.core.explanation import Cause, names_a_cause
from harness.core.policy import Amount, Intensity, Intervention, InterventionType, Risk, Share, Thresholds
from harness.core.text import one_line, pluralize
from harness.core.verdict import Mode, Verdict

# Every `evaluate` imports this module, for the advice in a payload. It must import nothing but the core.


# Not an enum: a report from another tool may name any failure type.
FORMAT_VIOLATION = "FORMAT_VIOLATION"
REASONING = "REASONING"
KNOWLEDGE_GAP = "KNOWLEDGE_GAP"
READY_SCRIPT = "READY_SCRIPT"
SCANNER_BLIND = "SCANNER_BLIND"

_FORMAT_VIOLATION_SHARE = 0.5
"""The share of malformed attempts from which the failure type is FORMAT_VIOLATION."""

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


class ContextLayer(Struct, frozen=True):
    """Whether the worker was told what it needed to know."""

    sufficient: bool


class CognitiveLayer(Struct, frozen=True):
    """What the worker made of what it was told."""

    failure_type: str | UnsetType | None = UNSET
    """Null is a valid value, for a type that is not known. A missing key is an error."""
    low_infogain_steps: tuple[object, ...] | Amount | None = None
    """The steps that taught the worker nothing, or just how many they are."""
    knowledge_index: Share | None = None

    @property
    def kind(self) -> str | None:
        """The failure type, spelled as the constants above are. A report may use any case."""
        if not self.failure_type:
            return None
        return "_".join(self.failure_type.replace("-", " ").upper().split())

    @property
    def low_gain_count(self) -> int | None:
        if isinstance(self.low_infogain_steps, tuple):
            return len(self.low_infogain_steps)
        return self.low_infogain_steps


class DiagnosticReport(Struct, frozen=True, kw_only=True):
    """The input of `advise`, and the JSON of `--report`. What the advice does not need may be left out."""

    execution_id: str = "unknown"
    layer_1_context: ContextLayer
    layer_2_cognitive: CognitiveLayer | None = None
    target_nodes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.layer_1_context.sufficient:
            return
        cognition = self.layer_2_cognitive
        if cognition is None or cognition.failure_type is UNSET:
            raise ValueError("a report whose context is sufficient needs `layer_2_cognitive.failure_type`")
        has_figures = cognition.low_gain_count is not None and cognition.knowledge_index is not None
        if cognition.kind == REASONING and not has_figures:
            raise ValueError("a REASONING failure needs `low_infogain_steps` and `knowledge_index`")


def advise_on(attempts: Attempts, thresholds: Thresholds) -> Intervention | None:
    """Return the advice for a rule's attempts, or None if none has failed."""
    report = diagnose(attempts)
    if report is None:
        return None
    return advise(report, thresholds)


def diagnose(attempts: Attempts) -> DiagnosticReport | None:
    """Build a report on the last run of consecutive REVERTs. Return None if there is no REVERT."""
    reverts = _last_reverts(attempts)
    if not reverts:
        return None
    # No prompt or training changes a ready script, so those count only where there is nothing else.
    diagnosed = [attempt for attempt in reverts if not used_ready_script(attempt)] or reverts
    latest = diagnosed[-1]

    knowledge = _knowledge_index(diagnosed, _places_in_findings(reverts))
    cognition = CognitiveLayer(
        failure_type=_failure_type(diagnosed, reverts, knowledge),
        low_infogain_steps=tuple(attempt.number for attempt in diagnosed if _is_low_gain(attempt)),
        knowledge_index=knowledge,
    )
    workers = dict.fromkeys(attempt.worker for attempt in diagnosed if attempt.worker)
    return DiagnosticReport(
        execution_id=f"{latest.target}/{latest.rule}/{latest.number}",
        layer_1_context=ContextLayer(sufficient=_had_explanation(latest, reverts)),
        layer_2_cognitive=cognition,
        target_nodes=tuple(workers),
    )


def advise(report: DiagnosticReport, thresholds: Thresholds) -> Intervention:
    """Return the lightest change that fits the report."""
    kind, rationale = _choose_intervention(report, thresholds)
    action, intensity = _REMEDIES[kind]
    target = _target_of(kind, report.target_nodes)
    audit = f"{report.execution_id}: {kind} on {target}, {intensity.risk} risk, because {rationale}"
    return Intervention(
        type=kind,
        action=action,
        target=target,
        rationale=rationale,
        intensity=intensity,
        audit=one_line(audit),
    )


def used_ready_script(attempt: Attempt) -> bool:
    """Return whether the script is known to have existed already, and was not written for the attempt."""
    return attempt.authorship is not None and attempt.authorship.is_ready_made


def _last_reverts(attempts: Attempts) -> Attempts:
    # A rule that was fixed in the end still shows how its worker failed before.
    while attempts and attempts[-1].verdict is Verdict.ACCEPT:
        attempts = attempts[:-1]
    # An interruption is not the worker's doing.
    return [attempt for attempt in streak.since_accept(attempts) if attempt.mode is not Mode.INTERRUPTED]


def _had_explanation(latest: Attempt, reverts: Attempts) -> bool:
    if latest.authorship:
        return latest.authorship.had_explanation
    # Outside a run nobody records what the worker was told. Assume that it got what `evaluate` printed.
    return names_a_cause(streak.latest_explanation(reverts))


def _failure_type(attempts: Attempts, reverts: Attempts, knowledge: float) -> str:
    # Whoever wrote the right fix that was rejected, it shows that the check is at fault.
    if any(attempt.gap_kind is GapKind.SCANNER_BLIND for attempt in reverts):
        return SCANNER_BLIND
    if all(map(used_ready_script, attempts)):
        return READY_SCRIPT
    judged = {_fingerprint(attempt) for attempt in reverts if attempt.mode.was_judged}
    malformed = sum(_is_malformed(attempt, judged) for attempt in attempts)
    if malformed >= _FORMAT_VIOLATION_SHARE * len(attempts):
        return FORMAT_VIOLATION
    if knowledge > 0:
        return REASONING
    return KNOWLEDGE_GAP


def _is_malformed(attempt: Attempt, judged: set[str | None]) -> bool:
    if attempt.authorship and attempt.authorship.malformed_replies:
        return True
    # A script is refused for its syntax, or for repeating one that was judged. Only the first is malformed.
    return attempt.mode is Mode.REFUSED and _fingerprint(attempt) not in judged


def _fingerprint(attempt: Attempt) -> str | None:
    if attempt.approach is None:
        return None
    return attempt.approach.fingerprint


def _is_low_gain(attempt: Attempt) -> bool:
    """Return whether the attempt repeated an approach, or its script changed nothing."""
    if attempt.approach:
        return attempt.approach.repeat_of is not None
    # A fix that was declared and has no approach is a script that changes nothing.
    return attempt.fix.declared


def _knowledge_index(attempts: Attempts, places: set[str]) -> float:
    """Return the share of the declared fixes that touched what the scanner reads."""
    declared = [attempt for attempt in attempts if attempt.fix.declared]
    if not declared:
        return 0.0
    return sum(_touches(attempt, places) for attempt in declared) / len(declared)


def _places_in_findings(attempts: Attempts) -> set[str]:
    """Return the paths, packages, units and the like that the attempts' findings are about."""
    places = set()
    for attempt in attempts:
        if attempt.explanation is None:
            continue
        for finding in attempt.explanation.findings:
            place = finding.name or finding.path
            if place:
                places.add(place)
    return places


def _touches(attempt: Attempt, places: set[str]) -> bool:
    # A check may read a whole folder, of which a finding names one file. But the attempt's own findings
    # say where its fix wrote, and whether the check reads that.
    if attempt.explanation:
        for finding in attempt.explanation.findings:
            if finding.fix_path and finding.cause is not Cause.WRONG_FILE:
                return True
    return any(mentions(attempt, place) for place in places)


def _choose_intervention(report: DiagnosticReport, thresholds: Thresholds) -> tuple[InterventionType, str]:
    """Return the type of change, and the reason for it."""
    cognition = report.layer_2_cognitive
    if cognition and cognition.kind == SCANNER_BLIND:
        return InterventionType.CONTENT_FIX, "the scanner rejected a fix that was in force"
    if cognition and cognition.kind == READY_SCRIPT:
        return (
            InterventionType.ANOTHER_WORKER,
            "only ready scripts were tried, which no prompt or model changes",
        )
    # A worker that lacked the facts cannot be blamed for its reasoning, so this comes before that.
    if not report.layer_1_context.sufficient:
        return InterventionType.RETRIEVAL_FIX, "the context was not sufficient"

    assert cognition  # A report with sufficient context does not load without it.
    failure = f"the failure type is {cognition.failure_type or 'not known'}"
    if cognition.kind == FORMAT_VIOLATION:
        return InterventionType.STRUCTURAL_CONSTRAINT, failure
    if cognition.kind == REASONING:
        kind, figures = _choose_for_reasoning(cognition, thresholds)
        return kind, f"{failure}, with {figures}"
    return InterventionType.FINE_TUNE, f"{failure}, and neither {FORMAT_VIOLATION} nor {REASONING}"


def _choose_for_reasoning(cognition: CognitiveLayer, thresholds: Thresholds) -> tuple[InterventionType, str]:
    """Choose between a better prompt and a better model.

    A better prompt helps only a worker that knows the subject and seldom wastes a step.
    """
    steps = cognition.low_gain_count
    index = cognition.knowledge_index
    assert steps is not None and index is not None
    few_wasted = steps <= thresholds.low_step_max
    knows_enough = index > thresholds.ki_floor

    against_limit = "at most" if few_wasted else "more than"
    against_floor = "above" if knows_enough else "not above"
    figures = (
        f"{pluralize(steps, 'low-gain step')} ({against_limit} {thresholds.low_step_max}) "
        f"and a knowledge index of {round(index, 4)} ({against_floor} {thresholds.ki_floor})"
    )
    if few_wasted and knows_enough:
        return InterventionType.PROMPT_REFINEMENT, figures
    return InterventionType.FINE_TUNE, figures


def _target_of(kind: InterventionType, target_nodes: tuple[str, ...]) -> str:
    if kind is InterventionType.RETRIEVAL_FIX:
        return "retrieval_pipeline"
    if kind is InterventionType.CONTENT_FIX:
        return "content"
    return ", ".join(target_nodes) or "worker"
