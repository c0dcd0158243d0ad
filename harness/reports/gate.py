"""`harness gate`: whether any rule fails that nobody has waived, as text and as JUnit test results."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from textwrap import indent

from msgspec import Struct
from msgspec.structs import replace

from harness.config import DEFAULT_TARGET, Config
from harness.config.types import parse_age
from harness.core import names
from harness.core.annotations import Attestation, AttestedStatus, deciding_attestation
from harness.core.evidence import AfterBoot, Notice, Result
from harness.core.names import SEVERITIES, severity_rank, short_name
from harness.core.scans import Tailoring, without_kernel_message
from harness.core.text import join_items, one_line, pluralize
from harness.reports import build, lookup, waivers
from harness.reports.build import CurrentReport
from harness.reports.rules import RuleReport
from harness.reports.scans import tailoring_sentence
from harness.reports.site import attestation_sentence, predates_site
from harness.reports.state import RuleState
from harness.reports.text import FleetRule, RuleDetail, day, group_by_rule, to_minute, worst_first
from harness.reports.waivers import ListedWaiver, Waivers
from harness.scap.junit import JunitCase, JunitOutcome, as_junit
from harness.store import legacy
from harness.store.history import History

_MOST_DETAILS = 2
"""How many different explanations of one rule are printed."""


class GatePolicy(Struct, frozen=True, kw_only=True):
    now: str
    max_age: str
    severity: str = SEVERITIES[0]
    strict: bool = False
    """Whether a doubt counts as a failure."""
    rules: Sequence[str] = ()
    """The names, references or patterns of the rules to judge. Empty means every rule."""


class GateStatus(StrEnum):
    FAILED = "failed"
    WAIVED = "waived"
    DOUBTED = "doubted"
    """Its pass may not be real."""
    BELOW = "below_severity"
    """It would have failed the gate at a lower severity."""
    PASSED = "passed"
    ATTESTED = "attested"
    """A person has checked it, and found that it is met or does not apply."""
    NOT_CHECKED = "not_checked"


class GatedRule(Struct, frozen=True, kw_only=True):
    """A rule and its status. The fields are its keys in `harness gate --json`."""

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
    attestation: Attestation | None = None

    @property
    def waits_for_boot(self) -> bool:
        return self.status is GateStatus.NOT_CHECKED and self.after_boot is not None


class GatedTarget(Struct, frozen=True, kw_only=True):
    """A target's verdict. The fields are its keys in `harness gate --json`."""

    target: str
    time: str | None = None
    """The time of the latest scan of a whole profile."""
    profile: str | None = None
    tailoring: Tailoring | None = None
    cannot_judge: str | None = None
    """Why the target cannot pass even if no rule fails, such as a scan that is too old."""
    after_boot: int = 0
    """How many rules of a root folder wait for a boot."""
    rules: tuple[GatedRule, ...] = ()

    def rules_with(self, status: GateStatus) -> list[GatedRule]:
        """Return the rules that have this status, the most severe first."""
        return worst_first(rule for rule in self.rules if rule.status is status)


_STATUS_TEXT = {
    GateStatus.FAILED: "failed",
    GateStatus.WAIVED: "waived",
    GateStatus.BELOW: "failed below the severity",
    GateStatus.DOUBTED: "doubted",
    GateStatus.PASSED: "passed",
    GateStatus.ATTESTED: "attested",
    GateStatus.NOT_CHECKED: "not applicable or not checked",
}


