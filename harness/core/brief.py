"""What a worker is given, and what it gives back."""

from msgspec import Struct

from harness.core.attempt import Authorship, Evaluation
from harness.core.evidence import Entry, Scan
from harness.core.explanation import Explanation


class Situation(Struct, frozen=True, kw_only=True):
    """All that the loop knows of a rule when it asks for a fix."""

    target: str
    rule: str
    aliases: tuple[str, ...] = ()
    title: str = ""
    description: str = ""
    scan: Scan
    explanation: Explanation | None
    """Of the host as it is now. Each attempt has the one of the host as that fix left it."""
    vendor_fix: str | None = None
    earlier: tuple[Evaluation, ...] = ()
    """The rule's attempts since its last ACCEPT, those of earlier runs included."""
    old_noise: tuple[Entry, ...] = ()
    """Journal noise from before any fix."""
    plan: str | None = None
    """The architect's, from its last PIVOT."""
    run: str
    step: int
    budget: int
    """The fix asked for is attempt `step` of `budget`."""
    seconds_left: float

    @property
    def this_run(self) -> list[Evaluation]:
        return [attempt for attempt in self.earlier if attempt.run == self.run]


class Proposal(Struct, frozen=True):
    script: str
    authorship: Authorship
