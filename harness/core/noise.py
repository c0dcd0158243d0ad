"""Which journal entries are noise that a fix may have caused."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from harness.core.evidence import Entry, Journal, JournalStatus
from harness.core.policy import Policy
from harness.core.secrets import mask
from harness.core.text import clip

PRIORITIES = ("emerg", "alert", "crit", "err", "warning", "notice", "info", "debug")
SAMPLE_SIZE = 50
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


def candidates(entries: Iterable[Entry], policy: Policy) -> list[Entry]:
    """The entries that are severe enough, and not ignored."""
    ignored = [re.compile(pattern) for pattern in policy.journal_ignore]
    return [entry for entry in entries if _is_severe(entry, policy) and not _is_ignored(entry, ignored)]


def assess(entries: Iterable[Entry], before: Iterable[Entry], policy: Policy) -> Journal:
    """Sort the candidates into new noise, and what was already there before the fix."""
    sources_before: defaultdict[str, set[str | None]] = defaultdict(set)
    for entry in before:
        sources_before[_normalised(entry)].add(entry.source)
    new = []
    old = []
    for entry in candidates(entries, policy):
        if _was_logged_before(entry, sources_before):
            old.append(entry)
        else:
            new.append(entry)
    return Journal(
        status=JournalStatus.NOISY if new else JournalStatus.CLEAN,
        noise_count=len(new),
        noise=sample(new),
        old_noise_count=len(old),
        old_noise=sample(old),
    )


def _was_logged_before(entry: Entry, sources_before: Mapping[str, set[str | None]]) -> bool:
    if not sources_before:
        return False  # Spares a flood of entries the cost of being normalised.
    sources = sources_before.get(_normalised(entry))
    if not sources:
        return False
    # `journalctl -o cat` names no source, so a missing one matches any.
    return entry.source is None or None in sources or entry.source in sources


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
