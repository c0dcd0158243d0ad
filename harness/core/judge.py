"""From evidence to an evaluation: first the verdict alone, then its place in the history."""

from collections.abc import Iterator

from msgspec.structs import asdict, replace

from harness.core import payload, streak
from harness.core.attempt import Attempt, AttemptId, Attempts, Evidence
from harness.core.evidence import HealthStatus, Notice
from harness.core.policy import Policy
from harness.core.text import clip, counted, listed, one_line
from harness.core.verdict import Mode, decide


def judge(evidence: Evidence, policy: Policy) -> Attempt:
    """The verdict. It needs no history, which is why no trouble with the history can change it."""
    mode = decide(evidence.signals)
    return _evaluation(mode, _reason(mode, evidence), evidence, policy)


def unjudged(mode: Mode, reason: str, evidence: Evidence, policy: Policy) -> Attempt:
    """An attempt that was refused or interrupted. Nothing was checked, and that needs no warning."""
    return _evaluation(mode, reason, replace(evidence, warnings=()), policy)


def _evaluation(mode: Mode, reason: str, evidence: Evidence, policy: Policy) -> Attempt:
    return Attempt(**asdict(evidence), verdict=mode.verdict, mode=mode, reason=reason, policy=policy)


def place(
    evaluation: Attempt, attempt: AttemptId, earlier: Attempts, payload_id: str, adviser: payload.Adviser
) -> Attempt:
    """Add what follows from the rule's earlier attempts: repeats, the streak, the gap and the payload."""
    policy, approach = evaluation.policy, evaluation.approach
    if approach and (same := streak.with_approach(approach.fingerprint, streak.since_accept(earlier))):
        approach = replace(approach, repeat_of=same[0].number)
    placed = replace(
        evaluation,
        attempt=attempt,
        approach=approach,
        warnings=(*evaluation.warnings, *_history_warnings(evaluation, earlier)),
    )
    measured = streak.measure(streak.members([*earlier, placed]))
    placed = replace(
        placed, streak=measured, scanner_gap_detected=measured.distinct_approaches >= policy.gap_threshold
    )
    trail = [*earlier, placed]
    trigger = payload.trigger_for(trail, policy)
    return replace(
        placed, reengagement=trigger and payload.build(payload_id, trail, trigger, policy, adviser)
    )


def conflict(stored: Attempt, repeat: Attempt) -> str | None:
    """What sets a call apart from the stored attempt whose id it bears."""
    if stored.scan.digest != repeat.scan.digest:
        return "other results"
    return "another fix" if _fix_text(stored) != _fix_text(repeat) else None


def warned(evaluation: Attempt, *notices: Notice) -> Attempt:
    return replace(evaluation, warnings=(*evaluation.warnings, *notices))


def _fix_text(attempt: Attempt) -> str | None:
    if attempt.fix.script is not None:
        return attempt.fix.script.strip()
    return attempt.approach.fingerprint if attempt.fix.label and attempt.approach else None


def _history_warnings(evaluation: Attempt, earlier: Attempts) -> Iterator[Notice]:
    if host := streak.other_host(streak.members(earlier), evaluation):
        yield Notice(
            "target_changed",
            f"these results are from {evaluation.scan.host} and the streak was on {host}, so a new streak "
            "starts; name each host with --target",
        )
    for attempt in earlier:
        if evaluation.scan.digest and conflict(attempt, evaluation) == "another fix":
            yield Notice(
                "stale_results",
                f"attempt {attempt.number} came with this same results file and a different fix; "
                "scan again after each fix, to a new path",
            )
            break


def _reason(mode: Mode, evidence: Evidence) -> str:
    noise = counted(evidence.journal.noise_count, "journal entry", "journal entries")
    healthy = "The host is healthy" if evidence.health.status is HealthStatus.OK else "Health was not checked"
    match mode:
        case Mode.HEALTH_FAILURE:
            failures = [
                clip(one_line(f"{check.name}: {check.detail}"), 200) for check in evidence.health.failures
            ]
            return f"The host is not healthy ({listed(failures, most=2)})."
        case Mode.PASSED:
            aside = f", so the noise in {noise} is only recorded" if evidence.journal.noise_count else ""
            return f"{healthy} and the rule passes{aside}."
        case Mode.INCONCLUSIVE if evidence.scan.result is None:
            return "The scan after the fix gave no result."
        case Mode.INCONCLUSIVE:
            return f"The scanner's result is {evidence.scan.result}, which does not show that the fix worked."
        case Mode.FIX_FAILED:
            return f"The fix exited {evidence.fix.exit_code} and the rule still fails."
        case Mode.JOURNAL_ERRORS:
            return f"{healthy}, but the rule still fails and there is noise in {noise}."
        case _:
            return f"{healthy}, but the scanner still says fail."
