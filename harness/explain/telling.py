"""Put a rule's explanation together, whatever its result and however much evidence there is."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from harness.core.evidence import Result
from harness.core.explanation import Cause, Explanation, Finding
from harness.core.fix import Change
from harness.core.secrets import mask
from harness.explain import unscanned
from harness.explain.checks import Check, checks_of, tests_of
from harness.explain.failure import Failure
from harness.explain.layout import lay_out
from harness.explain.remark import Remark
from harness.explain.wording import clip, quote, visible
from harness.scap.oval import Outcome
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

MOST_FINDINGS = 50
_LONGEST_FIELD = 4000


def explanation_of(results: Results, rule: RuleResult, changes: Sequence[Change]) -> Explanation:
    checks = checks_of(results, rule)
    failure = Failure(results, rule, checks, changes)
    closing = _on_result(rule)
    if not failure.remarks:
        remark = _without_culprits(results, rule)
        return Explanation(lay_out([remark], closing), _findings([[remark]]))
    closing += _on_missing_evidence(checks)
    text = lay_out(failure.remarks, closing, [*failure.stray_fix(), *failure.other_ways()])
    return Explanation(text, _findings([failure.remarks, *failure.alternatives]))


def explanation_of_fault(rule: RuleResult, error: Exception) -> Explanation:
    found = visible(f"{type(error).__name__}: {error}")
    text = f"The result is {quote(rule.result)}, but its evidence could not be explained ({found})."
    return Explanation(text, (Finding(Cause.NO_EVIDENCE, "the rule's check", "a pass", found),))


def _without_culprits(results: Results, rule: RuleResult) -> Remark:
    if rule.result is Result.NOT_APPLICABLE:
        return unscanned.not_applicable(results, rule)
    if rule.result is Result.NOT_CHECKED:
        return unscanned.not_checked(results, rule)
    return unscanned.without_evidence(results, rule)


def _on_result(rule: RuleResult) -> list[str]:
    lines = []
    if rule.override:
        lines.append(f"The result is an override: {visible(rule.override)}.")
    if rule.result is Result.INFORMATIONAL:
        lines.append("The rule is unscored, so its result is `informational` whatever the check finds.")
    if rule.fix_exit is not None:
        lines.append(
            f"This is from before oscap ran its fix (exit {rule.fix_exit}); scan again for the state now."
        )
    return lines


def _on_missing_evidence(checks: list[Check]) -> list[str]:
    tests = tests_of(checks)
    if any(test.outcome is Outcome.UNRECORDED for test in tests):
        return ["These are thin results: scan without --thin-results to see which test failed, and on what."]
    if tests and all(test.object.flag is None for test in tests):
        return ["The results leave out what was collected: scan without --without-syschar to see it."]
    return []


def _findings(ways: Sequence[Sequence[Remark]]) -> tuple[Finding, ...]:
    """Where not all fit, each test keeps its first finding."""
    findings = [
        replace(finding, option=option)
        for option, remarks in enumerate(ways)
        for finding in (*(r.finding for r in remarks), *(alike for r in remarks for alike in r.alike))
    ]
    return tuple(map(_masked, findings[:MOST_FINDINGS]))


def _masked(finding: Finding) -> Finding:
    texts = {name: value for name, value in asdict(finding).items() if type(value) is str}
    safe = {name: clip(mask(value), _LONGEST_FIELD) for name, value in texts.items()}
    # A program acts on these, and could not on one that was altered.
    altered = {name: None for name in ("example", "pattern") if safe.get(name) != texts.get(name)}
    return replace(finding, **{**safe, **altered})
