"""Find the symptoms of a badly tuned loop in the measures, and format `harness report loop`.

`CHECKS`, at the end, lists each symptom with its threshold and its remedy.
"""

import operator
from collections.abc import Callable, Sequence
from enum import StrEnum
from math import ceil
from statistics import median

from msgspec import Struct

from harness.core.names import short_name
from harness.core.text import one_line, pluralize
from harness.reports import phases
from harness.reports.text import NO_ATTEMPTS, NOT_RECORDED, Table, duration, number
from harness.tuning.advice import used_ready_script
from harness.tuning.episodes import Episode, Ratio, count_by_last_worker, indented, percentage, ratio
from harness.tuning.measures import (
    HistogramRow,
    Measures,
    ModeCost,
    ModelCost,
    OutcomeCost,
    RuleCost,
    WorkerCost,
)

_MIN_CASES = 3
"""A figure that rests on fewer cases may be chance, and raises no symptom."""
_GUESSING_AFTER = 3
"""A worker that needs more attempts than this is guessing."""
_MAX_BAR_LENGTH = 30
_RULES_SHOWN = 10


class SymptomStatus(StrEnum):
    RAISED = "raised"
    CLEAR = "clear"
    TOO_FEW = "too_few"
    """Past the threshold, but on too few cases."""
    NOT_RECORDED = "not_recorded"


class Symptom(Struct, frozen=True, kw_only=True):
    """The result of one check. The fields are its keys in `harness report loop --json`."""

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
    description: str


class _Limit(Struct, frozen=True):
    """A figure is past the limit if `compare(figure, threshold)` holds."""

    compare: Callable[[float, float], bool]
    threshold: float
    description: str


class SymptomCheck(Struct, frozen=True, kw_only=True):
    name: str
    measure: Callable[[Measures, Sequence[Episode]], _Measurement | None]
    limit: _Limit
    min_cases: int = _MIN_CASES
    if_not_recorded: str
    remedy: str

    def status_of(self, measurement: _Measurement | None) -> SymptomStatus:
        if measurement is None:
            return SymptomStatus.NOT_RECORDED
        if not self.limit.compare(measurement.figure, self.limit.threshold):
            return SymptomStatus.CLEAR
        if measurement.cases < self.min_cases:
            return SymptomStatus.TOO_FEW
        return SymptomStatus.RAISED


def find_symptoms(measures: Measures, episodes: Sequence[Episode]) -> list[Symptom]:
    """Run every check, and return its result whether the symptom is raised or not."""
    symptoms = []
    for check in CHECKS:
        measurement = check.measure(measures, episodes)
        symptom = Symptom(
            name=check.name,
            status=check.status_of(measurement),
            figure=measurement.figure if measurement else None,
            threshold=check.limit.threshold,
            finding=measurement.description if measurement else check.if_not_recorded,
            raised_when=check.limit.description,
            remedy=check.remedy,
        )
        symptoms.append(symptom)
    return symptoms


def as_text(measures: Measures, symptoms: Sequence[Symptom]) -> str:
    # A model may have spent tokens and never have come up with a fix to attempt.
    if not measures.attempts and not measures.tokens_by_model:
        return NO_ATTEMPTS
    blocks = [
        _format_overview(measures),
        _format_modes(measures.by_mode),
        _format_outcomes(measures.by_outcome),
        _format_histogram(measures.attempts_per_rule),
        _format_workers(measures.by_worker),
    ]
    if measures.phases:
        blocks.append(phases.table_of(measures.phases).as_text())
    if measures.tokens_by_model:
        blocks.append(_format_models(measures.tokens_by_model))
        blocks.append(_format_rules(measures.tokens_by_rule))
    else:
        blocks.append(f"Tokens: {NOT_RECORDED}.")
    blocks.append(_format_symptoms(symptoms))
    for symptom in symptoms:
        if symptom.status is SymptomStatus.RAISED:
            blocks.append(_format_warning(symptom))
    return "\n\n".join(blocks)


def _format_overview(measures: Measures) -> str:
    time_in_attempts = duration(measures.seconds)
    if measures.seconds is not None and measures.untimed_attempts:
        time_in_attempts += f" ({measures.untimed_attempts:,} not timed)"
    agreement = percentage(measures.agreement) if measures.agreement else "never measured"
    return (
        f"{pluralize(measures.attempts, 'attempt')} on {pluralize(measures.rules, 'rule')}\n"
        f"  time in attempts      {time_in_attempts}\n"
        f"  time in runs          {duration(measures.run_seconds)}\n"
        f"  rules ended by a cap  {percentage(measures.cap_hits)}\n"
        f"  claims refused        {percentage(measures.refused_claims)}\n"
        f"  agreement             {agreement}"
    )


def _format_modes(costs: Sequence[ModeCost]) -> str:
    rows = [(cost.mode, cost.verdict, cost.attempts, duration(cost.seconds)) for cost in costs]
    return Table(("Mode", "Verdict", "Attempts", "Time"), rows).as_text()


def _format_outcomes(costs: Sequence[OutcomeCost]) -> str:
    rows = [(cost.outcome, cost.rules, cost.attempts, duration(cost.seconds)) for cost in costs]
    return Table(("Outcome", "Rules", "Attempts", "Time"), rows).as_text()


