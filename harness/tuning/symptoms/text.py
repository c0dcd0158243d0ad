"""`report loop` for a person."""

from collections.abc import Sequence
from math import ceil
from statistics import median
from textwrap import fill

from harness.core.names import short_name
from harness.core.text import counted, one_line
from harness.report import phases
from harness.report.figures import NO_ATTEMPTS, NOT_RECORDED, duration, number
from harness.report.tables import Table
from harness.tuning.figures import percentage
from harness.tuning.symptoms.checks import Symptom, SymptomStatus
from harness.tuning.symptoms.fallbacks import WorkerCost
from harness.tuning.symptoms.measures import HistogramRow, Measures, ModeCost, OutcomeCost
from harness.tuning.symptoms.tokens import ModelCost, RuleCost

_WIDTH = 100
_LONGEST_BAR = 30
_RULES_SHOWN = 10


def as_text(measures: Measures, symptoms: Sequence[Symptom]) -> str:
    # A model may have spent tokens and never have come up with a fix to attempt.
    if not measures.attempts and not measures.tokens_by_model:
        return NO_ATTEMPTS
    blocks = [
        _overview(measures),
        _modes(measures.by_mode),
        _outcomes(measures.by_outcome),
        _histogram(measures.attempts_per_rule),
        _workers(measures.by_worker),
    ]
    if measures.phases:
        blocks.append(phases.table_of(measures.phases).as_text())
    if measures.tokens_by_model:
        blocks.append(_tokens_by_model(measures.tokens_by_model))
        blocks.append(_tokens_by_rule(measures.tokens_by_rule))
    else:
        blocks.append(f"Tokens: {NOT_RECORDED}.")
    blocks.append(_symptoms(symptoms))
    for symptom in symptoms:
        if symptom.status is SymptomStatus.RAISED:
            blocks.append(_warning(symptom))
    return "\n\n".join(blocks)


def _overview(measures: Measures) -> str:
    time_in_attempts = duration(measures.seconds)
    if measures.seconds is not None and measures.untimed_attempts:
        time_in_attempts += f" ({measures.untimed_attempts:,} not timed)"
    agreement = percentage(measures.agreement) if measures.agreement else "never measured"
    return (
        f"{counted(measures.attempts, 'attempt')} on {counted(measures.rules, 'rule')}\n"
        f"  time in attempts      {time_in_attempts}\n"
        f"  time in runs          {duration(measures.run_seconds)}\n"
        f"  rules ended by a cap  {percentage(measures.cap_hits)}\n"
        f"  claims refused        {percentage(measures.refused_claims)}\n"
        f"  agreement             {agreement}"
    )


def _modes(costs: Sequence[ModeCost]) -> str:
    rows = [(cost.mode, cost.verdict, cost.attempts, duration(cost.seconds)) for cost in costs]
    return Table(("Mode", "Verdict", "Attempts", "Time"), rows).as_text()


def _outcomes(costs: Sequence[OutcomeCost]) -> str:
    # A run's summary has higher numbers, since it also counts the rules that ended without an attempt.
    rows = [(cost.outcome, cost.rules, cost.attempts, duration(cost.seconds)) for cost in costs]
    return Table(("Outcome", "Rules attempted", "Attempts", "Time"), rows).as_text()


def _histogram(histogram: Sequence[HistogramRow]) -> str:
    most_rules = max((row.rules for row in histogram), default=1)
    marks_per_rule = min(1, _LONGEST_BAR / most_rules)
    rows = []
    for row in histogram:
        bar = "#" * ceil(row.rules * marks_per_rule)  # Rounded up, so that a single rule still shows.
        rows.append((row.attempts, row.rules, row.fixed, f"{row.fixed_by_now:.0%}", bar))
    return Table(("Attempts", "Rules", "Fixed", "Fixed by now", ""), rows).as_text()


def _workers(costs: Sequence[WorkerCost]) -> str:
    columns = ("Worker", "Rules", "Attempts", "Fixed", "Fallbacks", "Fixed by fallback", "Time")
    rows = []
    for cost in costs:
        worker = cost.worker or NOT_RECORDED
        time = duration(cost.seconds)
        rows.append(
            (worker, cost.rules, cost.attempts, cost.fixed, cost.fallbacks, cost.fixed_by_fallback, time)
        )
    return Table(columns, rows).as_text()


def _tokens_by_model(costs: Sequence[ModelCost]) -> str:
    columns = ("Role", "Model", "Calls", "Faults", "Prompt tokens", "Completion tokens", "Time")
    rows = []
    for cost in costs:
        prompt = number(cost.prompt_tokens)
        completion = number(cost.completion_tokens)
        rows.append(
            (cost.role, cost.model, cost.calls, cost.faults, prompt, completion, duration(cost.seconds))
        )
    return Table(columns, rows).as_text()


def _tokens_by_rule(costs: Sequence[RuleCost]) -> str:
    known = [cost.tokens for cost in costs if cost.tokens is not None]
    usual = NOT_RECORDED
    if known:
        usual = f"median {median(known):,.0f} over {counted(len(known), 'rule')}"
    rows = []
    for cost in costs[:_RULES_SHOWN]:
        rows.append((cost.target, short_name(cost.rule), cost.calls, number(cost.tokens)))
    costliest = Table(("Target", "Rule", "Calls", "Tokens"), rows)
    return f"Tokens per rule: {usual}. The costliest:\n{costliest.as_text()}"


def _symptoms(symptoms: Sequence[Symptom]) -> str:
    rows = []
    for symptom in symptoms:
        rows.append((symptom.name, symptom.status.replace("_", " "), symptom.raised_when, symptom.finding))
    return Table(("Symptom", "Status", "Raised when", "Figure"), rows).as_text()


def _warning(symptom: Symptom) -> str:
    remedy = fill(symptom.remedy, _WIDTH, initial_indent="  ", subsequent_indent="  ")
    return f"warning ({symptom.name}): {one_line(symptom.finding)}\n{remedy}"
