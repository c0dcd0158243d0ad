"""Whole scans and their tailorings, in words."""

from collections.abc import Sequence

from harness.core.scans import ScanSummary, Tailoring
from harness.core.text import counted
from harness.report.compliance import Compliance
from harness.report.figures import to_minute
from harness.report.tables import Cell, Table


def as_table(summaries: Sequence[ScanSummary]) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for scan in summaries:
        compliance = Compliance.of(scan.counts)
        percent = with_tailoring(compliance.percent, scan.tailoring)
        profile = scan.profile and profile_name(scan.profile)
        rows.append((scan.target, to_minute(scan.time), profile, percent, compliance.failing, scan.file))
    return Table(("Target", "Scanned (UTC)", "Profile", "Compliance", "Failing", "File"), rows)


def profile_name(profile: str) -> str:
    return profile.rpartition("_profile_")[2]


def with_tailoring(percent: str | None, tailoring: Tailoring | None) -> str | None:
    """A figure for compliance never stands without a word of what was left out."""
    if percent is None or tailoring is None:
        return percent
    return f"{percent} ({tailoring_label(tailoring)})"


def tailoring_label(tailoring: Tailoring) -> str:
    left_out = f"{counted(len(tailoring.deselected), 'rule')} left out"
    if tailoring.id is None and tailoring.extends:  # It may as well be a scan with --rule.
        return left_out
    if tailoring.deselected:
        return f"tailored, {left_out}"
    return "tailored"