def _format_histogram(histogram: Sequence[HistogramRow]) -> str:
    most_rules = max((row.rules for row in histogram), default=1)
    marks_per_rule = min(1, _MAX_BAR_LENGTH / most_rules)
    rows = []
    for row in histogram:
        bar = "#" * ceil(row.rules * marks_per_rule)  # Rounded up, so that a single rule still shows.
        rows.append((row.attempts, row.rules, row.fixed, f"{row.fixed_by_now:.0%}", bar))
    return Table(("Attempts", "Rules", "Fixed", "Fixed by now", ""), rows).as_text()


def _format_workers(costs: Sequence[WorkerCost]) -> str:
    columns = ("Worker", "Rules", "Attempts", "Fixed", "Fallbacks", "Fixed by fallback", "Time")
    rows = []
    for cost in costs:
        worker = cost.worker or NOT_RECORDED
        time = duration(cost.seconds)
        rows.append(
            (worker, cost.rules, cost.attempts, cost.fixed, cost.fallbacks, cost.fixed_by_fallback, time)
        )
    return Table(columns, rows).as_text()


def _format_models(costs: Sequence[ModelCost]) -> str:
    columns = ("Role", "Model", "Calls", "Faults", "Prompt tokens", "Completion tokens", "Time")
    rows = []
    for cost in costs:
        prompt = number(cost.prompt_tokens)
        completion = number(cost.completion_tokens)
        rows.append(
            (cost.role, cost.model, cost.calls, cost.faults, prompt, completion, duration(cost.seconds))
        )
    return Table(columns, rows).as_text()


def _format_rules(costs: Sequence[RuleCost]) -> str:
    known = [cost.tokens for cost in costs if cost.tokens is not None]
    usual = NOT_RECORDED
    if known:
        usual = f"median {median(known):,.0f} over {pluralize(len(known), 'rule')}"
    rows = []
    for cost in costs[:_RULES_SHOWN]:
        rows.append((cost.target, short_name(cost.rule), cost.calls, number(cost.tokens)))
    costliest = Table(("Target", "Rule", "Calls", "Tokens"), rows)
    return f"Tokens per rule: {usual}. The costliest:\n{costliest.as_text()}"


def _format_symptoms(symptoms: Sequence[Symptom]) -> str:
    rows = []
    for symptom in symptoms:
        rows.append((symptom.name, symptom.status.replace("_", " "), symptom.raised_when, symptom.finding))
    return Table(("Symptom", "Status", "Raised when", "Figure"), rows).as_text()


def _format_warning(symptom: Symptom) -> str:
    remedy = indented(symptom.remedy)
    return f"warning ({symptom.name}): {one_line(symptom.finding)}\n{remedy}"


def _over(rate: float) -> _Limit:
    return _Limit(operator.gt, rate, f"over {rate:.0%}")


def _rate(part: Ratio | None, what: str) -> _Measurement | None:
    if part is None:
        return None
    return _Measurement(part.rate, part.of, f"{part.count:,} of {part.of:,} {what} ({part.rate:.0%})")


def _wasted_retries(_: Measures, episodes: Sequence[Episode]) -> _Measurement | None:
    wasted = []
    for episode in episodes:
        retries = len(episode.attempts) - 1
        wasted += [not episode.fixed] * retries
    return _rate(ratio(wasted), "retries went to rules that stayed unfixed")


def _longest_over_median(_: Measures, episodes: Sequence[Episode]) -> _Measurement | None:
    """Measure the most attempts that any rule took, as a multiple of the median."""
    if not episodes:
        return None
    longest = max(episodes, key=lambda episode: len(episode.attempts))
    most = len(longest.attempts)
    usual = median(len(episode.attempts) for episode in episodes)
    words = f"{short_name(longest.last.rule)} took {pluralize(most, 'attempt')}, and the median is {usual:g}"
    return _Measurement(most / usual, len(episodes), words)


def _guessed_fixes(_: Measures, episodes: Sequence[Episode]) -> _Measurement | None:
    guessed = []
    for episode in episodes:
        if episode.fixed and not used_ready_script(episode.last):
            guessed.append(count_by_last_worker(episode.attempts) > _GUESSING_AFTER)
    return _rate(ratio(guessed), f"written fixes took their worker more than {_GUESSING_AFTER} attempts")


def _costliest_worker(measures: Measures, _: Sequence[Episode]) -> _Measurement | None:
    """Measure the greatest net loss of time that any worker caused."""
    losses = []
    for cost in measures.by_worker:
        if cost.net_seconds_lost is not None:
            losses.append(_loss(cost, cost.net_seconds_lost))
    # A loss on enough cases raises the symptom, and so must not hide behind a greater one on too few.
    return max(
        losses, key=lambda loss: (loss.figure > 0, loss.cases >= _MIN_CASES, loss.figure), default=None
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
        measure=_wasted_retries,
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
        remedy="Let nothing but the evaluator's verdict end a rule, and have the worker test its line with "
        "`judge_line` before it answers.",
    ),
    SymptomCheck(
        name="cap_does_the_stopping",
        measure=lambda measures, _: _rate(measures.cap_hits, "rules were ended by a cap"),
        limit=_over(0.2),
        if_not_recorded="only `harness run` records caps",
        remedy="Give up on a stuck rule sooner: lower `gap.threshold`, `architect.every` or "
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
            measures.redundant_fixes, "fixes were written while a ready script went untried"
        ),
        limit=_over(0.1),
        min_cases=1,  # One case shows that the ladder is in the wrong order.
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
        min_cases=1,  # Every other figure trusts the verdicts, so a single dispute matters.
        if_not_recorded="agreement was never measured; use `harness label`",
        remedy="Fix the health checks before you tune anything else: add the health check that a disputed "
        "ACCEPT lacked, or correct the one behind a disputed REVERT.",
    ),
)
