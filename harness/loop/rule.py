"""One rule, from its first attempt in a run to its last."""

import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from harness import explain
from harness.config import RunSettings
from harness.config.workers import ArchitectSettings
from harness.core import escalation, events, noise, streak
from harness.core.attempt import Attempt, Decision
from harness.core.brief import Situation, spent_in
from harness.core.events import Decided, Outcome, Phase, RuleEnded
from harness.core.text import counted
from harness.errors import HarnessError, HistoryUnavailable, ScanError, TargetFailed
from harness.evaluator.delivery import deliver
from harness.evaluator.evaluate import scan_of
from harness.explain.line_judge import judge_line
from harness.loop.attempt import AttemptRunner
from harness.loop.health import HealthMonitor
from harness.loop.log import EventLog
from harness.loop.recovery import NoHeadway, Recovery
from harness.loop.scan_state import ScanState
from harness.scap.results import Results
from harness.workers.ladder import Ladder


class RuleRunner:
    def __init__(
        self,
        ladder: Ladder,
        attempts: AttemptRunner,
        recovery: Recovery,
        health: HealthMonitor,
        scan_state: ScanState,
        log: EventLog,
        settings: RunSettings,
        architect: ArchitectSettings,
    ) -> None:
        self._ladder = ladder
        self._attempts = attempts
        self._recovery = recovery
        self._health = health
        self._scan_state = scan_state
        self._log = log
        self._settings = settings
        self._architect = architect

    def run(self, rule: str, run_limit_reached: Callable[[], str | None]) -> RuleEnded:
        """Try fixes until one is accepted, the architect gives up, or a limit is reached."""
        last_turn = self._log.state.ended.get(rule)

        def ended_meanwhile() -> RuleEnded | None:
            """An ACCEPT ends the turn, also where the step that was to save it is cut off."""
            ended = self._log.state.ended.get(rule)
            if ended is last_turn:
                return None
            return ended

        try:
            return self._recovery.see_through(
                lambda: ended_meanwhile() or self._take_turn(rule, run_limit_reached)
            )
        except (ScanError, NoHeadway) as error:
            # One rule that the scanner or the connection chokes on need not end the run.
            return ended_meanwhile() or RuleEnded(rule, Outcome.PAUSED, error.message)

    def _take_turn(self, rule: str, run_limit_reached: Callable[[], str | None]) -> RuleEnded:
        # Every attempt but the last is reverted, so this scan holds for them all.
        results = self._scan(rule)
        result = self._scan_state.results[rule]
        if not result.failing:
            return RuleEnded(rule, Outcome.CURED, f"an earlier fix turned its result to {result}")

        # A resumed run has spent some of the rule's time, and may not have got to the architect.
        so_far = situation_of(rule, results, self._log, self._settings).this_run
        seconds_spent = sum(attempt.duration or 0 for attempt in so_far)
        deadline = time.monotonic() + self._settings.rule_seconds - seconds_spent
        decided = None
        if so_far:
            decided = self._consult_architect(so_far[-1])

        while True:
            asked_at = time.monotonic()
            situation = self._situation(rule, results, seconds_left=deadline - asked_at)
            if decided and decided.decision is Decision.ESCALATE:
                reason = decided.plan or f"the {decided.by} handed it to a person"
                return _left_failing(situation, Outcome.ESCALATED, reason)
            limit = _rule_limit_reached(situation) or run_limit_reached()
            if limit:
                return _left_failing(situation, Outcome.EXHAUSTED, limit)

            self._log.working(Phase.PROPOSE)
            try:
                offer = self._log.patience.despite(HistoryUnavailable, partial(self._ladder.offer, situation))
            except HarnessError as error:
                return _left_failing(situation, Outcome.PAUSED, error.message)
            if offer is None:
                return _out_of_fixes(situation, _decisions_on(rule, self._log))

            attempt = self._attempts.run(rule, offer, worker_seconds=time.monotonic() - asked_at)
            if attempt.accepted:
                return RuleEnded(rule, Outcome.FIXED)
            # Reverts, outages and earlier tries do not count against the rule.
            deadline += time.monotonic() - asked_at - (attempt.duration or 0)
            decided = self._consult_architect(attempt)

    def _scan(self, rule: str) -> Results:
        self._log.working(Phase.SCAN, "the rule")
        try:
            return self._scan_state.refresh([rule])
        except ScanError:
            # A host that has crashed between two rules has to be restored, or every later rule would pause.
            failure = self._health.lasting_failure()
            if failure:
                raise TargetFailed(f"between two rules {failure}") from None
            raise

    def _situation(self, rule: str, results: Results, seconds_left: float) -> Situation:
        situation = situation_of(rule, results, self._log, self._settings)
        return replace(situation, seconds_left=seconds_left, old_noise=noise.sample(self._attempts.old_noise))

    def _consult_architect(self, attempt: Attempt) -> Decided | None:
        """The host is reverted by now, so even a health failure can wait for the architect."""
        earlier = _decisions_on(attempt.rule, self._log)
        if earlier and earlier[-1].number == attempt.number:
            return earlier[-1]  # It was decided before the run broke off.
        if self._architect.configured:
            attempt = self._deliver(attempt)
        attempts = self._log.recent_attempts(attempt.rule)
        decided = escalation.decide(attempt, attempts, earlier, can_adapt=bool(self._ladder.adaptive))
        if decided:
            self._log.add(decided)
        return decided

    def _deliver(self, attempt: Attempt) -> Attempt:
        if attempt.reengagement:
            self._log.working(Phase.ARCHITECT)
        # Even with no payload of its own, since older ones may be waiting.
        delivered = deliver(self._log.database, self._architect, attempt)
        for warning in delivered.warnings[len(attempt.warnings) :]:
            self._log.add(events.Warned(warning.code, warning.message))
        return delivered


