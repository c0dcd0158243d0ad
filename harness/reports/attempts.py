"""Attempts as text: the verdict that `evaluate` prints, and the table of `history`."""

import re
from collections.abc import Iterator, Sequence
from textwrap import indent

from harness.core.attempt import Attempt, Reply, Streak
from harness.core.effective import InForce
from harness.core.evidence import Entry
from harness.core.fix import Approach
from harness.core.names import short_name
from harness.core.text import clip, one_line, pluralize
from harness.reports.text import Cell, Table, to_second

_NOISE_SHOWN = 3
_LONGEST_NOISE = 160
_LONGEST_APPROACH = 100
_UUID = re.compile(r"(?P<start>[0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def details(attempt: Attempt) -> str:
    """Describe one attempt. The caller first prints the word ACCEPT or REVERT, in colour."""
    number = "not recorded"
    if attempt.recorded:
        number = f"attempt {attempt.number}"
    heading = f"{short_name(attempt.rule)} on {attempt.target} ({attempt.mode}, {number})"

    body = [one_line(attempt.reason)]
    for label, text in _facts(attempt):
        body.append(f"{label:<10}{one_line(text)}")
    # On a broken host, what the scanner wants is beside the point.
    if attempt.explanation and not (attempt.health.failed or attempt.accepted):
        body += ["", attempt.explanation.text]
    if attempt.regressions and attempt.regressions.why:
        body += ["", attempt.regressions.why]
    return f" {one_line(heading)}\n" + indent("\n".join(body), "  ")


def table(attempts: Sequence[Attempt]) -> Table:
    columns = ("Time (UTC)", "Target", "Rule", "No", "Verdict", "Mode", "Id", "Note", "Approach")
    return Table(columns, [_row(attempt) for attempt in attempts])


def _row(attempt: Attempt) -> list[Cell]:
    approach = None
    if attempt.approach:
        approach = clip(attempt.approach.summary, _LONGEST_APPROACH)
    return [
        to_second(attempt.time),
        attempt.target,
        short_name(attempt.rule),
        attempt.number,
        attempt.verdict,
        attempt.mode,
        _short_id(attempt),
        _note(attempt),
        approach,
    ]


def _short_id(attempt: Attempt) -> str:
    """Return enough of the attempt's id for `harness label`."""
    if attempt.attempt is None:
        return ""
    if uuid := _UUID.fullmatch(attempt.attempt.id):
        return uuid["start"]
    # An id that the user chose may differ from the next only at its end.
    return attempt.attempt.id


def _note(attempt: Attempt) -> str | None:
    if attempt.withdrawn:
        return "withdrawn"
    if attempt.scanner_gap_detected:
        return "gap"
    if attempt.accepted and attempt.scan.after_boot:
        return "check after boot"
    return None


def _facts(attempt: Attempt) -> Iterator[tuple[str, str]]:
    """Yield a label and a text for each line of detail."""
    label = "noise"
    for entry in attempt.journal.noise[:_NOISE_SHOWN]:
        yield label, clip(_journal_line(entry), _LONGEST_NOISE)
        label = ""
    if attempt.approach:
        yield "approach", _approach(attempt.approach)
    if attempt.effective and attempt.effective.status is not InForce.UNKNOWN:
        yield "in force", ": ".join(filter(None, (attempt.gap_kind, attempt.effective.in_words)))
    if attempt.streak and attempt.streak.attempts:
        yield "streak", _streak(attempt.streak, in_gap=attempt.scanner_gap_detected)
    if payload := attempt.reengagement:
        yield "architect", f"payload raised by {payload.trigger}, recommending {payload.recommendation}"
        if payload.reply:
            yield "reply", _reply(payload.reply)


def _journal_line(entry: Entry) -> str:
    if entry.source:
        return f"{entry.source}: {entry.message}"
    return entry.message


def _approach(approach: Approach) -> str:
    if approach.repeat_of:
        return f"{approach.summary} (as in attempt {approach.repeat_of})"
    return approach.summary


def _streak(streak: Streak, *, in_gap: bool) -> str:
    approaches = pluralize(streak.distinct_approaches, "distinct approach", "distinct approaches")
    text = f"{pluralize(streak.attempts, 'attempt')}, {approaches}"
    if in_gap:
        text += ": scanner_gap_detected"
    return text


def _reply(reply: Reply) -> str:
    if reply.plan:
        return f"{reply.decision}: {reply.plan}"
    return reply.decision
