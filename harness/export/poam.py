"""`export poam`: a plan of action and milestones, with one row for each open or waived finding."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from harness.config import Config
from harness.core.events import Outcome
from harness.core.evidence import AfterBoot, Notice, Result
from harness.core.names import SEVERITIES, is_cis_number, severity_rank, short_name
from harness.core.scans import ScannedRule, ScanSummary, passes
from harness.core.text import clip, one_line
from harness.export import assessment
from harness.export.answers import own_answer
from harness.export.checklist import Assessment, CitingRule, fill_in
from harness.readers.source import Source
from harness.reports import lookup, scans, waivers
from harness.reports.rules import RuleReport
from harness.reports.state import state_of_target
from harness.reports.target import TargetReport
from harness.reports.text import Cell, Table, cited, day
from harness.scap.checklist import Answer, Catalogue, ChecklistStatus, Stig, StigRequirement
from harness.scap.citations import Citations, Framework, read_citations
from harness.store.history import History

_LONGEST_CELL = 32_000  # Excel spills what is beyond 32,767 characters into a row of its own.
_COLUMNS = (
    "Target",
    "Rule",
    "Title",
    "Control",
    "References",
    "Severity",
    "Status",
    "First seen",
    "Planned date",
    "Approver",
    "Reason",
    "Details",
)


class PoamStatus(StrEnum):
    OPEN = "open"
    WAIVED = "waived"
    EXPIRED = "waiver_expired"


class PoamItem(Struct, frozen=True, kw_only=True):
    """One finding on one target. The fields are its keys in `harness export poam --json`."""

    target: str
    rule: str
    title: str
    controls: tuple[str, ...]
    """Its NIST SP 800-53 controls. Where the content cites none, its CCIs or else its CIS numbers."""
    references: str
    """Its CIS numbers and STIG ids."""
    severity: str
    status: PoamStatus
    first_seen: str | None = None
    """The day, in UTC, since which it has failed without a break. A finding that a person made has none."""
    planned: str | None = None
    """Its waiver's last day, or else the day that `--due` gives."""
    approver: str | None = None
    reason: str
    """Why it is waived, or why it is still open."""
    details: str = ""
    """What the scanner or the person found."""


class _Content(Struct, frozen=True):
    catalogue: Catalogue
    citations: Citations


class Poam:
    """Gathers the findings of one target after another. Each content is read once."""

    def __init__(
        self, history: History, config: Config, stigs: Sequence[Stig], due: Mapping[str, timedelta]
    ) -> None:
        self._history = history
        self._config = config
        self._stigs = stigs
        self._due = due
        self._contents: dict[object, _Content] = {}
        self.items: list[PoamItem] = []
        self.warnings: list[Notice] = []

    def add(self, report: TargetReport, file: Source | None = None) -> None:
        """Add a target's findings, the most severe first. `file` holds its scan, if that is not stored."""
        content = self._content_of(report, file)
        assessed = assessment.of_catalogue(self._history, report, content.catalogue)
        findings = [rule for rule in assessed.rules if rule.report.is_finding]
        if any(not (rule.report.only_attested or rule.report.rule in content.citations) for rule in findings):
            message = f"some controls of {report.target} are missing; import an ARF, or set scan.content"
            self.warnings.append(Notice("content_missing", message))

        if file is None and not _has_whole_scan(self._history, report.target):
            message = f"only some rules of {report.target} were scanned, so it may have other findings"
            self.warnings.append(Notice("scan_partial", message))

        requirements, answered = self._from_stig(report.target, assessed)
        first_seen = _first_seen(self._history, report, [rule.report for rule in findings])
        items = []
        for rule in findings:
            item = _item(report.target, rule, content.citations, requirements.get(rule.report.rule))
            items.append(self._with_dates(item, first_seen.get(rule.report.rule)))
        self.items += sorted([*items, *answered], key=lambda item: -severity_rank(item.severity))

    def _content_of(self, report: TargetReport, file: Source | None) -> _Content:
        key = (report.benchmark, report.benchmark_version)
        known = self._contents.get(key)
        rules = {rule.rule for rule in report.rules if not rule.only_attested}
        if known and rules <= known.citations.keys():
            return known
        source, catalogue = assessment.find_catalogue(self._history, self._config, report, file)
        self._contents[key] = _Content(catalogue, read_citations(source, {}) if source else {})
        gc.collect()  # A cycle in lxml holds on to a scan that has served.
        return self._contents[key]

    def _from_stig(
        self, target: str, assessed: Assessment
    ) -> tuple[dict[str, StigRequirement], list[PoamItem]]:
        """Return each rule's requirement, and the findings that only a person's checklist has."""
        if not self._stigs:
            return {}, []
        filled = fill_in(assessed, self._stigs)
        self.warnings += filled.answer_warnings
        requirements: dict[str, StigRequirement] = {}
        answered = []
        for entry, rules in zip(filled.checklist.entries, filled.rules, strict=True):
            requirements |= dict.fromkeys((rule.rule for rule in rules), entry.requirement)
            if entry.answer.status is ChecklistStatus.OPEN and not any(rule.is_finding for rule in rules):
                answered.append(_answered_item(target, entry.requirement, own_answer(entry.answer).answer))
        return requirements, answered

    def _with_dates(self, item: PoamItem, first_seen: str | None) -> PoamItem:
        item = replace(item, first_seen=first_seen and day(first_seen))
        allowed = self._due.get(SEVERITIES[severity_rank(item.severity)])
        if item.status is not PoamStatus.OPEN or not (item.first_seen and allowed):
            return item
        first_day = date.fromisoformat(item.first_seen)
        return replace(item, planned=(first_day + min(allowed, date.max - first_day)).isoformat())


