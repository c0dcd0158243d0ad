"""Judge the evidence, and turn it into an attempt that can be stored and shown: explained and masked."""

import hashlib
import logging
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness import explain, shell
from harness.changes import diffs
from harness.changes.diffs import steps_of
from harness.clock import now
from harness.core import judge, regressions
from harness.core.attempt import Attempt, Authorship, Fix
from harness.core.delta import Delta
from harness.core.effective import gap_kind_of
from harness.core.evidence import AfterBoot, Check, Health, HealthStatus, Notice, Result, Scan, is_satisfied
from harness.core.fix import Approach, Basis, Change
from harness.core.masking import masked_for_storage
from harness.core.names import key_of
from harness.core.policy import Policy
from harness.core.regressions import Regressions
from harness.core.secrets import mask
from harness.core.survey import working
from harness.core.text import clip, clip_middle, one_line
from harness.evaluator.evidence import Evidence
from harness.explain.approach import summarise_scan
from harness.oval.tree import digest_of, tests_of, trees_of
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

logger = logging.getLogger(__name__)

_OUTPUT_LIMIT = 8000
_LABEL_LIMIT = 300
_MOST_REGRESSIONS_EXPLAINED = 3


def judge_attempt(
    evidence: Evidence,
    policy: Policy,
    *,
    target: str,
    rule: str,
    fix: Fix,
    target_named: bool = True,
    worker: str | None = None,
    duration: float | None = None,
    run: str | None = None,
    authorship: Authorship | None = None,
) -> Attempt:
    """Return the attempt with its verdict. What follows from the history is for `record` to add."""
    results, rule_result = evidence.results, evidence.rule_result
    scan = Scan()
    if results and rule_result:
        rule = rule_result.rule  # Its full id, by whichever name it was asked for.
        scan = scan_of(results, rule_result)
        if fix.exit_code is None:
            fix = replace(fix, exit_code=rule_result.fix_exit)  # `oscap --remediate` records it.

    # A regression enters the verdict as a health check, the last. So may a pass that is not in force.
    checks = list(evidence.checks)
    warnings = [*evidence.warnings, *fix.warnings]
    result = scan.result_for_verdict
    if evidence.effective and result and result.passing:
        failed, doubts = evidence.effective.against_pass(reverts=policy.on_ineffective == "revert")
        checks += failed
        warnings += doubts
    changed = None
    others = evidence.rescan or results
    if others and evidence.before is not None:
        changed = regressions.compare(evidence.before, others.by_rule, rule)
        changed = replace(changed, unattributed=evidence.unattributed, drifted=evidence.drifted)
        checks += changed.checks(policy)
        warnings += _regression_warnings(changed, evidence.before_host, others.host, policy)
    health = Health.of(map(_storable_check, checks))
    warnings += _health_warnings(health)

    mode, reason = judge.judge(health, scan, fix, evidence.journal)
    logger.info("%s on %s: %s, with health %s and result %s", rule, target, mode, health.status, scan.result)
    attempt = Attempt(
        target=target,
        target_named=target_named,
        rule=rule,
        time=now(),
        worker=worker,
        duration=duration,
        run=run,
        authorship=authorship,
        health=health,
        diagnostics=evidence.diagnostics and _storable(evidence.diagnostics),
        scan=scan,
        journal=evidence.journal,
        regressions=changed,
        fix=replace(fix, output=fix.output and _storable(fix.output)),
        approach=_declared_approach(fix),
        effective=evidence.effective,
        losses=tuple(evidence.losses),
        still_works=tuple(each.name for each in working(evidence.survey) if each.is_reported),
        gap_kind=gap_kind_of(result, evidence.effective),
        warnings=tuple(warnings),
        verdict=mode.verdict,
        mode=mode,
        reason=reason,
        policy=policy,
    )
    if results and rule_result and not fix.declared:
        attempt = replace(attempt, approach=scan_approach(results, rule_result))
    # Only now, so that nothing in the explaining can bear on the verdict.
    steps: Sequence[Change] = ()
    if evidence.delta:
        attempt, steps = _with_changes(attempt, evidence.delta)
    if results and rule_result:
        # A script that changed nothing may have found its work done, which its text tells. Not if it failed.
        if not (steps or (evidence.delta and fix.exit_code)):
            steps = shell.changes_of(fix.script or "")
        attempt = _with_explanation(attempt, results, rule_result, steps)
    if others and changed and changed.broken:
        attempt = replace(attempt, regressions=_explain_regressions(changed, others))
    return masked_for_storage(attempt)


def scan_of(results: Results, rule_result: RuleResult) -> Scan:
    return Scan(
        result=rule_result.result,
        host=results.host,
        profile=results.profile,
        benchmark=results.benchmark,
        benchmark_version=results.benchmark_version,
        scanner=results.scanner,
        time=results.time,
        digest=results.digest,
        after_boot=rule_result.after_boot,
        profile_values={id_: mask(value) for id_, value in results.profile_values(rule_result).items()},
    )


