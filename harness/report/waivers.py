"""Waivers in words."""

from collections.abc import Sequence

from harness.core.annotations import WaiverStatus
from harness.core.names import short_name
from harness.queries.waivers import ListedWaiver
from harness.report.figures import day
from harness.report.tables import Cell, Table


def label(waiver: ListedWaiver) -> str:
    if waiver.in_force:
        return "waived"
    return f"waiver {waiver.status}"


def sentence(waiver: ListedWaiver) -> str:
    people = []
    if waiver.given_by:
        people.append(f"by {waiver.given_by}")
    if waiver.approved_by:
        people.append(f"approved by {waiver.approved_by}")
    if not people:
        return _terms(waiver)
    return f"{_terms(waiver)} ({', '.join(people)})"


def _terms(waiver: ListedWaiver) -> str:
    if waiver.status is WaiverStatus.LIFTED:
        if waiver.reason:
            return f"Its waiver is lifted: {waiver.reason}"
        return "Its waiver is lifted."
    if waiver.status is WaiverStatus.EXPIRED:
        return f"Its waiver expired after {_last_day(waiver)}: {waiver.reason}"
    if waiver.until:
        return f"Waived until {_last_day(waiver)}: {waiver.reason}"
    return f"Waived with no end date: {waiver.reason}"


def as_text(waivers: Sequence[ListedWaiver]) -> str:
    if not waivers:
        return "No waivers."
    return as_table(waivers).as_text()


def as_table(waivers: Sequence[ListedWaiver]) -> Table:
    columns = ("Rule", "Target", "Status", "Given", "By", "Approved by", "Until", "Reason")
    return Table(columns, [_row(waiver) for waiver in waivers])


def _row(waiver: ListedWaiver) -> list[Cell]:
    return [
        short_name(waiver.rule),
        waiver.target or "(all)",
        waiver.status.replace("_", " "),
        day(waiver.time),
        waiver.given_by,
        waiver.approved_by,
        _last_day(waiver),
        waiver.reason or None,
    ]


def _last_day(waiver: ListedWaiver) -> str | None:
    if waiver.until is None:
        return None
    return day(waiver.until)
