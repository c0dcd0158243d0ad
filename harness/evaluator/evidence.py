"""Turn what was seen of an attempt into its evidence. `evaluate` and the loop both come through here."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from harness import explain
from harness.clock import now
from harness.core import regressions
from harness.core.attempt import Authorship, Evidence, Fix
from harness.core.evidence import Check, Health, HealthStatus, Journal, Notice, Result, Scan
from harness.core.fix import Approach, Basis, Change
from harness.core.policy import Policy
from harness.core.secrets import mask
from harness.core.text import clip, clip_middle, one_line
from harness.fixes import shell
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_OUTPUT_LIMIT = 8000


@dataclass(frozen=True, kw_only=True)
class Seen:
    """One attempt as it was observed. `found` is the rule's result within `results`."""

    target: str
    target_named: bool = True
    rule: str
    checks: Sequence[Check] = ()
    results: Results | None = None
    found: RuleResult | None = None
    before: Mapping[str, Result] | None = None
    before_host: str | None = None
    journal: Journal = field(default_factory=Journal)
    fix: Fix = field(default_factory=Fix)
    worker: str | None = None
    duration: float | None = None
    run: str | None = None
    authorship: Authorship | None = None
    diagnostics: str | None = None
    warnings: Sequence[Notice] = ()

    @property
    def aliases(self) -> list[str]:
        return self.results.own_aliases(self.found) if self.results and self.found else []


def evidence_of(seen: Seen, policy: Policy) -> Evidence:
    rule = seen.found.rule if seen.found else seen.rule
    checks, warnings, changed = [*seen.checks], [*seen.warnings], None
    if seen.results and seen.before is not None:
        changed = regressions.compare(seen.before, seen.results.outcomes, rule)
        checks += changed.checks(policy)
        warnings += changed.notices(policy)
        if seen.before_host not in (None, seen.results.host):
            hosts = f"--before is from {seen.before_host} and the results are from {seen.results.host}"
            warnings.append(Notice("before_other_host", f"{hosts}, so a regression may be none"))
    health = Health.of(map(_storable, checks))
    evidence = Evidence(
        target=seen.target,
        target_named=seen.target_named,
        rule=rule,
        time=now(),
        worker=seen.worker,
        duration=seen.duration,
        run=seen.run,
        authorship=seen.authorship,
        health=health,
        diagnostics=seen.diagnostics and _storable_text(seen.diagnostics),
        journal=seen.journal,
        regressions=changed,
        fix=replace(seen.fix, output=seen.fix.output and _storable_text(seen.fix.output)),
        approach=_declared_approach(seen.fix),
        warnings=(*warnings, *_health_warnings(health)),
    )
    return _with_scan(evidence, seen.results, seen.found) if seen.results and seen.found else evidence


def scan_of(results: Results, found: RuleResult) -> Scan:
    return Scan(
        result=found.result,
        host=results.host,
        profile=results.profile,
        benchmark=results.benchmark,
        benchmark_version=results.benchmark_version,
        scanner=results.scanner,
        time=results.time,
        digest=results.digest,
    )


def _with_scan(evidence: Evidence, results: Results, found: RuleResult) -> Evidence:
    fix, passing = evidence.fix, found.result.passing
    approach = evidence.approach if fix.declared else explain.scan_approach(results, found)
    changes = shell.changes_of(fix.script) if fix.script else ()
    warnings = list(evidence.warnings)
    if passing and not evidence.health.failed:
        warnings += _pass_warnings(results, found, fix, changes)
    if found.result is Result.FAIL and approach is None:
        warnings.append(_no_approach(fix))
    return replace(
        evidence,
        title=found.title,
        scan=scan_of(results, found),
        fix=fix if fix.exit_code is not None else replace(fix, exit_code=found.fix_exit),
        approach=approach,
        explanation=None if passing else explain.explain(results, found, changes),
        vendor_fix=None if passing else results.fix_script(found.rule),
        warnings=tuple(warnings),
    )


def _declared_approach(fix: Fix) -> Approach | None:
    """A script decides the approach; a label only names it, unless there is no script."""
    label = clip(one_line(fix.label or ""), 300)
    if fix.script is not None:
        approach = shell.approach_of(fix.script)
        return approach and replace(approach, summary=mask(label or approach.summary))
    if fix.label is None:
        return None
    digest = hashlib.sha256("".join(fix.label.casefold().split()).encode()).hexdigest()
    return Approach(f"text1:{digest[:32]}", mask(label), Basis.TEXT)


def _no_approach(fix: Fix) -> Notice:
    if fix.declared:
        return Notice("fix_changes_nothing", "the script changes nothing on the host, so it adds no approach")
    return Notice(
        "approach_unknown",
        "nothing tells this attempt's approach from another, so it cannot count towards a gap; "
        "give the script with --fix, or describe it with --approach",
    )


def _pass_warnings(
    results: Results, found: RuleResult, fix: Fix, changes: Sequence[Change]
) -> Iterator[Notice]:
    if found.override:
        yield Notice("overridden", f"this pass is a waiver and not the scanner's finding: {found.override}")
    elif hollow := explain.hollow_pass(results, found, changes):
        yield Notice("hollow_pass", hollow)
    elif fix.script is None and (doubt := explain.doubtful_pass(results, found)):
        yield Notice("hollow_pass", doubt)


def _health_warnings(health: Health) -> Iterator[Notice]:
    if health.status is HealthStatus.UNCHECKED:
        yield Notice(
            "health_unchecked",
            "nothing says whether the host is healthy; give --health, --health-cmd or --health-file",
        )
    for check in health.checks:
        if not check.ok and not check.required and check.name != regressions.CHECK:
            yield Notice("health_advisory", f"the advisory check {check.name} failed: {check.detail}")


def _storable(check: Check) -> Check:
    return replace(check, detail=mask(check.detail), output=_storable_text(check.output))


def _storable_text(output: str) -> str:
    return clip_middle(mask(output), _OUTPUT_LIMIT)