def scan_approach(results: Results, rule_result: RuleResult) -> Approach | None:
    """Return the approach of a fix that was not declared: a digest of what the scanner saw, if anything.

    The digest counts towards a scanner gap. So it stands even if it cannot be put into words.
    """
    fingerprint = None
    summary = "what the scanner saw"
    try:
        fingerprint = digest_of(tests_of(trees_of(results, rule_result)))
        summary = summarise_scan(results, rule_result)
    except Exception:
        logger.warning("could not read an approach from the scan of %s", rule_result.rule, exc_info=True)
    if fingerprint is None:
        return None
    return Approach(fingerprint, summary, Basis.SCAN)


def _with_changes(attempt: Attempt, delta: Delta) -> tuple[Attempt, Sequence[Change]]:
    """Add what the fix changed on the host. Also returns that as steps, for the explanation."""
    try:
        changes, omitted = diffs.changes_of(delta)
        steps = steps_of(delta)
    except Exception:
        logger.warning(
            "the changes of the fix for %s could not be put into words", attempt.rule, exc_info=True
        )
        return attempt, ()
    approach = attempt.approach
    if approach and approach.basis is Basis.SCRIPT and not attempt.fix.label:
        approach = replace(approach, summary=shell.summary_of(steps) or "changes nothing")
    return replace(attempt, changes=tuple(changes), changes_omitted=omitted, approach=approach), steps


def _with_explanation(
    attempt: Attempt, results: Results, rule_result: RuleResult, changes: Sequence[Change]
) -> Attempt:
    """Add why the rule does not pass, or what is doubtful about its pass."""
    fix = attempt.fix
    attempt = replace(attempt, title=rule_result.title)

    if rule_result.after_boot:
        attempt = judge.with_warnings(attempt, Notice("check_after_boot", rule_result.after_boot.in_words))
    if rule_result.after_boot is AfterBoot.UNSEEN:
        return attempt
    if is_satisfied(rule_result.result, rule_result.after_boot):
        attempt = replace(attempt, explanation=explain.not_in_force(attempt.effective))
        if attempt.health.failed:
            return attempt
        is_known = fix.script is not None or attempt.changes is not None
        return judge.with_warnings(attempt, *_pass_warnings(results, rule_result, changes, is_known=is_known))

    if rule_result.result is Result.FAIL and attempt.approach is None:
        attempt = judge.with_warnings(attempt, _no_approach_warning(fix))
    return replace(
        attempt,
        explanation=explain.explain(results, rule_result, changes),
        vendor_fix=results.fix_script(rule_result.rule),
    )


def _explain_regressions(changed: Regressions, results: Results) -> Regressions:
    # By key, since the earlier scan may have had another release's ids.
    by_key = {key_of(id_): rule for id_, rule in results.rules.items()}
    explanations = {}
    for rule in changed.broken[:_MOST_REGRESSIONS_EXPLAINED]:
        if explanation := explain.explain(results, by_key[key_of(rule)]):
            explanations[rule] = explanation.text
    return replace(changed, explanations=explanations)


def _declared_approach(fix: Fix) -> Approach | None:
    """Return the approach of a fix's script, which its label only names, or else that of the label."""
    label = clip(one_line(mask(fix.label or "")), _LABEL_LIMIT)
    if fix.script is not None:
        approach = shell.approach_of(fix.script)
        if approach is None:
            return None
        return replace(approach, summary=label or approach.summary)
    if fix.label is None:
        return None
    letters = "".join(fix.label.casefold().split())
    digest = hashlib.sha256(letters.encode()).hexdigest()
    return Approach(f"text1:{digest[:32]}", label, Basis.TEXT)


def _no_approach_warning(fix: Fix) -> Notice:
    if fix.declared:
        return Notice("fix_changes_nothing", "the script changes nothing on the host, so it adds no approach")
    return Notice(
        "approach_unknown",
        "nothing tells this attempt's approach from another, so it cannot count towards a gap; "
        "give the script with --fix, or describe it with --approach",
    )


def _pass_warnings(
    results: Results, rule_result: RuleResult, changes: Sequence[Change], *, is_known: bool
) -> list[Notice]:
    if rule_result.override:
        message = f"this pass is a waiver and not the scanner's finding: {rule_result.override}"
        return [Notice("overridden", message)]
    hollow = explain.hollow_pass_warning(results, rule_result, changes)
    if not (hollow or is_known):
        hollow = explain.unverified_pass_warning(results, rule_result)
    if hollow:
        return [Notice("hollow_pass", hollow)]
    return []


def _regression_warnings(
    changed: Regressions, host_before: str | None, host: str | None, policy: Policy
) -> Iterator[Notice]:
    yield from changed.notices(policy)
    if host_before not in (None, host):
        hosts = f"--before is from {host_before} and the results are from {host}"
        yield Notice("before_other_host", f"{hosts}, so a regression may be none")


def _health_warnings(health: Health) -> Iterator[Notice]:
    if health.status is HealthStatus.UNCHECKED:
        yield Notice(
            "health_unchecked",
            "nothing says whether the host is healthy; give --health, --health-cmd or --health-file",
        )
    for check in health.checks:
        # Regressions have a warning of their own.
        if not check.ok and not check.required and check.name != regressions.CHECK:
            yield Notice("health_advisory", f"the advisory check {check.name} failed: {check.detail}")


def _storable_check(check: Check) -> Check:
    return replace(check, name=mask(check.name), detail=mask(check.detail), output=_storable(check.output))


def _storable(output: str) -> str:
    return clip_middle(mask(output), _OUTPUT_LIMIT)
