"""What became of each step on a host."""

from collections.abc import Callable
from enum import StrEnum

from msgspec import Struct

from harness.target.guard import Ending


class Outcome(StrEnum):
    KEPT = "kept"
    WOULD_RUN = "would_run"
    """Only with --check."""
    SKIPPED = "skipped"
    HELD = "held"
    REFUSED = "refused"
    ROLLED_BACK = "rolled_back"
    ROLLED_BACK_WITH_LEFTOVERS = "rolled_back_with_leftovers"
    UNKNOWN = "unknown"

    @classmethod
    def of(cls, ending: Ending) -> "Outcome":
        if ending.kept is None:
            return cls.UNKNOWN
        if ending.kept:
            return cls.KEPT
        return cls.ROLLED_BACK_WITH_LEFTOVERS if ending.left else cls.ROLLED_BACK

    @property
    def exit_code(self) -> int:
        if self is Outcome.UNKNOWN:
            return 2
        return int(self in (Outcome.REFUSED, Outcome.ROLLED_BACK, Outcome.ROLLED_BACK_WITH_LEFTOVERS))


class StepEnded(Struct, frozen=True, tag_field="event", tag="step"):
    target: str
    rule: str
    outcome: Outcome
    reason: str = ""
    left: tuple[str, ...] = ()
    """What a rollback could not put back."""


Report = Callable[[StepEnded], None]
