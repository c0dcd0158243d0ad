"""What the measures show to be wrong with the loop, and what to do about it."""

import operator
from collections.abc import Callable, Sequence
from enum import StrEnum
from statistics import median

from msgspec import Struct

from harness.core.names import short_name
from harness.core.text import counted
from harness.tuning.authorship import count_by_last_worker, was_ready
from harness.tuning.episodes import Episode
from harness.tuning.figures import Ratio, ratio
from harness.tuning.symptoms.fallbacks import WorkerCost
from harness.tuning.symptoms.measures import Measures

_FEWEST_CASES = 3
"""A figure that rests on fewer cases may be chance, and raises no symptom."""
_GUESSING_AFTER = 3
"""A worker that needs more attempts than this is guessing."""


class SymptomStatus(StrEnum):
    RAISED = "raised"
    CLEAR = "clear"
    TOO_FEW = "too_few"
    """Past the threshold, but on too few cases."""
    NOT_RECORDED = "not_recorded"


class Symptom(Struct, frozen=True, kw_only=True):
    """The fields are the keys of a symptom in `harness report loop --json`."""

    name: str
    status: SymptomStatus
    figure: float | None
    threshold: float
    finding: str
    """The figure in words, or what the history lacks."""
    raised_when: str
    remedy: str


class _Measurement(Struct, frozen=True):
    figure: float
    cases: int
    """How many cases the figure rests on."""
    words: str


class _Limit(Struct, frozen=True):
    """A figure is past the limit if `compare(figure, threshold)` holds."""

    compare: Callable[[float, float], bool]
    threshold: float
    words: str


class SymptomCheck(Struct, frozen=True, kw_only=True):
    name: str
    measure: Callable[[Measures, Sequence[Episode]], _Measurement | None]
    limit: _Limit
    fewest_cases: int = _FEWEST_CASES
    if_not_recorded: str
    remedy: str

    def status_of(self, measurement: _Measurement | None) -> SymptomStatus:
        if measurement is None:
            return SymptomStatus.NOT_RECORDED
        if not self.limit.compare(measurement.figure, self.limit.threshold):
            return SymptomStatus.CLEAR
        if measurement.cases < self.fewest_cases:
            return SymptomStatus.TOO_FEW
        return SymptomStatus.RAISED


def find_symptoms(measures: Measures, episodes: Sequence[Episode]) -> list[Symptom]:
    """Every symptom, raised or not."""
    symptoms = []
    for check in CHECKS:
        measurement = check.measure(measures, episodes)
        symptom = Symptom(
            name=check.name,
            status=check.status_of(measurement),
            figure=measurement.figure if measurement else None,
            threshold=check.limit.threshold,
            finding=measurement.words if measurement else check.if_not_recorded,
            raised_when=check.limit.words,
            remedy=check.remedy,
        )
        symptoms.append(symptom)
    return symptoms


def _over(rate: float) -> _Limit:
    return _Limit(operator.gt, rate, f"over {rate:.0%}")


def _rate(part: Ratio | None, what: str) -> _Measurement | None:
    if part is None:
        return None
    return _Measurement(part.rate, part.of, f"{part.count:,} of {part.of:,} {what} ({part.rate:.0%})")


def _futile_retries(_: Measures, episodes: Sequence[Episode]) -> _Measurement | None:
    futile = []
    for episode in episodes:
        retries = len(episode.attempts) - 1
        futile += [not episode.fixed] * retries
    return _rate(ratio(futile), "retries went to rules that stayed unfixed")


def _longest_over_median(_: Measures, episodes: Sequence[Episode]) -> _Measurement | None:
    if not episodes:
        return None
    longest = max(episodes, key=lambda episode: len(episode.attempts))
    most = len(longest.attempts)
    usual = median(len(episode.attempts) for episode in episodes)
    words = f"{short_name(longest.last.rule)} took {counted(most, 'attempt')}, and the median is {usual:g}"
    return _Measurement(most / usual, len(episodes), words)


def _guessed_fixes(_: Measures, episodes: Sequence[Episode]) -> _Measurement | None:
    guessed = []
    for episode in episodes:
        if episode.fixed and not was_ready(episode.last):
            guessed.append(count_by_last_worker(episode.attempts) > _GUESSING_AFTER)
    return _rate(ratio(guessed), f"written fixes took their worker more than {_GUESSING_AFTER} attempts")


