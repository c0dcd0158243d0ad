"""`report workers` for a person."""

from collections.abc import Sequence
from textwrap import fill

from harness.core.text import counted, listed, one_line
from harness.report.figures import NO_ATTEMPTS, NOT_RECORDED
from harness.report.tables import Table
from harness.tuning.figures import grouped
from harness.tuning.text.figures import portion
from harness.tuning.workers import By, Grade


def as_text(grades: Sequence[Grade], by: By, assumed_budget: int) -> str:
    if not grades:
        return NO_ATTEMPTS
    blocks = [_matrix(grades, by).as_text()]
    blocks += map(_advice, grouped(grades, lambda grade: (grade.level, grade.advice)).values())
    if unbudgeted := sum(grade.attempts_without_budget for grade in grades):
        blocks.append(
            f"The budget of {counted(unbudgeted, 'attempt')} is {NOT_RECORDED}; "
            f"the scores assume {assumed_budget} (run.rule_attempts)."
        )
    return "\n\n".join(blocks)


def _matrix(grades: Sequence[Grade], by: By) -> Table:
    return Table(
        (
            *(by, "Rules", "Fixed", "Ignores old noise", "Uses evidence", "Steady when late"),
            *("Right kind", "Right place", "Score", "Level"),
        ),
        [
            (
                *(grade.name or NOT_RECORDED, grade.rules, grade.fixed),
                *map(portion, (grade.ignores_old_noise, grade.uses_evidence, grade.steady_when_late)),
                *map(portion, (grade.right_kind, grade.right_place)),
                *(f"{grade.score:.2f}", grade.level),
            )
            for grade in grades
        ],
    )


def _advice(peers: Sequence[Grade]) -> str:
    first, names = peers[0], listed([grade.name or NOT_RECORDED for grade in peers])
    advice = fill(first.advice, 100, initial_indent="  ", subsequent_indent="  ")
    return f"Level {first.level}, {first.level_name}: {one_line(names)}\n{advice}"
