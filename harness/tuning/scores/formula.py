"""The score of a contribution, and the level that a mean score stands for."""

from msgspec import Struct

from harness.tuning.scores.contributions import LATE_AFTER, BudgetStep, Contribution

# score = max(0, credit + bonus - costs). docs/reference/tuning.md gives users these same amounts.

# The credit is one of these four. The best of them and the greatest bonus add up to 1.
_CREDIT_ACCEPTED = 0.80
_CREDIT_ACCEPTED_LATE = 0.50
_CREDIT_RIGHT_PLACE = 0.45
_CREDIT_ELSEWHERE = 0.20

_BONUS_PER_TOOL = 0.05
_GREATEST_BONUS = 0.20

# Each attempt pays these.
_COST_EARLY_REPEAT = 0.08
_COST_LATE_REPEAT = 0.20
_COST_BROKEN_HEALTH = 0.20
_COST_LAST_STEP = 0.01


class Level(Struct, frozen=True):
    number: int
    name: str
    advice: str


_REPEATS_ITSELF = Level(
    0,
    "repeats itself",
    "List what was already tried in the prompt, and demand a different approach and a new hypothesis.",
)
_WRONG_PLACE = Level(
    1,
    "never touches what the scanner reads",
    "Open the prompt with the findings, and require the fix to change the path or name that they give.",
)
_RIGHT_PLACE = Level(
    2,
    "right place, but the wrong fix or late",
    "Have it copy the finding's example and try it with `judge_line`, and commit by half the budget.",
)
_EXPERT = Level(3, "expert", "Leave the prompt alone, and try whether a cheaper model does as well.")


def score(contribution: Contribution) -> float:
    """From 0 to 1."""
    earned = _credit(contribution) + _bonus(contribution)
    costs = sum(_cost(step) for step in contribution.steps)
    return max(0.0, earned - costs)


def level_of(mean: float) -> Level:
    mean = round(mean, 9)  # 0.2 + 4 * 0.05 must not land above 0.4.
    if mean < 0.15:
        return _REPEATS_ITSELF
    # The next two bounds are the most that a fix elsewhere, and a late one, can earn with every bonus.
    if mean <= 0.40:
        return _WRONG_PLACE
    if mean <= 0.70:
        return _RIGHT_PLACE
    return _EXPERT


def _credit(contribution: Contribution) -> float:
    steps = contribution.steps
    if contribution.fixed:
        # A first try is not late, however much of the budget other workers had spent.
        if steps[-1].late and len(steps) > 1:
            return _CREDIT_ACCEPTED_LATE
        return _CREDIT_ACCEPTED

    share_new = sum(not step.repeats for step in steps) / len(steps)
    if contribution.right_place:
        return share_new * _CREDIT_RIGHT_PLACE
    return share_new * _CREDIT_ELSEWHERE


def _bonus(contribution: Contribution) -> float:
    """For looking at the evidence. Using one tool again earns nothing."""
    tools: set[str] = set()
    for step in contribution.steps:
        tools.update(step.tools)
    return min(_BONUS_PER_TOOL * len(tools), _GREATEST_BONUS)


def _cost(step: BudgetStep) -> float:
    cost = 0.0
    if step.repeats:
        cost += _COST_LATE_REPEAT if step.late else _COST_EARLY_REPEAT
    if step.attempt.health.failed or step.attempt.withdrawn:
        cost += _COST_BROKEN_HEALTH
    if step.late:
        # It grows evenly, from nothing at the first late moment to its whole at the end of the budget.
        cost += _COST_LAST_STEP * (step.progress - LATE_AFTER) / (1 - LATE_AFTER)
    return cost
