"""When the architect is asked, and the payload that it is sent."""

from collections.abc import Callable

from msgspec.structs import replace

from harness.core import streak
from harness.core.attempt import (
    Attempt,
    Attempts,
    AttemptSummary,
    Decision,
    Reengagement,
    Streak,
    Trigger,
    as_health_failure,
)
from harness.core.masking import masked
from harness.core.policy import Intervention, Policy, Thresholds
from harness.core.preambles import without_preambles
from harness.core.text import clip, clip_middle
from harness.core.verdict import Mode

Adviser = Callable[[Attempts, Thresholds], Intervention | None]
"""Says what to change about the worker, given a rule's failed attempts. No decision depends on it."""
Builder = Callable[[Attempts, Trigger, Policy], Reengagement]
"""`build` or `build_without_evidence`, with its other arguments bound."""

REPEAT_LIMIT = 3
_MOST_ATTEMPTS = 30
_SCRIPT_LIMIT = 4000
_NOISE_ENTRIES = 5
_NOISE_LIMIT = 200


def trigger_for(attempts: Attempts, policy: Policy) -> Trigger | None:
    """Return the first trigger that fits a rule's last attempt."""
    # An attempt that was interrupted is not the worker's doing.
    reverts = [attempt for attempt in streak.since_accept(attempts) if attempt.mode is not Mode.INTERRUPTED]
    if not reverts or reverts[-1] is not attempts[-1]:
        return None
    if _widens_gap(reverts, policy):
        return Trigger.SCANNER_GAP
    if _repeats_too_often(reverts):
        return Trigger.REPEATED_APPROACH
    if _count_since_last_payload(reverts) >= policy.architect_every:
        return Trigger.ATTEMPT_THRESHOLD
    return None


def build(
    payload_id: str, attempts: Attempts, trigger: Trigger | None, policy: Policy, adviser: Adviser
) -> Reengagement:
    """Return the payload for a rule that has at least one attempt."""
    reverts = streak.since_accept(attempts)
    probed = streak.best_probed_attempt(reverts)
    return replace(
        build_without_evidence(payload_id, attempts, trigger, policy),
        attempts=tuple(map(summary_of, reverts[-_MOST_ATTEMPTS:])),
        explanation=masked(streak.latest_explanation(reverts)),
        vendor_fix=streak.latest_vendor_fix(reverts),
        effective=masked(probed.effective) if probed else None,
        gap_kind=probed.gap_kind if probed else None,
        intervention=adviser(reverts, policy.advise),
    )


def build_without_evidence(
    payload_id: str, attempts: Attempts, trigger: Trigger | None, policy: Policy
) -> Reengagement:
    """Return a payload's decisions without its evidence and advice, which take most of the time to build."""
    reverts = streak.since_accept(attempts)
    measured = streak.measure(streak.current_streak(reverts))
    in_gap = measured.distinct_approaches >= policy.gap_threshold
    if in_gap:
        recommendation = _recommend_in_gap(measured, policy)
    else:
        recommendation = _recommend_outside_gap(reverts, trigger)
    return Reengagement(
        id=payload_id,
        target=attempts[-1].target,
        rule=attempts[-1].rule,
        title=streak.latest_title(attempts),
        trigger=trigger,
        scanner_gap_detected=in_gap,
        streak=measured,
        attempts=(),
        explanation=None,
        recommendation=recommendation,
    )


def current_payload(attempts: Attempts, policy: Policy, adviser: Adviser) -> Reengagement:
    """Return the current payload, with the id, trigger and reply of the last one raised since an ACCEPT."""
    attempts = list(map(_withdrawn_as_failure, attempts))
    reverts = streak.since_accept(attempts)
    raised = [attempt.reengagement for attempt in reverts if attempt.reengagement]
    if raised:
        last = raised[-1]
        payload = replace(build(last.id, attempts, last.trigger, policy, adviser), reply=last.reply)
    else:
        payload = build("none", attempts, None, policy, adviser)

    # The gap is open even where a health failure has since ended its streak.
    if payload.scanner_gap_detected or streak.has_gap(reverts):
        payload = replace(payload, trigger=Trigger.SCANNER_GAP)
        if payload.recommendation is Decision.CONTINUE:
            payload = replace(payload, recommendation=Decision.PIVOT)
    return payload


def summary_of(attempt: Attempt) -> AttemptSummary:
    # Masked first, since a secret that is cut in two is no longer known by its form.
    attempt = masked(attempt)
    script = attempt.fix.script
    if script is not None:
        script = clip_middle(without_preambles(script), _SCRIPT_LIMIT)
    noise = attempt.journal.noise[:_NOISE_ENTRIES]
    return AttemptSummary(
        number=attempt.number,
        verdict=attempt.verdict,
        mode=attempt.mode,
        reason=attempt.reason,
        worker=attempt.worker,
        approach=attempt.approach,
        script=script,
        noise=tuple(clip(entry.message, _NOISE_LIMIT) for entry in noise),
        effective=attempt.effective,
        gap_kind=attempt.gap_kind,
    )


def _widens_gap(reverts: Attempts, policy: Policy) -> bool:
    """Return whether the last attempt adds an approach, and there are now enough of them for a gap."""
    if not reverts[-1].mode.extends_streak:
        return False
    members = streak.current_streak(reverts)
    approaches = streak.approaches(members)
    added = approaches - streak.approaches(members[:-1])
    return bool(added) and len(approaches) >= policy.gap_threshold


def _repeats_too_often(reverts: Attempts) -> bool:
    latest = reverts[-1]
    if latest.approach is None:
        return False
    # An approach that was read from the scan counts only in a streak that has no declared fix.
    if not latest.fix.declared and any(member.fix.declared for member in streak.current_streak(reverts)):
        return False
    # Just at the limit, so that each approach raises this once.
    return len(streak.with_approach(latest.approach.fingerprint, reverts)) == REPEAT_LIMIT


def _count_since_last_payload(reverts: Attempts) -> int:
    count = 0
    for attempt in reversed(reverts):
        if attempt.reengagement is not None:
            break
        count += 1
    return count


def _withdrawn_as_failure(attempt: Attempt) -> Attempt:
    """Present a withdrawn ACCEPT as one more fix that broke the host."""
    if attempt.withdrawn:
        return as_health_failure(attempt, attempt.withdrawn.reason)
    return attempt


def _recommend_in_gap(measured: Streak, policy: Policy) -> Decision:
    # Each approach past the threshold stands for a pivot that did not help.
    pivots_used = measured.distinct_approaches - policy.gap_threshold
    if pivots_used < policy.max_pivots:
        return Decision.PIVOT
    return Decision.ESCALATE


def _recommend_outside_gap(reverts: Attempts, trigger: Trigger | None) -> Decision:
    if trigger is None:
        return Decision.CONTINUE
    recent_modes = {attempt.mode for attempt in reverts[-REPEAT_LIMIT:]}
    if recent_modes == {Mode.INCONCLUSIVE}:  # No fix helps while the scanner cannot answer.
        return Decision.ESCALATE
    if trigger is Trigger.REPEATED_APPROACH or recent_modes <= {Mode.HEALTH_FAILURE, Mode.FIX_FAILED}:
        return Decision.PIVOT
    return Decision.CONTINUE
