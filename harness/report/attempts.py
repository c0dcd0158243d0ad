"""Attempts in the terminal."""

import re
from collections.abc import Iterator, Sequence
from textwrap import indent

from harness.core.attempt import Attempt
from harness.core.evidence import Entry
from harness.core.names import short_name
from harness.core.text import clip, counted, one_line
from harness.report.tables import Table

_NOISE_SHOWN = 3
_UUID = re.compile(r"([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def details(evaluation: Attempt) -> str:
    """One evaluation, from just after the word ACCEPT or REVERT."""
    attempt = f"attempt {evaluation.number}" if evaluation.recorded else "not recorded"
    heading = f"{short_name(evaluation.rule)} on {evaluation.target} ({evaluation.mode}, {attempt})"
    body = [
        one_line(evaluation.reason),
        *(f"{label:<10}{one_line(text)}" for label, text in _facts(evaluation)),
    ]
    if evaluation.explanation and not evaluation.health.failed:
        body += ["", evaluation.explanation.text]
    return f" {one_line(heading)}\n" + indent("\n".join(body), "  ")


def table(attempts: Sequence[Attempt]) -> Table:
    return Table(
        ("Time (UTC)", "Target", "Rule", "No", "Verdict", "Mode", "Id", "Note", "Approach"),
        [
            (
                attempt.time[:19].replace("T", " "),
                attempt.target,
                short_name(attempt.rule),
                attempt.number,
                attempt.verdict,
                attempt.mode,
                short_id(attempt),
                "withdrawn" if attempt.withdrawn else "gap" if attempt.scanner_gap_detected else None,
                clip(attempt.approach.summary, 100) if attempt.approach else None,
            )
            for attempt in attempts
        ],
    )


def short_id(attempt: Attempt) -> str:
    """Enough of the id for `harness label`. One that the user chose may differ only at its end."""
    id_ = attempt.attempt.id if attempt.attempt else ""
    return random[1] if (random := _UUID.fullmatch(id_)) else id_


def _facts(evaluation: Attempt) -> Iterator[tuple[str, str]]:
    for index, entry in enumerate(evaluation.journal.noise[:_NOISE_SHOWN]):
        yield "" if index else "noise", clip(_logged(entry), 160)
    if approach := evaluation.approach:
        yield (
            "approach",
            approach.summary + (f" (as in attempt {approach.repeat_of})" if approach.repeat_of else ""),
        )
    if (streak := evaluation.streak) and streak.attempts:
        distinct = counted(streak.distinct_approaches, "distinct approach", "distinct approaches")
        gap = ": scanner_gap_detected" if evaluation.scanner_gap_detected else ""
        yield "streak", f"{counted(streak.attempts, 'attempt')}, {distinct}{gap}"
    if payload := evaluation.reengagement:
        yield "architect", f"payload raised by {payload.trigger}, recommending {payload.recommendation}"
        if payload.reply:
            yield "reply", ": ".join(filter(None, (payload.reply.decision, payload.reply.plan)))


def _logged(entry: Entry) -> str:
    return f"{entry.source}: {entry.message}" if entry.source else entry.message
