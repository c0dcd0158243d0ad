"""What a rule's attempts tell of it, with or without a run."""

from functools import cache

from harness.core import streak
from harness.core.attempt import Attempt, Attempts, Decision
from harness.core.events import Outcome
from harness.core.evidence import Result
from harness.core.gaps import GapStatus, gaps_of
from harness.report.morning import RuleReport
from harness.store.history import History

Trails = dict[str, list[Attempt]]
"""One target's trails, by the fullest name of each rule."""


def by_target(history: History, target: str | None = None) -> dict[str, Trails]:
    found: dict[str, Trails] = {}
    lookup = cache(history.rules.lookup)
    for attempt in history.attempts(target):
        found.setdefault(attempt.target, {}).setdefault(lookup(attempt.rule).id, []).append(attempt)
    return found


def result_of(trail: Attempts) -> Result | None:
    """The rule's result on the host as it was left. What a reverted fix achieved is gone with it."""
    if trail[-1].accepted:
        return trail[-1].scan.result
    seen = (attempt.scan.result for attempt in reversed(streak.since_accept(trail)))
    return next((result for result in seen if result and result.failing), None)


def report_of(rule: str, trail: Attempts, after: Result | None, run: str | None) -> RuleReport:
    """`after` is the rule's last known result. `run` picks the attempts to show."""
    passes = after is not None and after.passing
    gap = next((gap for gap in gaps_of(trail) if gap.status is GapStatus.OPEN and not passes), None)
    in_gap = {number for approach in gap.approaches for number in approach.attempts} if gap else set()
    attempts = tuple(attempt for attempt in trail if attempt.run == run or attempt.number in in_gap)
    explanation = None if passes else streak.latest_explanation(streak.since_accept(attempts))
    outcome, reason = _ending(trail) if run is None and trail else (None, "")
    return RuleReport(
        rule=rule,
        title=next((attempt.title for attempt in reversed(trail) if attempt.title), ""),
        after=after,
        outcome=outcome,
        reason=reason,
        explanation=explanation.text if explanation else None,
        doubts=doubts(trail) if passes else (),
        gap=gap,
        attempts=attempts,
    )


def _ending(trail: Attempts) -> tuple[Outcome | None, str]:
    """What stands in for a run's outcome, where there was no run."""
    last = trail[-1]
    if last.accepted:
        return Outcome.FIXED, ""
    if last.withdrawn:
        return Outcome.WITHDRAWN, last.withdrawn.reason
    reply = last.reengagement.reply if last.reengagement else None
    if reply and reply.decision is Decision.ESCALATE:
        return Outcome.ESCALATED, reply.plan or "the architect handed it to a person"
    return None, last.reason


def doubts(trail: Attempts) -> tuple[str, ...]:
    """A hollow fix stays on the host, so it casts doubt on the scans of later nights too."""
    kept = next((attempt for attempt in reversed(trail) if attempt.accepted), None)
    return kept.doubts if kept else ()
