"""The score of a turn, and the level that a mean score stands for. See docs/reference/tuning.md."""

from msgspec import Struct

from harness.tuning.turns import HALF, Step, Turn

_ACCEPTED, _ACCEPTED_LATE, _RIGHT_PLACE, _ELSEWHERE = 0.80, 0.50, 0.45, 0.20
_EVIDENCE, _MOST_EVIDENCE = 0.05, 0.20
_EARLY_REPEAT, _LATE_REPEAT, _BROKE_HEALTH, _LAST_STEP = 0.08, 0.20, 0.20, 0.01


class Level(Struct, frozen=True):
    number: int
    name: str
    advice: str


LEVELS = (
    Level(
        0,
        "repeats itself",
        "List what was already tried in the prompt, and demand a different approach and a new hypothesis.",
    ),
    Level(
        1,
        "never touches what the scanner reads",
        "Open the prompt with the findings, and require the fix to change the path or name that they give.",
    ),
    Level(
        2,
        "right place, but the wrong fix or late",
        "Have it copy the finding's example and try it with `judge_line`, and commit by half the budget.",
    ),
    Level(3, "expert", "Leave the prompt alone, and try whether a cheaper model does as well."),
)


def score(turn: Turn) -> float:
    """From 0 to 1."""
    evidence = _EVIDENCE * len({tool for step in turn.steps for tool in step.tools})
    earned = _credit(turn) + min(evidence, _MOST_EVIDENCE)
    return max(0.0, earned - sum(map(_cost, turn.steps)))


def level_of(mean: float) -> Level:
    mean = round(mean, 9)  # 0.2 + 4 * 0.05 must not land above 0.4.
    return LEVELS[(mean >= 0.15) + (mean > 0.40) + (mean > 0.70)]


def _credit(turn: Turn) -> float:
    if turn.fixed:
        # A first try is not late, however much of the budget other workers had spent.
        return _ACCEPTED_LATE if turn.steps[-1].late and len(turn.steps) > 1 else _ACCEPTED
    fresh = sum(not step.repeats for step in turn.steps) / len(turn.steps)
    return fresh * (_RIGHT_PLACE if turn.right_place else _ELSEWHERE)


def _cost(step: Step) -> float:
    repeat = (_LATE_REPEAT if step.late else _EARLY_REPEAT) if step.repeats else 0
    harm = _BROKE_HEALTH if step.attempt.health.failed or step.attempt.withdrawn else 0
    return repeat + harm + _LAST_STEP * max(0, step.progress - HALF) / HALF
