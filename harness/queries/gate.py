"""Whether anything fails on a target that nobody has waived."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from harness.core import names
from harness.core.evidence import AfterBoot, Result
from harness.core.scans import Tailoring
from harness.core.severity import LEVELS, rank
from harness.queries import of_results
from harness.queries.attempts import made_after, of_rule, on_target
from harness.queries.rules import RuleReport, from_attempts, result_after
from harness.queries.target_report import Progress, TargetReport
from harness.queries.waivers import ListedWaiver
from harness.scap.results import Results
from harness.scap.tailoring import tailoring_of
from harness.store.history import History


class GatePolicy(Struct, frozen=True):
    severity: str = LEVELS[0]
    strict: bool = False
    """Whether a doubt counts as a failure."""
    rules: Sequence[str] = ()
    """Names, references and patterns, or none for every rule."""


class GateStatus(StrEnum):
    FAILED = "failed"
    WAIVED = "waived"
    DOUBTED = "doubted"
    """Its pass may not be real, or the scanner could not tell."""
    BELOW = "below_severity"
    """It would have failed the gate at a lower severity."""
    PASSED = "passed"
    NOT_CHECKED = "not_checked"


class GatedRule(Struct, frozen=True, kw_only=True):
    """The fields are a rule's keys in `harness gate --json`."""

    rule: str
    title: str
    severity: str
    references: tuple[str, ...]
    result: Result | None
    after_boot: AfterBoot | None
    status: GateStatus
    explanation: str | None
    doubts: tuple[str, ...]
    waiver: ListedWaiver | None


class GatedTarget(Struct, frozen=True, kw_only=True):
    """The fields are a target's keys in `harness gate --json`."""

    target: str
    time: str | None
    """Of the results."""
    profile: str | None
    tailoring: Tailoring | None
    cannot_judge: str | None
    """Why it would mean nothing if no rule failed."""
    rules: tuple[GatedRule, ...]

    def having(self, status: GateStatus) -> list[GatedRule]:
        """The worst first."""
        rules = [rule for rule in self.rules if rule.status is status]
        return sorted(rules, key=lambda rule: -rank(rule.severity))


def on_results(
    history: History, now: str, target: str, results: Results, report: TargetReport | None, policy: GatePolicy
) -> GatedTarget:
    rules = _named(history, of_results.rules_in(history, now, target, results, report), policy, results)
    return GatedTarget(
        target=target,
        time=results.time,
        profile=results.profile,
        tailoring=tailoring_of(results),
        cannot_judge=_why_not_judged(rules, policy),
        rules=tuple(_gated(rule, policy) for rule in rules),
    )


def on_report(history: History, report: TargetReport, policy: GatePolicy) -> GatedTarget:
    rules = _named(history, _as_last_known(history, report), policy, None)
    cannot_judge = _why_not_judged(rules, policy)
    if report.progress is Progress.NO_RUN:
        cannot_judge = "it has had no whole scan, only single rules; run it, or import a scan"
    return GatedTarget(
        target=report.target,
        time=report.ended,
        profile=report.profile,
        tailoring=report.tailoring,
        cannot_judge=cannot_judge,
        rules=tuple(_gated(rule, policy) for rule in rules),
    )


def _as_last_known(history: History, report: TargetReport) -> list[RuleReport]:
    """The report of a run leaves out the attempts made after it."""
    by_rule = on_target(history, report.target)
    rules = []
    for rule in report.rules:
        attempts = of_rule(history, by_rule, rule.rule)
        later = made_after(report.ended, attempts)
        if later and (result := result_after(later)):
            tried = from_attempts(rule.rule, attempts, result, later[-1].run)
            rule = replace(
                rule,
                after=result,
                after_boot=later[-1].scan.after_boot,
                doubts=tried.doubts,
                explanation=tried.explanation,
            )
        rules.append(rule)
    return rules


def _named(
    history: History, rules: list[RuleReport], policy: GatePolicy, results: Results | None
) -> list[RuleReport]:
    if not policy.rules:
        return rules
    aliases = {}
    for rule in rules:
        aliases[rule.rule] = rule.references + history.rules.lookup(rule.rule).keys
        if results:
            aliases[rule.rule] += results.rules[rule.rule].aliases
    wanted: set[str] = set()
    for name in policy.rules:
        wanted.update(names.select(name, aliases, "the scan"))
    return [rule for rule in rules if rule.rule in wanted]


def _why_not_judged(rules: list[RuleReport], policy: GatePolicy) -> str | None:
    if not any(_fails(rule) or _passes(rule) for rule in rules):
        # oscap itself exits 0 for content of another system, with every rule notapplicable.
        return "no rule passes or fails; check that the content and the profile are for this system"
    if rank(policy.severity) > rank("unknown") and not any(rule.severity in LEVELS for rule in rules):
        return "no rule has a severity on record; leave out --severity, or give an ARF with --results"
    return None


def _gated(rule: RuleReport, policy: GatePolicy) -> GatedRule:
    return GatedRule(
        rule=rule.rule,
        title=rule.title,
        severity=rule.severity,
        references=rule.references,
        result=rule.after,
        after_boot=rule.after_boot,
        status=_status(rule, policy),
        explanation=rule.explanation,
        doubts=rule.doubts,
        waiver=rule.waiver,
    )


def _status(rule: RuleReport, policy: GatePolicy) -> GateStatus:
    is_doubted = bool(rule.doubts) or rule.after in (None, Result.UNKNOWN)
    if _fails(rule) or (is_doubted and policy.strict):
        if rule.is_waived:
            return GateStatus.WAIVED
        if rank(rule.severity) < rank(policy.severity):
            return GateStatus.BELOW
        return GateStatus.FAILED
    if is_doubted:
        return GateStatus.DOUBTED
    if _passes(rule):
        return GateStatus.PASSED
    return GateStatus.NOT_CHECKED


def _fails(rule: RuleReport) -> bool:
    return (rule.after is not None and rule.after.failing) or rule.after_boot is AfterBoot.WRONG_ON_DISK


def _passes(rule: RuleReport) -> bool:
    return rule.after is not None and rule.after.passing
