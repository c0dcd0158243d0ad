"""What a run does after a REVERT: obey the architect, or stand in for it in a scanner gap.

With no architect's reply, the built-in one decides. At a gap it pivots once, if the explanation names
something that no attempt has addressed and a worker could follow a plan. Otherwise, or when that pivot has
had its chance, it escalates.
"""

from collections.abc import Sequence

from harness.core import streak
from harness.core.attempt import Attempt, Attempts, Decision, Reply
from harness.core.events import Decided
from harness.core.explanation import Finding
from harness.core.mentions import mentions
from harness.core.text import counted

ARCHITECT = "architect"
BUILT_IN = "built-in architect"
_ATTEMPTS_AFTER_GAP = 2
"""The built-in pivot gets a second attempt only if its first told nothing of the scanner."""


def decide(
    latest: Attempt, attempts: Attempts, earlier: Sequence[Decided], *, can_adapt: bool
) -> Decided | None:
    """None if there is nothing to decide. `earlier` are this run's decisions on the rule.

    `can_adapt` says whether any worker could follow a plan; if none can, a pivot would only waste time.
    """
    reverts = streak.since_accept(attempts)
    # A health failure ends the streak but leaves the gap open, and so must not renew the allowance.
    in_gap = latest.scanner_gap_detected or streak.has_gap(reverts)
    pivots_used = _count_pivots(earlier)
    has_pivots_left = pivots_used < latest.policy.max_pivots

    def decided(reply: Reply, by: str = BUILT_IN) -> Decided:
        return Decided(latest.rule, reply.decision, reply.plan, by, in_gap, latest.number)

    payload = latest.reengagement
    if payload and payload.reply:
        wants_to_go_on = payload.reply.decision is not Decision.ESCALATE
        if in_gap and wants_to_go_on and not has_pivots_left:
            return decided(_escalate(reverts, f"and has had its {counted(pivots_used, 'pivot')}"))
        return decided(payload.reply, ARCHITECT)

    if earlier and earlier[-1].by == BUILT_IN and _pivot_has_had_its_chance(latest, reverts):
        return decided(_escalate(reverts, "and a pivot did not help"))

    if not (payload and latest.scanner_gap_detected and latest.mode.counts):
        return None
    if _is_retry_of_ready_script(latest, reverts):
        return None
    if can_adapt and pivots_used == 0 and has_pivots_left:
        plan = _plan_for_unaddressed_findings(attempts)
        if plan:
            return decided(Reply(Decision.PIVOT, plan))
    return decided(_escalate(reverts))


def _is_retry_of_ready_script(latest: Attempt, reverts: Attempts) -> bool:
    """An earlier run's gap must not end the turn before the other ready scripts have met today's host."""
    if not (latest.authorship and latest.authorship.was_ready):
        return False
    return any(each.run != latest.run and each.fix.script == latest.fix.script for each in reverts)


def _count_pivots(decisions: Sequence[Decided]) -> int:
    # In a gap CONTINUE buys another attempt just as PIVOT does, so it draws on the same allowance.
    return sum(decided.in_gap and decided.decision is not Decision.ESCALATE for decided in decisions)


def _pivot_has_had_its_chance(latest: Attempt, reverts: Attempts) -> bool:
    if latest.mode.counts:
        return True
    this_run = [attempt for attempt in reverts if attempt.run == latest.run]
    for index, attempt in enumerate(this_run):
        if attempt.scanner_gap_detected:
            after_gap = this_run[index + 1 :]
            return len(after_gap) >= _ATTEMPTS_AFTER_GAP
    return False


def _escalate(reverts: Attempts, more: str = "") -> Reply:
    # A health failure since the gap has ended the streak, so take the streak at its longest.
    most = max(attempt.streak.distinct_approaches for attempt in reverts if attempt.streak)
    distinct = counted(most, "distinct approach", "distinct approaches")
    return Reply(Decision.ESCALATE, f"it is in a scanner gap after {distinct} {more}".strip())


def _plan_for_unaddressed_findings(attempts: Attempts) -> str:
    """Empty if the explanation names nothing that the attempts have left out."""
    explanation = streak.latest_explanation(attempts)
    if explanation is None:
        return ""
    judged = [attempt for attempt in streak.since_accept(attempts) if attempt.mode.was_judged]
    steps = []
    for finding in explanation.findings:
        is_nearest_way = finding.option == 0
        if is_nearest_way and _is_unaddressed(finding, judged):
            steps.append(f"In {finding.place}, the scanner wants {finding.wanted}.")
    return " ".join(dict.fromkeys(steps))


def _is_unaddressed(finding: Finding, attempts: Attempts) -> bool:
    """Whether no fix has spelt out both the finding's place and what it wants there."""
    place = finding.path or finding.name
    if not place:
        return False  # Too vague to tell, or to make a plan of.
    wanted = finding.example or finding.value
    for attempt in attempts:
        if mentions(attempt, place) and (not wanted or mentions(attempt, wanted)):
            return False
    return True
