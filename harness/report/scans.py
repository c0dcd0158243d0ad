"""Whole scans and their tailorings, in words."""

from collections.abc import Sequence

from harness.core.names import short_name
from harness.core.scans import ScanSummary, Tailoring
from harness.core.text import counted, listed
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


def tailoring_sentence(tailoring: Tailoring) -> str:
    base = "the benchmark"
    if tailoring.extends:
        base = f"the profile {profile_name(tailoring.extends)}"
    left_out = counted(len(tailoring.deselected), "rule")
    if tailoring.id is None and tailoring.extends:
        return f"The scan left out {left_out} of {base}, by a tailoring or by --rule."
    if tailoring.id is None:
        return f"A tailoring, which the results do not hold, leaves out {left_out} of {base}."
    return f"A tailoring of {base} {tailoring_changes(tailoring)}."


def tailoring_changes(tailoring: Tailoring) -> str:
    changes = []
    if tailoring.deselected:
        changes.append(f"leaves out {counted(len(tailoring.deselected), 'rule')}")
    if tailoring.added:
        changes.append(f"adds {counted(len(tailoring.added), 'rule')}")
    if tailoring.refined:
        changes.append(f"refines {counted(len(tailoring.refined), 'rule')}")
    if tailoring.values:
        changes.append(f"sets {counted(len(tailoring.values), 'value')}")
    return listed(changes, last="and") or "changes nothing"


def tailoring_details(tailoring: Tailoring) -> dict[str, list[str]]:
    """The names behind the numbers of its sentence, by heading."""
    details = {
        "Left out": [short_name(rule) for rule in tailoring.deselected],
        "Added": [short_name(rule) for rule in tailoring.added],
        "Refined": [short_name(rule) for rule in tailoring.refined],
        "Values": [f"{value_name(id_)} = {value}" for id_, value in tailoring.values.items()],
    }
    return {heading: names for heading, names in details.items() if names}


def value_name(value: str) -> str:
    return value.partition("_value_")[2] or value


def content_name(benchmark: str | None, version: str | None) -> str:
    name = (benchmark or "").rpartition("_benchmark_")[2]
    return f"{name} {version or ''}".strip() or "not recorded"
