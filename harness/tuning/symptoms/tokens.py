"""Where the tokens went."""

from collections.abc import Sequence

from msgspec import Struct

from harness.core.annotations import Call
from harness.tuning.figures import grouped, total


class ModelCost(Struct, frozen=True, kw_only=True):
    role: str
    model: str
    calls: int
    faults: int
    prompt_tokens: int | None
    completion_tokens: int | None
    seconds: float | None


class RuleCost(Struct, frozen=True):
    target: str
    rule: str
    calls: int
    tokens: int | None


def by_model(calls: Sequence[Call]) -> list[ModelCost]:
    """A model that is both a worker and the architect stands twice."""
    costs = []
    for (role, model), group in grouped(calls, lambda call: (call.role, call.model)).items():
        cost = ModelCost(
            role=role,
            model=model,
            calls=len(group),
            faults=sum(call.fault is not None for call in group),
            prompt_tokens=total(call.prompt_tokens for call in group),
            completion_tokens=total(call.completion_tokens for call in group),
            seconds=total(call.seconds for call in group),
        )
        costs.append(cost)
    return costs


def by_rule(calls: Sequence[Call]) -> list[RuleCost]:
    """The costliest first."""
    costs = []
    for (target, rule), group in grouped(calls, lambda call: (call.target, call.rule)).items():
        counts: list[int | None] = []
        for call in group:
            counts += [call.prompt_tokens, call.completion_tokens]
        costs.append(RuleCost(target, rule, len(group), total(counts)))
    return sorted(costs, key=lambda cost: -(cost.tokens or 0))
