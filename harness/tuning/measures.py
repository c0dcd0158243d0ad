"""Measure where the attempts, the time and the tokens went, for `harness report loop`.

The fields of the classes here are the keys of that report's JSON. A rule counts once in each run. One that
had no attempt counts only among the outcomes, which are those of `report run`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from harness import shell
from harness.core.annotations import Call
from harness.core.attempt import Attempt, Attempts, Fix
from harness.core.events import Outcome
from harness.core.run import seconds_worked
from harness.core.verdict import Mode, Verdict
from harness.reports import lookup
from harness.reports.phases import PhaseTime, phase_times
from harness.store.history import History
from harness.tuning.advice import used_ready_script
from harness.tuning.episodes import (
    DECIMALS,
    Episode,
    Ratio,
    Selection,
    count_by_last_worker,
    grouped,
    ratio,
    read_episodes,
    seconds_of,
    total,
)

# No measure reads these, and they are most of an attempt's size.
_UNUSED_FIELDS = (
    "changes",
    "diagnostics",
    "effective",
    "explanation",
    "health",
    "journal",
    "policy",
    "reason",
    "regressions",
    "streak",
    "title",
    "warnings",
)


class ModeCost(Struct, frozen=True):
    mode: Mode
    verdict: Verdict
    attempts: int
    seconds: float | None


class OutcomeCost(Struct, frozen=True):
    outcome: str
    """An `Outcome`, or `open` while nothing has ended the rule."""
    rules: int
    attempts: int
    seconds: float | None


class HistogramRow(Struct, frozen=True):
    """The rules that took exactly this many attempts."""

    attempts: int
    rules: int
    fixed: int
    fixed_by_now: float
    """The share of all rules that were fixed in this many attempts or fewer."""


class ModelCost(Struct, frozen=True, kw_only=True):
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


class WorkerCost(Struct, frozen=True, kw_only=True):
    """One worker's results, and whether it paid to ask it before the workers that follow it on the ladder."""

    worker: str | None
    rules: int
    attempts: int
    fixed: int
    seconds: float | None
    fallbacks: int
    """The rules that passed from it to another worker."""
    fixed_by_fallback: int
    net_seconds_lost: float | None
    """Its time, less what the workers behind it would have taken over the rules that it fixed."""


class Measures(Struct, frozen=True, kw_only=True):
    """All the figures of the report."""

    attempts: int
    rules: int
    seconds: float | None
    untimed_attempts: int
    run_seconds: float | None
    """The time of the runs from start to end, with their scans, checkpoints and reverts."""
    phases: list[PhaseTime]
    by_mode: list[ModeCost]
    by_outcome: list[OutcomeCost]
    attempts_per_rule: list[HistogramRow]
    cap_hits: Ratio | None
    refused_claims: Ratio | None
    redundant_fixes: Ratio | None
    agreement: Ratio | None
    tokens_by_model: list[ModelCost]
    tokens_by_rule: list[RuleCost]
    by_worker: list[WorkerCost]


class _WorkerEpisode(Struct, frozen=True):
    """An episode as one of its workers saw it."""

    own: Attempts
    later: Attempts
    """The attempts of other workers after its last."""
    ended_fixed: bool

    @property
    def fixed(self) -> bool:
        return self.ended_fixed and not self.later


def read_slim_episodes(history: History, selection: Selection) -> list[Episode]:
    """Read the episodes without the fields that no measure needs, since all are held in memory at once."""
    loaded = []
    for episode in read_episodes(history, selection, unread=_UNUSED_FIELDS, one_per_run=True):
        # The fix has to be read, since `store.legacy` needs its script.
        attempts = [replace(attempt, fix=Fix()) for attempt in episode.attempts]
        loaded.append(Episode(attempts, episode.outcome))
    return loaded


def measure(history: History, selection: Selection, episodes: Sequence[Episode]) -> Measures:
    attempts = _attempts_of(episodes)
    calls = [call for call in history.calls.all(selection.target) if selection.covers(call.run)]
    runs = [run for run in history.runs.ids(selection.target) if selection.covers(run)]
    run_seconds, outcomes = [], Counter[Outcome | None]()
    for log in map(history.runs.events, runs):
        run_seconds.append(seconds_worked(log))
        outcomes.update(lookup.fold_log(log).outcomes.values())
    return Measures(
        attempts=len(attempts),
        rules=len(episodes),
        seconds=seconds_of(attempts),
        untimed_attempts=sum(attempt.duration is None for attempt in attempts),
        run_seconds=total(run_seconds),
        phases=phase_times(history.runs.events(run, kinds=("judged", "timed")) for run in runs),
        by_mode=_by_mode(attempts),
        by_outcome=_by_outcome(episodes, outcomes),
        attempts_per_rule=_histogram(episodes),
        cap_hits=ratio(_hit_cap(episode) for episode in episodes),
        refused_claims=ratio(_claim_refused(attempt) for attempt in attempts),
        redundant_fixes=_redundant_fixes(history, episodes),
        agreement=_agreement(history, selection.target, attempts),
        tokens_by_model=_tokens_by_model(calls),
        tokens_by_rule=_tokens_by_rule(calls),
        by_worker=_by_worker(episodes),
    )


