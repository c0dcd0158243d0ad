"""An attempt: one fix for one rule, what was collected after it, and its verdict.

These structs are stored as JSON and published as schemas, docstrings included. A new field needs a default,
and none may go.
"""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct, field
from msgspec.structs import replace

from harness.core.delta import HostChange
from harness.core.effective import CHECK as EFFECTIVE_CHECK
from harness.core.effective import INEFFECTIVE_PASS, Effective, GapKind, InForce
from harness.core.evidence import Health, Journal, JournalStatus, Notice, Scan
from harness.core.explanation import Explanation
from harness.core.fix import Approach
from harness.core.policy import Intervention, Policy
from harness.core.regressions import CHECK as REGRESSIONS_CHECK
from harness.core.regressions import Regressions
from harness.core.survey import Loss, Stake
from harness.core.verdict import Mode, Signals, Verdict

SCHEMA = 1
"""The version of every JSON document that we print or send. Keys are only ever added."""

DOUBTS = ("hollow_pass", "overridden", "fix_timed_out", INEFFECTIVE_PASS)
"""The warnings that mark an ACCEPT as doubted."""

TIMED_OUT = 124
KILLED = (TIMED_OUT, 137)
"""The exit codes of timeout(1) after SIGTERM and after SIGKILL."""


class Fix(Struct, frozen=True):
    """The fix as it was given, and how running it went."""

    script: str | None = None
    label: str | None = None
    exit_code: int | None = None
    output: str | None = None
    rebooted: bool = False
    """Whether the host was rebooted after the script, to load what it wrote."""

    @property
    def declared(self) -> bool:
        """Whether we were told what the fix was, and so need not infer it from the scan."""
        return self.script is not None or self.label is not None

    @property
    def warnings(self) -> list[Notice]:
        if self.exit_code not in KILLED:
            return []
        message = f"the fix was killed, as at its timeout (exit code {self.exit_code}), and may be half done"
        return [Notice("fix_timed_out", message)]


class Authorship(Struct, frozen=True, kw_only=True):
    """Which worker wrote a fix, and how."""

    kind: str
    """The kind of worker: `reuse`, `vendor`, `derive`, `scripts`, `command` or `chat`."""
    source: str | None = None
    """Which of that worker's ready scripts it is, such as a file's name."""
    why: str = ""
    """Why it was this worker's turn."""
    step: int = 1
    budget: int = 1
    """This was attempt `step` of the `budget` that the rule has in one run."""
    worker_budget: int | None = None
    fallback: str | None = None
    """The next worker on the ladder."""
    model: str | None = None
    hypothesis: str | None = None
    tools: tuple[str, ...] = ()
    """The read-only tools that the worker used, in order."""
    claimed_success: bool | None = None
    """The worker's own view of its fix, if it gave one. It counts for nothing in the verdict."""
    malformed_replies: int = 0
    had_explanation: bool = False
    for_answer: bool = False
    """Whether it was to put an answer of site.toml in force. Such a fix is never reused."""

    @property
    def is_ready_made(self) -> bool:
        """Whether the script was there beforehand or follows from the scan, and no model wrote it."""
        return self.kind in ("reuse", "vendor", "derive", "scripts")


class AttemptId(Struct, frozen=True):
    id: str
    number: int


class Streak(Struct, frozen=True):
    """The size of a run of attempts that the scanner rejected on a healthy host."""

    attempts: int = 0
    distinct_approaches: int = 0


class Trigger(StrEnum):
    """Why the architect is asked."""

    SCANNER_GAP = "scanner_gap"
    REPEATED_APPROACH = "repeated_approach"
    ATTEMPT_THRESHOLD = "attempt_threshold"


class Decision(StrEnum):
    CONTINUE = "CONTINUE"
    PIVOT = "PIVOT"
    ESCALATE = "ESCALATE"


class Reply(Struct, frozen=True):
    """What the architect decided."""

    decision: Decision
    plan: str | None = None


class AttemptSummary(Struct, frozen=True):
    """An attempt, as the architect sees it."""

    number: int
    verdict: Verdict
    mode: Mode
    reason: str
    worker: str | None
    approach: Approach | None
    script: str | None
    noise: tuple[str, ...]
    effective: Effective | None = None
    gap_kind: GapKind | None = None


class Reengagement(Struct, frozen=True, kw_only=True):
    """The payload that is sent to the architect."""

    schema: int = SCHEMA
    id: str
    target: str
    rule: str
    title: str
    trigger: Trigger | None
    """Why it was raised. Null only in a payload that was asked for while nothing had raised one."""
    scanner_gap_detected: bool
    streak: Streak
    attempts: tuple[AttemptSummary, ...]
    explanation: Explanation | None
    vendor_fix: str | None = None
    effective: Effective | None = None
    gap_kind: GapKind | None = None
    """The kind of the latest attempt that the scanner was blind to, or else of the latest that was probed."""
    decisions: tuple[Decision, ...] = tuple(Decision)
    recommendation: Decision
    intervention: Intervention | None = None
    """What to change about the worker, as `harness advise` has it."""
    reply: Reply | None = None


class Withdrawal(Struct, frozen=True):
    """Why an ACCEPT no longer stands."""

    time: str
    reason: str
    undone: bool = False
    broke: tuple[str, ...] = ()
    """The other rules that fail since the undo."""


