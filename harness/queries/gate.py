"""Whether anything fails on a target that nobody has waived."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from harness.config.types import parse_age
from harness.core import names
from harness.core.evidence import AfterBoot, Result
from harness.core.scans import ScanSummary, Tailoring, without_kernel_message
from harness.core.severity import LEVELS, rank
from harness.oval.applicability import rules_without_kernel
from harness.queries import runs
from harness.queries.reports import Current
from harness.queries.rules import RuleReport
from harness.queries.scans import read_file
from harness.queries.state import RuleState
from harness.queries.waivers import ListedWaiver
from harness.store.history import History


class GatePolicy(Struct, frozen=True, kw_only=True):
    now: str
    max_age: str
    severity: str = LEVELS[0]
    strict: bool = False
    """Whether a doubt counts as a failure."""
    rules: Sequence[str] = ()
    """Names, references and patterns, or none for every rule."""


class GateStatus(StrEnum):
    FAILED = "failed"
    WAIVED = "waived"
    DOUBTED = "doubted"
    """Its pass may not be real."""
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
    not_in_force: bool
    """Whether `result` is `fail` although the scanner is satisfied."""
    left_out_since: str | None
    """For a failure that the latest whole scan did not check again, the time at which it was found."""
    after_boot: AfterBoot | None
    status: GateStatus
    explanation: str | None
    doubts: tuple[str, ...]
    waiver: ListedWaiver | None

    @property
    def waits_for_boot(self) -> bool:
        return self.status is GateStatus.NOT_CHECKED and self.after_boot is not None


class GatedTarget(Struct, frozen=True, kw_only=True):
    """The fields are a target's keys in `harness gate --json`."""

    target: str
    time: str | None = None
    """Of the latest scan of a whole profile."""
    profile: str | None = None
    tailoring: Tailoring | None = None
    cannot_judge: str | None = None
    """Why it would mean nothing if no rule failed."""
    after_boot: int = 0
    """How many rules of a root folder wait for a boot."""
    rules: tuple[GatedRule, ...] = ()

    def having(self, status: GateStatus) -> list[GatedRule]:
        """The worst first."""
        rules = [rule for rule in self.rules if rule.status is status]
        return sorted(rules, key=lambda rule: -rank(rule.severity))


def judge(history: History, current: Current, policy: GatePolicy, *, container: bool) -> GatedTarget:
    """`container` is whether the config says that the target is meant to have no kernel."""
    report, whole_scan = current.report, current.state.whole_scan
    states = {state.rule: state for state in current.state.rules}
    rules = _named(history, report.rules, states, policy.rules)
    time = whole_scan.time if whole_scan else _time_of_named(rules, states, policy.rules)
    target = GatedTarget(target=report.target, time=time, profile=report.profile, tailoring=report.tailoring)

    if time is None:
        why = "it has had no scan of a whole profile, only of single rules; run `harness scan`, or import one"
    elif datetime.fromisoformat(policy.now) - datetime.fromisoformat(time) > parse_age(policy.max_age):
        why = (
            f"its scan is from {time[:10]}, and older than {policy.max_age}; scan it again, or give --max-age"
        )
    elif whole_scan and not container and (missed := _missed_without_kernel(history, whole_scan)):
        why = without_kernel_message("it", missed)
    else:
        gated = tuple(_gated(rule, states.get(rule.rule), time, policy) for rule in rules)
        after_boot = sum(rule.waits_for_boot for rule in gated)
        return replace(target, cannot_judge=_why_no_pass(rules, policy), after_boot=after_boot, rules=gated)
    return replace(target, cannot_judge=why)


def judge_latest(history: History, current: Current, policy: GatePolicy, *, container: bool) -> GatedTarget:
    """As `judge`, for a target whose last run or undo may have left it in a state that no scan has seen."""
    target = judge(history, current, policy, container=container)
    if (undo := history.undo_log(target.target)) and runs.state_of(history, undo).diverged:
        return replace(target, cannot_judge="an undo broke off half way; repeat `harness undo`")
    for log in runs.latest_logs(history, target.target):
        run = runs.fold_log(log)
        is_scanned_since = target.time is not None and target.time > log[-1].time
        if (run.finished and run.after) or (is_scanned_since and (run.finished or not run.diverged)):
            continue
        if run.finished:
            return replace(target, cannot_judge="its last run ended with no closing scan; run `harness scan`")
        return replace(target, cannot_judge="its last run has not finished; `harness run` resumes it")
    return target


def _named(
    history: History, rules: Sequence[RuleReport], states: Mapping[str, RuleState], named: Sequence[str]
) -> Sequence[RuleReport]:
    if not named:
        return rules
    aliases = {}
    for rule in rules:
        aliases[rule.rule] = rule.references + history.rules.lookup(rule.rule).keys
        if (state := states.get(rule.rule)) and state.scanned:
            aliases[rule.rule] += state.scanned.aliases
    wanted: set[str] = set()
    for name in named:
        wanted.update(names.select(name, aliases, "the scan"))
    return [rule for rule in rules if rule.rule in wanted]


def _time_of_named(
    rules: Sequence[RuleReport], states: Mapping[str, RuleState], named: Sequence[str]
) -> str | None:
    """Scans of single rules will do for just those rules. A pattern or a reference may fit others too."""
    own_names = {key for rule in rules for key in names.keys_of(rule.rule)}
    scans = [states[rule.rule].scan for rule in rules if rule.rule in states]
    if not named or None in scans or not own_names.issuperset(map(names.key_of, named)):
        return None
    return min(scan.time for scan in scans if scan)


def _missed_without_kernel(history: History, scan: ScanSummary) -> int:
    if scan.container:
        return 0
    if scan.without_kernel is None and scan.digest and Result.NOT_APPLICABLE in scan.counts:
        return len(rules_without_kernel(read_file(history, scan)))
    return scan.without_kernel or 0


def _why_no_pass(rules: Sequence[RuleReport], policy: GatePolicy) -> str | None:
    if not any(_fails(rule) or _passes(rule) for rule in rules):
        # oscap itself exits 0 for content of another system, with every rule notapplicable.
        return "no rule passes or fails; check that the content and the profile are for this system"
    if rank(policy.severity) > rank("unknown") and not any(rule.severity in LEVELS for rule in rules):
        return "no rule has a severity on record; leave out --severity, or give an ARF with --results"
    return None


def _gated(rule: RuleReport, state: RuleState | None, scan_time: str, policy: GatePolicy) -> GatedRule:
    left_out_since = None
    if state and _fails(rule) and state.time < scan_time:
        left_out_since = state.time
    return GatedRule(
        rule=rule.rule,
        title=rule.title,
        severity=rule.severity,
        references=rule.references,
        result=rule.after,
        not_in_force=rule.not_in_force,
        left_out_since=left_out_since,
        after_boot=rule.after_boot,
        status=_status(rule, policy),
        explanation=rule.explanation,
        doubts=rule.doubts,
        waiver=rule.waiver,
    )


def _status(rule: RuleReport, policy: GatePolicy) -> GateStatus:
    is_doubted = bool(rule.doubts) or rule.after is None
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
    return (rule.after is not None and rule.after.is_open) or rule.after_boot is AfterBoot.WRONG_ON_DISK


def _passes(rule: RuleReport) -> bool:
    return rule.after is not None and rule.after.passing
