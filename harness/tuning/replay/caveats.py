"""What a replay cannot tell from the history, and says so."""

from collections import Counter
from enum import StrEnum

from msgspec import Struct


class CaveatCode(StrEnum):
    NOISE_NOT_KEPT = "noise_not_kept"
    JOURNAL_UNCHECKED = "journal_unchecked"
    NOT_SCANNED = "not_scanned"
    NEVER_JUDGED = "never_judged"
    LINKED_LATE = "linked_late"
    OTHER_COURSE = "other_course"
    CUT_SHORT = "cut_short"
    UNTIMED = "untimed"


_MESSAGES = {
    CaveatCode.NOISE_NOT_KEPT: (
        "the entries that would decide were not kept, so the journal reads as recorded"
    ),
    CaveatCode.JOURNAL_UNCHECKED: "no journal was read, so it counts as clean",
    CaveatCode.NOT_SCANNED: "the rule has no result, so it counts as inconclusive",
    CaveatCode.NEVER_JUDGED: "refused or interrupted, so there is no signal or verdict to clamp",
    CaveatCode.LINKED_LATE: "recorded before the rule's names were linked, so the streak may be off",
    CaveatCode.OTHER_COURSE: "with the other verdict, the host and the attempts after it would have differed",
    CaveatCode.CUT_SHORT: (
        "a rule's last, after a gap that now comes later or never; more might have fixed it"
    ),
    CaveatCode.UNTIMED: "saved by stopping, but of no recorded duration",
}


class Caveat(Struct, frozen=True):
    """The fields are the keys of an entry of `cannot_tell` in `harness replay --json`."""

    code: CaveatCode
    attempts: int
    message: str


def worded(counts: Counter[CaveatCode]) -> list[Caveat]:
    """Given how many attempts each code holds for."""
    return [Caveat(code, counts[code], _MESSAGES[code]) for code in CaveatCode if counts[code]]