def _attempts_of(episodes: Iterable[Episode]) -> Attempts:
    attempts: list[Attempt] = []
    for episode in episodes:
        attempts.extend(episode.attempts)
    return attempts


def _by_mode(attempts: Attempts) -> list[ModeCost]:
    """Return the cost of each mode: those that accept first, and then the commonest."""
    costs = []
    for mode, group in grouped(attempts, lambda attempt: attempt.mode).items():
        costs.append(ModeCost(mode, mode.verdict, len(group), seconds_of(group)))
    return sorted(costs, key=lambda cost: (cost.verdict, -cost.attempts, cost.mode))


def _by_outcome(episodes: Sequence[Episode], in_runs: Counter[Outcome | None]) -> list[OutcomeCost]:
    """Return the cost of each outcome, in the order of `Outcome` and with the open rules last."""
    groups = grouped(episodes, lambda episode: episode.outcome)
    rules = in_runs + Counter(each.outcome for each in episodes if not (each.last.run and each.outcome))
    costs = []
    for outcome in (*Outcome, None):
        if rules[outcome] and outcome is not Outcome.AFTER_BOOT:
            attempts = _attempts_of(groups.get(outcome, ()))
            costs.append(OutcomeCost(outcome or "open", rules[outcome], len(attempts), seconds_of(attempts)))
    return costs


def _histogram(episodes: Sequence[Episode]) -> list[HistogramRow]:
    by_length = grouped(episodes, lambda episode: len(episode.attempts))
    rows = []
    fixed_so_far = 0
    for length, group in sorted(by_length.items()):
        fixed = sum(episode.fixed for episode in group)
        fixed_so_far += fixed
        rows.append(HistogramRow(length, len(group), fixed, fixed_so_far / len(episodes)))
    return rows


def _tokens_by_model(calls: Sequence[Call]) -> list[ModelCost]:
    """Return the cost of each model. One that is both a worker and the architect is listed twice."""
    costs = []
    for (role, model), group in grouped(calls, lambda call: (call.role, call.model)).items():
        cost = ModelCost(
            role=role,
            model=model,
            calls=len(group),
            faults=sum(call.fault is not None for call in group),
            prompt_tokens=total(call.prompt_tokens for call in group),
            completion_tokens=total(call.completion_tokens for call in group),
            seconds=total(call.seconds for call in group),
        )
        costs.append(cost)
    return costs


def _tokens_by_rule(calls: Sequence[Call]) -> list[RuleCost]:
    """Return the tokens spent on each rule, the most first."""
    costs = []
    for (target, rule), group in grouped(calls, lambda call: (call.target, call.rule)).items():
        counts: list[int | None] = []
        for call in group:
            counts += [call.prompt_tokens, call.completion_tokens]
        costs.append(RuleCost(target, rule, len(group), total(counts)))
    return sorted(costs, key=lambda cost: -(cost.tokens or 0))


def _by_worker(episodes: Sequence[Episode]) -> list[WorkerCost]:
    """Return the cost of each worker, starting with the one that had the most rules."""
    episodes_of: defaultdict[str | None, list[_WorkerEpisode]] = defaultdict(list)
    for episode in episodes:
        for worker, worker_episode in _split_by_worker(episode):
            episodes_of[worker].append(worker_episode)
    costs = [_worker_cost(worker, worker_episodes) for worker, worker_episodes in episodes_of.items()]
    return sorted(costs, key=lambda cost: (-cost.rules, cost.worker or ""))


def _split_by_worker(episode: Episode) -> Iterator[tuple[str | None, _WorkerEpisode]]:
    attempts = episode.attempts
    # Workers may take turns, so a worker's attempts need not be in a row.
    last_index = {attempt.worker: index for index, attempt in enumerate(attempts)}
    for worker, own in grouped(attempts, lambda attempt: attempt.worker).items():
        yield worker, _WorkerEpisode(own, later=attempts[last_index[worker] + 1 :], ended_fixed=episode.fixed)


def _worker_cost(worker: str | None, episodes: Sequence[_WorkerEpisode]) -> WorkerCost:
    passed_on = [episode for episode in episodes if episode.later]
    fixed = [episode for episode in episodes if episode.fixed]
    return WorkerCost(
        worker=worker,
        rules=len(episodes),
        attempts=sum(len(episode.own) for episode in episodes),
        fixed=len(fixed),
        seconds=total(seconds_of(episode.own) for episode in episodes),
        fallbacks=len(passed_on),
        fixed_by_fallback=sum(episode.ended_fixed for episode in passed_on),
        net_seconds_lost=_net_seconds_lost(episodes, len(fixed)),
    )


