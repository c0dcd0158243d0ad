"""The verdict: health, then rule, then journal."""

from collections.abc import Callable
from enum import StrEnum

from msgspec import Struct

from harness.core.evidence import Result


class Verdict(StrEnum):
    ACCEPT = "ACCEPT"
    REVERT = "REVERT"


class Mode(StrEnum):
    """Why an attempt got its verdict."""

    HEALTH_FAILURE = "health_failure"
    PASSED = "passed"
    INCONCLUSIVE = "inconclusive"
    FIX_FAILED = "fix_failed"
    JOURNAL_ERRORS = "journal_errors"
    SCANNER_REJECTED = "scanner_rejected"
    # These two come from the loop, for an attempt that never reached the table.
    INTERRUPTED = "interrupted"
    REFUSED = "refused"

    @property
    def verdict(self) -> Verdict:
        return Verdict.ACCEPT if self is Mode.PASSED else Verdict.REVERT

    @property
    def was_judged(self) -> bool:
        return self not in (Mode.INTERRUPTED, Mode.REFUSED)

    @property
    def ends_streak(self) -> bool:
        return self in (Mode.HEALTH_FAILURE, Mode.PASSED)

    @property
    def extends_streak(self) -> bool:
        """Whether the attempt lengthens the streak: a healthy host, a fix that ran, and still `fail`."""
        return self in (Mode.JOURNAL_ERRORS, Mode.SCANNER_REJECTED)


class Signals(Struct, frozen=True):
    """All that a verdict depends on. It depends on neither the history nor the config."""

    health_failed: bool
    result: Result | None
    fix_failed: bool = False
    journal_noisy: bool = False


Row = tuple[Mode, Callable[[Signals], bool]]

# The order is the product. Health comes first, since no result is worth a broken host. The rule comes before
# the journal, since a healthy host logs warnings too, and those must not cost a fix that works. The last
# four rows all revert, and differ in what they show: only the last two count towards a scanner gap.
TABLE: tuple[Row, ...] = (
    (Mode.HEALTH_FAILURE, lambda signals: signals.health_failed),
    (Mode.PASSED, lambda signals: signals.result is not None and signals.result.passing),
    (Mode.INCONCLUSIVE, lambda signals: signals.result is not Result.FAIL),
    (Mode.FIX_FAILED, lambda signals: signals.fix_failed),
    (Mode.JOURNAL_ERRORS, lambda signals: signals.journal_noisy),
    (Mode.SCANNER_REJECTED, lambda signals: True),
)


def decide(signals: Signals, table: tuple[Row, ...] = TABLE) -> Mode:
    """Return the mode of the first row that fits. Only a replay gives another table."""
    for mode, fits in table:
        if fits(signals):
            return mode
    raise AssertionError("the last row of a table must fit anything")
