"""Where the attempts, the time and the tokens went."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import accumulate, pairwise

from msgspec import Struct
from msgspec.structs import replace

from harness.core.annotations import Call
from harness.core.attempt import Attempt, Fix
from harness.core.events import Outcome, Resumed
from harness.core.evidence import Health, Journal
from harness.core.verdict import Mode, Verdict
from harness.store.history import History
from harness.tuning.episodes import Episode, Scope, episodes, was_ready
from harness.tuning.figures import Share, grouped, seconds_of, share, total
from harness.tuning.redundancy import redundant_fixes
from harness.tuning.routes import Route, routes

_NO_EVIDENCE = {
    **dict.fromkeys(("explanation", "reengagement", "diagnostics", "regressions")),
    **{"health": Health.of(()), "journal": Journal(), "fix": Fix(), "warnings": ()},
}


class ModeCost(Struct, frozen=True):
    mode: Mode
    verdict: Verdict
    attempts: int
    seconds: float | None


class OutcomeCost(Struct, frozen=True):
    outcome: str
    rules: int
    attempts: int
    seconds: float | None


class Bar(Struct, frozen=True):
    """The rules that took just this many attempts."""

    attempts: int
    rules: int
    fixed: int
    fixed_by_now: float
    """The share of all rules that were fixed in this many attempts or fewer."""


class ModelCost(Struct, frozen=True):
    role: str
    model: str
    calls: int
    faults: int
    prompt_tokens: int | None
    completion_tokens: int | None
    seconds: float | None


class RuleCost(Struct, frozen=True):
    target: str
    rule: str
    calls: int
    tokens: int | None


class Measures(Struct, frozen=True, kw_only=True):
    """The fields are keys of `harness report loop --json`. Each episode counts as one rule."""

    attempts: int
    rules: int
    seconds: float | None
    untimed_attempts: int
    run_seconds: float | None
    """The runs from start to end, with their scans, snapshots and reverts."""
    by_mode: list[ModeCost]
    by_outcome: list[OutcomeCost]
    attempts_per_rule: list[Bar]
    cap_hits: Share | None
    refused_claims: Share | None
    redundant_fixes: Share | None
    agreement: Share | None
    tokens_by_model: list[ModelCost]
    tokens_by_rule: list[RuleCost]
    by_worker: list[Route]


def measure(history: History, scope: Scope) -> tuple[Measures, list[Episode]]:
    """The measures, and the episodes that they were taken from."""
    worked = list(map(_lean, episodes(history, scope)))
    attempts = [attempt for episode in worked for attempt in episode.attempts]
    calls = [call for call in history.calls.all(scope.target) if scope.covers(call.run)]
    measures = Measures(
        attempts=len(attempts),
        rules=len(worked),
        seconds=seconds_of(attempts),
        untimed_attempts=sum(attempt.duration is None for attempt in attempts),
        run_seconds=total(_time_running(history, scope)),
        by_mode=_by_mode(attempts),
        by_outcome=_by_outcome(worked),
        attempts_per_rule=_histogram(worked),
        cap_hits=share(map(_hit_cap, worked)),
        refused_claims=share(map(_claim_refused, attempts)),
        redundant_fixes=redundant_fixes(history, worked),
        agreement=_agreement(history, scope, attempts),
        tokens_by_model=_by_model(calls),
        tokens_by_rule=_by_rule(calls),
        by_worker=routes(worked),
    )
    return measures, worked


def _lean(episode: Episode) -> Episode:
    """Without the bulky evidence, which no measure reads: all episodes are in memory at once."""
    attempts = [replace(attempt, **_NO_EVIDENCE) for attempt in episode.attempts]
    return Episode(attempts, episode.outcome)


def _time_running(history: History, scope: Scope) -> Iterator[float]:
    for run in filter(scope.covers, history.runs.ids(scope.target)):
        for earlier, later in pairwise(history.runs.events(run)):
            if not isinstance(later.event, Resumed):
                yield (
                    datetime.fromisoformat(later.time) - datetime.fromisoformat(earlier.time)
                ).total_seconds()


def _by_mode(attempts: Sequence[Attempt]) -> list[ModeCost]:
    groups = grouped(attempts, lambda attempt: attempt.mode)
    costs = (ModeCost(mode, mode.verdict, len(group), seconds_of(group)) for mode, group in groups.items())
    return sorted(costs, key=lambda cost: (cost.verdict, -cost.attempts, cost.mode))


def _by_outcome(worked: Sequence[Episode]) -> list[OutcomeCost]:
    groups = grouped(worked, lambda episode: episode.outcome)
    costs = []
    for outcome in (*Outcome, None):
        if attempts := [attempt for episode in groups.get(outcome, ()) for attempt in episode.attempts]:
            costs.append(
                OutcomeCost(outcome or "open", len(groups[outcome]), len(attempts), seconds_of(attempts))
            )
    return costs


def _histogram(worked: Sequence[Episode]) -> list[Bar]:
    groups = sorted(grouped(worked, lambda episode: len(episode.attempts)).items())
    fixed = [sum(episode.fixed for episode in group) for _, group in groups]
    return [
        Bar(length, len(group), here, so_far / len(worked))
        for (length, group), here, so_far in zip(groups, fixed, accumulate(fixed), strict=True)
    ]


def _hit_cap(episode: Episode) -> bool | None:
    """Whether a limit ended the rule: its own, the run's, or that of the last worker on the ladder."""
    last = episode.last
    if last.authorship is None or episode.outcome is None:
        return None
    if episode.outcome is Outcome.UNFIXED and last.authorship.worker_budget and not was_ready(last):
        return (
            sum(attempt.worker == last.worker for attempt in episode.attempts)
            >= last.authorship.worker_budget
        )
    return episode.outcome is Outcome.EXHAUSTED


def _claim_refused(attempt: Attempt) -> bool | None:
    claimed = attempt.authorship is not None and attempt.authorship.claimed_success
    return not attempt.accepted if claimed and attempt.mode is not Mode.INTERRUPTED else None


def _agreement(history: History, scope: Scope, attempts: Sequence[Attempt]) -> Share | None:
    # An id is unique only within a target and rule, and the rule may have gained a fuller name since.
    def key(target: str, rule: str, id_: str) -> tuple[str, str, str]:
        return target, history.rules.lookup(rule).id, id_

    labels = history.labels.all(scope.target)
    latest = {key(label.target, label.rule, label.attempt): label.agrees for label in labels}
    labelled = {label.attempt for label in labels}
    return share(
        latest.get(key(attempt.target, attempt.rule, attempt.attempt.id))
        for attempt in attempts
        if attempt.attempt and attempt.attempt.id in labelled
    )


def _by_model(calls: Sequence[Call]) -> list[ModelCost]:
    return [
        ModelCost(
            role,
            model,
            calls=len(group),
            faults=sum(call.fault is not None for call in group),
            prompt_tokens=total(call.prompt_tokens for call in group),
            completion_tokens=total(call.completion_tokens for call in group),
            seconds=total(call.seconds for call in group),
        )
        for (role, model), group in grouped(calls, lambda call: (call.role, call.model)).items()
    ]


def _by_rule(calls: Sequence[Call]) -> list[RuleCost]:
    costs = (
        RuleCost(target, rule, len(group), total(map(_tokens, group)))
        for (target, rule), group in grouped(calls, lambda call: (call.target, call.rule)).items()
    )
    return sorted(costs, key=lambda cost: -(cost.tokens or 0))


def _tokens(call: Call) -> int | None:
    return total([call.prompt_tokens, call.completion_tokens])
