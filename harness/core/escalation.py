"""What the loop does after a REVERT: obey the architect, or stand in for it in a gap."""

import re
from collections.abc import Sequence

from harness.core import streak
from harness.core.attempt import Decision, Evaluation, Reply, Trigger
from harness.core.events import Decided
from harness.core.explanation import Finding
from harness.core.streak import Trail
from harness.core.text import counted

ARCHITECT = "architect"
BUILT_IN = "built-in architect"


def decide(
    latest: Evaluation, trail: Trail, earlier: Sequence[Decided], *, can_adapt: bool
) -> Decided | None:
    """None if there is nothing to decide. `earlier` are this run's decisions on the rule.

    `can_adapt` says whether any worker could follow a plan; if none can, a pivot would only waste time.
    """
    payload, in_gap = latest.reengagement, latest.scanner_gap_detected
    pivots = sum(decided.in_gap and decided.decision is Decision.PIVOT for decided in earlier)
    spent = in_gap and pivots >= latest.policy.max_pivots
    if payload and payload.reply:
        reply, by = payload.reply, ARCHITECT
        if spent and reply.decision is Decision.PIVOT:
            reply, by = _escalate(latest, f"and has had its {counted(pivots, 'pivot')}"), BUILT_IN
    elif (payload and payload.trigger is Trigger.SCANNER_GAP) or (
        in_gap and earlier and earlier[-1].by == BUILT_IN
    ):
        may_pivot = can_adapt and not spent and not pivots
        reply, by = (may_pivot and _pivot(trail)) or _escalate(latest), BUILT_IN
    else:
        return None
    return Decided(latest.rule, reply.decision, reply.plan, by, in_gap)


def _escalate(latest: Evaluation, more: str = "") -> Reply:
    distinct = counted(
        latest.streak.distinct_approaches if latest.streak else 0, "distinct approach", "distinct approaches"
    )
    return Reply(Decision.ESCALATE, f"it is in a scanner gap after {distinct} {more}".strip())


def _pivot(trail: Trail) -> Reply | None:
    """A plan, if the explanation names something that no attempt has addressed."""
    explanation = streak.latest_explanation(trail)
    scripts = [attempt.fix.script or "" for attempt in streak.since_accept(trail)]
    findings = [finding for finding in explanation.findings if finding.option == 0] if explanation else []
    steps = [
        f"In {finding.place}, the scanner wants {finding.wanted}."
        for finding in findings
        if _asks_for(finding) and not any(_addresses(script, finding) for script in scripts)
    ]
    return Reply(Decision.PIVOT, " ".join(dict.fromkeys(steps))) if steps else None


def _asks_for(finding: Finding) -> list[str]:
    """What a script would have to mention to mend a finding. Empty if the finding is too vague to tell."""
    place = finding.path or finding.name
    return [place, *filter(None, [finding.example or finding.value])] if place else []


def _addresses(script: str, finding: Finding) -> bool:
    # The end of a word must match too: /etc/ssh/sshd_config.d/x does not mention /etc/ssh/sshd_config.
    return all(re.search(rf"{re.escape(text)}(?![\w./-])", script) for text in _asks_for(finding))
