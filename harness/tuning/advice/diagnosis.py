"""A diagnostic report on a worker, and how one is read from a rule's failed attempts."""

from msgspec import UNSET, Struct, UnsetType

from harness.core import streak
from harness.core.attempt import Attempt, Attempts
from harness.core.effective import GapKind
from harness.core.explanation import Cause, names_a_cause
from harness.core.intervention import Amount, Share
from harness.core.mentions import mentions
from harness.core.verdict import Mode, Verdict
from harness.tuning.authorship import was_ready

# Not an enum: a report from another tool may name any failure type.
FORMAT_VIOLATION = "FORMAT_VIOLATION"
REASONING = "REASONING"
KNOWLEDGE_GAP = "KNOWLEDGE_GAP"
READY_SCRIPT = "READY_SCRIPT"
SCANNER_BLIND = "SCANNER_BLIND"

_MALFORMED_SHARE = 0.5
"""With this share of malformed attempts or more, the format is the worker's main trouble."""


class ContextLayer(Struct, frozen=True):
    """Whether the worker was told what it needed to know."""

    sufficient: bool


class CognitiveLayer(Struct, frozen=True):
    """What the worker made of what it was told."""

    failure_type: str | UnsetType | None = UNSET
    """A null says that the type is not known, which is an answer. Leaving the key out is none."""
    low_infogain_steps: tuple[object, ...] | Amount | None = None
    """The steps that taught the worker nothing, or just how many they are."""
    knowledge_index: Share | None = None

    @property
    def kind(self) -> str | None:
        """The failure type as the constants above spell it."""
        if not self.failure_type:
            return None
        return "_".join(self.failure_type.replace("-", " ").upper().split())

    @property
    def low_gain_count(self) -> int | None:
        if isinstance(self.low_infogain_steps, tuple):
            return len(self.low_infogain_steps)
        return self.low_infogain_steps


class DiagnosticReport(Struct, frozen=True, kw_only=True):
    """The fields are the keys of `harness advise --report`. What the advice does not need may be left out."""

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


def diagnose(attempts: Attempts) -> DiagnosticReport | None:
    """The report on the last REVERTs in a row among a rule's attempts. None if there is no REVERT."""
    reverts = _last_reverts(attempts)
    if not reverts:
        return None
    # No prompt or training changes a ready script, so those count only where there is nothing else.
    diagnosed = [attempt for attempt in reverts if not was_ready(attempt)] or reverts
    latest = diagnosed[-1]

    knowledge = _knowledge_index(diagnosed, _places_named(reverts))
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
    if all(map(was_ready, attempts)):
        return READY_SCRIPT
    judged = _judged_fingerprints(reverts)
    malformed = sum(_is_malformed(attempt, judged) for attempt in attempts)
    if malformed >= _MALFORMED_SHARE * len(attempts):
        return FORMAT_VIOLATION
    if knowledge > 0:
        return REASONING
    return KNOWLEDGE_GAP


def _is_malformed(attempt: Attempt, judged: set[str | None]) -> bool:
    if attempt.authorship and attempt.authorship.malformed_replies:
        return True
    # A script is refused for its syntax, or for repeating one that was judged. Only the first is malformed.
    return attempt.mode is Mode.REFUSED and _fingerprint(attempt) not in judged


def _judged_fingerprints(attempts: Attempts) -> set[str | None]:
    return {_fingerprint(attempt) for attempt in attempts if attempt.mode.was_judged}


def _fingerprint(attempt: Attempt) -> str | None:
    if attempt.approach is None:
        return None
    return attempt.approach.fingerprint


def _is_low_gain(attempt: Attempt) -> bool:
    if attempt.approach:
        return attempt.approach.repeat_of is not None
    # A fix that was declared and has no approach is a script that changes nothing.
    return attempt.fix.declared


def _knowledge_index(attempts: Attempts, places: set[str]) -> float:
    """The share of the declared fixes that touched what the scanner reads."""
    declared = [attempt for attempt in attempts if attempt.fix.declared]
    if not declared:
        return 0.0
    return sum(_touches(attempt, places) for attempt in declared) / len(declared)


def _places_named(attempts: Attempts) -> set[str]:
    """The paths, packages, units and the like that the attempts' findings are about."""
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
