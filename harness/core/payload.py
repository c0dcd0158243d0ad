"""When the architect is re-engaged, and what it is told."""

from itertools import takewhile

from msgspec.structs import replace

from harness.core import streak
from harness.core.attempt import Decision, Evaluation, Reengagement, Tried, Trigger, overruled
from harness.core.diagnosis import diagnose
from harness.core.intervention import advise
from harness.core.policy import Policy
from harness.core.secrets import mask
from harness.core.streak import Trail
from harness.core.text import clip, clip_middle
from harness.core.verdict import Mode

REPEAT_LIMIT = 3
_MOST_ATTEMPTS = 30
_SCRIPT_LIMIT = 4000


def trigger_for(trail: Trail, policy: Policy) -> Trigger | None:
    """The first trigger that fits the last attempt of a trail."""
    reverts = streak.since_accept(trail)
    if not reverts:
        return None
    latest, members = reverts[-1], streak.members(reverts)
    distinct = streak.approaches(members)
    if (
        latest.mode.counts
        and len(distinct) >= policy.gap_threshold
        and distinct - streak.approaches(members[:-1])
    ):
        return Trigger.SCANNER_GAP
    counts = latest.fix.declared or not any(member.fix.declared for member in members)
    if (
        counts
        and latest.approach
        and len(streak.taking(latest.approach.fingerprint, reverts)) == REPEAT_LIMIT
    ):
        return Trigger.REPEATED_APPROACH
    unreported = list(takewhile(lambda attempt: attempt.reengagement is None, reversed(reverts)))
    return Trigger.ATTEMPT_THRESHOLD if len(unreported) >= policy.architect_every else None


def build(id_: str, trail: Trail, trigger: Trigger | None, policy: Policy) -> Reengagement:
    """The payload for a trail that has at least one attempt."""
    reverts = streak.since_accept(trail)
    measured = streak.measure(streak.members(reverts))
    past_threshold = measured.distinct_approaches - policy.gap_threshold
    if past_threshold >= 0:
        recommendation = Decision.PIVOT if past_threshold < policy.max_pivots else Decision.ESCALATE
    else:
        recommendation = _recommend_outside_gap(reverts, trigger)
    return Reengagement(
        id=id_,
        target=trail[-1].target,
        rule=trail[-1].rule,
        title=next((attempt.title for attempt in reversed(trail) if attempt.title), ""),
        trigger=trigger,
        scanner_gap_detected=past_threshold >= 0,
        streak=measured,
        attempts=tuple(tried(attempt) for attempt in reverts[-_MOST_ATTEMPTS:]),
        explanation=streak.latest_explanation(reverts),
        vendor_fix=next((attempt.vendor_fix for attempt in reversed(reverts) if attempt.vendor_fix), None),
        recommendation=recommendation,
        intervention=advise(report, policy.advise) if (report := diagnose(reverts)) else None,
    )


def as_it_stands(trail: Trail, policy: Policy) -> Reengagement:
    """The payload now, under the id, trigger and reply of the last one raised since an ACCEPT that stands."""
    # To the architect, an ACCEPT that was withdrawn is one more fix that broke the host.
    trail = [
        overruled(attempt, attempt.withdrawn.reason) if attempt.withdrawn else attempt for attempt in trail
    ]
    reverts = streak.since_accept(trail)
    last = next((attempt.reengagement for attempt in reversed(reverts) if attempt.reengagement), None)
    payload = build(last.id if last else "none", trail, last.trigger if last else None, policy)
    if payload.scanner_gap_detected or any(attempt.scanner_gap_detected for attempt in reverts):
        # The gap is open even where a health failure has since ended its streak.
        advice = Decision.PIVOT if payload.recommendation is Decision.CONTINUE else payload.recommendation
        payload = replace(payload, trigger=Trigger.SCANNER_GAP, recommendation=advice)
    return replace(payload, reply=last.reply if last else None)


def _recommend_outside_gap(reverts: Trail, trigger: Trigger | None) -> Decision:
    recent = {attempt.mode for attempt in reverts[-REPEAT_LIMIT:]}
    if trigger is None:
        return Decision.CONTINUE
    if recent == {Mode.INCONCLUSIVE}:  # No fix helps while the scanner cannot answer.
        return Decision.ESCALATE
    if trigger is Trigger.REPEATED_APPROACH or recent <= {Mode.HEALTH_FAILURE, Mode.FIX_FAILED}:
        return Decision.PIVOT
    return Decision.CONTINUE


def tried(attempt: Evaluation) -> Tried:
    script = attempt.fix.script
    return Tried(
        number=attempt.number,
        verdict=attempt.verdict,
        mode=attempt.mode,
        reason=attempt.reason,
        worker=attempt.worker,
        approach=attempt.approach,
        script=None if script is None else clip_middle(mask(script), _SCRIPT_LIMIT),
        noise=tuple(clip(entry.message, 200) for entry in attempt.journal.noise[:5]),
    )
