"""What is known of a host after a fix, before anything is judged, masked or shortened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from harness.core import regressions
from harness.core.delta import Delta
from harness.core.effective import Effective
from harness.core.evidence import Check, Health, Journal, Notice, Result
from harness.core.survey import Loss, Survey
from harness.errors import HarnessError
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult


@dataclass(frozen=True, kw_only=True)
class Evidence:
    checks: Sequence[Check] = ()
    diagnostics: str | None = None

    delta: Delta | None = None
    load_errors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By program, for those that were asked whether their files load."""
    effective: Effective | None = None
    others_effective: Mapping[str, Effective] = field(default_factory=dict)
    """The same for the other rules that a group of fixes was for."""
    survey: Survey = field(default_factory=dict)
    """What works after the fix, for the programs that it can have affected."""
    is_survey_put_off: bool = False
    """Whether none was made, as the scan has shown that the change is reverted. It must never be kept."""
    losses: Sequence[Loss] = ()

    results: Results | None = None
    rule_result: RuleResult | None = None
    """The result of the attempt's rule, within `results`."""
    scan_error: HarnessError | None = None
    """Why a healthy target gave no results, or too few to judge by."""

    before: Mapping[str, Result] | None = None
    """How other rules stood before the fix, to tell a regression by."""
    before_host: str | None = None
    before_digest: str | None = None
    rescan: Results | None = None
    """The other rules after the fix, if `results` does not have them."""
    unattributed: tuple[str, ...] = ()
    drifted: tuple[str, ...] = ()
    """Failing rules that are left out of `before`, as `Regressions` has them."""

    journal: Journal = field(default_factory=Journal)
    warnings: Sequence[Notice] = ()

    @property
    def health_failed(self) -> bool:
        return Health.of(self.checks).failed

    @property
    def rule_passes(self) -> bool:
        """Whether the attempt's rule was scanned, and passes or is right on a root folder's disk."""
        if self.results is None or self.rule_result is None:
            return False
        return self.results.by_rule[self.rule_result.rule].passing

    @property
    def breaks_rules(self) -> bool:
        """Whether `results` fail another rule that passed before."""
        if self.results is None or self.rule_result is None or self.before is None:
            return False
        return bool(regressions.compare(self.before, self.results.by_rule, self.rule_result.rule).broken)

    @property
    def aliases(self) -> list[str]:
        """The rule's other names, under which the history is to find it too."""
        if self.results is None or self.rule_result is None:
            return []
        return self.results.own_aliases(self.rule_result)
