"""Several targets at a glance: the overview and the matrix of rules by targets, for the terminal and HTML."""

from collections.abc import Sequence

from msgspec import Struct

from harness.core.names import short_name
from harness.core.text import join_items
from harness.reports import gaps, waivers
from harness.reports.gaps import open_gaps_in
from harness.reports.rules import RuleReport, Standing
from harness.reports.scans import profile_name, with_tailoring
from harness.reports.target import Progress, RuleSection, TargetReport, counted_as, listed_under, sections_of
from harness.reports.text import (
    Cell,
    Compliance,
    FleetRule,
    RuleDetail,
    Table,
    cited,
    group_by_rule,
    to_minute,
    worst_first,
)

# Counted as the run's summary counts them, so a rule may be in two: escalated and in a gap, for one.
_COUNTED = ("Fixed", "Cured", "Gap", "Escalated", "Lost", "Doubted", "Open")


MARKS = {
    "d": "drifted",
    "f": "fails",
    "e": "error or unknown",
    "c": "pass to check",
    "w": "waived",
    "p": "passes",
    "n": "not checked",
}
"""The meaning of each cell of the matrix. One letter each, since a fleet's page has tens of thousands."""
_OPEN_MARKS = "dfe"


class MatrixRow(Struct, frozen=True):
    rule: str
    title: str
    severity: str
    references: tuple[str, ...]
    marks: list[str]
    """A key of `MARKS` for each target."""

    @property
    def open_on(self) -> int:
        return sum(map(self.marks.count, _OPEN_MARKS))


def overview(reports: Sequence[TargetReport]) -> list[Table]:
    """Return a table of the targets, and one of their gaps. A single target needs neither."""
    if len(reports) < 2:
        return []
    if all(report.progress is Progress.SCANNED for report in reports):
        tables = [_scans_table(reports)]
    else:
        columns = ("Target", "Run", "Before", "After", *_COUNTED, "Waivers", "Regressed")
        tables = [Table(columns, [_row(report) for report in reports])]
    if open_gaps := open_gaps_in(reports):
        tables.append(gaps.table_by_rule(open_gaps))
    return tables


def sections_in(report: TargetReport, reports: Sequence[TargetReport]) -> list[RuleSection]:
    """Return a target's sections. In a fleet, the open rules of scans are listed once, by `open_rules`."""
    sections = sections_of(report)
    if len(reports) < 2 or report.progress is not Progress.SCANNED:
        return sections
    return [section for section in sections if section.standing not in (Standing.OPEN, Standing.OTHER)]


def open_rules(reports: Sequence[TargetReport]) -> list[FleetRule]:
    """Return the open rules of a fleet's scans, which `sections_in` leaves out."""
    if len(reports) < 2:
        return []
    found = []
    for report in reports:
        if report.progress is not Progress.SCANNED:
            continue
        for rule in counted_as("open", report.rules):
            notes = (waivers.sentence(rule.waiver),) if rule.waiver else ()
            found.append((report.target, rule, RuleDetail(rule.after, notes, rule.explanation)))
    return group_by_rule(found)


def matrix_rows(reports: Sequence[TargetReport]) -> list[MatrixRow]:
    """Return a row for each rule that needs attention: the most severe first, then the most widespread."""
    rows: dict[tuple[object, ...], MatrixRow] = {}
    for column, report in enumerate(reports):
        drifted = {rule.rule for rule in report.drift.regressed} if report.drift else set()
        for rule in report.rules:
            # Two benchmarks may have one rule, under other numbers.
            key = (rule.rule, rule.severity, rule.references)
            if key not in rows:
                rows[key] = MatrixRow(
                    rule.rule, rule.title, rule.severity, rule.references, ["n"] * len(reports)
                )
            rows[key].marks[column] = _mark(rule, rule.rule in drifted)
    notable = [row for row in rows.values() if not set(row.marks) <= {"p", "n"}]
    return worst_first(sorted(notable, key=lambda row: -row.open_on))


def matrix_table(reports: Sequence[TargetReport]) -> Table:
    """Return the matrix for a terminal, which lists the targets since it has no room for a column each."""
    rows: list[tuple[Cell, ...]] = []
    for row in matrix_rows(reports):
        targets = [
            report.target for report, mark in zip(reports, row.marks, strict=True) if mark in _OPEN_MARKS
        ]
        if targets:
            rows.append(
                (short_name(row.rule), row.severity, cited(row) or None, len(targets), join_items(targets))
            )
    return Table(("Open rule", "Severity", "References", "Targets", "Open on"), rows)


def _scans_table(reports: Sequence[TargetReport]) -> Table:
    rows = []
    for report in reports:
        profile = report.profile and profile_name(report.profile)
        numbers = [len(counted_as("open", report.rules)), len(listed_under("waived", report.rules))]
        rows.append(
            [
                report.target,
                to_minute(report.ended),
                profile,
                _compliance_after(report),
                *numbers,
                _regressed(report),
            ]
        )
    return Table(("Target", "Scanned (UTC)", "Profile", "Compliance", "Open", "Waivers", "Regressed"), rows)


def _row(report: TargetReport) -> list[Cell]:
    row: list[Cell] = [
        report.target,
        report.progress.replace("_", " "),
        Compliance.of(report.before).percent,
        _compliance_after(report),
    ]
    for column in _COUNTED:
        row.append(len(counted_as(column.lower(), report.rules)))
    # Those in force today, which need not be those that the run obeyed.
    row.append(len(listed_under("waived", report.rules)))
    row.append(_regressed(report))
    return row


def _compliance_after(report: TargetReport) -> str | None:
    return with_tailoring(Compliance.of(report.after).percent, report.tailoring)


def _regressed(report: TargetReport) -> int | None:
    if report.drift is None or report.drift.previous is None:
        return None
    return len(report.drift.regressed)


def _mark(rule: RuleReport, has_drifted: bool) -> str:
    if rule.after is None or not (rule.after.passing or rule.after.is_open):
        return "n"
    if rule.after.passing:
        return "c" if rule.doubts else "p"
    if rule.is_waived:
        return "w"
    if has_drifted:
        return "d"
    return "f" if rule.after == "fail" else "e"
