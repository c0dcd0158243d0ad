"""What one of the doctor's checks came to."""

from enum import StrEnum

from msgspec import Struct


class CheckupStatus(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    """A run could not start."""
    SKIPPED = "skipped"


class Checkup(Struct, frozen=True):
    check: str
    status: CheckupStatus
    detail: str
    mend: str | None = None
    """What to do, unless `detail` says that already."""
    target: str | None = None


def ok(check: str, detail: str) -> Checkup:
    return Checkup(check, CheckupStatus.OK, detail)


def warning(check: str, detail: str, mend: str | None = None) -> Checkup:
    return Checkup(check, CheckupStatus.WARNING, detail, mend)


def failed(check: str, detail: str, mend: str | None = None) -> Checkup:
    return Checkup(check, CheckupStatus.FAILED, detail, mend)


def skipped(check: str, detail: str) -> Checkup:
    return Checkup(check, CheckupStatus.SKIPPED, detail)