def judge(history: History, current: CurrentReport, config: Config, policy: GatePolicy) -> GatedTarget:
    """Give each rule of a target its status, or say why the target cannot be judged."""
    report, whole_scan = current.report, current.state.whole_scan
    states = {state.rule: state for state in current.state.rules}
    rules = _select_rules(history, report.rules, states, policy.rules)
    time = whole_scan.time if whole_scan else _oldest_scan_time(rules, states, policy.rules)
    target = GatedTarget(target=report.target, time=time, profile=report.profile, tailoring=report.tailoring)

    if time is None:
        why = "it has had no scan of a whole profile, only of single rules; run `harness scan`, or import one"
        return replace(target, cannot_judge=why)
    if datetime.fromisoformat(policy.now) - datetime.fromisoformat(time) > parse_age(policy.max_age):
        why = (
            f"its scan is from {day(time)}, and older than {policy.max_age}; scan it again, or give --max-age"
        )
        return replace(target, cannot_judge=why)
    if predates_site(whole_scan, config):
        why = "values or answers in site.toml have changed since its scan; run or scan it again"
        return replace(target, cannot_judge=why)
    needs_kernel = not config.is_container(report.target)
    if needs_kernel and whole_scan and not whole_scan.container:
        missed = legacy.count_without_kernel(history.scans, whole_scan)
        if missed:
            return replace(target, cannot_judge=without_kernel_message("it", missed))

    gated = tuple(_judge_rule(rule, states.get(rule.rule), time, policy) for rule in rules)
    after_boot = sum(rule.waits_for_boot for rule in gated)
    return replace(
        target, cannot_judge=_why_pass_means_nothing(rules, policy), after_boot=after_boot, rules=gated
    )


def judge_history(
    history: History, config: Config, named: Sequence[str], policy: GatePolicy
) -> list[GatedTarget]:
    """Judge the named targets as they stand now, or else every target of the history and the config."""
    known = lookup.known_targets(history)
    if not known:
        raise lookup.target_not_found(None, known)
    configured = [
        each.name or DEFAULT_TARGET for each in config.targets if each.name or each.host or each.root
    ]
    waivers = Waivers(history, config, policy.now)
    targets = []
    for name in named or sorted({*known, *configured}):
        if name in known:
            target = judge(history, build.current(history, name, waivers), config, policy)
            why = _why_state_is_unknown(history, target) or target.cannot_judge
            targets.append(replace(target, cannot_judge=why))
        elif name in configured:
            why = "it is in the config, and has never been scanned; run `harness scan`"
            targets.append(GatedTarget(target=name, cannot_judge=why))
        else:
            raise lookup.target_not_found(name, known)
    return targets


def severity_warnings(targets: Sequence[GatedTarget], severity: str) -> Iterator[Notice]:
    """Warn where `--severity` may hide failures."""
    for target in targets:
        checked = [rule for rule in target.rules if rule.status is not GateStatus.NOT_CHECKED]
        if checked and all(severity_rank(rule.severity) < severity_rank(severity) for rule in checked):
            yield Notice("none_at_severity", f"no rule checked on {target.target} is of severity {severity}")
        if unrated := [
            rule for rule in target.rules_with(GateStatus.BELOW) if rule.severity not in SEVERITIES
        ]:
            failing = pluralize(len(unrated), "failing rule")
            message = f"the severity of {failing} on {target.target} is unknown, and counts as medium"
            yield Notice("severity_unknown", message)


def as_text(targets: Sequence[GatedTarget]) -> str:
    """Return a line for each target, and then each rule that fails or is waived, once for all targets."""
    blocks = ["\n".join(line for target in targets for line in _overview(target))]
    for status in (GateStatus.FAILED, GateStatus.WAIVED):
        found = []
        for target in targets:
            for rule in target.rules_with(status):
                found.append((target.target, rule, RuleDetail(rule.result, _notes(rule), rule.explanation)))
        blocks += [_rule_block(status, rule, name_targets=len(targets) > 1) for rule in group_by_rule(found)]
    doubted = [short_name(rule.rule) for target in targets for rule in target.rules_with(GateStatus.DOUBTED)]
    if doubted:
        blocks.append(
            one_line(f"Doubted, which counts only with --strict: {join_items(list(dict.fromkeys(doubted)))}")
        )
    attestations = [rule.attestation for target in targets for rule in target.rules if rule.attestation]
    if expired := list(dict.fromkeys(each.requirement for each in attestations if each.expired)):
        blocks.append(one_line(f"Attestations that have expired, and no longer count: {join_items(expired)}"))
    return "\n\n".join([*blocks, _verdict(targets)])


