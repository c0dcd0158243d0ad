"""What the history keeps of a scan, so that no report has to read its file again."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from harness.core.evidence import Result
from harness.core.run import count_results
from harness.core.scans import ScannedRule, ScanSummary, WholeScan
from harness.core.secrets import mask
from harness.explain import explain, hollow_pass
from harness.scap.check_digests import CheckDigests
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult
from harness.scap.tailoring import tailoring_of


def whole_scan(
    results: Results,
    target: str,
    digest: str,
    *,
    time: str,
    file: str | None = None,
    run: str | None = None,
    final: bool = False,
) -> WholeScan:
    uses: Counter[str] = Counter()
    for rule in results.rules.values():
        uses.update(rule.aliases)
    checks = CheckDigests(results)
    rules = {}
    for id_, rule in results.rules.items():
        if rule.result is not Result.NOT_SELECTED:
            own_aliases = tuple(alias for alias in rule.aliases if uses[alias] == 1)
            rules[id_] = _scanned_rule(results, rule, own_aliases, checks.of(rule))

    tailoring = tailoring_of(results)
    if tailoring:
        tailoring = replace(tailoring, values=_masked(tailoring.values))
    summary = ScanSummary(
        target=target,
        time=time,
        digest=digest,
        file=file,
        run=run,
        final=final,
        is_arf=results.is_arf,
        host=results.host,
        scanner=results.scanner,
        benchmark=results.benchmark,
        benchmark_version=results.benchmark_version,
        profile=results.profile,
        tailoring=tailoring,
        counts=count_results(rule.result for rule in rules.values()),
    )
    return WholeScan(summary, rules)


def _scanned_rule(
    results: Results, rule: RuleResult, aliases: tuple[str, ...], check: str | None
) -> ScannedRule:
    return ScannedRule(
        rule=rule.rule,
        result=rule.result,
        title=rule.title,
        severity=rule.severity,
        references=rule.references,
        aliases=aliases,
        after_boot=rule.after_boot,
        override=rule.override and mask(rule.override),
        values=_masked(results.profile_values(rule)),
        check=check,
        explanation=_explanation(results, rule),
        hollow=hollow_pass(results, rule),
    )


def _explanation(results: Results, rule: RuleResult) -> str | None:
    if rule.fault:
        return mask(rule.fault)
    if rule.result.is_open and (explanation := explain(results, rule)):
        return explanation.text
    return None


def _masked(values: Mapping[str, str]) -> dict[str, str]:
    """A value's id is the key by which a secret is known."""
    masked = {}
    for id_, value in values.items():
        key = f"{id_}="
        masked[id_] = mask(key + value).removeprefix(key)
    return masked
