"""An attempt's evidence: health, the rule's result, and the journal noise that the fix may have caused."""

import re
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from harness.core.policy import Policy
from harness.core.secrets import mask
from harness.core.text import clip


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
    """The state of a rule about running state, in a root folder. Only a scan after boot can pass it."""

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
    """Return whether a rule passes, or is right on disk, which is the best that a root folder can show."""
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
    """The outcome of all health checks. It is OK only if every required one is."""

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
    """The profile's values that the rule's check or its own fix takes, by id."""

    @property
    def result_for_verdict(self) -> Result | None:
        """The result that decides the verdict.

        A root folder keeps a fix that is right on disk. One that is not is no sign of a scanner gap.
        """
        if self.after_boot is AfterBoot.RIGHT_ON_DISK:
            return Result.PASS
        if self.after_boot:
            return Result.NOT_CHECKED
        return self.result

    @property
    def content(self) -> tuple[str | None, ...]:
        """The benchmark, version and profile that the rule was judged by. Another may want another value."""
        return self.benchmark, self.benchmark_version, self.profile


PRIORITIES = ("emerg", "alert", "crit", "err", "warning", "notice", "info", "debug")
SAMPLE_SIZE = 50
MOST_OLD_MESSAGES = 500_000
_MESSAGE_LIMIT = 2000

# What differs between two entries of one message: times, addresses in memory, ids and
# counts. Names (sda1) and IP addresses (10.0.0.1) stay.
_VARYING_PARTS = re.compile(
    r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,]*(?:Z|[+-]\d\d:?\d\d)?"
    r"|\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +)?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d\d?\b"
    r"|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b"
    r"|\b0x[0-9a-fA-F]+\b|\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){2,}\b"
    r"|(?<![\d.])\b\d+(?:\.\d+)?(?:[nuµm]?s|min|h)?\b(?!\.\d)"
)


def noise_candidates(entries: Iterable[Entry], policy: Policy) -> Iterator[Entry]:
    """Yield the entries that are severe enough, and not ignored."""
    ignored = [re.compile(pattern) for pattern in policy.journal_ignore]
    for entry in entries:
        if _is_severe(entry, policy) and not (ignored and _is_ignored(entry, ignored)):
            yield entry


def assess_journal(entries: Iterable[Entry], before: Iterable[Entry], policy: Policy) -> Journal:
    """Sort the candidates into new noise, and what was already there before the fix."""
    logged_before = _SeenMessages(before)
    new = _Sample()
    old = _Sample()
    for entry in noise_candidates(entries, policy):
        if entry in logged_before:
            old.add(entry)
        else:
            new.add(entry)
    return Journal(
        status=JournalStatus.NOISY if new.count else JournalStatus.CLEAN,
        noise_count=new.count,
        noise=sample_entries(new.first),
        old_noise_count=old.count,
        old_noise=sample_entries(old.first),
    )


def sample_entries(entries: list[Entry]) -> tuple[Entry, ...]:
    """Return the first entries, masked and clipped so that they can be stored or sent."""
    return tuple(_storable(entry) for entry in entries[:SAMPLE_SIZE])


class _Sample:
    """Counts entries, and keeps the first few."""

    def __init__(self) -> None:
        self.count = 0
        self.first: list[Entry] = []

    def add(self, entry: Entry) -> None:
        self.count += 1
        if len(self.first) < SAMPLE_SIZE:
            self.first.append(entry)


class _SeenMessages:
    """The messages of a journal, by hash, so that memory does not grow with their length."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._messages: set[int] = set()
        self._with_source: set[int] = set()
        for entry in entries:
            if len(self._with_source) == MOST_OLD_MESSAGES:
                break
            message = _normalised(entry)
            self._messages.add(hash(message))
            self._with_source.add(hash((message, entry.source)))

    def __contains__(self, entry: Entry) -> bool:
        if not self._messages:
            return False  # Spares a flood of entries the cost of being normalised.
        message = _normalised(entry)
        # `journalctl -o cat` names no source, so a missing one matches any.
        if entry.source is None:
            return hash(message) in self._messages
        return any(hash((message, source)) in self._with_source for source in (entry.source, None))


def _normalised(entry: Entry) -> str:
    return " ".join(_VARYING_PARTS.sub("#", entry.message[:_MESSAGE_LIMIT]).split())


def _is_severe(entry: Entry, policy: Policy) -> bool:
    # The text formats have no priority, so the user is taken to have filtered them already.
    return entry.priority is None or entry.priority <= policy.journal_priority


def _is_ignored(entry: Entry, patterns: Iterable[re.Pattern[str]]) -> bool:
    message = entry.message[:_MESSAGE_LIMIT]
    with_source = f"{entry.source or ''}: {message}"
    return any(pattern.search(message) or pattern.search(with_source) for pattern in patterns)


def _storable(entry: Entry) -> Entry:
    return replace(entry, message=clip(mask(entry.message), _MESSAGE_LIMIT))
