"""The fixes for several rules of one scan, such that none takes another's away."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice

from msgspec import Struct

from harness.fixes.derive import Derivation, derive
from harness.oval import conflicts
from harness.oval.line_matcher import LineMatcher
from harness.oval.requirements import LinePresent, LineValue
from harness.oval.tree import ResultTree, trees_of
from harness.oval.ways import Way, ways_to_pass
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_MOST_LINES_COMPARED = 5


class RuleFix(Struct, frozen=True):
    rule: str
    derivation: Derivation
    conflicts_with: str | None = None
    """A rule that passes, or that comes earlier, and that the fix would break."""
    disputed: conflicts.Disputed | None = None


def fixes_for(results: Results, rules: Sequence[RuleResult]) -> list[RuleFix]:
    @cache  # Reading them is slow, and many scans have no rule that needs them.
    def passing_trees() -> dict[str, list[ResultTree]]:
        return {id_: trees_of(results, rule) for id_, rule in results.rules.items() if rule.result.passing}

    fixes = []
    planned: list[tuple[str, LineMatcher]] = []
    for rule in rules:
        fix = RuleFix(rule.rule, derive(results, rule)[0])
        if fix.derivation.edits:
            ways = ways_to_pass(results, rule, longer_too=True)
            lines = _lines_without_choice(ways)
            fix = _against_passing(rule, ways, passing_trees) or _against_planned(rule, lines, planned) or fix
            if fix.conflicts_with is None:
                planned += [(rule.rule, line) for line in lines]
        fixes.append(fix)
    return fixes


def _against_passing(
    rule: RuleResult, ways: Sequence[Way], passing_trees: Callable[[], dict[str, list[ResultTree]]]
) -> RuleFix | None:
    at_stake = conflicts.at_stake(ways[0])
    if not (at_stake.paths or at_stake.packages):
        return None
    for other, trees in passing_trees().items():
        if disputed := conflicts.disputed(ways, trees):
            return RuleFix(rule.rule, Derivation(), other, disputed)
    return None


def _against_planned(
    rule: RuleResult, lines: Sequence[LineMatcher], planned: Sequence[tuple[str, LineMatcher]]
) -> RuleFix | None:
    for other, theirs in planned:
        if any(conflicts.want_other_values(own, theirs) for own in lines):
            return RuleFix(rule.rule, Derivation(), other)
    return None


def _lines_without_choice(ways: Sequence[Way]) -> list[LineMatcher]:
    requirements = islice(ways[0], _MOST_LINES_COMPARED) if len(ways) == 1 else ()
    lines = [each for each in requirements if isinstance(each, LinePresent | LineValue)]
    return [line.matcher for line in lines if line.failing.expected.states]
