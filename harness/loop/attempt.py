"""One attempt: apply a script, collect the evidence, judge it, and save or revert."""

import logging
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import msgspec

from harness import explain
from harness.config import RunSettings
from harness.core import judge, noise
from harness.core.attempt import Attempt, Fix
from harness.core.events import AttemptBegun, Phase
from harness.core.evidence import Entry, Notice, Result
from harness.core.policy import Policy
from harness.core.text import counted
from harness.core.verdict import Mode
from harness.errors import HarnessError
from harness.evaluator.collect import MarkedStart, collect
from harness.evaluator.evaluate import judge_attempt
from harness.evaluator.evidence import Evidence
from harness.fixes import shell
from harness.loop.checkpoints import Checkpoints
from harness.loop.health import NOT_BACK, HealthMonitor
from harness.loop.log import EventLog
from harness.loop.scan_state import ScanState
from harness.readers.journal import read_entries
from harness.target.target import Target
from harness.workers.ladder import Offer

logger = logging.getLogger(__name__)

UNFINISHED = 124
"""The exit code recorded for a script that hung or was cut off, as timeout(1) has it."""


class AttemptRunner:
    def __init__(
        self,
        target: Target,
        checkpoints: Checkpoints,
        health: HealthMonitor,
        scan_state: ScanState,
        log: EventLog,
        settings: RunSettings,
        policy: Policy,
    ) -> None:
        self._target = target
        self._checkpoints = checkpoints
        self._health = health
        self._scan_state = scan_state
        self._log = log
        self._settings = settings
        self._policy = policy
        self.old_noise: list[Entry] = []
        """Journal noise that no later fix is to be blamed for."""

    def learn_old_noise(self) -> None:
        """Call before the first fix."""
        try:
            entries = read_entries(self._target.host.journal_since(None) or b"")
        except HarnessError as error:
            logger.warning("all journal noise will count as new: %s", error)
        else:
            self.old_noise += noise.candidates(entries, self._policy)

    def run(self, rule: str, offer: Offer, asked_at: float) -> Attempt:
        """Try a fix. When this returns, the host is at a checkpoint again: a new one, or the one before.

        `asked_at` is the `time.monotonic` at which the worker was asked, since its time counts too.
        """
        proposal = offer.proposal
        begun = AttemptBegun(str(uuid.uuid4()), rule, offer.worker, proposal.script, proposal.authorship)
        # A worker that gave no usable script has spent an attempt too, so that nonsense has an end.
        refusal = proposal.refusal or _refusal(self._log, rule, proposal.script)
        if refusal:
            return add_unjudged(self._log, self._policy, begun, Mode.REFUSED, refusal, _since(asked_at))

        self._checkpoints.diverge(begun)
        fix, evidence = self._apply_and_collect(begun)
        attempt = _judge(self._log, self._policy, begun, fix, evidence, _since(asked_at))
        attempt = self._log.add_attempt(attempt, begun.attempt, evidence.aliases)
        if attempt.accepted:
            assert evidence.results
            self._checkpoints.save(len(self._log.state.accepted))
            self._scan_state.learn(evidence.results)
            self.old_noise += attempt.journal.noise
        else:
            self._checkpoints.revert()
        return attempt

    def _apply_and_collect(self, begun: AttemptBegun) -> tuple[Fix, Evidence]:
        host = self._target.host
        start = MarkedStart(host.journal_mark(), self.old_noise)
        host.mark_files()
        fix = self._apply(begun)
        # Listed once, and so before any reboot, whose own churn is not the fix's doing.
        changed_files = cache(host.changed_files)

        self._log.working(Phase.CHECK)
        evidence = self._collect(begun, start, changed_files, rebooted=False)
        if not (self._settings.reboot and _needs_reboot(evidence)):
            return fix, evidence

        self._log.working(Phase.REBOOT)
        if host.reboot():
            evidence = self._collect(begun, start, changed_files, rebooted=True)
        else:
            evidence = Evidence(checks=[NOT_BACK], diagnostics=host.diagnostics())
        return msgspec.structs.replace(fix, rebooted=True), evidence

    def _collect(
        self,
        begun: AttemptBegun,
        start: MarkedStart,
        changed_files: Callable[[], list[str] | None],
        *,
        rebooted: bool,
    ) -> Evidence:
        def disturbed_rules() -> dict[str, Result]:
            others = self._scan_state.disturbed_by(begun.script, changed_files(), rebooted=rebooted)
            self._log.working(Phase.SCAN, _rule_and(len(others)))
            return others

        evidence = collect(
            self._target, begun.rule, start, disturbed_rules, self._policy, self._health.baseline
        )
        if evidence.results:
            self._scan_state.warn_of_fallback()
        return _with_scan_warning(evidence)

    def _apply(self, begun: AttemptBegun) -> Fix:
        self._log.working(Phase.APPLY, begun.worker)
        completed = self._target.host.apply(begun.script, self._settings.fix_timeout)
        if completed.code is None:
            output = f"{completed.output}\nThe fix {completed.ending}.".strip()
            return Fix(begun.script, exit_code=UNFINISHED, output=output)
        return Fix(begun.script, exit_code=completed.code, output=completed.output)


def add_unjudged(
    log: EventLog, policy: Policy, begun: AttemptBegun, mode: Mode, reason: str, seconds: float | None = None
) -> Attempt:
    """Record an attempt that never reached the verdict table."""
    attempt = _judge(log, policy, begun, Fix(begun.script), Evidence(), seconds)
    return log.add_attempt(judge.unjudged(attempt, mode, reason), begun.attempt)


def _judge(
    log: EventLog, policy: Policy, begun: AttemptBegun, fix: Fix, evidence: Evidence, seconds: float | None
) -> Attempt:
    return judge_attempt(
        evidence,
        policy,
        target=log.target,
        rule=begun.rule,
        fix=fix,
        worker=begun.worker,
        duration=seconds,
        run=log.id,
        authorship=begun.authorship,
    )


def _refusal(log: EventLog, rule: str, script: str) -> str | None:
    """Why a script is not worth applying."""
    syntax_error = shell.syntax_error(script)
    if syntax_error:
        return f"The script was not applied, because its syntax is bad: {syntax_error}."
    # An ACCEPT of any rule changes the host, after which a rejected script may work after all.
    with log.database.read() as history:
        earlier = history.since_any_accept(log.target, history.rules.lookup(rule))
    digest = shell.text_digest(script)
    for attempt in earlier:
        if attempt.mode.was_judged and attempt.fix.script and shell.text_digest(attempt.fix.script) == digest:
            return f"The script was not applied, because it is the one rejected in attempt {attempt.number}."
    return None


def _with_scan_warning(evidence: Evidence) -> Evidence:
    """A fix can break the scanner, so a failed scan makes the attempt inconclusive and ends no run."""
    if evidence.scan_error is None:
        return evidence
    warning = Notice("scan_failed", evidence.scan_error.message)
    return replace(evidence, warnings=[warning, *evidence.warnings])


def _needs_reboot(evidence: Evidence) -> bool:
    """Whether all is right on disk, and only the running state lags."""
    if evidence.results is None or evidence.rule_result is None:
        return False
    explanation = explain.explain(evidence.results, evidence.rule_result)
    return explanation is not None and explanation.only_not_loaded


def _rule_and(others: int) -> str:
    if others:
        return f"the rule and {counted(others, 'other')}"
    return "the rule"


def _since(moment: float) -> float:
    return round(time.monotonic() - moment, 3)
