"""One rule's turn in a run: ask the workers for fixes until one is accepted, and obey the architect."""

import time
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from harness import explain
from harness.changes.diffs import steps_of
from harness.core import escalation, events, outcomes, streak
from harness.core.attempt import Attempt, Attempts, Decision
from harness.core.brief import Decline, FixRequest
from harness.core.delta import Changed, Delta
from harness.core.escalation import UnmetSetting
from harness.core.events import Decided, Outcome, Phase, RuleEnded
from harness.core.evidence import sample_entries
from harness.core.text import pluralize
from harness.errors import HarnessError, HistoryUnavailable, ScanError, TargetFailed
from harness.evaluator.evidence import Evidence
from harness.evaluator.record import deliver
from harness.explain.conflicts import blocked_package_in_words, conflict_in_words, package_clash_in_words
from harness.loop.attempt import JudgedFix, run_attempt
from harness.loop.proposals import DerivedFixes, decisions_on, fix_request
from harness.loop.questions import question_on
from harness.loop.recovery import RetriesExhausted, run_with_recovery
from harness.loop.state import Run
from harness.oval import conflicts
from harness.oval.nearest_way import unmet_settings
from harness.oval.tree import trees_of
from harness.oval.ways import ways_to_pass
from harness.scap.results import Results
from harness.workers.ladder import Offer


def fix_rule(run: Run, rule: str) -> RuleEnded:
    """Try fixes until one is accepted, the architect gives up, or a limit is reached."""
    last_turn = run.state.ended.get(rule)

    def ended_meanwhile() -> RuleEnded | None:
        # An ACCEPT ends the turn, also where the step that was to save it is cut off.
        ended = run.state.ended.get(rule)
        if ended is last_turn:
            return None
        return ended

    try:
        return run_with_recovery(run, lambda: ended_meanwhile() or _take_turn(run, rule))
    except (ScanError, RetriesExhausted) as error:
        # One rule that the scanner or the connection chokes on need not end the run.
        return ended_meanwhile() or RuleEnded(rule, Outcome.PAUSED, error.message)


def _take_turn(run: Run, rule: str) -> RuleEnded:
    ended = None
    while ended is None:
        # Every attempt but the last is reverted, so this scan holds for them all.
        _rescan_if_outdated(run, rule)
        ended = _ending_without_fix(run, rule) or _try_fixes(run, rule)
    if ended.outcome in (Outcome.UNFIXED, Outcome.EXHAUSTED, Outcome.ESCALATED):
        return replace(ended, question=question_on(run, rule))
    is_kept = ended.outcome in (Outcome.FIXED, Outcome.AFTER_BOOT)
    if is_kept and rule in run.scans.false_passes:  # Only with `on_ineffective = "warn"`.
        _rescan_if_outdated(run, rule)
        _try_fixes(run, rule, kept_attempts=run.log.attempts_in_run(rule))
    return ended


def _rescan_if_outdated(run: Run, rule: str) -> None:
    try:
        run.scans.rescan_outdated([rule])
    except ScanError:
        # A host that has crashed between two rules has to be restored, or every later rule would pause.
        if failure := run.guard.health.wait_until_healthy():
            raise TargetFailed(f"between two rules {failure}") from None
        raise
    run.log.working(Phase.PROPOSE)


def _ending_without_fix(run: Run, rule: str) -> RuleEnded | None:
    """Return how the rule ends if it needs no fix, or if any fix would break a passing rule."""
    scans = run.scans
    result = scans.results[rule]
    if not result.is_open and rule in scans.after_boot:
        return outcomes.left_for_boot(rule, scans.after_boot[rule])
    if not result.is_open:
        return RuleEnded(rule, Outcome.CURED, f"an earlier fix turned its result to {result}")
    unwanted = run.answers.unwanted_packages
    if unwanted and (package := _needed_package(rule, scans.latest[rule])) in unwanted:
        reason = f"it needs {package}, and site.toml's answers.{unwanted[package]} chooses another"
        return RuleEnded(rule, Outcome.UNFIXED, reason)
    if run.policy.on_regression != "revert" or rule in scans.false_passes:
        return None
    return predicted_conflict(run, rule) or _conflict_over_package(run, rule)