def as_junit_xml(targets: Sequence[GatedTarget]) -> bytes:
    """Return a suite for each target and a case for each rule. Only what fails the gate is red."""
    suites = {}
    for target in targets:
        cases = [_junit_case(rule) for rule in target.rules]
        if target.cannot_judge:
            cases.append(JunitCase("scan", "error", target.cannot_judge))
        if target.tailoring:
            cases.append(JunitCase("tailoring", "skipped", tailoring_sentence(target.tailoring)))
        suites[target.target] = cases
    return as_junit(suites)


def _select_rules(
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


def _oldest_scan_time(
    rules: Sequence[RuleReport], states: Mapping[str, RuleState], named: Sequence[str]
) -> str | None:
    """Return the time of the oldest scan among the named rules, or None if those scans are not enough.

    Scans of single rules do for just those rules. A pattern or a reference may fit other rules too.
    """
    own_names = {key for rule in rules for key in names.keys_of(rule.rule)}
    scans = [states[rule.rule].scan for rule in rules if rule.rule in states]
    if not named or None in scans or not own_names.issuperset(map(names.key_of, named)):
        return None
    return min((scan.time for scan in scans if scan), default=None)


def _judge_rule(rule: RuleReport, state: RuleState | None, scan_time: str, policy: GatePolicy) -> GatedRule:
    left_out_since = None
    if state and rule.fails_scan and state.time < scan_time:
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
        attestation=deciding_attestation(rule.attestations),
    )


def _status(rule: RuleReport, policy: GatePolicy) -> GateStatus:
    is_doubted = bool(rule.doubts) or rule.after is None
    if rule.is_finding or (is_doubted and policy.strict):
        if rule.is_waived:
            return GateStatus.WAIVED
        if severity_rank(rule.severity) < severity_rank(policy.severity):
            return GateStatus.BELOW
        return GateStatus.FAILED
    if is_doubted:
        return GateStatus.DOUBTED
    if _passes(rule):
        return GateStatus.PASSED
    if rule.attested:
        return GateStatus.ATTESTED
    return GateStatus.NOT_CHECKED


def _passes(rule: RuleReport) -> bool:
    return rule.after is not None and rule.after.passing


def _why_pass_means_nothing(rules: Sequence[RuleReport], policy: GatePolicy) -> str | None:
    if not any(rule.fails_scan or _passes(rule) or (policy.rules and rule.attested) for rule in rules):
        # oscap itself exits 0 for content of another system, with every rule notapplicable.
        return "no rule passes or fails; check that the content and the profile are for this system"
    if severity_rank(policy.severity) > severity_rank("unknown") and not any(
        rule.severity in SEVERITIES for rule in rules
    ):
        return "no rule has a severity on record; leave out --severity, or give an ARF with --results"
    return None


def _why_state_is_unknown(history: History, target: GatedTarget) -> str | None:
    """Return how the last run or undo may have left the target in a state that no scan has seen."""
    if (begun := history.unsettled(target.target)) and not (target.time and target.time > begun.time):
        return "an undo or a reboot under the guard was interrupted; repeat that command, or scan again"
    log = lookup.latest_log(history, target.target)
    if not log:
        return None
    run = lookup.fold_log(log)
    is_scanned_since = target.time is not None and target.time > log[-1].time
    if run.finished:
        if run.after or is_scanned_since:
            return None
        return "its last run ended with no closing scan; run `harness scan`"
    if is_scanned_since and not run.diverged:
        return None
    return "its last run has not finished; `harness run` resumes it"


