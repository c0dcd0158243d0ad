"""`report controls`: a target's status by NIST SP 800-53 control or CIS number."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from harness.core.annotations import AttestedStatus
from harness.core.evidence import Notice, Result
from harness.core.names import short_name
from harness.core.text import join_items, one_line, pluralize
from harness.reports import build
from harness.reports.references import References, controls_of
from harness.reports.rules import RuleReport
from harness.reports.scans import profile_name, tailoring_sentence
from harness.reports.target import TargetReport
from harness.reports.text import Cell, Table, to_minute
from harness.scap.citations import CciList, Citations, Framework, control_order
from harness.store.history import History

_MOST_RULES_NAMED = 3


class ControlStatus(StrEnum):
    """The status of a rule or a control, from worst to best. A control has the worst of its rules'."""

    NOT_MET = "not_met"
    """It counts as failing, and is not waived."""
    WAIVED = "waived"
    NOT_CHECKED = "not_checked"
    """It was left out or not checked, waits for a boot, or has a result that is doubted."""
    MET = "met"
    NOT_APPLICABLE = "not_applicable"

    @property
    def is_settled(self) -> bool:
        return self in (ControlStatus.MET, ControlStatus.NOT_APPLICABLE)

    @property
    def in_words(self) -> str:
        return self.replace("_", " ")

    @property
    def of_rules(self) -> str:
        """The word for rules that have this status."""
        words = {"not_met": "failing", "not_checked": "unchecked or doubted", "met": "passing"}
        return words.get(self, self.in_words)


_ATTESTED = {
    AttestedStatus.OPEN: ControlStatus.NOT_MET,
    AttestedStatus.NOT_A_FINDING: ControlStatus.MET,
    AttestedStatus.NOT_APPLICABLE: ControlStatus.NOT_APPLICABLE,
}


class Control(Struct, frozen=True):
    """One control on one target. The fields are its keys in JSON."""

    control: str
    status: ControlStatus
    rules: Mapping[ControlStatus, list[str]]
    """The ids of the profile's rules that cite it, by their status, the worst first."""
    outside_profile: int
    """How many other rules of the content cite it. They do not count."""

    @property
    def obstacles(self) -> dict[ControlStatus, list[str]]:
        return {status: rules for status, rules in self.rules.items() if not status.is_settled}

    @property
    def tally(self) -> str:
        return _tally(self.rules)


class TargetControls(Struct, frozen=True, kw_only=True):
    """One target by the controls of one framework. The fields are its keys in JSON."""

    target: str
    framework: Framework
    time: str
    profile: str | None
    scope: str
    """What the statuses cover, and what they leave out."""
    counts: Mapping[ControlStatus, int]
    controls: list[Control]
    uncited: Mapping[ControlStatus, list[str]]
    """The ids of the rules that cite no control of the framework, by their status."""
    warnings: tuple[Notice, ...]


def find(
    history: History,
    reports: Sequence[TargetReport],
    frameworks: Collection[Framework] = tuple(Framework),
    *,
    is_named_run: bool,
    cci_list: CciList | None = None,
) -> list[TargetControls]:
    """Return each target's controls in each of these frameworks."""
    references = References(history, cci_list)
    found = []
    for report in reports:
        if is_named_run:
            report = build.with_later_failures(history, report)
        citations, warnings = references.of(report)
        statuses = dict.fromkeys(report.left_out, ControlStatus.NOT_CHECKED)
        statuses |= {rule.rule: _status_of(rule) for rule in report.rules}
        if all(scan.is_partial for scan in history.scans.summaries(report.target)):
            # The profile's other rules are not known, so any rule of the content may be one.
            statuses = dict.fromkeys(citations, ControlStatus.NOT_CHECKED) | statuses
        only_attested = {rule.rule for rule in report.rules if rule.only_attested}
        scanned = {rule: status for rule, status in statuses.items() if rule not in only_attested}
        for framework in frameworks:
            missing = _missing_references(report.target, framework, scanned, citations, bool(cci_list))
            found.append(_of_target(report, framework, statuses, citations, (*warnings, *missing)))
    return found


def as_text(found: Sequence[TargetControls]) -> str:
    blocks = []
    for each in found:
        totals = ", ".join(f"{count} {status.in_words}" for status, count in each.counts.items())
        heading = f"{each.target}, by {each.framework.in_words}, as of {to_minute(each.time)} UTC"
        blocks.append(one_line(f"{heading}: {totals or 'no control is known'}"))
        if each.controls:
            blocks += [_as_table(each.controls).as_text(), one_line(each.scope)]
    return "\n\n".join(blocks)