def situation_of(rule: str, results: Results, log: EventLog, settings: RunSettings) -> Situation:
    """What the scan and the history tell of a rule, with all of its time still left."""
    rule_result = results.find(rule)
    earlier = tuple(streak.since_accept(log.recent_attempts(rule)))
    in_content = results.content.rules.get(rule)
    return Situation(
        target=log.target,
        rule=rule,
        aliases=rule_result.aliases,
        title=rule_result.title,
        description=in_content.description if in_content else "",
        scan=scan_of(results, rule_result),
        explanation=explain.explain(results, rule_result),
        judge_line=partial(judge_line, results, rule_result),
        vendor_fix=results.fix_script(rule),
        earlier=earlier,
        plan=_latest_plan(_decisions_on(rule, log)),
        run=log.id,
        step=1 + len(spent_in(log.id, earlier)),
        budget=settings.rule_attempts,
        seconds_left=settings.rule_seconds,
    )


def _decisions_on(rule: str, log: EventLog) -> list[Decided]:
    return [decided for decided in log.state.decisions if decided.rule == rule]


def _latest_plan(decisions: list[Decided]) -> str | None:
    for decided in reversed(decisions):
        if decided.decision is Decision.PIVOT:
            return decided.plan
    return None


def _rule_limit_reached(situation: Situation) -> str | None:
    if situation.step > situation.budget:
        return f"it has had its {counted(situation.budget, 'attempt')}"
    if situation.seconds_left <= 0:
        return "its time is up"
    return None


def _out_of_fixes(situation: Situation, decisions: list[Decided]) -> RuleEnded:
    attempts = situation.this_run
    if not attempts:
        return _left_failing(situation, Outcome.UNFIXED, "no worker has a fix for it")
    if any(decided.in_gap for decided in decisions):
        reason = "it is in a scanner gap, and no worker has another fix"
        return _left_failing(situation, Outcome.ESCALATED, reason)
    return _left_failing(
        situation, Outcome.UNFIXED, f"no worker has another fix. Last: {attempts[-1].reason}"
    )


def _left_failing(situation: Situation, outcome: Outcome, reason: str) -> RuleEnded:
    # An attempt's explanation also tells how near its fix came.
    explanation = streak.latest_explanation(situation.this_run) or situation.explanation
    if explanation is None:
        return RuleEnded(situation.rule, outcome, reason)
    return RuleEnded(situation.rule, outcome, reason, explanation.text)
