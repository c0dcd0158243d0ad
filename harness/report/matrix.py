"""The table of rules by targets: a row for each rule that is open on any."""

from collections.abc import Sequence

from msgspec import Struct

from harness.core.names import short_name
from harness.core.text import listed
from harness.queries.rules import RuleReport
from harness.queries.target_report import TargetReport
from harness.report.labels import cited, worst_first
from harness.report.tables import Cell, Table

MARKS = {
    "d": "drifted",
    "f": "fails",
    "e": "error or unknown",
    "c": "pass to check",
    "w": "waived",
    "p": "passes",
    "n": "not checked",
}
"""What a cell can say. A letter each, since a fleet's page has tens of thousands."""
_OPEN = "dfe"


class MatrixRow(Struct, frozen=True):
    rule: str
    title: str
    severity: str
    references: tuple[str, ...]
    marks: list[str]
    """One for each target."""

    @property
    def open_on(self) -> int:
        return sum(map(self.marks.count, _OPEN))


def rows_of(reports: Sequence[TargetReport]) -> list[MatrixRow]:
    """The worst first, and among them the most widespread."""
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
    telling = [row for row in rows.values() if not set(row.marks) <= {"p", "n"}]
    return worst_first(sorted(telling, key=lambda row: -row.open_on))


def as_table(reports: Sequence[TargetReport]) -> Table:
    """A terminal has no room for a column each, so the targets are listed."""
    rows: list[tuple[Cell, ...]] = []
    for row in rows_of(reports):
        targets = [report.target for report, mark in zip(reports, row.marks, strict=True) if mark in _OPEN]
        if targets:
            rows.append(
                (short_name(row.rule), row.severity, cited(row) or None, len(targets), listed(targets))
            )
    return Table(("Open rule", "Severity", "References", "Targets", "Open on"), rows)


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
