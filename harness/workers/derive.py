"""The worker that works its fixes out from the scan's evidence, offline and the same way every time."""

from harness.core.attempt import Attempt, Authorship
from harness.core.brief import Decline, Proposal, Situation
from harness.core.text import listed


class DeriveWorker:
    adapts = False

    def propose(self, situation: Situation) -> Proposal | Decline | None:
        tried = {attempt.fix.script for attempt in situation.this_run}
        question = None
        for derived in situation.derived_fixes() if situation.derived_fixes else ():
            if isinstance(derived, Decline):
                question = question or derived
            elif derived not in tried:
                return Proposal(derived, Authorship(kind="derive", source="the scan's evidence"))
        harmful = [attempt for attempt in situation.this_run if _broke_something(attempt)]
        if harmful and question is None:
            return _against_health(harmful[-1])
        return question


def _broke_something(attempt: Attempt) -> bool:
    broke_rules = attempt.rule_passed and attempt.regressions is not None and bool(attempt.regressions.broken)
    return attempt.health.failed and (attempt.harmed_host or broke_rules)


def _against_health(attempt: Attempt) -> Decline:
    failures = listed([check.summary for check in attempt.health.failures], most=2)
    reason = f"Decide between this rule and what its fix breaks ({failures})."
    return Decline(reason, needs_person=True)
