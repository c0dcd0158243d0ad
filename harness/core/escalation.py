"""What the loop does after a REVERT: obey the architect, or stand in for it in a gap."""

from collections.abc import Sequence
from itertools import dropwhile

from harness.core import streak
from harness.core.attempt import Attempt, Attempts, Decision, Reply
from harness.core.events import Decided
from harness.core.explanation import Finding
from harness.core.mentions import mentions
from harness.core.text import counted

ARCHITECT = "architect"
BUILT_IN = "built-in architect"
_TRIES_AFTER_GAP = 2
"""The built-in pivot gets a second try only if its first told nothing of the scanner."""


def decide(
    latest: Attempt, trail: Attempts, earlier: Sequence[Decided], *, can_adapt: bool
) -> Decided | None:
    """None if there is nothing to decide. `earlier` are this run's decisions on the rule.

    `can_adapt` says whether any worker could follow a plan; if none can, a pivot would only waste time.
    """
    payload = latest.reengagement
    # A health failure ends the streak but leaves the gap open, and so must not renew the allowance.
    in_gap = any(attempt.scanner_gap_detected for attempt in (*streak.since_accept(trail), latest))
    # In a gap CONTINUE buys another go just as PIVOT does, so it draws on the same allowance.
    pivots = sum(decided.in_gap and decided.decision is not Decision.ESCALATE for decided in earlier)
    spent = pivots >= latest.policy.max_pivots
    if payload and payload.reply:
        reply, by = payload.reply, ARCHITECT
        if in_gap and spent and reply.decision is not Decision.ESCALATE:
            reply, by = _escalate(trail, f"and has had its {counted(pivots, 'pivot')}"), BUILT_IN
    elif earlier and earlier[-1].by == BUILT_IN and _has_had_its_chance(latest, trail):
        reply, by = _escalate(trail, "and a pivot did not help"), BUILT_IN
    elif payload and latest.scanner_gap_detected and latest.mode.counts:
        may_pivot = can_adapt and not spent and not pivots
        reply, by = (may_pivot and _pivot(trail)) or _escalate(trail), BUILT_IN
    else:
        return None
    return Decided(latest.rule, reply.decision, reply.plan, by, in_gap, latest.number)


def _has_had_its_chance(latest: Attempt, trail: Attempts) -> bool:
    this_run = (attempt for attempt in streak.since_accept(trail) if attempt.run == latest.run)
    from_gap = list(dropwhile(lambda attempt: not attempt.scanner_gap_detected, this_run))
    return latest.mode.counts or len(from_gap) > _TRIES_AFTER_GAP


def _escalate(trail: Attempts, more: str = "") -> Reply:
    # A health failure since the gap has ended the streak, and so cannot be asked for its size.
    streaks = (attempt.streak for attempt in streak.since_accept(trail))
    most = max(measured.distinct_approaches for measured in streaks if measured)
    distinct = counted(most, "distinct approach", "distinct approaches")
    return Reply(Decision.ESCALATE, f"it is in a scanner gap after {distinct} {more}".strip())


def _pivot(trail: Attempts) -> Reply | None:
    """A plan, if the explanation names something that no attempt has addressed."""
    explanation, attempts = streak.latest_explanation(trail), streak.since_accept(trail)
    findings = [finding for finding in explanation.findings if finding.option == 0] if explanation else []
    steps = [
        f"In {finding.place}, the scanner wants {finding.wanted}."
        for finding in findings
        if _asks_for(finding) and not any(_addresses(attempt, finding) for attempt in attempts)
    ]
    return Reply(Decision.PIVOT, " ".join(dict.fromkeys(steps))) if steps else None


def _asks_for(finding: Finding) -> list[str]:
    """What a script would have to mention to mend a finding. Empty if the finding is too vague to tell."""
    place = finding.path or finding.name
    return [place, *filter(None, [finding.example or finding.value])] if place else []


def _addresses(attempt: Attempt, finding: Finding) -> bool:
    return attempt.mode.was_judged and all(mentions(attempt, text) for text in _asks_for(finding))
