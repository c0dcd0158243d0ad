"""A diagnostic report on a worker, read from a rule's failed attempts."""

import re
from collections.abc import Sequence

from harness.core import streak
from harness.core.attempt import Evaluation
from harness.core.explanation import Cause, Explanation, Finding
from harness.core.intervention import FORMAT_VIOLATION, REASONING, Cognition, Context, Report
from harness.core.streak import Trail
from harness.core.verdict import Mode, Verdict

KNOWLEDGE_GAP = "KNOWLEDGE_GAP"

# `cat` does not mention `at`, nor /etc/ssh/sshd_config.d/x /etc/ssh/sshd_config. But a line may follow
# printf's `\n`, and stand before the slash that ends sed's `s` command.
_NAME_START = r"(?:(?<![\w.-])|(?<=\\[nt]))"
_NAME_END = r"""(?![\w.-]|/(?![gI]*(?:['";\s]|$)))"""


def diagnose(trail: Trail) -> Report | None:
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


def names_a_cause(explanation: Explanation | None) -> bool:
    return (
        any(finding.cause is not Cause.NO_EVIDENCE for finding in explanation.findings)
        if explanation
        else False
    )


def mentions(attempt: Evaluation, text: str) -> bool:
    """Whether the fix spells out a path, name or line. The summary has its variables filled in."""
    told = f"{attempt.fix.script or ''}\n{attempt.approach.summary if attempt.approach else ''}"
    name = re.escape(text)
    if "/" not in text:  # systemctl takes a service with or without its suffix.
        name = re.escape(text.removesuffix(".service")) + r"(?:\.service)?"
    return re.search(_NAME_START + name + _NAME_END, told) is not None


def _failure_type(attempts: Trail, reverts: Trail, knowledge: float) -> str:
    judged = {_fingerprint(attempt) for attempt in reverts if attempt.mode.was_judged}

    def is_malformed(attempt: Evaluation) -> bool:
        bad_syntax = attempt.mode is Mode.REFUSED and _fingerprint(attempt) not in judged
        return bad_syntax or bool(attempt.authorship and attempt.authorship.malformed_replies)

    if 2 * sum(map(is_malformed, attempts)) >= len(attempts):
        return FORMAT_VIOLATION
    return REASONING if knowledge else KNOWLEDGE_GAP


def _fingerprint(attempt: Evaluation) -> str | None:
    return attempt.approach.fingerprint if attempt.approach else None


def _is_low_gain(attempt: Evaluation) -> bool:
    """A repeat, or a script that changes nothing."""
    return attempt.approach.repeat_of is not None if attempt.approach else attempt.fix.declared


def _knowledge_index(attempts: Trail, findings: Sequence[Finding]) -> float:
    """The share of the known fixes that touched what the scanner reads."""
    places = {place for finding in findings if (place := finding.name or finding.path)}
    known = [attempt for attempt in attempts if attempt.fix.declared]
    return sum(_touches(attempt, places) for attempt in known) / len(known) if known else 0.0


def _touches(attempt: Evaluation, places: set[str]) -> bool:
    # A check may read a whole folder, of which a finding names one file. The explainer knows the rest.
    own = attempt.explanation.findings if attempt.explanation else ()
    in_read_file = any(finding.fix_path and finding.cause is not Cause.WRONG_FILE for finding in own)
    return in_read_file or any(mentions(attempt, place) for place in places)
