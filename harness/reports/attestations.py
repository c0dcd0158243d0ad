"""Add what people have attested to a target's report. `RuleReport.attested` decides whether it counts."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from harness.core.annotations import Attestation
from harness.core.evidence import Result
from harness.core.names import key_of, keys_of, short_name
from harness.core.scans import ScannedRule
from harness.reports import lookup
from harness.reports.rules import RuleReport, standing_of
from harness.reports.state import state_of_target
from harness.reports.target import TargetReport
from harness.reports.waivers import Waivers
from harness.store.history import History


def with_attestations(
    history: History, report: TargetReport, scanned: Mapping[str, ScannedRule], waivers: Waivers
) -> TargetReport:
    """Give each rule its attestations. A requirement that none of the rules cites is added as one more."""
    by_key = defaultdict(list)
    for attestation in waivers.attestations(report.target):
        by_key[key_of(attestation.requirement)].append(attestation)
    if not by_key:
        return report

    rules = []
    uncited = dict(by_key)
    for rule in report.rules:
        found: list[Attestation] = []
        for key in sorted(_keys(history, rule.rule, scanned.get(rule.rule)) & by_key.keys()):
            found += by_key[key]
            uncited.pop(key, None)
        rules.append(_attested(rule, found))

    failing = _failing_rules(history, report.target) if uncited else {}
    for key, found in uncited.items():
        name = found[0].requirement
        waiver = waivers.of(report.target, name)
        rule = RuleReport(rule=name, title="", after=Result.NOT_CHECKED, only_attested=True, waiver=waiver)
        if key in failing:  # To leave a rule out of a scan does not make it a manual one.
            rule = replace(rule, doubts=(f"{failing[key]} failed when it was last scanned",))
        rules.append(_attested(rule, found))
    return replace(report, rules=tuple(rules))


def _attested(rule: RuleReport, attestations: list[Attestation]) -> RuleReport:
    if not attestations:
        return rule
    rule = replace(rule, attestations=tuple(attestations))
    if not (rule.outcome or rule.reason):  # No run has worked on it, so this is why it stands as it does.
        rule = replace(rule, reason=rule.attestation_note or "")
    return replace(rule, standing=standing_of(rule))


def _failing_rules(history: History, target: str) -> dict[str, str]:
    """Return the short name of each rule that fails on the target now, by each of its keys."""
    found: dict[str, str] = {}
    for state in state_of_target(history, target, lookup.attempts_by_rule(history, target)).rules:
        if state.is_open:
            found |= dict.fromkeys(_keys(history, state.rule, state.scanned), short_name(state.rule))
    return found


def _keys(history: History, rule: str, scanned: ScannedRule | None) -> set[str]:
    aliases = scanned.aliases + scanned.references if scanned else ()
    return keys_of(rule, aliases).union(history.rules.lookup(rule).keys)
