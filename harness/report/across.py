"""One rule across several targets. What reads the same on many is said once."""

from collections.abc import Iterable

from msgspec import Struct

from harness.core.evidence import Result
from harness.queries.drift import DriftedRule
from harness.queries.gate import GatedRule
from harness.queries.rules import RuleReport
from harness.report.labels import worst_first


class Account(Struct, frozen=True):
    """What there is to say of a rule on one target."""

    result: Result | None
    notes: tuple[str, ...]
    explanation: str | None


class SharedRule(Struct, frozen=True):
    rule: str
    title: str
    severity: str
    references: tuple[str, ...]
    accounts: dict[Account, list[str]]
    """Each with its targets."""

    @property
    def targets(self) -> list[str]:
        names = []
        for targets in self.accounts.values():
            names += targets
        return names

    @property
    def result(self) -> Result | None:
        """One that is open, if it is on any target."""
        results = [account.result for account in self.accounts]
        for result in results:
            if result and result.is_open:
                return result
        return results[0]


def by_rule(found: Iterable[tuple[str, RuleReport | DriftedRule | GatedRule, Account]]) -> list[SharedRule]:
    """Each of `found` starts with its target. The worst come first, and among them the most widespread."""
    shared: dict[tuple[object, ...], SharedRule] = {}
    for target, rule, account in found:
        # Two benchmarks may have one rule, under other numbers.
        key = (rule.rule, rule.severity, rule.references)
        if key not in shared:
            shared[key] = SharedRule(rule.rule, rule.title, rule.severity, rule.references, {})
        shared[key].accounts.setdefault(account, []).append(target)
    return worst_first(sorted(shared.values(), key=lambda rule: -len(rule.targets)))
