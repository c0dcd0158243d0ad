"""The outcome of one of the doctor's checks."""

from enum import StrEnum

from msgspec import Struct


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    """A run could not start."""
    SKIPPED = "skipped"


class Finding(Struct, frozen=True):
    check: str
    status: Status
    detail: str
    mend: str | None = None
    """What to do, unless `detail` says that already."""
    target: str | None = None


def ok(check: str, detail: str) -> Finding:
    return Finding(check, Status.OK, detail)


def warning(check: str, detail: str, mend: str | None = None) -> Finding:
    return Finding(check, Status.WARNING, detail, mend)


def failed(check: str, detail: str, mend: str | None = None) -> Finding:
    return Finding(check, Status.FAILED, detail, mend)


def skipped(check: str, detail: str) -> Finding:
    return Finding(check, Status.SKIPPED, detail)
