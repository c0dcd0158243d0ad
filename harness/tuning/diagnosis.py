"""A diagnostic report on a worker, read from a rule's failed attempts."""

from collections.abc import Sequence

from msgspec import UNSET, Struct, UnsetType

from harness.core import streak
from harness.core.attempt import Attempt, Attempts
from harness.core.explanation import Cause, Finding, names_a_cause
from harness.core.intervention import Amount, Share
from harness.core.mentions import mentions
from harness.core.verdict import Mode, Verdict

FORMAT_VIOLATION = "FORMAT_VIOLATION"
REASONING = "REASONING"
KNOWLEDGE_GAP = "KNOWLEDGE_GAP"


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


def diagnose(trail: Attempts) -> Report | None:
    """The report on the trail's last run of REVERTs. None if it has none."""
    while trail and trail[-1].verdict is Verdict.ACCEPT:
        trail = trail[:-1]
    reverts = [attempt for attempt in streak.since_accept(trail) if attempt.mode is not Mode.INTERRUPTED]
    # No prompt or training changes a ready script, so those count only where there is nothing else.
    written = [one for one in reverts if not (one.authorship and one.authorship.was_ready)]
    if not (attempts := written or reverts):
        return None
    latest = attempts[-1]
    findings = [finding for one in reverts if one.explanation for finding in one.explanation.findings]
    knowledge = _knowledge_index(attempts, findings)
    return Report(
        execution_id=f"{latest.target}/{latest.rule}/{latest.number}",
        layer_1_context=Context(
            latest.authorship.had_explanation
            if latest.authorship
            else names_a_cause(streak.latest_explanation(reverts))
        ),
        layer_2_cognitive=Cognition(
            failure_type=_failure_type(attempts, reverts, knowledge),
            low_infogain_steps=tuple(attempt.number for attempt in attempts if _is_low_gain(attempt)),
            knowledge_index=knowledge,
        ),
        target_nodes=tuple(dict.fromkeys(attempt.worker for attempt in attempts if attempt.worker)),
    )


def _failure_type(attempts: Attempts, reverts: Attempts, knowledge: float) -> str:
    judged = {_fingerprint(attempt) for attempt in reverts if attempt.mode.was_judged}

    def is_malformed(attempt: Attempt) -> bool:
        bad_syntax = attempt.mode is Mode.REFUSED and _fingerprint(attempt) not in judged
        return bad_syntax or bool(attempt.authorship and attempt.authorship.malformed_replies)

    if 2 * sum(map(is_malformed, attempts)) >= len(attempts):
        return FORMAT_VIOLATION
    return REASONING if knowledge else KNOWLEDGE_GAP


def _fingerprint(attempt: Attempt) -> str | None:
    return attempt.approach.fingerprint if attempt.approach else None


def _is_low_gain(attempt: Attempt) -> bool:
    """A repeat, or a script that changes nothing."""
    return attempt.approach.repeat_of is not None if attempt.approach else attempt.fix.declared


def _knowledge_index(attempts: Attempts, findings: Sequence[Finding]) -> float:
    """The share of the known fixes that touched what the scanner reads."""
    places = {place for finding in findings if (place := finding.name or finding.path)}
    known = [attempt for attempt in attempts if attempt.fix.declared]
    return sum(_touches(attempt, places) for attempt in known) / len(known) if known else 0.0


def _touches(attempt: Attempt, places: set[str]) -> bool:
    # A check may read a whole folder, of which a finding names one file. The explainer knows the rest.
    own = attempt.explanation.findings if attempt.explanation else ()
    in_read_file = any(finding.fix_path and finding.cause is not Cause.WRONG_FILE for finding in own)
    return in_read_file or any(mentions(attempt, place) for place in places)
