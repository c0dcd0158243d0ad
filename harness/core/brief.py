"""The protocol between the loop and a worker: the brief, the read-only tools, and the answer.

The brief, the answer and the structs in them are published as JSON Schemas, with their names and docstrings.
"""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from harness.core.attempt import SCHEMA, Attempt, Attempts, AttemptSummary, Authorship
from harness.core.effective import Effective
from harness.core.evidence import Entry, Scan
from harness.core.explanation import Explanation
from harness.core.login import HostFacts
from harness.core.verdict import Mode

PAGE_SIZE = 10
PageNumber = Annotated[int, Meta(ge=1)]


class _Request(Struct, frozen=True, kw_only=True, tag_field="name", forbid_unknown_fields=True):
    """A call of a tool. The tag is the tool's name, and `usage` is its line in a brief."""

    usage: ClassVar[str]
    page: PageNumber = 1

    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)


class ReadFile(_Request, frozen=True, tag="read_file"):
    usage = "read_file(path, contains, page): a file's lines or a folder's names, secrets masked"
    path: str
    contains: str = ""


class ReadJournal(_Request, frozen=True, tag="read_journal"):
    usage = "read_journal(contains, priority, page): the journal, newest first; priority 4 is warning"
    contains: str = ""
    priority: Annotated[int, Meta(ge=0, le=7)] = 4  # As in syslog, the lower the more severe.


class CheckHealth(_Request, frozen=True, tag="check_health"):
    usage = "check_health(page): the health checks that a fix must not break"


class JudgeLine(_Request, frozen=True, tag="judge_line"):
    usage = "judge_line(line, path, page): whether this line, in this file, would satisfy the scanner"
    line: str
    path: str = ""


Request = ReadFile | ReadJournal | CheckHealth | JudgeLine
USAGE = tuple(tool.usage for tool in (ReadFile, ReadJournal, CheckHealth, JudgeLine))


class _PageItem(Struct, frozen=True, tag_field="kind"):
    pass


class FileLine(_PageItem, frozen=True, tag="line"):
    number: int
    text: str


class FileName(_PageItem, frozen=True, tag="name"):
    """An entry of a folder. A folder's own name ends in a slash."""

    name: str


class JournalEntry(_PageItem, frozen=True, tag="entry"):
    time: str | None
    source: str | None
    priority: int | None
    message: str


class HealthCheck(_PageItem, frozen=True, tag="check"):
    name: str
    ok: bool
    detail: str


class Ruling(_PageItem, frozen=True, tag="ruling"):
    """Whether a line would satisfy one failing test of the rule. `satisfied` is null if that is unknown."""

    satisfied: bool | None
    why: str
    place: str
    pattern: str


Item = FileLine | FileName | JournalEntry | HealthCheck | Ruling


class Page(Struct, frozen=True):
    """One page of a tool's result: at most ten of `total` items."""

    items: tuple[Item, ...]
    total: int
    page: int
    pages: int


def page_of(items: Sequence[Item], page: int) -> Page:
    """Return one page of the items. Pages count from 1, and one past the end is empty."""
    start = (page - 1) * PAGE_SIZE
    return Page(
        items=tuple(items[start : start + PAGE_SIZE]),
        total=len(items),
        page=page,
        pages=math.ceil(len(items) / PAGE_SIZE),
    )


class FixRequest(Struct, frozen=True, kw_only=True):
    """All that the loop knows of a rule when it asks for a fix."""

    target: str
    rule: str
    aliases: tuple[str, ...] = ()
    title: str = ""
    description: str = ""
    scan: Scan
    explanation: Explanation | None
    """Why the rule fails on the host as it is now. Each attempt has its own, for the host as it left it."""
    judge_line: Callable[[JudgeLine], Sequence[Ruling]] | None = None
    """Tells whether a line would satisfy the checks of the same scan."""
    effective: Effective | None = None
    host: HostFacts | None = None
    vendor_fix: str | None = None
    vendor_doubt: str | None = None
    """Why the content's script is not expected to take effect. A derived fix then goes before it."""
    vendor_fixes_of: Callable[[Sequence[str]], list[str | None]] | None = None
    """The content's scripts for other rules."""
    derived_fixes: Callable[[], Sequence["str | Decline"]] | None = None
    """The scripts that follow from the scans so far, the best first, and what stands in the way of more."""
    is_answered: bool = False
    """Whether site.toml says what the rule's setting is to be."""
    earlier: tuple[Attempt, ...] = ()
    """The rule's attempts since its last ACCEPT, those of earlier runs included."""
    old_noise: tuple[Entry, ...] = ()
    """Journal noise from before any fix."""
    plan: str | None = None
    """The architect's plan, from its last PIVOT."""
    run: str
    step: int
    budget: int
    """The fix asked for is attempt `step` of `budget`."""
    own_step: int = 1
    own_budget: int | None = None
    """`own_step` and `own_budget` count within the share of the worker that is asked, if it has one."""
    seconds_left: float

    @property
    def this_run(self) -> list[Attempt]:
        return counted_attempts(self.run, self.earlier)

    @property
    def attempts_left(self) -> int:
        """The attempts left to the worker that is asked, this one included."""
        left = self.budget - self.step + 1
        if self.own_budget is None:
            return left
        return min(left, self.own_budget - self.own_step + 1)

    @property
    def is_half_spent(self) -> bool:
        """Whether this attempt uses up half of the rule's attempts, or of the worker's share."""
        if self.own_budget is not None and 2 * self.own_step >= self.own_budget:
            return True
        return 2 * self.step >= self.budget


def counted_attempts(run: str, attempts: Attempts) -> list[Attempt]:
    """Return the attempts that count against a run's limits. An interrupted one says nothing of its fix."""
    return [attempt for attempt in attempts if attempt.run == run and attempt.mode is not Mode.INTERRUPTED]


class Proposal(Struct, frozen=True):
    """A worker's fix for the next attempt."""

    script: str
    authorship: Authorship
    refusal: str | None = None
    """Why there is no script to try, though the worker has spent an attempt."""


class Decline(Struct, frozen=True):
    """A worker's answer that it has no fix, and why."""

    reason: str
    needs_person: bool = False
    """The reason is something for a person to decide or do."""


class AttemptDetails(AttemptSummary, frozen=True, kw_only=True):
    """An earlier attempt. `explanation` is of the host as that fix left it, before the revert."""

    hypothesis: str | None
    output: str | None
    changes: str | None = None
    """What the fix really changed, with diffs."""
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
