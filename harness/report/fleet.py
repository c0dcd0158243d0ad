"""Several targets at a glance, at the top of the terminal report and of the page."""

from collections.abc import Sequence

from harness.queries.gaps import in_reports
from harness.queries.rules import Standing
from harness.queries.target_report import Progress, TargetReport
from harness.report import gaps, waivers
from harness.report.across import Account, SharedRule, by_rule
from harness.report.compliance import Compliance
from harness.report.figures import to_minute
from harness.report.scans import profile_name, with_tailoring
from harness.report.sections import RuleSection, counted_as, listed_under, sections_of
from harness.report.tables import Cell, Table

# Counted as the run's summary counts them, so a rule may be in two: escalated and in a gap, for one.
_COUNTED = ("Fixed", "Cured", "Gap", "Escalated", "Lost", "Doubted", "Open")


def overview(reports: Sequence[TargetReport]) -> list[Table]:
    """How each target stands, and then the gaps rolled up across them. One target needs neither."""
    if len(reports) < 2:
        return []
    if all(report.progress is Progress.SCANNED for report in reports):
        tables = [_of_scans(reports)]
    else:
        columns = ("Target", "Run", "Before", "After", *_COUNTED, "Waivers", "Regressed")
        tables = [Table(columns, [_row(report) for report in reports])]
    if open_gaps := in_reports(reports):
        tables.append(gaps.rolled_up(open_gaps))
    return tables


def _of_scans(reports: Sequence[TargetReport]) -> Table:
    rows = []
    for report in reports:
        profile = report.profile and profile_name(report.profile)
        numbers = [len(counted_as("open", report.rules)), len(listed_under("waived", report.rules))]
        rows.append(
            [report.target, to_minute(report.ended), profile, _after(report), *numbers, _regressed(report)]
        )
    return Table(("Target", "Scanned (UTC)", "Profile", "Compliance", "Open", "Waivers", "Regressed"), rows)


def _row(report: TargetReport) -> list[Cell]:
    row: list[Cell] = [
        report.target,
        report.progress.replace("_", " "),
        Compliance.of(report.before).percent,
        _after(report),
    ]
    for column in _COUNTED:
        row.append(len(counted_as(column.lower(), report.rules)))
    # Those in force today, which need not be those that the run obeyed.
    row.append(len(listed_under("waived", report.rules)))
    row.append(_regressed(report))
    return row


def _after(report: TargetReport) -> str | None:
    return with_tailoring(Compliance.of(report.after).percent, report.tailoring)


def _regressed(report: TargetReport) -> int | None:
    if report.drift is None or report.drift.previous is None:
        return None
    return len(report.drift.regressed)


def sections_in(report: TargetReport, reports: Sequence[TargetReport]) -> list[RuleSection]:
    """A target's own sections. Hundreds of scans have the same rules open, which a fleet lists only once."""
    sections = sections_of(report)
    if len(reports) < 2 or report.progress is not Progress.SCANNED:
        return sections
    return [section for section in sections if section.standing not in (Standing.OPEN, Standing.OTHER)]


def open_rules(reports: Sequence[TargetReport]) -> list[SharedRule]:
    """Those that `sections_in` leaves to the fleet."""
    if len(reports) < 2:
        return []
    found = []
    for report in reports:
        if report.progress is not Progress.SCANNED:
            continue
        for rule in counted_as("open", report.rules):
            notes = (waivers.sentence(rule.waiver),) if rule.waiver else ()
            found.append((report.target, rule, Account(rule.after, notes, rule.explanation)))
    return by_rule(found)