def as_csv(found: Sequence[TargetControls]) -> str:
    rows: list[list[Cell]] = []
    for each in found:
        for control in each.controls:
            rules = ["\n".join(map(short_name, control.rules.get(status, ()))) for status in ControlStatus]
            # A spreadsheet would make the number 1.1 of a bare 1.10, and a date of 1.1.10.
            name = f"CIS {control.control}" if each.framework is Framework.CIS else control.control
            rows.append([each.target, name, control.status.in_words, *rules, control.outside_profile])
    of_rules = [status.of_rules.capitalize() for status in ControlStatus]
    return Table(("Target", "Control", "Status", *of_rules, "Outside the profile"), rows).as_csv()


def _status_of(rule: RuleReport) -> ControlStatus:
    if rule.is_waived:
        return ControlStatus.WAIVED
    if rule.attested:
        return _ATTESTED[rule.attested]
    if rule.after and rule.after.is_open:
        return ControlStatus.NOT_MET
    if rule.after is None or rule.doubts or rule.after_boot:
        return ControlStatus.NOT_CHECKED
    if rule.after is Result.NOT_APPLICABLE:
        return ControlStatus.NOT_APPLICABLE
    return ControlStatus.MET if rule.after.passing else ControlStatus.NOT_CHECKED


def _of_target(
    report: TargetReport,
    framework: Framework,
    statuses: Mapping[str, ControlStatus],
    citations: Citations,
    warnings: tuple[Notice, ...],
) -> TargetControls:
    citing = defaultdict(list)
    for rule in citations:
        for control in controls_of(citations, rule, framework):
            citing[control].append(rule)
    controls = []
    for control in sorted(citing, key=control_order):
        counted = [rule for rule in citing[control] if rule in statuses]
        if rules := _by_status(counted, statuses):
            controls.append(Control(control, next(iter(rules)), rules, len(citing[control]) - len(counted)))

    counts = Counter(control.status for control in controls)
    uncited = _by_status([rule for rule in statuses if not controls_of(citations, rule, framework)], statuses)
    return TargetControls(
        target=report.target,
        framework=framework,
        time=report.ended,
        profile=report.profile,
        scope=_scope(report, uncited),
        counts={status: counts[status] for status in ControlStatus if status in counts},
        controls=controls,
        uncited=uncited,
        warnings=warnings,
    )


def _by_status(rules: Sequence[str], statuses: Mapping[str, ControlStatus]) -> dict[ControlStatus, list[str]]:
    grouped = {status: sorted(rule for rule in rules if statuses[rule] is status) for status in ControlStatus}
    return {status: members for status, members in grouped.items() if members}


def _scope(report: TargetReport, uncited: Mapping[ControlStatus, list[str]]) -> str:
    profile = f"the profile {profile_name(report.profile)}" if report.profile else "the scan"
    sentences = [
        f"A status covers only the rules of {profile}, and a control may ask for more than they check."
    ]
    if report.run and not report.confirmed:
        sentences.append("The run has not finished, so no closing scan confirms its fixes.")
    if report.tailoring:
        sentences.append(tailoring_sentence(report.tailoring))
    if uncited:
        sentences.append(f"Rules that cite no control: {_tally(uncited)}.")
    return " ".join(sentences)


def _missing_references(
    target: str, framework: Framework, rules: Collection[str], citations: Citations, has_cci_list: bool
) -> Iterator[Notice]:
    known = [citations[rule] for rule in rules if rule in citations]
    cites_any = any(cited.controls[framework] for cited in known)
    ccis = sorted({cci for cited in known for cci in cited.unknown_ccis})
    if unknown := [short_name(rule) for rule in rules if rule not in citations]:
        message = (
            f"no stored scan of {target} holds the references of {pluralize(len(unknown), 'rule')} "
            f"({join_items(unknown, _MOST_RULES_NAMED)}); run `harness scan`, or import an ARF"
        )
        yield Notice("references_missing", message)
    if framework is Framework.NIST and ccis and (has_cci_list or not cites_any):
        message = (
            f"the rules of {target} cite {pluralize(len(ccis), 'CCI')} with no known control "
            f"({join_items(ccis, _MOST_RULES_NAMED)}); give DISA's latest U_CCI_List.xml to --cci-list"
        )
        yield Notice("references_missing", message)
    elif not (cites_any or unknown):
        yield Notice("references_missing", f"no rule of {target} has a {framework.in_words} reference")


def _tally(by_status: Mapping[ControlStatus, list[str]]) -> str:
    return ", ".join(f"{len(rules)} {status.of_rules}" for status, rules in by_status.items())


def _as_table(controls: Sequence[Control]) -> Table:
    rows = []
    for control in controls:
        numbers = [len(control.rules.get(status, ())) or None for status in ControlStatus]
        names = [short_name(rule) for rules in control.obstacles.values() for rule in rules]
        held_up_by = join_items(names, _MOST_RULES_NAMED)
        rows.append([control.control, control.status.in_words, *numbers, held_up_by])
    return Table(("Control", "Status", "Fail", "Waived", "Unchecked", "Pass", "N/A", "Held up by"), rows)
