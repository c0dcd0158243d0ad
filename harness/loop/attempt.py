"""One attempt: try a script until it can be judged, and save or revert."""

import uuid
from dataclasses import replace

import msgspec

from harness.core import judge
from harness.core.attempt import Attempt, Fix
from harness.core.events import AttemptBegun, Diverging, Phase
from harness.core.evidence import Entry, Notice, Result
from harness.core.policy import Policy
from harness.core.verdict import Mode
from harness.errors import RevertFailed, TargetFailed
from harness.evaluator.evaluate import judge_attempt
from harness.evaluator.evidence import Evidence
from harness.loop.checkpoints import Checkpoints
from harness.loop.failure import Failure, FailureKind
from harness.loop.health import HealthMonitor
from harness.loop.log import EventLog
from harness.loop.refusals import Refusals
from harness.loop.reverts import CheckpointLost, Reverts, spaced_out
from harness.loop.scan_state import ScanState
from harness.loop.tries import FixRunner, Try
from harness.scap.results import Results
from harness.workers.ladder import Offer

_FAILURES_TO_BLAME = 2


class FailsRebootAnyway(TargetFailed):
    """The host failed the reboot within an attempt, and does so without that attempt's fix too."""


class MayBeSettled(Exception):
    """The rule may pass, or no longer apply, through an earlier fix. This attempt has been reverted."""


class AttemptRunner:
    def __init__(
        self,
        fixes: FixRunner,
        checkpoints: Checkpoints,
        reverts: Reverts,
        health: HealthMonitor,
        scan_state: ScanState,
        refusals: Refusals,
        log: EventLog,
        policy: Policy,
    ) -> None:
        self._fixes = fixes
        self._checkpoints = checkpoints
        self._reverts = reverts
        self._health = health
        self._scan_state = scan_state
        self._refusals = refusals
        self._log = log
        self._policy = policy
        self.guards_passing_rules = policy.on_regression == "revert"
        self.last_results: Results | None = None
        """Of the scan after the latest attempt's fix."""

    @property
    def old_noise(self) -> list[Entry]:
        return self._fixes.old_noise

    def run(self, rule: str, offer: Offer, worker_seconds: float) -> Attempt:
        """Try a fix. When this returns, the host is at a checkpoint again: a new one, or the one before.

        Raises TargetFailed if the fix got no fair try, and leaves the attempt for recovery to close.
        """
        self.last_results = None
        proposal = offer.proposal
        begun = begin(rule, offer)
        # A worker that gave no usable script has spent an attempt too, so that nonsense has an end.
        refusal = proposal.refusal
        if not refusal and (cause := self._refusals.reason(rule, proposal.script)):
            refusal = f"The script was not applied, because {cause}."
        if refusal:
            return add_unjudged(self._log, self._policy, begun, Mode.REFUSED, refusal, worker_seconds)

        tries: list[Try] = []
        policy = self._policy
        if rule in self._scan_state.false_passes:  # Or any script at all would be kept.
            policy = msgspec.structs.replace(policy, on_ineffective="revert")

        def judged() -> Attempt:
            last = tries[-1]
            evidence = _with_warnings(last.evidence, tries)
            return judge_begun(self._log, policy, begun, last.fix, evidence, worker_seconds + last.seconds)

        def record(attempt: Attempt) -> Attempt:
            evidence = tries[-1].evidence
            return self._log.add_attempt(attempt, begun.attempt, evidence.aliases, evidence.delta)

        try:
            is_reverted = self._try_until_clear(begun, tries)
        except RevertFailed:
            # Nothing is proven, but whoever has to mend the host will need the diagnostics.
            reason = f"No verdict was reached: {tries[-1].failure}, and the revert did not cure that."
            record(judge.unjudged(judged(), Mode.INTERRUPTED, reason))
            raise
        self._log.working(Phase.JUDGE)
        attempt = judged()
        if self._may_have_needed_no_fix(attempt, tries[-1]):
            if not is_reverted:
                self._reverts.revert()
            reason = "An earlier fix may have settled the rule, so it is scanned without this one."
            add_unjudged(self._log, self._policy, begun, Mode.INTERRUPTED, reason)
            raise MayBeSettled
        self.last_results = tries[-1].evidence.results
        if attempt.accepted:
            return self._keep(record(attempt), tries[-1])
        # The revert comes before the record, so that a stalled history never keeps a host broken.
        try:
            if not is_reverted:
                self._reverts.revert()
        except (CheckpointLost, RevertFailed):
            record(attempt)
            raise
        return record(attempt)

    def _may_have_needed_no_fix(self, attempt: Attempt, last: Try) -> bool:
        """A scan before the fix is spared by the rule's footprint, which lacks links, tmpfs and platforms."""
        if attempt.rule in self._scan_state.false_passes:  # What mends that is outside the footprint.
            return False
        is_unexplained = attempt.accepted and not self._scan_state.is_disturbed(
            attempt.rule, last.fix.script or "", last.evidence.delta, rebooted=last.fix.rebooted
        )
        is_moot = attempt.scan.result is Result.NOT_APPLICABLE
        return (is_unexplained or is_moot) and self._scan_state.doubt(attempt.rule)

    def _try_until_clear(self, begun: AttemptBegun, tries: list[Try]) -> bool:
        """Add tries until one can be judged. True if that one has been reverted."""

        def trial() -> Failure | None:
            self._checkpoints.diverge(Diverging("trying the fix again") if tries else begun)
            earlier_failures = [earlier.failure for earlier in tries]
            tries.append(self._fixes.run(begun))
            failure = tries[-1].failure
            # A script that always ends its own runner may still do its job.
            if failure and failure.kind is FailureKind.NO_EXIT_CODE and failure in earlier_failures:
                return None
            return failure

        failure = self._reverts.repeated_failure(trial, _FAILURES_TO_BLAME, spaced_out)
        if failure and tries[-1].fix.rebooted:
            self._require_reboot_without_fix()
        return failure is not None

    def _require_reboot_without_fix(self) -> None:
        def trial() -> Failure | None:
            self._checkpoints.diverge(Diverging("trying a reboot without the fix"))
            return self._health.failure_after_reboot()

        failure = self._reverts.repeated_failure(trial, _FAILURES_TO_BLAME)
        if failure:
            raise FailsRebootAnyway(f"after a reboot without the fix too, {failure}")
        self._reverts.revert()

    def _keep(self, attempt: Attempt, kept: Try) -> Attempt:
        evidence = kept.evidence
        assert evidence.results
        self._scan_state.outdate(kept.fix.script or "", evidence.delta, rebooted=kept.fix.rebooted)
        self._scan_state.learn(
            evidence.results, {attempt.rule: attempt.effective} if attempt.effective else {}
        )
        self._fixes.old_noise += attempt.journal.noise
        self._fixes.old_complaints |= evidence.complaints
        self._checkpoints.save(len(self._log.state.accepted))
        return attempt


