"""Several targets at a glance, at the top of the terminal report and of the page."""

from collections.abc import Sequence

from harness.queries.gaps import in_reports
from harness.queries.target_report import TargetReport
from harness.report import gaps
from harness.report.compliance import Compliance
from harness.report.sections import counted_as, listed_under
from harness.report.tables import Cell, Table

# Counted as the run's summary counts them, so a rule may be in two: escalated and in a gap, for one.
_COUNTED = ("Fixed", "Cured", "Gap", "Escalated", "Lost", "Doubted", "Open")


def overview(reports: Sequence[TargetReport]) -> list[Table]:
    """How each target stands, and then the gaps rolled up across them. One target needs neither."""
    if len(reports) < 2:
        return []
    columns = ("Target", "Run", "Before", "After", *_COUNTED, "Waivers")
    tables = [Table(columns, [_row(report) for report in reports])]
    if open_gaps := in_reports(reports):
        tables.append(gaps.rolled_up(open_gaps))
    return tables


def _row(report: TargetReport) -> list[Cell]:
    row: list[Cell] = [
        report.target,
        report.progress.replace("_", " "),
        Compliance.of(report.before).percent,
        Compliance.of(report.after).percent,
    ]
    for column in _COUNTED:
        row.append(len(counted_as(column.lower(), report.rules)))
    # Those in force today, which need not be those that the run obeyed.
    row.append(len(listed_under("waived", report.rules)))
    return row
