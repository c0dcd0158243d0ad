"""One rule, from its first attempt in a run to its last."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from harness import explain
from harness.config import RunSettings
from harness.config.workers import ArchitectSettings
from harness.core import escalation, events, noise, outcomes, streak
from harness.core.attempt import Attempt, Attempts, Decision
from harness.core.brief import Decline, Situation, spent_in
from harness.core.effective import Effective
from harness.core.events import Decided, Outcome, Phase, RuleEnded
from harness.core.text import counted
from harness.errors import HarnessError, HistoryUnavailable, ScanError, TargetFailed
from harness.evaluator.delivery import deliver
from harness.evaluator.evaluate import scan_of
from harness.explain.line_judge import judge_line
from harness.loop.attempt import AttemptRunner, MayBeSettled
from harness.loop.conflicts import barred_packages, conflict_of, conflict_over, conflict_shown_by
from harness.loop.derivations import Derivations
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
        if not result.is_open and rule in self._scan_state.after_boot:
            return outcomes.left_for_boot(rule, self._scan_state.after_boot[rule])
        if not result.is_open:
            return RuleEnded(rule, Outcome.CURED, f"an earlier fix turned its result to {result}")
        if conflict := self._known_conflict(rule, results):
            return conflict

        try:
            ended = self._try_fixes(rule, results, run_limit_reached, leading_up=())
        except MayBeSettled:
            return self._take_turn(rule, run_limit_reached)
        is_kept = ended.outcome in (Outcome.FIXED, Outcome.AFTER_BOOT)
        if is_kept and rule in self._scan_state.false_passes:  # Only with `on_ineffective = "warn"`.
            self._try_fixes(rule, self._scan(rule), run_limit_reached, self._log.attempts_in_run(rule))
        return ended

    def _known_conflict(self, rule: str, results: Results) -> RuleEnded | None:
        if not self._attempts.guards_passing_rules or rule in self._scan_state.false_passes:
            return None
        return conflict_of(rule, results, self._scan_state) or conflict_over(self._barred(), rule, results)

    def _barred(self) -> dict[str, str]:
        return barred_packages(self._log.state.ended.values(), self._scan_state)

    def _try_fixes(
        self, rule: str, results: Results, run_limit_reached: Callable[[], str | None], leading_up: Attempts
    ) -> RuleEnded:
        """`leading_up` are this turn's attempts up to a pass that was kept and is not in force."""
        effective = None
        if self._ladder.adaptive:
            effective = self._scan_state.in_force(results, [rule]).get(rule)

        false_pass = self._scan_state.false_passes.get(rule)
        derivations = Derivations(results, rule, false_pass, self._barred())

        def situation_with(seconds_left: float) -> Situation:
            situation = situation_of(rule, results, self._log, self._settings, false_pass, leading_up)
            return replace(
                situation,
                effective=effective,
                host=self._scan_state.host_facts if self._ladder.adaptive else None,
                seconds_left=seconds_left,
                old_noise=noise.sample(self._attempts.old_noise),
                vendor_fixes_of=self._vendor_fixes_of,
                derived_fixes=derivations.fixes,
            )

        # A resumed run has spent some of the rule's time, and may not have got to the architect.
        so_far = situation_with(0).this_run
        seconds_spent = sum(attempt.duration or 0 for attempt in so_far)
        deadline = time.monotonic() + self._settings.rule_seconds - seconds_spent
        decided = None
        if so_far and not leading_up:
            decided = self._consult_architect(so_far[-1])

        while True:
            asked_at = time.monotonic()
            situation = situation_with(seconds_left=deadline - asked_at)
            if decided and decided.decision is Decision.ESCALATE:
                reason = decided.plan or f"the {decided.by} handed it to a person"
                return _left_failing(situation, Outcome.ESCALATED, reason)
            limit = _rule_limit_reached(situation) or run_limit_reached()
            if limit:
                return _left_failing(situation, Outcome.EXHAUSTED, limit)

            self._log.working(Phase.PROPOSE)
            try:
                ask = partial(self._ladder.offer, situation, declined=partial(self._note_declining, rule))
                offer = self._log.patience.despite(HistoryUnavailable, ask)
            except HarnessError as error:
                return _left_failing(situation, Outcome.PAUSED, error.message)
            if offer is None:
                return _out_of_fixes(situation, _decisions_on(rule, self._log))

            attempt = self._attempts.run(rule, offer, time.monotonic() - asked_at)
            if attempt.accepted:
                return outcomes.of_accept(rule, attempt.scan.after_boot)
            if conflict := conflict_shown_by(attempt, results, self._attempts.last_results):
                return conflict
            derivations.learn(attempt, self._attempts.last_results)
            # Reverts, outages and earlier tries do not count against the rule.
            deadline += time.monotonic() - asked_at - (attempt.duration or 0)
            decided = self._consult_architect(attempt)

    def _scan(self, rule: str) -> Results:
        try:
            self._scan_state.bring_up_to_date([rule])
        except ScanError:
            # A host that has crashed between two rules has to be restored, or every later rule would pause.
            failure = self._health.lasting_failure()
            if failure:
                raise TargetFailed(f"between two rules {failure}") from None
            raise
        self._log.working(Phase.PROPOSE)
        return self._scan_state.latest_scan(rule)

    def _note_declining(self, rule: str, worker: str, decline: Decline) -> None:
        self._log.note(events.Declined(rule, worker, decline.reason, decline.needs_person))

    def _vendor_fixes_of(self, rules: Sequence[str]) -> list[str | None]:
        """Only a scan tells the values that a script is to be filled in with."""
        results = self._scan_state.scan(rules)
        return [results.fix_script(rule) for rule in rules]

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


def situation_of(
    rule: str,
    results: Results,
    log: EventLog,
    settings: RunSettings,
    false_pass: Effective | None = None,
    leading_up: Attempts = (),
) -> Situation:
    """What the scan and the history tell of a rule, with all of its time still left."""
    rule_result = results.find(rule)
    earlier = (*leading_up, *streak.since_accept(log.recent_attempts(rule)))
    in_content = results.content.rules.get(rule)
    return Situation(
        target=log.target,
        rule=rule,
        aliases=rule_result.aliases,
        title=rule_result.title,
        description=in_content.description if in_content else "",
        scan=scan_of(results, rule_result),
        explanation=explain.not_in_force(false_pass) or explain.explain(results, rule_result),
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