def as_csv(items: Sequence[PoamItem]) -> bytes:
    """Return the rows, with the byte order mark without which Excel does not take the file for UTF-8."""
    return f"{Table(_COLUMNS, [_row(item) for item in items]).as_csv()}\n".encode("utf-8-sig")


def _row(item: PoamItem) -> list[Cell]:
    cells = [
        item.target,
        short_name(item.rule),
        item.title,
        ", ".join(item.controls),
        item.references,
        item.severity,
        item.status.replace("_", " "),
        item.first_seen,
        item.planned,
        item.approver,
        item.reason,
        item.details,
    ]
    return [clip(one_line(cell or ""), _LONGEST_CELL) for cell in cells]


def _item(
    target: str, rule: CitingRule, citations: Citations, requirement: StigRequirement | None
) -> PoamItem:
    report, waiver = rule.report, rule.report.waiver
    title, severity, ccis = report.title, report.severity, rule.details.ccis
    if severity not in SEVERITIES:
        severity = rule.details.severity
    if requirement:
        title, ccis = title or requirement.title, ccis or requirement.ccis
        severity = requirement.severity if report.only_attested else severity
    nist = citations[report.rule].controls[Framework.NIST] if report.rule in citations else ()
    cis = tuple(name for name in (*report.references, report.rule) if is_cis_number(name))
    item = PoamItem(
        target=target,
        rule=report.rule,
        title=title,
        controls=nist or ccis or cis,
        references=cited(report),
        severity=severity,
        status=PoamStatus.OPEN,
        reason=" ".join(_why_open(report)),
        details=" ".join(filter(None, [report.explanation, report.attestation_note])),
    )
    if waiver is None:
        return item
    item = replace(item, planned=waiver.until and day(waiver.until))
    if waiver.in_force:
        return replace(item, status=PoamStatus.WAIVED, approver=waiver.approved_by, reason=waiver.reason)
    # Nobody approves of it any longer, and its date stays to show that it is overdue.
    return replace(item, status=PoamStatus.EXPIRED, reason=f"{item.reason} {waivers.sentence(waiver)}")


def _answered_item(target: str, requirement: StigRequirement, answer: Answer) -> PoamItem:
    return PoamItem(
        target=target,
        rule=requirement.number,
        title=requirement.title,
        controls=requirement.ccis,
        references=requirement.stig_id,
        severity=answer.severity or requirement.severity,
        status=PoamStatus.OPEN,
        reason=answer.comments or "A person marked it Open in the checklist.",
        details=answer.details,
    )


def _why_open(rule: RuleReport) -> Iterator[str]:
    if rule.not_in_force:
        yield "The setting is written, but is not in force."
    elif rule.after in (Result.ERROR, Result.UNKNOWN):
        yield "The scanner could not tell whether it is met."
    elif rule.fails_scan:
        first_line, _, _ = (rule.explanation or "").partition("\n")
        yield first_line or "The host does not meet it."
    else:
        yield "A person has checked it, and found that it is not met."

    if rule.needs_person:
        yield f"It waits for a decision: {rule.needs_person}"
    elif rule.gap:
        yield "The scanner has rejected several different fixes."
    elif rule.fails_scan and rule.outcome not in (None, Outcome.WAIVED) and rule.reason:
        yield f"It is not fixed: {rule.reason.rstrip('.')}."


def _has_whole_scan(history: History, target: str) -> bool:
    return bool(history.runs.ids(target)) or not all(
        scan.is_partial for scan in history.scans.summaries(target)
    )


def _first_seen(history: History, report: TargetReport, findings: Sequence[RuleReport]) -> dict[str, str]:
    """Return the time since which each rule has failed. A scan that did not check it is no break."""
    failing = {rule.rule: rule for rule in findings if rule.fails_scan}
    since: dict[str, str] = {}
    pending = dict(failing)
    latest = max(report.ended, report.scan.time) if report.scan else report.ended
    for summary in reversed(scans.summaries_of(history, report.target)):
        if not pending:
            break
        if summary.time > latest:
            continue
        for id_, scanned in scans.load(history, summary).rules.items():
            rule = pending.get(id_) or pending.get(history.rules.lookup(id_).id)
            if rule is None:
                continue
            if scanned.result_in_force.is_open or scanned.after_boot is AfterBoot.WRONG_ON_DISK:
                since[rule.rule] = summary.time
            elif _was_met(scanned, summary, rule):
                del pending[rule.rule]

    if since.keys() != failing.keys():  # An attempt, an undo, or a file that is not stored showed it.
        attempts = lookup.attempts_by_rule(history, report.target)
        for state in state_of_target(history, report.target, attempts).rules:
            if state.rule in failing and state.is_open and state.changed_by:
                since.setdefault(state.rule, state.time)
    return {rule: since.get(rule, report.ended) for rule in failing}


def _was_met(scanned: ScannedRule, summary: ScanSummary, now: RuleReport) -> bool:
    if now.not_in_force and not summary.probed:  # An import cannot show that a setting is in force.
        return False
    return passes(scanned) or scanned.result is Result.NOT_APPLICABLE
