"""The rules that a run was asked to work on."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from harness.core.severity import rank


class RuleChoice(Struct, frozen=True):
    named: Mapping[str, Sequence[str]] = {}
    """The content's full ids for each `--rule`, of which the profile may lack some. Empty for all rules."""
    severity: str | None = None
    """The lowest to work on. With one, the worst go first."""

    def has(self, rule: str, severity: str) -> bool:
        if self.severity and rank(severity) < rank(self.severity):
            return False
        return not self.named or any(rule in rules for rules in self.named.values())

    def urgency(self, severity: str) -> int:
        if self.severity is None:
            return 0
        return rank(severity)
