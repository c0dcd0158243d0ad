"""What a worker is given, and what it gives back."""

from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct

from harness.core.attempt import SCHEMA, Attempt, Attempts, AttemptSummary, Authorship
from harness.core.effective import Effective
from harness.core.evidence import Entry, Scan
from harness.core.explanation import Explanation
from harness.core.login import HostFacts
from harness.core.tools import JudgeLine, Page, Request, Ruling
from harness.core.verdict import Mode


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
    judge_line: Callable[[JudgeLine], Sequence[Ruling]] | None = None
    """What the same scan would make of a line."""
    effective: Effective | None = None
    host: HostFacts | None = None
    vendor_fix: str | None = None
    vendor_fixes_of: Callable[[Sequence[str]], list[str | None]] | None = None
    """The content's scripts for other rules."""
    derived_fixes: Callable[[], Sequence["str | Decline"]] | None = None
    """The scripts that follow from the scans so far, the best first, and what stands in the way of more."""
    earlier: tuple[Attempt, ...] = ()
    """The rule's attempts since its last ACCEPT, those of earlier runs included."""
    old_noise: tuple[Entry, ...] = ()
    """Journal noise from before any fix."""
    plan: str | None = None
    """The architect's, from its last PIVOT."""
    run: str
    step: int
    budget: int
    """The fix asked for is attempt `step` of `budget`."""
    own_step: int = 1
    own_budget: int | None = None
    """The same within the share of the worker that is asked, if it has one."""
    seconds_left: float

    @property
    def this_run(self) -> list[Attempt]:
        return spent_in(self.run, self.earlier)

    @property
    def attempts_left(self) -> int:
        """To the worker that is asked, this one included."""
        left = self.budget - self.step + 1
        if self.own_budget is None:
            return left
        return min(left, self.own_budget - self.own_step + 1)

    @property
    def is_half_spent(self) -> bool:
        """Of the rule's attempts or of the worker's share, this one included."""
        if self.own_budget is not None and 2 * self.own_step >= self.own_budget:
            return True
        return 2 * self.step >= self.budget


def spent_in(run: str, attempts: Attempts) -> list[Attempt]:
    """Those that count against a run's limits. One that was interrupted says nothing of its fix."""
    return [attempt for attempt in attempts if attempt.run == run and attempt.mode is not Mode.INTERRUPTED]


class Proposal(Struct, frozen=True):
    """A worker's fix for the next attempt."""

    script: str
    authorship: Authorship
    refusal: str | None = None
    """Why there is no script to try, though the worker has spent an attempt."""


class Decline(Struct, frozen=True):
    """A worker has no fix, and says why."""

    reason: str
    needs_person: bool = False
    """The reason is something for a person to decide or do."""


# The structs below are published as JSON Schemas, with their names and docstrings.


class AttemptDetails(AttemptSummary, frozen=True, kw_only=True):
    """An earlier attempt. `explanation` is of the host as that fix left it, before the revert."""

    hypothesis: str | None
    output: str | None
    changes: str | None = None
    """What it really did, with diffs."""
    regressions: str | None = None
    """Why the rules that it broke then failed."""
    explanation: Explanation | None


class Noise(Struct, frozen=True):
    """A journal entry. An `old` one was there before any fix, and a `new` one came with `attempt`."""

    age: Literal["old", "new"]
    attempt: int | None
    text: str


class Step(Struct, frozen=True, kw_only=True):
    """One of the worker's replies within this attempt, and the tool's `result` or else an `error`."""

    hypothesis: str | None = None
    tool: Request | None = None
    result: Page | None = None
    error: str | None = None


class Brief(Struct, frozen=True, kw_only=True):
    """What a worker is told. It is at most `budget` characters, and `abridged` if it was cut to fit."""

    schema: int = SCHEMA
    instructions: str
    target: str
    rule: str
    title: str
    description: str
    host: HostFacts | None = None
    explanation: Explanation | None
    effective: Effective | None = None
    advice: str | None = None
    vendor_fix: str | None
    attempts: tuple[AttemptDetails, ...]
    attempts_total: int
    journal: tuple[Noise, ...]
    plan: str | None
    attempt: int
    attempts_left: int
    demand: str | None
    tools: tuple[str, ...]
    tool_calls_left: int
    steps: tuple[Step, ...]
    budget: int
    abridged: bool


class Answer(Struct, frozen=True, forbid_unknown_fields=True):
    """A worker's reply: a `tool` to use first, or a `script`, or else why it has no fix, as `hypothesis`."""

    hypothesis: str | None = None
    tool: Request | None = None
    script: str | None = None
    claimed_success: bool | None = None
