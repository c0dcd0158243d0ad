"""The parts of an attempt's evidence: health, the rule's result and the journal."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Self

from msgspec import Struct


class Result(StrEnum):
    """The nine values of an XCCDF rule result."""

    PASS = "pass"
    FIXED = "fixed"
    FAIL = "fail"
    ERROR = "error"
    UNKNOWN = "unknown"
    NOT_APPLICABLE = "notapplicable"
    NOT_CHECKED = "notchecked"
    NOT_SELECTED = "notselected"
    INFORMATIONAL = "informational"

    @property
    def passing(self) -> bool:
        return self in (Result.PASS, Result.FIXED)

    @property
    def failing(self) -> bool:
        return self in (Result.FAIL, Result.ERROR)

    @property
    def is_open(self) -> bool:
        """Whether it fails, or the scanner could not tell."""
        return self.failing or self is Result.UNKNOWN


class AfterBoot(StrEnum):
    """How a rule about running state stands in a root folder. Only a scan after boot can pass it."""

    RIGHT_ON_DISK = "right_on_disk"
    WRONG_ON_DISK = "wrong_on_disk"
    UNSEEN = "unseen"
    """Its check reads nothing on disk that could settle it."""

    @property
    def in_words(self) -> str:
        match self:
            case AfterBoot.RIGHT_ON_DISK:
                return "what its check reads on disk is right, and its running state is to check after boot"
            case AfterBoot.WRONG_ON_DISK:
                return "what its check reads on disk is wrong, and its running state is to check after boot"
        return "it depends on running state, and so is to check after boot"


def is_satisfied(result: Result | None, after_boot: AfterBoot | None) -> bool:
    """In a root folder, a rule about running state can do no better than to be right on disk."""
    return (result is not None and result.passing) or after_boot is AfterBoot.RIGHT_ON_DISK


class Notice(Struct, frozen=True):
    """A warning: a stable code for programs and a sentence for people."""

    code: str
    message: str


class HealthStatus(StrEnum):
    OK = "ok"
    FAILED = "failed"
    UNCHECKED = "unchecked"


class Check(Struct, frozen=True):
    """The outcome of one health check. An advisory one (not `required`) never decides."""

    name: str
    ok: bool
    detail: str = ""
    output: str = ""
    seconds: float | None = None
    required: bool = True

    @property
    def summary(self) -> str:
        return f"{self.name}: {self.detail}"


class Health(Struct, frozen=True):
    """The AND of every health source."""

    status: HealthStatus
    checks: tuple[Check, ...] = ()

    @classmethod
    def of(cls, checks: Iterable[Check]) -> Self:
        checks = tuple(checks)
        deciding = [check.ok for check in checks if check.required]
        if not deciding:
            return cls(HealthStatus.UNCHECKED, checks)
        if all(deciding):
            return cls(HealthStatus.OK, checks)
        return cls(HealthStatus.FAILED, checks)

    @property
    def failed(self) -> bool:
        return self.status is HealthStatus.FAILED

    @property
    def failures(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if check.required and not check.ok)


class Entry(Struct, frozen=True):
    """One journal entry. `priority` runs from 0 (emerg) to 7 (debug), and is None if the format has none."""

    message: str
    source: str | None = None
    priority: int | None = None
    time: str | None = None


class JournalStatus(StrEnum):
    CLEAN = "clean"
    NOISY = "noisy"
    UNCHECKED = "unchecked"


class Journal(Struct, frozen=True):
    """The noise in a journal. `noise` is a sample of `noise_count` entries."""

    status: JournalStatus = JournalStatus.UNCHECKED
    noise_count: int = 0
    noise: tuple[Entry, ...] = ()
    old_noise_count: int = 0
    old_noise: tuple[Entry, ...] = ()
    """Entries that would be noise, had the journal from before the fix not held them too."""


class Scan(Struct, frozen=True):
    """What the scanner said of the rule, and which scan that was. All is None without results."""

    result: Result | None = None
    host: str | None = None
    profile: str | None = None
    benchmark: str | None = None
    benchmark_version: str | None = None
    scanner: str | None = None
    time: str | None = None
    digest: str | None = None
    """The SHA-256 of the results file, unpacked."""
    after_boot: AfterBoot | None = None
    profile_values: Mapping[str, str] | None = None
    """By id, those that the rule's check or its own fix takes."""

    @property
    def result_for_verdict(self) -> Result | None:
        """A folder keeps a fix that is right on disk. One that is not is no sign of a gap."""
        if self.after_boot is AfterBoot.RIGHT_ON_DISK:
            return Result.PASS
        if self.after_boot:
            return Result.NOT_CHECKED
        return self.result

    @property
    def content(self) -> tuple[str | None, ...]:
        """What the rule was judged by. Another profile may want another value."""
        return self.benchmark, self.benchmark_version, self.profile
