"""Where the attempts and the time went."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness.core.attempt import Attempt, Attempts, Fix
from harness.core.events import Outcome
from harness.core.run import seconds_worked
from harness.core.verdict import Mode, Verdict
from harness.queries.phases import PhaseTime, phase_times
from harness.store.history import History
from harness.tuning.authorship import count_by_last_worker, was_ready
from harness.tuning.episodes import Episode, read_episodes
from harness.tuning.figures import Ratio, grouped, ratio, seconds_of, total
from harness.tuning.selection import Selection
from harness.tuning.symptoms import tokens
from harness.tuning.symptoms.fallbacks import WorkerCost, by_worker
from harness.tuning.symptoms.redundancy import redundant_fixes

# No measure reads these, and they are most of an attempt's size.
_UNREAD = (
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
_NO_FIX = Fix()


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
    """The rules that took just this many attempts."""

    attempts: int
    rules: int
    fixed: int
    fixed_by_now: float
    """The share of all rules that were fixed in this many attempts or fewer."""


class Measures(Struct, frozen=True, kw_only=True):
    """The fields are keys of `harness report loop --json`. Each episode counts as one rule."""

    attempts: int
    rules: int
    seconds: float | None
    untimed_attempts: int
    run_seconds: float | None
    """The runs from start to end, with their scans, checkpoints and reverts."""
    phases: list[PhaseTime]
    by_mode: list[ModeCost]
    by_outcome: list[OutcomeCost]
    attempts_per_rule: list[HistogramRow]
    cap_hits: Ratio | None
    refused_claims: Ratio | None
    redundant_fixes: Ratio | None
    agreement: Ratio | None
    tokens_by_model: list[tokens.ModelCost]
    tokens_by_rule: list[tokens.RuleCost]
    by_worker: list[WorkerCost]


def read_without_evidence(history: History, selection: Selection) -> list[Episode]:
    """The episodes to measure, made small, since all are in memory at once."""
    loaded = []
    for episode in read_episodes(history, selection, unread=_UNREAD):
        # The fix has to be read, since an earlier release's fingerprint is worked out again from it.
        attempts = [replace(attempt, fix=_NO_FIX) for attempt in episode.attempts]
        loaded.append(Episode(attempts, episode.outcome))
    return loaded


def measure(history: History, selection: Selection, episodes: Sequence[Episode]) -> Measures:
    attempts = _attempts_of(episodes)
    calls = [call for call in history.calls.all(selection.target) if selection.covers(call.run)]
    runs = [run for run in history.runs.ids(selection.target) if selection.covers(run)]
    return Measures(
        attempts=len(attempts),
        rules=len(episodes),
        seconds=seconds_of(attempts),
        untimed_attempts=sum(attempt.duration is None for attempt in attempts),
        run_seconds=total(seconds_worked(history.runs.events(run)) for run in runs),
        phases=phase_times(history.runs.events(run, kinds=("judged", "timed")) for run in runs),
        by_mode=_by_mode(attempts),
        by_outcome=_by_outcome(episodes),
        attempts_per_rule=_histogram(episodes),
        cap_hits=ratio(_hit_cap(episode) for episode in episodes),
        refused_claims=ratio(_claim_refused(attempt) for attempt in attempts),
        redundant_fixes=redundant_fixes(history, episodes),
        agreement=_agreement(history, selection.target, attempts),
        tokens_by_model=tokens.by_model(calls),
        tokens_by_rule=tokens.by_rule(calls),
        by_worker=by_worker(episodes),
    )


def _attempts_of(episodes: Iterable[Episode]) -> Attempts:
    attempts: list[Attempt] = []
    for episode in episodes:
        attempts.extend(episode.attempts)
    return attempts


def _by_mode(attempts: Attempts) -> list[ModeCost]:
    """ACCEPT first, and then the commonest."""
    costs = []
    for mode, group in grouped(attempts, lambda attempt: attempt.mode).items():
        costs.append(ModeCost(mode, mode.verdict, len(group), seconds_of(group)))
    return sorted(costs, key=lambda cost: (cost.verdict, -cost.attempts, cost.mode))


def _by_outcome(episodes: Sequence[Episode]) -> list[OutcomeCost]:
    """In the order of `Outcome`, with the open rules last."""
    groups = grouped(episodes, lambda episode: episode.outcome)
    costs = []
    for outcome in (*Outcome, None):
        if outcome not in groups:
            continue
        attempts = _attempts_of(groups[outcome])
        costs.append(
            OutcomeCost(outcome or "open", len(groups[outcome]), len(attempts), seconds_of(attempts))
        )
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


def _hit_cap(episode: Episode) -> bool | None:
    """Whether a limit ended the rule: its own, the run's, or that of the last worker on the ladder."""
    authorship = episode.last.authorship
    if authorship is None or episode.outcome is None:
        return None
    # A rule ends as `unfixed` both when its last worker gives up and when that worker's attempts run out.
    # Ready scripts come to an end by themselves, so their limit does not count.
    if episode.outcome is Outcome.UNFIXED and authorship.worker_budget and not was_ready(episode.last):
        return count_by_last_worker(episode.attempts) >= authorship.worker_budget
    return episode.outcome is Outcome.EXHAUSTED


def _claim_refused(attempt: Attempt) -> bool | None:
    """None unless the worker claimed a success, and the claim was put to the test."""
    if attempt.authorship is None or not attempt.authorship.claimed_success:
        return None
    if attempt.mode is Mode.INTERRUPTED:
        return None
    return not attempt.accepted


def _agreement(history: History, target: str | None, attempts: Attempts) -> Ratio | None:
    """Of the labelled verdicts, those that were agreed with."""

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