def _overview(target: GatedTarget) -> Iterator[str]:
    if target.cannot_judge and not target.rules:
        yield one_line(f"{target.target}: not judged")
        return
    counts = {words: len(target.rules_with(status)) for status, words in _STATUS_TEXT.items()}
    counts[_STATUS_TEXT[GateStatus.NOT_CHECKED]] -= target.after_boot
    counts["waiting for a boot"] = target.after_boot
    tally = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
    yield one_line(f"{target.target}, as of {to_minute(target.time or '')}: {tally or 'no rules'}")
    if target.tailoring:
        yield indent(one_line(tailoring_sentence(target.tailoring)), "  ")


def _notes(rule: GatedRule) -> tuple[str, ...]:
    notes = []
    if rule.waiver:
        notes.append(waivers.sentence(rule.waiver))
    if rule.attestation:
        counts = rule.status is GateStatus.ATTESTED or rule.attestation.status is AttestedStatus.OPEN
        notes.append(attestation_sentence(rule.attestation, counts=counts))
    if rule.left_out_since:
        notes.append(
            f"It failed on {day(rule.left_out_since)}, and later scans have left it out. "
            "Scan it again, or waive it."
        )
    notes += [f"Doubted: {one_line(doubt)}" for doubt in rule.doubts]
    if rule.after_boot and not rule.not_in_force:
        notes.append(f"In a root folder, {rule.after_boot.in_words}.")
    return tuple(notes)


def _rule_block(status: GateStatus, rule: FleetRule, *, name_targets: bool) -> str:
    lines = [one_line(f"{status.upper()} {_name(rule)}: {_summary(rule)}")]
    details = sorted(rule.details.items(), key=lambda item: -len(item[1]))
    for detail, targets in details[:_MOST_DETAILS]:
        body = _details(status, detail.notes, detail.explanation)
        if name_targets:
            body = f"{one_line(f'On {join_items(targets)}:')}\n{indent(body, '  ')}".rstrip()
        if body:
            lines.append(indent(body, "  "))
    if others := [target for _, targets in details[_MOST_DETAILS:] for target in targets]:
        lines.append(indent(one_line(f"Also on {join_items(others)}; give --target for the details."), "  "))
    return "\n".join(lines)


def _name(rule: GatedRule | FleetRule) -> str:
    if rule.references:
        return f"{short_name(rule.rule)} ({', '.join(rule.references)})"
    return short_name(rule.rule)


def _summary(rule: GatedRule | FleetRule) -> str:
    result = rule.result or "not scanned as the host was left"
    return f"{result}, severity {rule.severity}. {rule.title}".rstrip()


def _details(status: GateStatus, notes: Sequence[str], explanation: str | None) -> str:
    if explanation and status is not GateStatus.WAIVED:
        return "\n".join([*notes, explanation])
    return "\n".join(notes)


def _verdict(targets: Sequence[GatedTarget]) -> str:
    failing = [target for target in targets if target.rules_with(GateStatus.FAILED)]
    if failing:
        rules = {rule.rule for target in failing for rule in target.rules_with(GateStatus.FAILED)}
        where = f", on {pluralize(len(failing), 'target')}" if len(targets) > 1 else ""
        return f"The gate fails: {pluralize(len(rules), 'rule')} to fix or waive{where}."
    if waiting := {rule.rule for target in targets for rule in target.rules if rule.waits_for_boot}:
        return f"The gate passes, with {pluralize(len(waiting), 'rule')} still to check after a boot."
    return "The gate passes."


def _junit_case(rule: GatedRule) -> JunitCase:
    message = f"{_STATUS_TEXT[rule.status]}: {_summary(rule)}"
    return JunitCase(
        _name(rule), _junit_outcome(rule), message, _details(rule.status, _notes(rule), rule.explanation)
    )


def _junit_outcome(rule: GatedRule) -> JunitOutcome | None:
    if rule.status is GateStatus.PASSED:
        return None
    if rule.status is not GateStatus.FAILED:
        return "skipped"
    if rule.result in (Result.ERROR, Result.UNKNOWN):
        return "error"
    return "failure"