def _costliest_worker(measures: Measures, _: Sequence[Episode]) -> _Measurement | None:
    losses = []
    for cost in measures.by_worker:
        if cost.net_seconds_lost is not None:
            losses.append(_loss(cost, cost.net_seconds_lost))
    # A loss on enough cases raises the symptom, and so must not hide behind a greater one on too few.
    return max(
        losses, key=lambda loss: (loss.figure > 0, loss.cases >= _FEWEST_CASES, loss.figure), default=None
    )


def _loss(cost: WorkerCost, seconds: float) -> _Measurement:
    effect = "lost" if seconds > 0 else "saved"
    words = (
        f"asking {cost.worker or 'the unnamed worker'} first {effect} {abs(seconds):,.0f} s: "
        f"it fixed {cost.fixed:,} and passed on {cost.fallbacks:,}"
    )
    return _Measurement(seconds, cost.fallbacks, words)


# The thresholds are rules of thumb, and were not fitted to data.
CHECKS = (
    SymptomCheck(
        name="retries_do_not_converge",
        measure=_futile_retries,
        limit=_over(0.5),
        if_not_recorded="no rule was tried twice",
        remedy="Give the worker the explanation and its earlier attempts, and stop at a gap: "
        "`harness replay` shows what that saves.",
    ),
    SymptomCheck(
        name="self_certified_completion",
        measure=lambda measures, _: _rate(measures.refused_claims, "claims of success were refused"),
        limit=_over(0.2),
        if_not_recorded="no worker claimed a success",
        remedy="Let nothing but the evaluator's verdict end a rule, and have the worker put its line to "
        "`judge_line` before it answers.",
    ),
    SymptomCheck(
        name="cap_does_the_stopping",
        measure=lambda measures, _: _rate(measures.cap_hits, "rules were ended by a cap"),
        limit=_over(0.2),
        if_not_recorded="only `harness run` records caps",
        remedy="Stop on evidence, not on the cap: lower `gap.threshold`, `architect.every` or "
        "`architect.max_pivots`.",
    ),
    SymptomCheck(
        name="long_tail",
        measure=_longest_over_median,
        limit=_Limit(operator.ge, 10, "10 times the median or more"),
        if_not_recorded="there are no attempts",
        remedy="Read that rule's explanation, fix it by hand or waive it, and lower `run.rule_attempts`.",
    ),
    SymptomCheck(
        name="brute_force",
        measure=_guessed_fixes,
        limit=_over(0.5),
        if_not_recorded="no model or program fixed a rule",
        remedy="Check the explanations first (`harness payload`): if they name the place and the line, "
        "make the worker act on `findings`; if not, give the evaluator results with OVAL details.",
    ),
    SymptomCheck(
        name="model_repeats_known_work",
        measure=lambda measures, _: _rate(
            measures.redundant_fixes, "written fixes had a ready one go untried"
        ),
        limit=_over(0.1),
        fewest_cases=1,  # The order of the ladder is no matter of chance.
        if_not_recorded="no model or program fixed a rule in a run",
        remedy="Put the `reuse` and `vendor` workers ahead of the model on the ladder.",
    ),
    SymptomCheck(
        name="cheap_route_costs_more",
        measure=_costliest_worker,
        limit=_Limit(operator.gt, 0, "a net loss of time"),
        if_not_recorded="no timed attempts fell back to a model or program",
        remedy="Lower that worker's `attempts`, or take it off the ladder.",
    ),
    SymptomCheck(
        name="people_disagree",
        measure=lambda measures, _: _rate(measures.agreement, "labelled verdicts were agreed with"),
        limit=_Limit(operator.lt, 0.8, "under 80%"),
        fewest_cases=1,  # Every other figure trusts the verdicts, so one that is disputed matters.
        if_not_recorded="agreement was never measured; use `harness label`",
        remedy="Mend the evaluator before tuning anything by it: add the health check that a disputed "
        "ACCEPT lacked, or correct the one behind a disputed REVERT.",
    ),
)
