"""The result of one of the doctor's checks."""

from enum import StrEnum

from msgspec import Struct

LIVE_CHECK = "live"
"""The finding that a host with no snapshots gets in place of `snapshots`."""


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    """A run could not start."""
    SKIPPED = "skipped"
    """It depends on a check that failed."""


class Finding(Struct, frozen=True):
    check: str
    """What was checked, such as `config`, `login` or `oscap`."""
    status: Status
    detail: str
    mend: str | None = None
    """What to do, unless `detail` says that already."""
    target: str | None = None
    """Null for a check that concerns all targets."""


def ok(check: str, detail: str) -> Finding:
    return Finding(check, Status.OK, detail)


def warning(check: str, detail: str, advice: str | None = None) -> Finding:
    return Finding(check, Status.WARNING, detail, advice)


def failed(check: str, detail: str, advice: str | None = None) -> Finding:
    return Finding(check, Status.FAILED, detail, advice)


def skipped(check: str, detail: str) -> Finding:
    return Finding(check, Status.SKIPPED, detail)
