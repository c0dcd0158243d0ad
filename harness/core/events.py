"""What happens in a run. The same events are its record, its progress display and its `--json` output."""

import re
from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from harness.core.attempt import Authorship, Decision
from harness.core.effective import Effective, is_false_pass
from harness.core.evidence import AfterBoot, Result
from harness.core.verdict import Mode, Verdict


def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


class _Event(Struct, frozen=True, tag_field="event", tag=_snake_case):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Phase(StrEnum):
    """What a run is busy with, for the progress display and the timings."""

    SCAN = "scan"
    PROVE = "prove"
    """Testing that a revert works, before the first fix."""
    PROPOSE = "propose"
    APPLY = "apply"
    CHECK = "check"
    REBOOT = "reboot"
    SAVE = "save"
    REVERT = "revert"
    ARCHITECT = "architect"
    BLAME = "blame"
    """Searching the accepted fixes for the cause of a failure."""
    WAIT = "wait"
    CHANGES = "changes"
    """Listing what is on the host, before and after a fix."""
    PROBE = "probe"
    """Asking programs whether they load, and what they have in force."""
    JOURNAL = "journal"
    JUDGE = "judge"


class RunStage(StrEnum):
    START = "start"
    RULES = "rules"
    CLOSING = "closing"


class Outcome(StrEnum):
    """How a run left a rule that failed."""

    FIXED = "fixed"
    CURED = "cured"
    """The fix for another rule made it pass, or not apply."""
    ESCALATED = "escalated"
    EXHAUSTED = "exhausted"
    """Its attempts or its time ran out."""
    UNFIXED = "unfixed"
    """The workers had nothing, or nothing more."""
    PAUSED = "paused"
    """A worker could not be reached."""
    HELD = "held"
    WAIVED = "waived"
    NOT_REACHED = "not_reached"
    WITHDRAWN = "withdrawn"
    """Its fix was accepted, proved wrong later, and was taken out."""
    AFTER_BOOT = "after_boot"
    """It is about running state, which a root folder does not have."""


class Started(_Event, frozen=True):
    """A run has begun. `failed_units` and `scanner` are the baseline that health checks compare with."""

    benchmark: str | None
    benchmark_version: str | None
    profile: str | None
    failed_units: tuple[str, ...]
    scanner: Mapping[str, str]


class Resumed(_Event, frozen=True):
    """A new process has taken over a run or an undo that was interrupted."""

    late: bool = False
    """It comes so long after the run was last in control that people may have used the host since."""
    may_restore: bool = False
    """The user has allowed the snapshots from before to be restored all the same."""


class GivingUp(_Event, frozen=True):
    """The user wants an interrupted run ended, and the host kept as it is."""


class Scanned(_Event, frozen=True):
    """A scan of the whole profile. Rules that it does not select are left out."""

    results: Mapping[str, Result]
    titles: Mapping[str, str]
    final: bool = False
    """Whether it is the scan of the closing check."""
    after_boot: Mapping[str, AfterBoot] | None = None
    """In a root folder, the rules about running state."""
    effective: Mapping[str, Effective] | None = None
    """What is in force, for each rule of which a program could tell. None if no program was asked."""

    @property
    def false_passes(self) -> list[str]:
        """The rules that satisfy the scanner, and whose setting is not in force."""
        return list(filter(self.is_false_pass, self.effective or {}))

    def is_false_pass(self, rule: str) -> bool:
        after_boot, effective = self.after_boot or {}, self.effective or {}
        return is_false_pass(self.results.get(rule), after_boot.get(rule), effective.get(rule))

    @property
    def results_in_force(self) -> dict[str, Result]:
        """The results, with `fail` for each false pass."""
        return {**self.results, **dict.fromkeys(self.false_passes, Result.FAIL)}


class Working(_Event, frozen=True):
    """The run has entered a phase. This is shown and not stored."""

    phase: Phase
    detail: str = ""


class Scanning(_Event, frozen=True):
    """How far a long scan has come. It is shown and not stored."""

    done: int
    total: int | None
    """None in a run's first scan."""
    rule: str | None
    """The one that the scanner is at."""


class Timed(_Event, frozen=True):
    """The seconds that each phase has taken since the last of these."""

    stage: RunStage
    seconds: Mapping[Phase, float]


class Warned(_Event, frozen=True):
    code: str
    message: str


class Planned(_Event, frozen=True):
    """What a dry run would do about a rule."""

    rule: str
    plan: str
    script: str | None = None