def _try_fixes(run: Run, rule: str, kept_attempts: Attempts = ()) -> RuleEnded | None:
    """Make attempts until the turn ends. Returns None if the rule has to be scanned again first.

    `kept_attempts` are this turn's attempts up to a pass that was kept and is not in force.
    """
    effective = None
    if run.ladder.adaptive_workers:
        effective = run.scans.in_force(run.scans.latest[rule], [rule]).get(rule)
    derived = DerivedFixes(run, rule, _blocked_packages(run))

    def request_with(seconds_left: float) -> FixRequest:
        return replace(
            fix_request(run, rule, derived, kept_attempts),
            effective=effective,
            host=run.scans.host_facts if run.ladder.adaptive_workers else None,
            seconds_left=seconds_left,
            old_noise=sample_entries(run.old_noise),
        )

    # A resumed run has spent some of the rule's time, and may not have got to the architect.
    so_far = request_with(0).this_run
    seconds_spent = sum(attempt.duration or 0 for attempt in so_far)
    deadline = time.monotonic() + run.settings.rule_seconds - seconds_spent
    decided = None
    if so_far and not kept_attempts:
        decided = _consult_architect(run, so_far[-1], Evidence())

    while True:
        asked_at = time.monotonic()
        offer = _next_offer(run, request_with(seconds_left=deadline - asked_at), decided)
        if isinstance(offer, RuleEnded):
            return offer
        judged = run_attempt(run, rule, offer, time.monotonic() - asked_at)
        if judged is None:
            return None
        attempt = judged.attempt
        if attempt.accepted:
            return outcomes.after_accept(rule, attempt.scan.after_boot)
        if conflict := _conflict_shown_by(run, judged):
            return conflict
        derived.add_round(attempt, judged.evidence.results)
        # Reverts, outages and earlier tries do not count against the rule.
        deadline += time.monotonic() - asked_at - (attempt.duration or 0)
        decided = _consult_architect(run, attempt, judged.evidence)


def _next_offer(run: Run, request: FixRequest, decided: Decided | None) -> Offer | RuleEnded:
    """Return the next fix to try, or how the turn ends if there is to be none."""
    if decided and decided.decision is Decision.ESCALATE:
        reason = decided.plan or f"the {decided.by} handed it to a person"
        return _left_failing(request, Outcome.ESCALATED, reason)
    if limit := _rule_limit_reached(request) or run.limit_reached():
        return _left_failing(request, Outcome.EXHAUSTED, limit)

    def log_decline(worker: str, decline: Decline) -> None:
        run.log.defer(events.Declined(request.rule, worker, decline.reason, decline.needs_person))

    run.log.working(Phase.PROPOSE)
    try:
        offer = run.retry.call(HistoryUnavailable, partial(run.ladder.offer, request, declined=log_decline))
    except HarnessError as error:
        return _left_failing(request, Outcome.PAUSED, error.message)
    return offer or _out_of_fixes(run, request)


def _rule_limit_reached(request: FixRequest) -> str | None:
    if request.step > request.budget:
        return f"it has had its {pluralize(request.budget, 'attempt')}"
    if request.seconds_left <= 0:
        return "its time is up"
    return None


def _out_of_fixes(run: Run, request: FixRequest) -> RuleEnded:
    attempts = request.this_run
    if not attempts:
        return _left_failing(request, Outcome.UNFIXED, "no worker has a fix for it")
    if any(decided.in_gap for decided in decisions_on(run, request.rule)):
        reason = "it is in a scanner gap, and no worker has another fix"
        return _left_failing(request, Outcome.ESCALATED, reason)
    reason = f"no worker has another fix. Last: {attempts[-1].reason}"
    return _left_failing(request, Outcome.UNFIXED, reason)


def _left_failing(request: FixRequest, outcome: Outcome, reason: str) -> RuleEnded:
    # An attempt's explanation also tells how near its fix came.
    explanation = streak.latest_explanation(request.this_run) or request.explanation
    if explanation is None:
        return RuleEnded(request.rule, outcome, reason)
    return RuleEnded(request.rule, outcome, reason, explanation.text)


# The architect. The host is reverted by now, so even a health failure can wait for it.


def _consult_architect(run: Run, attempt: Attempt, evidence: Evidence) -> Decided | None:
    """Return the decision that follows a rejected attempt, if there is one, and log it."""
    earlier = decisions_on(run, attempt.rule)
    if earlier and earlier[-1].number == attempt.number:
        return earlier[-1]  # It was decided before the run was interrupted.
    if run.config.architect.configured:
        attempt = _send_payloads(run, attempt)
    decided = escalation.decide(
        attempt,
        run.log.recent_attempts(attempt.rule),
        earlier,
        _unmet_after(run, attempt.rule, evidence),
        can_adapt=bool(run.ladder.adaptive_workers),
    )
    if decided:
        run.log.add(decided)
    return decided