def begin(rule: str, offer: Offer) -> AttemptBegun:
    proposal = offer.proposal
    return AttemptBegun(str(uuid.uuid4()), rule, offer.worker, proposal.script, proposal.authorship)


def add_unjudged(
    log: EventLog, policy: Policy, begun: AttemptBegun, mode: Mode, reason: str, seconds: float | None = None
) -> Attempt:
    """Record an attempt that never reached the verdict table."""
    attempt = judge_begun(log, policy, begun, Fix(begun.script), Evidence(), seconds)
    return log.add_attempt(judge.unjudged(attempt, mode, reason), begun.attempt)


def judge_begun(
    log: EventLog, policy: Policy, begun: AttemptBegun, fix: Fix, evidence: Evidence, seconds: float | None
) -> Attempt:
    return judge_attempt(
        evidence,
        policy,
        target=log.target,
        rule=begun.rule,
        fix=fix,
        worker=begun.worker,
        duration=seconds and round(seconds, 3),
        run=log.id,
        authorship=begun.authorship,
    )


def _with_warnings(evidence: Evidence, tries: list[Try]) -> Evidence:
    """A fix can break the scanner, so a failed scan makes the attempt inconclusive and ends no run."""
    warnings = []
    if evidence.scan_error:
        warnings.append(Notice("scan_failed", evidence.scan_error.message))
    if len(tries) > 1:
        message = (
            f"the script was applied {len(tries)} times, with a revert between: at first {tries[0].failure}"
        )
        warnings.append(Notice("tried_again", message))
    return replace(evidence, warnings=[*warnings, *evidence.warnings])
