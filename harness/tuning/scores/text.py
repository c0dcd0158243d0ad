"""`report workers` for a person."""

from collections.abc import Sequence
from textwrap import fill

from harness.core.text import counted, listed, one_line
from harness.report.figures import NO_ATTEMPTS, NOT_RECORDED
from harness.report.tables import Table
from harness.tuning.figures import grouped, percentage
from harness.tuning.scores.grades import Grade, GroupBy

_WIDTH = 100


def as_text(grades: Sequence[Grade], by: GroupBy, assumed_budget: int) -> str:
    if not grades:
        return NO_ATTEMPTS
    blocks = [_table(grades, by)]
    # The level alone will not do: a worker with ready scripts gets other advice than the rest of its level.
    for peers in grouped(grades, lambda grade: (grade.level, grade.advice)).values():
        blocks.append(_advice(peers))
    without_budget = sum(grade.attempts_without_budget for grade in grades)
    if without_budget:
        blocks.append(
            f"The budget of {counted(without_budget, 'attempt')} is {NOT_RECORDED}; "
            f"the scores assume {assumed_budget} (run.rule_attempts)."
        )
    return "\n\n".join(blocks)


def _table(grades: Sequence[Grade], by: GroupBy) -> str:
    columns = (
        by,
        "Rules",
        "Fixed",
        "Ignores old noise",
        "Uses evidence",
        "Steady when late",
        "Right kind",
        "Right place",
        "Score",
        "Level",
    )
    rows = []
    for grade in grades:
        row = (
            grade.name or NOT_RECORDED,
            grade.rules,
            grade.fixed,
            percentage(grade.ignores_old_noise),
            percentage(grade.uses_evidence),
            percentage(grade.steady_when_late),
            percentage(grade.right_kind),
            percentage(grade.right_place),
            f"{grade.score:.2f}",
            grade.level,
        )
        rows.append(row)
    return Table(columns, rows).as_text()


def _advice(peers: Sequence[Grade]) -> str:
    """For workers that have the same level and get the same advice."""
    first = peers[0]
    names = listed([grade.name or NOT_RECORDED for grade in peers])
    advice = fill(first.advice, _WIDTH, initial_indent="  ", subsequent_indent="  ")
    return f"Level {first.level}, {first.level_name}: {one_line(names)}\n{advice}"
