"""One rule, from its first attempt in a run to its last."""

import time
import uuid
from collections.abc import Callable
from functools import partial

from harness import explain
from harness.core import escalation, events, noise, streak
from harness.core.attempt import Attempt, Decision
from harness.core.brief import Situation
from harness.core.events import Outcome, Phase, RuleEnded
from harness.core.text import counted
from harness.core.verdict import Mode
from harness.errors import HarnessError
from harness.evaluator.evidence import scan_of
from harness.evaluator.record import deliver
from harness.explain.line_judge import judge_line
from harness.loop import trial
from harness.loop.night import Night
from harness.scap.results import Results
from harness.workers.ladder import Offer


def work_on(night: Night, rule: str, run_is_over: Callable[[], str | None]) -> RuleEnded:
    """Try fixes until one is accepted, the architect gives up, or a bound is reached."""
    night.log.working(Phase.SCAN, "the rule")
    results = night.survey.refresh([rule])
    if not (result := night.survey.results[rule]).failing:
        return RuleEnded(rule, Outcome.CURED, f"an earlier fix turned its result to {result}")
    so_far = situation_of(night, results, rule).this_run
    began = time.monotonic() - sum(attempt.duration or 0 for attempt in so_far)
    # A run that broke off may not have got to the architect, or to obeying it.
    decided = _consult(night, so_far[-1]) if so_far else None
    while True:
        asked_at = time.monotonic()
        situation = situation_of(night, results, rule, spent=asked_at - began)
        if decided and decided.decision is Decision.ESCALATE:
            return _left(
                situation, Outcome.ESCALATED, decided.plan or f"the {decided.by} handed it to a person"
            )
        if bound := _bound_reached(situation) or run_is_over():
            return _left(situation, Outcome.EXHAUSTED, bound)
        night.log.working(Phase.PROPOSE)
        try:
            offer = night.ladder.offer(situation)
        except HarnessError as error:
            return _left(situation, Outcome.PAUSED, error.message)
        if offer is None:
            return _without_fix(situation, _decisions(night, rule))
        evaluation = _try(night, rule, offer, asked_at)
        if evaluation.accepted:
            return RuleEnded(rule, Outcome.FIXED)
        decided = _consult(night, evaluation)


def situation_of(night: Night, results: Results, rule: str, spent: float = 0.0) -> Situation:
    log, found, limits = night.log, results.find(rule), night.config.run
    with log.database.read() as history:
        earlier = tuple(streak.since_accept(history.recent(log.target, history.rules.lookup(rule))))
    described = results.content.rules.get(rule)
    plans = [decided.plan for decided in _decisions(night, rule) if decided.decision is Decision.PIVOT]
    return Situation(
        target=log.target,
        rule=rule,
        aliases=found.aliases,
        title=found.title,
        description=described.description if described else "",
        scan=scan_of(results, found),
        explanation=explain.explain(results, found),
        judge_line=partial(judge_line, results, found),
        vendor_fix=results.fix_script(rule),
        earlier=earlier,
        old_noise=noise.sample(night.old_noise),
        plan=plans[-1] if plans else None,
        run=log.id,
        step=1 + sum(attempt.run == log.id for attempt in earlier),
        budget=limits.rule_attempts,
        seconds_left=limits.rule_seconds - spent,
    )


def _try(night: Night, rule: str, offer: Offer, asked_at: float) -> Attempt:
    """A worker that answered with no usable script has spent an attempt too, so that nonsense has an end."""
    proposal = offer.proposal
    if proposal.refusal is None:
        return trial.attempt(night, rule, offer, asked_at)
    begun = events.AttemptBegun(str(uuid.uuid4()), rule, offer.worker, proposal.script, proposal.authorship)
    return trial.close_unjudged(night, begun, Mode.REFUSED, proposal.refusal, time.monotonic() - asked_at)


def _without_fix(situation: Situation, decisions: list[events.Decided]) -> RuleEnded:
    if not (tried := situation.this_run):
        return _left(situation, Outcome.UNFIXED, "no worker has a fix for it")
    if any(decided.in_gap for decided in decisions):
        return _left(situation, Outcome.ESCALATED, "it is in a scanner gap, and no worker has another fix")
    return _left(situation, Outcome.UNFIXED, f"no worker has another fix. Last: {tried[-1].reason}")


def _bound_reached(situation: Situation) -> str | None:
    if situation.step > situation.budget:
        return f"it has had its {counted(situation.budget, 'attempt')}"
    return "its time is up" if situation.seconds_left <= 0 else None


def _left(situation: Situation, outcome: Outcome, reason: str) -> RuleEnded:
    explanation = streak.latest_explanation(situation.this_run) or situation.explanation
    return RuleEnded(situation.rule, outcome, reason, explanation.text if explanation else None)


def _decisions(night: Night, rule: str) -> list[events.Decided]:
    return [decided for decided in night.log.state.decisions if decided.rule == rule]


def _consult(night: Night, evaluation: Attempt) -> events.Decided | None:
    """Re-engage the architect. The host is reverted by now, so even a health failure can wait for it."""
    log, settings, earlier = night.log, night.config.architect, _decisions(night, evaluation.rule)
    if earlier and earlier[-1].number == evaluation.number:
        return earlier[-1]
    if settings.configured:
        if evaluation.reengagement:
            log.working(Phase.ARCHITECT)
        known = len(evaluation.warnings)
        evaluation = deliver(log.database, settings, evaluation)
        for warning in evaluation.warnings[known:]:
            log.add(events.Warned(warning.code, warning.message))
    with log.database.read() as history:
        trail = history.recent(log.target, history.rules.lookup(evaluation.rule))
    decided = escalation.decide(evaluation, trail, earlier, can_adapt=bool(night.ladder.adaptive))
    if decided:
        log.add(decided)
    return decided
