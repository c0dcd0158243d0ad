"""Which journal entries are noise that a fix may have caused."""

import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from harness.core.evidence import Entry, Journal, JournalStatus
from harness.core.policy import Policy
from harness.core.secrets import mask
from harness.core.text import clip

PRIORITIES = ("emerg", "alert", "crit", "err", "warning", "notice", "info", "debug")
SAMPLE_SIZE = 50
_MESSAGE_LIMIT = 2000

# What differs between two tellings of one complaint. Names (sda1) and addresses (10.0.0.1) stay.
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
    severe = (
        entry for entry in entries if entry.priority is None or entry.priority <= policy.journal_priority
    )
    return [entry for entry in severe if not _is_ignored(entry, ignored)]


def assess(entries: Iterable[Entry], before: Iterable[Entry], policy: Policy) -> Journal:
    """Sort the candidates into new noise, and what was already there before the fix."""
    known: defaultdict[str, set[str | None]] = defaultdict(set)
    for entry in before:
        known[_gist(entry)].add(entry.source)
    new: list[Entry] = []
    old: list[Entry] = []
    for entry in candidates(entries, policy):
        sources = known.get(_gist(entry)) if known else None
        # `journalctl -o cat` names no source, so a missing one matches any.
        seen = sources and (entry.source is None or not sources.isdisjoint({entry.source, None}))
        (old if seen else new).append(entry)
    return Journal(
        status=JournalStatus.NOISY if new else JournalStatus.CLEAN,
        noise_count=len(new),
        noise=sample(new),
        old_noise_count=len(old),
        old_noise=sample(old),
    )


def _gist(entry: Entry) -> str:
    return " ".join(_INCIDENTAL.sub("#", entry.message[:_MESSAGE_LIMIT]).split())


def _is_ignored(entry: Entry, patterns: Iterable[re.Pattern[str]]) -> bool:
    message = entry.message[:_MESSAGE_LIMIT]
    return any(
        pattern.search(message) or pattern.search(f"{entry.source or ''}: {message}") for pattern in patterns
    )


def sample(entries: list[Entry]) -> tuple[Entry, ...]:
    """The first entries, fit to be stored or sent."""
    return tuple(
        replace(entry, message=clip(mask(entry.message), _MESSAGE_LIMIT)) for entry in entries[:SAMPLE_SIZE]
    )