def _net_seconds_lost(episodes: Sequence[_WorkerEpisode], fixed: int) -> float | None:
    """Estimate the time that would have been saved without this worker. It is negative if it paid off."""
    # Without it, each rule that it fixed would have gone to the workers behind it. We price such a rule at
    # their mean time for the rules that did fall to them. Those are the harder ones, so the estimate
    # favours this worker.
    prices = list(_seconds_after_fallback(episodes))
    # A rule that it neither fixed nor passed on had nobody behind it to compare with.
    spent = total(seconds_of(episode.own) for episode in episodes if episode.fixed or episode.later)
    if spent is None or not prices:
        return None
    return round(spent - fixed * fmean(prices), DECIMALS)


def _seconds_after_fallback(episodes: Sequence[_WorkerEpisode]) -> Iterator[float]:
    for episode in episodes:
        # Ready scripts could not take over every rule, so only workers that write their own are compared.
        if all(used_ready_script(attempt) for attempt in episode.later):
            continue
        seconds = seconds_of(episode.later)
        if seconds is not None:
            yield seconds


def _hit_cap(episode: Episode) -> bool | None:
    """Return whether a limit ended the rule: its own, the run's, or that of the last worker on the ladder."""
    authorship = episode.last.authorship
    if authorship is None or episode.outcome is None:
        return None
    # A rule ends as `unfixed` both when its last worker gives up and when that worker's attempts run out.
    # Ready scripts come to an end by themselves, so their limit does not count.
    if (
        episode.outcome is Outcome.UNFIXED
        and authorship.worker_budget
        and not used_ready_script(episode.last)
    ):
        return count_by_last_worker(episode.attempts) >= authorship.worker_budget
    return episode.outcome is Outcome.EXHAUSTED


def _claim_refused(attempt: Attempt) -> bool | None:
    """Return whether a worker's claim of success proved wrong, or None if no claim was tested."""
    if attempt.authorship is None or not attempt.authorship.claimed_success:
        return None
    if attempt.mode is Mode.INTERRUPTED:
        return None
    return not attempt.accepted


def _agreement(history: History, target: str | None, attempts: Attempts) -> Ratio | None:
    """Return the share of the labelled verdicts that were agreed with."""

    # An id is unique only within a target and rule, and the rule may have gained a fuller name since.
    def key(target: str, rule: str, attempt_id: str) -> tuple[str, str, str]:
        return target, history.rules.lookup(rule).id, attempt_id

    agrees = {}
    labelled_ids = set()
    for label in history.labels.all(target):  # Oldest first, so the latest label counts.
        agrees[key(label.target, label.rule, label.attempt)] = label.agrees
        labelled_ids.add(label.attempt)

    answers = []
    for attempt in attempts:
        # A key costs a query, and few attempts have a label.
        if attempt.attempt and attempt.attempt.id in labelled_ids:
            answers.append(agrees.get(key(attempt.target, attempt.rule, attempt.attempt.id)))
    return ratio(answers)


def _redundant_fixes(history: History, episodes: Sequence[Episode]) -> Ratio | None:
    """Return the share of newly written fixes for which a stored or vendor fix went untried."""

    @cache  # Each host of a fleet asks about the same rules.
    def stored_fixes(rule: str, content: tuple[str | None, ...]) -> dict[str, float]:
        return _first_accepted(history.reusable(history.rules.lookup(rule), content))

    answers = []
    for episode in episodes:
        last = episode.last
        if episode.fixed and last.authorship and not used_ready_script(last):
            answers.append(_is_redundant(episode.attempts, stored_fixes(last.rule, last.scan.content)))
    return ratio(answers)


def _first_accepted(accepts: Attempts) -> dict[str, float]:
    """Return the time at which each approach was first accepted, by its fingerprint."""
    times: dict[str, float] = {}
    for attempt in accepts:
        if attempt.approach:
            times.setdefault(attempt.approach.fingerprint, _judged_at(attempt))
    return times


def _is_redundant(episode: Attempts, first_accepted: Mapping[str, float]) -> bool:
    # Targets are worked on side by side, so another may get its ACCEPT while this model is writing.
    began = _judged_at(episode[0]) - (episode[0].duration or 0)
    available = {fingerprint for fingerprint, time in first_accepted.items() if time < began}

    # The vendor's script is known to work only if the accepted fix turned out to be the same.
    accepted = episode[-1].approach
    if accepted and _matches_vendor_fix(accepted.fingerprint, episode):
        available.add(accepted.fingerprint)

    for attempt in episode[:-1]:
        if attempt.approach:  # A stored fix that was tried here, and failed, was of no use.
            available.discard(attempt.approach.fingerprint)
    return bool(available)


def _matches_vendor_fix(fingerprint: str, episode: Attempts) -> bool:
    # Only a rejected attempt records the content's script, so a fix at the first try is never caught.
    scripts = {attempt.vendor_fix for attempt in episode if attempt.vendor_fix}
    for script in scripts:
        approach = shell.approach_of(script)
        if approach and approach.fingerprint == fingerprint:
            return True
    return False


def _judged_at(attempt: Attempt) -> float:
    return datetime.fromisoformat(attempt.time).timestamp()