class RuleBegun(_Event, frozen=True):
    rule: str
    position: int
    total: int


class Question(Struct, frozen=True):
    """What in site.toml could settle a rule that is left failing."""

    keys: tuple[str, ...] = ()
    """The keys of `[answers]` that the rule waits for."""
    text: str = ""
    host: str = ""
    """What the host has of that now."""
    values: Mapping[str, str] = {}
    """The content's values that the rule uses, by short id."""
    choices: Mapping[str, tuple[str, ...]] = {}
    """What the content offers for each of those."""
    losses: tuple[str, ...] = ()
    """What its fix would take away, and an `[[allow]]` could consent to."""
    obstacle: str | None = None
    """What the host lacks for any fix to work, in words that are the same for every rule."""
    needs_person: str | None = None
    """What a worker has asked of a person."""


class RuleEnded(_Event, frozen=True):
    rule: str
    outcome: Outcome
    reason: str = ""
    explanation: str | None = None
    after_boot: AfterBoot | None = None
    conflicts_with: str | None = None
    """The passing rule beside which this one cannot pass."""
    question: Question | None = None


class AttemptBegun(_Event, frozen=True):
    """The intent to apply a script, committed before the host is touched."""

    attempt: str
    rule: str
    worker: str
    script: str
    authorship: Authorship


class Judged(_Event, frozen=True):
    """An attempt has its verdict. This is stored in the same transaction as the attempt."""

    attempt: str
    rule: str
    number: int
    worker: str | None
    verdict: Verdict
    mode: Mode
    reason: str
    scanner_gap_detected: bool
    seconds: float | None
    after_boot: AfterBoot | None = None


class Decided(_Event, frozen=True):
    """The architect has decided how to go on after a rejected attempt."""

    rule: str
    decision: Decision
    plan: str | None
    by: str
    in_gap: bool
    number: int
    """The number of that attempt."""


class Declined(_Event, frozen=True):
    """A worker has no fix for the rule, and said why."""

    rule: str
    worker: str
    reason: str
    needs_person: bool = False


class Withdrawn(_Event, frozen=True):
    """An accepted fix has proved wrong, and no longer counts."""

    attempt: str
    rule: str
    reason: str
    harmless: bool = False
    """The fix only failed to work again, so a later run may try it."""
    left_on_host: bool = False
    """The fix stays on the host: it does no harm, and only fails to survive a reboot."""


class Settled(_Event, frozen=True):
    """The history knows how an undo, or a reboot under the guard, has ended."""


class Undone(_Event, frozen=True):
    """The fix is off the host. Stored in the same transaction as its withdrawal."""

    attempt: str
    rule: str
    reason: str
    broke: tuple[str, ...] = ()
    """The other rules that fail without it."""


class Diverging(_Event, frozen=True):
    """The host is about to differ from the good snapshot, outside any attempt."""

    purpose: str


class Saving(_Event, frozen=True):
    """A snapshot of this name may exist from now on."""

    snapshot: str


class Saved(_Event, frozen=True):
    """The host is as this snapshot has it: the good one, with the first `fixes` of the accepted fixes."""

    snapshot: str
    fixes: int
    base: bool = False
    """It takes the place of the run's first snapshot."""


class Reverted(_Event, frozen=True):
    snapshot: str
    fixes: int


class Dropped(_Event, frozen=True):
    snapshot: str


class Stopped(_Event, frozen=True):
    """The run was interrupted. The next one resumes it."""

    code: str
    message: str


class Finished(_Event, frozen=True):
    """The run is over. `before` and `after` count the profile's rules by result."""

    summary: str
    before: Mapping[Result, int]
    after: Mapping[Result, int]
    outcomes: Mapping[str, Outcome]
    lost: tuple[str, ...] = ()
    """Rules that passed before the run and fail after it."""
    given_up: bool = False
    """It was interrupted and not resumed, so no closing check vouches for the host."""


Event = (
    Started
    | Resumed
    | GivingUp
    | Scanned
    | Working
    | Scanning
    | Timed
    | Warned
    | Planned
    | RuleBegun
    | RuleEnded
    | AttemptBegun
    | Judged
    | Decided
    | Declined
    | Withdrawn
    | Settled
    | Undone
    | Diverging
    | Saving
    | Saved
    | Reverted
    | Dropped
    | Stopped
    | Finished
)


class Logged(Struct, frozen=True):
    """An event, with where and when it happened."""

    target: str
    run: str
    time: str
    event: Event