def _send_payloads(run: Run, attempt: Attempt) -> Attempt:
    if attempt.reengagement:
        run.log.working(Phase.ARCHITECT)
    # Even with no payload of its own, since older ones may be waiting.
    delivered = deliver(run.log.database, run.config.architect, attempt)
    for warning in delivered.warnings[len(attempt.warnings) :]:
        run.log.add(events.Warned(warning.code, warning.message))
    return delivered


def _unmet_after(run: Run, rule: str, evidence: Evidence) -> Iterator[UnmetSetting]:
    """Yield what the scanner still wanted after a fix. A resumed run has only the scan without the fix."""
    results = evidence.results or run.scans.latest[rule]
    yield from unmet_settings(results, results.find(rule), steps_of(evidence.delta or Delta()))


# Conflicts: a rule that cannot pass beside one that does.


def predicted_conflict(run: Run, rule: str) -> RuleEnded | None:
    """Find a conflict from what two rules' checks ask for, before any fix is tried."""
    results = run.scans.latest[rule]
    ways = ways_to_pass(results, results.find(rule), include_longer=True)
    if not ways:
        return None
    for other in run.scans.passes_that_read(conflicts.changed_by(ways[0])):
        if run.may_break(rule, other):
            continue
        theirs = run.scans.latest[other]
        if disputed := conflicts.find_conflict(ways, trees_of(theirs, theirs.rules[other])):
            return _ended_in_conflict(run, rule, other, conflict_in_words(rule, other, disputed))
    return None


def _conflict_shown_by(run: Run, rejected: JudgedFix) -> RuleEnded | None:
    """Find a conflict in a fix whose package displaced another, where the host's lists did not tell."""
    attempt, after = rejected.attempt, rejected.evidence.results
    is_trusted = rejected.begun.authorship.kind in ("vendor", "derive")  # A model may remove a package idly.
    if not (is_trusted and attempt.rule_passed and attempt.regressions and after):
        return None
    installed = _needed_package(attempt.rule, run.scans.latest[attempt.rule])
    if installed is None:
        return None
    for other in attempt.regressions.broken:
        if removed := _needed_package(other, after):
            reason = package_clash_in_words(attempt.rule, other, installed, removed)
            return _ended_in_conflict(run, attempt.rule, other, reason)
    return None


def _conflict_over_package(run: Run, rule: str) -> RuleEnded | None:
    """Find a conflict over a package that the rule needs: from an earlier rule, or by asking the host."""
    package = _needed_package(rule, run.scans.latest[rule])
    if package is None:
        return None
    other = _blocked_packages(run).get(package)
    if other and not run.may_break(rule, other):
        return _ended_in_conflict(run, rule, other, blocked_package_in_words(rule, other, package))
    for removed in run.host.displaced_by(package):
        for other in run.scans.passes_that_read(Changed(packages=frozenset([removed]))):
            theirs = run.scans.latest[other]
            is_needed = conflicts.needs_package(trees_of(theirs, theirs.rules[other]), removed)
            if is_needed and not run.may_break(rule, other):
                return _ended_in_conflict(
                    run, rule, other, package_clash_in_words(rule, other, package, removed)
                )
    return None


def _blocked_packages(run: Run) -> dict[str, str]:
    """Return the packages that earlier rules could not have, each with the passing rule that forbids it."""
    blocked = {}
    for ended in run.state.ended.values():
        winner = ended.conflicts_with
        if winner is None or not run.scans.results[winner].passing:
            continue
        if package := _needed_package(ended.rule, run.scans.latest[ended.rule]):
            blocked[package] = winner
    return blocked


def _needed_package(rule: str, results: Results) -> str | None:
    return conflicts.needed_package(ways_to_pass(results, results.find(rule), include_longer=True))


def _ended_in_conflict(run: Run, rule: str, other: str, reason: str) -> RuleEnded:
    results = run.scans.latest[rule]
    explanation = explain.explain(results, results.find(rule))
    text = explanation.text if explanation else None
    return RuleEnded(rule, Outcome.UNFIXED, reason, text, conflicts_with=other)
