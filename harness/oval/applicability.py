"""The platform conditions under which a rule applies, and which of them held."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from harness.core.evidence import Result
from harness.oval import ssg_conventions
from harness.oval.assumptions import with_tests
from harness.scap.content import Platform
from harness.scap.oval import Node, OvalResult, Test
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

ResultOf = Callable[[Node], OvalResult]
_AS_SCANNED = attrgetter("result")


class PlatformResult(Struct, frozen=True):
    """Whether a platform condition holds on the scanned host."""

    platform: Platform
    holds: bool | None
    """None if the results do not tell."""
    parts: tuple[PlatformResult, ...] = ()

    def deciding_parts(self) -> Sequence[PlatformResult]:
        """Return the parts that keep it from holding, or all of them if none is known to."""
        against = [part for part in self.parts if part.holds is self.platform.negate]
        return against or self.parts


def conditions_of(
    results: Results, rule: RuleResult, result_of: ResultOf = _AS_SCANNED
) -> list[PlatformResult]:
    """Return the rule's platform conditions, all of which must hold for it to apply.

    There is one for the rule, each of its groups and the benchmark. It holds if any platform named there
    does.
    """
    conditions = []
    for references in _platform_levels(results, rule):
        if references:
            platforms = tuple(results.platforms.resolve(reference) for reference in references)
            conditions.append(_evaluate(results, Platform("", parts=platforms, needs_all=False), result_of))
    return conditions


def rules_without_kernel(results: Results) -> list[str]:
    """Return the rules that do not apply only because the content takes the target for a container."""
    if not results.oval:
        return _rules_only_for_machines(results)

    def on_a_machine(test: Test) -> Test:
        result = ssg_conventions.result_on_a_machine(test)
        return test if result is None else replace(test, result=result)

    result_on_a_machine = cache(lambda root: with_tests(on_a_machine, root).result)
    return [
        id_
        for id_, rule in results.rules.items()
        if rule.result is Result.NOT_APPLICABLE and would_apply(results, rule, result_on_a_machine)
    ]


def would_apply(results: Results, rule: RuleResult, result_of: ResultOf) -> bool:
    """Return whether a condition keeps the rule from applying, and none would with these results."""
    is_explained = any(condition.holds is False for condition in conditions_of(results, rule))
    others = conditions_of(results, rule, result_of)
    return is_explained and not any(condition.holds is False for condition in others)


def _rules_only_for_machines(results: Results) -> list[str]:
    """Find those rules without OVAL results, by a `notapplicable` rule that has no other condition.

    Each rule that asks for a machine is then counted, though another of its conditions may fail too.
    """
    if not any(rule.result.passing or rule.result.failing for rule in results.rules.values()):
        return []  # The benchmark's own platform may be the cause.
    asks: dict[str, list[bool]] = {}
    for id_, rule in results.rules.items():
        if rule.result is Result.NOT_APPLICABLE:
            own_levels = _platform_levels(results, rule)[: -len(results.content.benchmarks) or None]
            platforms = [results.platforms.resolve(name) for level in own_levels for name in level]
            asks[id_] = [answer for platform in platforms for answer in _asks_for_a_machine(platform)]
    if not any(answers and all(answers) for answers in asks.values()):
        return []
    return [id_ for id_, answers in asks.items() if any(answers)]


def _asks_for_a_machine(platform: Platform) -> list[bool]:
    """Return, for each of the platform's conditions, whether it asks for a machine."""
    if platform.negate:
        return [False]
    if platform.parts:
        return [answer for part in platform.parts for answer in _asks_for_a_machine(part)]
    return [ssg_conventions.is_machine_platform(platform.definition or platform.title)]


def _platform_levels(results: Results, rule: RuleResult) -> list[Sequence[str]]:
    """Return the platforms of the rule, of each enclosing group, and of the benchmark."""
    content = results.content
    levels: list[Sequence[str]] = []
    if source := content.rules.get(rule.rule):
        levels.append(source.platforms)
        for group in source.groups:
            levels.append(content.platforms.get(group, ()))
    for benchmark in content.benchmarks:
        levels.append(content.platforms.get(benchmark.get("id", ""), ()))
    return levels


def _evaluate(results: Results, platform: Platform, result_of: ResultOf) -> PlatformResult:
    if platform.definition:
        return PlatformResult(platform, _is_true(results, platform.definition, result_of))
    parts = tuple(_evaluate(results, part, result_of) for part in platform.parts)
    holds = _combine([part.holds for part in parts], platform.needs_all)
    if holds is not None and platform.negate:
        holds = not holds
    return PlatformResult(platform, holds, parts)


def _combine(answers: Sequence[bool | None], needs_all: bool) -> bool | None:
    decisive = not needs_all  # One false part settles an AND, and one true part an OR.
    if decisive in answers:
        return decisive
    if not answers or None in answers:
        return None
    return not decisive


def _is_true(results: Results, definition: str, result_of: ResultOf) -> bool | None:
    # A platform's definition may be in several reports, and be evaluated in only one of them.
    seen = set()
    for report in results.oval.values():
        for root in report.trees(definition, {}):
            seen.add(result_of(root))
    seen.discard(OvalResult.NOT_EVALUATED)
    if not seen:
        return None
    return OvalResult.TRUE in seen
