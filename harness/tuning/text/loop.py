"""`report loop` for a person."""

from collections.abc import Sequence
from math import ceil
from statistics import median
from textwrap import fill

from harness.core.names import short_name
from harness.core.text import counted, one_line
from harness.report.figures import NO_ATTEMPTS, NOT_RECORDED, duration, number
from harness.report.tables import Table
from harness.tuning.measures import Measures
from harness.tuning.symptoms import Status, Symptom
from harness.tuning.text.figures import portion

_BAR_WIDTH = 30
_RULES_SHOWN = 10


def as_text(measures: Measures, symptoms: Sequence[Symptom]) -> str:
    if not (measures.attempts or measures.tokens_by_model):
        return NO_ATTEMPTS
    tables = (_modes(measures), _outcomes(measures), _histogram(measures), _workers(measures))
    return "\n\n".join(
        [
            _overview(measures),
            *(table.as_text() for table in tables),
            *_tokens(measures),
            _symptoms(symptoms).as_text(),
            *(_remedy(symptom) for symptom in symptoms if symptom.status is Status.RAISED),
        ]
    )


def _overview(measures: Measures) -> str:
    untimed = measures.untimed_attempts if measures.seconds is not None else 0
    facts = {
        "time in attempts": duration(measures.seconds) + (f" ({untimed:,} not timed)" if untimed else ""),
        "time in runs": duration(measures.run_seconds),
        "rules ended by a cap": portion(measures.cap_hits),
        "claims refused": portion(measures.refused_claims),
        "agreement": portion(measures.agreement) if measures.agreement else "never measured",
    }
    heading = f"{counted(measures.attempts, 'attempt')} on {counted(measures.rules, 'rule')}"
    return "\n".join([heading, *(f"  {name:<22}{text}" for name, text in facts.items())])


def _modes(measures: Measures) -> Table:
    return Table(
        ("Mode", "Verdict", "Attempts", "Time"),
        [(cost.mode, cost.verdict, cost.attempts, duration(cost.seconds)) for cost in measures.by_mode],
    )


def _outcomes(measures: Measures) -> Table:
    return Table(
        ("Outcome", "Rules", "Attempts", "Time"),
        [(cost.outcome, cost.rules, cost.attempts, duration(cost.seconds)) for cost in measures.by_outcome],
    )


def _histogram(measures: Measures) -> Table:
    bars = measures.attempts_per_rule
    scale = min(1, _BAR_WIDTH / max((bar.rules for bar in bars), default=1))
    return Table(
        ("Attempts", "Rules", "Fixed", "Fixed by now", ""),
        [
            (bar.attempts, bar.rules, bar.fixed, f"{bar.fixed_by_now:.0%}", "#" * ceil(bar.rules * scale))
            for bar in bars
        ],
    )


def _workers(measures: Measures) -> Table:
    return Table(
        ("Worker", "Rules", "Attempts", "Fixed", "Fallbacks", "Fixed by fallback", "Time"),
        [
            (
                route.worker or NOT_RECORDED,
                *(route.rules, route.attempts, route.fixed, route.fallbacks, route.fixed_by_fallback),
                duration(route.seconds),
            )
            for route in measures.by_worker
        ],
    )


def _tokens(measures: Measures) -> list[str]:
    if not measures.tokens_by_model:
        return [f"Tokens: {NOT_RECORDED}."]
    by_model = Table(
        ("Role", "Model", "Calls", "Faults", "Prompt tokens", "Completion tokens", "Time"),
        [
            (
                *(cost.role, cost.model, cost.calls, cost.faults),
                *(number(cost.prompt_tokens), number(cost.completion_tokens), duration(cost.seconds)),
            )
            for cost in measures.tokens_by_model
        ],
    )
    rules = measures.tokens_by_rule
    costliest = Table(
        ("Target", "Rule", "Calls", "Tokens"),
        [
            (cost.target, short_name(cost.rule), cost.calls, number(cost.tokens))
            for cost in rules[:_RULES_SHOWN]
        ],
    )
    known = [cost.tokens for cost in rules if cost.tokens is not None]
    usual = f"median {median(known):,.0f} over {counted(len(known), 'rule')}" if known else NOT_RECORDED
    return [by_model.as_text(), f"Tokens per rule: {usual}. The costliest:\n{costliest.as_text()}"]


def _symptoms(symptoms: Sequence[Symptom]) -> Table:
    return Table(
        ("Symptom", "Status", "Raised when", "Figure"),
        [
            (symptom.name, symptom.status.replace("_", " "), symptom.raised_when, symptom.finding)
            for symptom in symptoms
        ],
    )


def _remedy(symptom: Symptom) -> str:
    remedy = fill(symptom.remedy, 100, initial_indent="  ", subsequent_indent="  ")
    return f"warning ({symptom.name}): {one_line(symptom.finding)}\n{remedy}"
