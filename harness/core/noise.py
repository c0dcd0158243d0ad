"""Which journal entries are noise that a fix may have caused."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from harness.core.evidence import Entry, Journal, JournalStatus
from harness.core.policy import Policy
from harness.core.secrets import mask
from harness.core.text import clip

PRIORITIES = ("emerg", "alert", "crit", "err", "warning", "notice", "info", "debug")
SAMPLE_SIZE = 50
MOST_OLD_COMPLAINTS = 500_000
_MESSAGE_LIMIT = 2000

# What differs between two entries of one complaint: times, addresses in memory, ids and
# counts. Names (sda1) and IP addresses (10.0.0.1) stay.
_INCIDENTAL = re.compile(
    r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,]*(?:Z|[+-]\d\d:?\d\d)?"
    r"|\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +)?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d\d?\b"
    r"|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b"
    r"|\b0x[0-9a-fA-F]+\b|\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){2,}\b"
    r"|(?<![\d.])\b\d+(?:\.\d+)?(?:[nuµm]?s|min|h)?\b(?!\.\d)"
)


def candidates(entries: Iterable[Entry], policy: Policy) -> Iterator[Entry]:
    """The entries that are severe enough, and not ignored."""
    ignored = [re.compile(pattern) for pattern in policy.journal_ignore]
    for entry in entries:
        if _is_severe(entry, policy) and not (ignored and _is_ignored(entry, ignored)):
            yield entry


def assess(entries: Iterable[Entry], before: Iterable[Entry], policy: Policy) -> Journal:
    """Sort the candidates into new noise, and what was already there before the fix."""
    logged_before = _Complaints(before)
    new = _Tally()
    old = _Tally()
    for entry in candidates(entries, policy):
        if entry in logged_before:
            old.add(entry)
        else:
            new.add(entry)
    return Journal(
        status=JournalStatus.NOISY if new.count else JournalStatus.CLEAN,
        noise_count=new.count,
        noise=sample(new.first),
        old_noise_count=old.count,
        old_noise=sample(old.first),
    )


class _Tally:
    def __init__(self) -> None:
        self.count = 0
        self.first: list[Entry] = []

    def add(self, entry: Entry) -> None:
        self.count += 1
        if len(self.first) < SAMPLE_SIZE:
            self.first.append(entry)


class _Complaints:
    """What a journal has said, by hash, so that memory does not grow with the length of the messages."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._messages: set[int] = set()
        self._with_source: set[int] = set()
        for entry in entries:
            if len(self._with_source) == MOST_OLD_COMPLAINTS:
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
    return " ".join(_INCIDENTAL.sub("#", entry.message[:_MESSAGE_LIMIT]).split())


def _is_severe(entry: Entry, policy: Policy) -> bool:
    # The text formats have no priority, so the user is taken to have filtered them already.
    return entry.priority is None or entry.priority <= policy.journal_priority


def _is_ignored(entry: Entry, patterns: Iterable[re.Pattern[str]]) -> bool:
    message = entry.message[:_MESSAGE_LIMIT]
    with_source = f"{entry.source or ''}: {message}"
    return any(pattern.search(message) or pattern.search(with_source) for pattern in patterns)


def sample(entries: list[Entry]) -> tuple[Entry, ...]:
    """The first entries, fit to be stored or sent."""
    return tuple(_storable(entry) for entry in entries[:SAMPLE_SIZE])


def _storable(entry: Entry) -> Entry:
    return replace(entry, message=clip(mask(entry.message), _MESSAGE_LIMIT))