class Attempt(Struct, frozen=True, kw_only=True):
    """An attempt's evidence and its verdict. The fields are the keys of `harness evaluate --json`."""

    target: str
    target_named: bool = True
    rule: str
    title: str = ""
    time: str
    """When it was evaluated: UTC, ISO 8601."""
    worker: str | None = None
    duration: float | None = None
    run: str | None = None
    """The id of the run that made the attempt."""
    authorship: Authorship | None = None
    health: Health
    diagnostics: str | None = None
    """What was collected from the host after a health failure, before the revert."""
    scan: Scan = field(default_factory=Scan)
    journal: Journal = field(default_factory=Journal)
    regressions: Regressions | None = None
    fix: Fix = field(default_factory=Fix)
    approach: Approach | None = None
    explanation: Explanation | None = None
    vendor_fix: str | None = None
    """The content's own script for the rule, with its variables filled in."""
    changes: tuple[HostChange, ...] | None = None
    """What the fix really did. Null if that was not gathered, as are the next two."""
    effective: Effective | None = None
    gap_kind: GapKind | None = None
    changes_omitted: int = 0
    still_works: tuple[str, ...] = ()
    """What was tried after the fix, since the fix could have affected it, and works."""
    losses: tuple[Loss, ...] = ()
    """What the fix took away or loosened."""
    warnings: tuple[Notice, ...] = ()

    schema: int = SCHEMA
    recorded: bool = False
    attempt: AttemptId | None = None
    verdict: Verdict
    mode: Mode
    reason: str
    streak: Streak | None = None
    scanner_gap_detected: bool = False
    reengagement: Reengagement | None = None
    policy: Policy
    withdrawn: Withdrawal | None = None

    @property
    def signals(self) -> Signals:
        return signals_of(self.health, self.scan, self.fix, self.journal)

    @property
    def accepted(self) -> bool:
        """Whether the fix is to be kept."""
        return self.verdict is Verdict.ACCEPT and self.withdrawn is None

    @property
    def rule_passed(self) -> bool:
        """Whether the scanner was satisfied, even if health was not."""
        result = self.scan.result_for_verdict
        return result is not None and result.passing

    @property
    def reusable(self) -> bool:
        """Whether the fix has proved itself, and not merely removed or waived what is checked."""
        return self.accepted and self.fix.script is not None and not self.doubts

    @property
    def doubts(self) -> tuple[str, ...]:
        return doubts_of(self.warnings)

    @property
    def is_ineffective(self) -> bool:
        return any(warning.code == INEFFECTIVE_PASS for warning in self.warnings)

    def doubts_after(self, later: Effective | None) -> tuple[str, ...]:
        """Return the doubts, where a later check of the value in force replaces the attempt's own."""
        if later is None or later.status is InForce.UNKNOWN:
            return self.doubts
        others = [warning for warning in self.warnings if warning.code != INEFFECTIVE_PASS]
        return (*doubts_of(others), *filter(None, [later.doubt]))

    @property
    def broke_rules(self) -> bool:
        return bool(self.regressions and self.regressions.broken)

    @property
    def harmed_host(self) -> bool:
        """Whether it broke health or was withdrawn. A regression is no harm, nor is a false pass."""
        if self.withdrawn:
            return True
        if self.mode is not Mode.HEALTH_FAILURE:
            return False
        return any(check.name not in (REGRESSIONS_CHECK, EFFECTIVE_CHECK) for check in self.health.failures)

    @property
    def exit_code(self) -> int:
        """The exit code of `harness evaluate`: 0 for ACCEPT, 1 for REVERT, 3 for REVERT in a scanner gap."""
        if self.accepted:
            return 0
        if self.scanner_gap_detected:
            return 3
        return 1

    @property
    def number(self) -> int:
        """The attempt's number, or 0 if it has none."""
        return self.attempt.number if self.attempt else 0


Attempts = Sequence[Attempt]
"""The attempts of one rule on one target, oldest first."""


def doubts_of(warnings: Sequence[Notice]) -> tuple[str, ...]:
    """Return the messages of the warnings that cast doubt on an ACCEPT."""
    messages = [warning.message for warning in warnings if warning.code in DOUBTS]
    return tuple(dict.fromkeys(messages))


def signals_of(health: Health, scan: Scan, fix: Fix, journal: Journal) -> Signals:
    return Signals(
        health_failed=health.failed,
        result=scan.result_for_verdict,
        fix_failed=bool(fix.exit_code),
        journal_noisy=journal.status is JournalStatus.NOISY,
    )


def as_health_failure(stored: Attempt, reason: str) -> Attempt:
    """Return a stored attempt as a health failure, once the host has proved unhealthy after all."""
    return replace(
        stored,
        verdict=Mode.HEALTH_FAILURE.verdict,
        mode=Mode.HEALTH_FAILURE,
        reason=reason,
        streak=Streak(),
        scanner_gap_detected=False,
        reengagement=None,
    )


def consentable_losses(attempts: Attempts) -> tuple[str, ...]:
    """Return what the latest fix that lacked the site's consent would have taken away."""
    for attempt in reversed(attempts):
        losses = [loss for loss in attempt.losses if loss.stake is not Stake.SIDE_EFFECT]
        if losses:
            return tuple(loss.what for loss in losses if not loss.consented)
    return ()
