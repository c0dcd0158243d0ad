"""One target's run, from the first scan to the closing check."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct

from harness import signals
from harness.config import DEFAULT_TARGET, Config
from harness.config.target import TargetSettings
from harness.core import events, names
from harness.core.events import RunStage
from harness.core.run import tally
from harness.errors import HarnessError, RevertFailed, TargetFailed
from harness.loop import lock
from harness.loop.attempt import AttemptRunner
from harness.loop.bisection import Bisection
from harness.loop.checkpoints import Checkpoints, CheckpointStale, Leftover
from harness.loop.choice import RuleChoice
from harness.loop.closing_check import BootFails, ClosingCheck
from harness.loop.dry_run import dry_run
from harness.loop.fleeting import FleetingFixes
from harness.loop.group import GroupRunner
from harness.loop.grouping import Grouping
from harness.loop.health import HealthMonitor, failure_of
from harness.loop.log import EventLog, Listener
from harness.loop.reapply import Reapplier
from harness.loop.recovery import Recovery
from harness.loop.refusals import Refusals
from harness.loop.reverts import CheckpointLost, Reverts
from harness.loop.rule import RuleRunner
from harness.loop.scan_state import ScanState
from harness.loop.scheduler import Scheduler
from harness.loop.tries import FixRunner
from harness.retry import ONCE_MORE, Patience
from harness.store.database import Database
from harness.target.changes import marks
from harness.target.checkpoints import CheckpointBackend, open_checkpoints
from harness.target.target import Target, open_target
from harness.workers.ladder import Ladder

logger = logging.getLogger(__name__)


class RunOptions(Struct, frozen=True):
    rules: Sequence[str] = ()
    deadline: float | None = None
    """When to start no further attempt, in seconds since the epoch."""
    dry_run: bool = False
    retry_harmful: bool = False
    """Whether to apply scripts that harmed the target in an earlier run."""
    severity: str | None = None
    leftover: Leftover | None = None


def run_target(config: Config, settings: TargetSettings, options: RunOptions, listener: Listener) -> None:
    """Harden one target, resuming its last run if that did not finish. Raises if the run cannot go on."""
    name = settings.name or DEFAULT_TARGET
    with (
        lock.exclusive(name, settings, config.db),
        open_target(settings, config.health, config.scan, in_run=not options.dry_run) as target,
        Database(config.db, config.history.timeout) as database,
    ):
        backend = open_checkpoints(settings)
        named = {rule: names.select(rule, target.scanner.rule_ids, "the content") for rule in options.rules}
        rules = RuleChoice(named, options.severity)
        ladder = Ladder(config.worker, database, target.host)
        log = EventLog(database, name, listener)

        last_log = EventLog.latest(database, name, listener)
        was_unfinished = last_log is not None and last_log.state.finished is None
        if options.dry_run:
            if was_unfinished:
                message = "the last run did not finish, and a real run would resume it"
                log.show(events.Warned("run_unfinished", message))
            dry_run(target, ladder, log, config.run, rules, retry_harmful=options.retry_harmful)
            return
        marks.forget(settings)
        run_of = partial(Run, config, target, backend, ladder, retry_harmful=options.retry_harmful)
        if last_log:
            last_run = run_of(last_log)
            if options.leftover in (Leftover.KEEP, Leftover.ABANDON) and was_unfinished:
                last_run.give_up(must_be_healthy=options.leftover is Leftover.KEEP)
            elif last_run.is_resumable():
                last_run.go(rules, options.deadline, may_restore=options.leftover is Leftover.RESTORE)
                return
            else:
                last_run.tidy_up()
        if options.leftover is not Leftover.ABANDON:
            run_of(log).go(rules, options.deadline)
        elif not was_unfinished:
            log.show(events.Warned("nothing_to_do", f"{name} has no unfinished run"))


class Run:
    """Puts the parts of a run together, and takes them through its steps."""

    def __init__(
        self,
        config: Config,
        target: Target,
        backend: CheckpointBackend,
        ladder: Ladder,
        log: EventLog,
        *,
        retry_harmful: bool = False,
    ) -> None:
        settings = config.run
        policy = config.decision_policy
        patience = Patience(settings.retry_timeout, log.show_retry)
        log.patience = patience
        health = HealthMonitor(target.host, log)
        scan_state = ScanState(target, log, patience, rescan_sweeps=settings.rescan_sweeps)
        checkpoints = Checkpoints(target.host, backend, log, patience)
        reverts = Reverts(checkpoints, health, log, Patience(settings.outage_timeout))
        reapplier = Reapplier(
            target.host, checkpoints, reverts, health, scan_state, log, settings.fix_timeout
        )
        bisection = Bisection(checkpoints, reverts, reapplier, log)
        recovery = Recovery(checkpoints, reverts, reapplier, bisection, health, scan_state, log, policy)
        refusals = Refusals(log, retry_harmful=retry_harmful)
        fixes = FixRunner(target, health, scan_state, log, settings, policy)
        attempts = AttemptRunner(fixes, checkpoints, reverts, health, scan_state, refusals, log, policy)
        self._host = target.host
        self._settings = settings
        self._patience = patience
        self._log = log
        self._health = health
        self._scan_state = scan_state
        self._checkpoints = checkpoints
        self._reverts = reverts
        self._reapplier = reapplier
        self._recovery = recovery
        self._fixes = fixes
        self._rules = RuleRunner(
            ladder, attempts, recovery, health, scan_state, log, settings, config.architect
        )
        groups = GroupRunner(
            target, fixes, checkpoints, reverts, health, scan_state, log, policy, settings.fix_timeout
        )
        self._grouping = Grouping(ladder, fixes, groups, recovery, refusals, scan_state, log, settings)
        self._closing_check = ClosingCheck(
            checkpoints,
            reverts,
            FleetingFixes(checkpoints, reverts, reapplier, health, scan_state, log),
            bisection,
            health,
            scan_state,
            log,
            guard_passing_rules=policy.on_regression == "revert",
            boots=target.host.boots,
        )

    def go(self, rules: RuleChoice, deadline: float | None, *, may_restore: bool = False) -> None:
        """Start or resume the run, and see that the host is at a checkpoint however it ends."""
        if self._log.state.started:
            self._require_no_other_claim()
            self._checkpoints.resume(may_restore=may_restore)
        try:
            self._take_steps(rules, deadline)
        except BaseException as error:
            with signals.ignored():
                self._break_off(error)
            raise

    def _take_steps(self, rules: RuleChoice, deadline: float | None) -> None:
        self._prepare_host()
        self._first_scan(rules)
        self._prepare_checkpoints()
        self._log.note_times(RunStage.START)
        scheduler = Scheduler(self._scan_state, self._log, self._settings, rules, deadline)
        # A root folder has little to gain, and its draft could not tell one fix's changes from another's.
        scheduler.run(self._rules.run, self._grouping.run if self._host.boots else None)
        try:
            self._recovery.see_through(self._close)
        except BootFails as error:
            self._checkpoints.release_host()
            self._finish(error.message)
            raise
        if self._host.boots:
            self._finish("The host came back healthy from the closing reboot.")
        else:
            self._finish("The folder is healthy, and holds the accepted fixes. It has not been booted.")

    def _prepare_host(self) -> None:
        if self._log.state.started:
            self._recovery.see_through(self._recovery.return_to_checkpoint)
            self._recovery.close_undecided()
        self._health.require_healthy()
        self._checkpoints.require_unclaimed()
        if self._log.state.good:
            self._recovery.see_through(self._take_up_checkpoint)

    def _take_up_checkpoint(self) -> None:
        good = self._log.state.good
        assert good
        # Saved anew, so that no revert undoes what people have done to the host since the run broke off.
        self._checkpoints.save(good.fixes, as_base=good.fixes == 0)
        self._reapplier.reapply_missing_fixes()

    def _first_scan(self, rules: RuleChoice) -> None:
        baseline = self._patience.despite(TargetFailed, self._host.baseline)
        results = self._scan_state.scan_profile()
        self._scan_state.require_kernel(results)
        self._scan_state.require_selected(rules)
        self._fixes.learn_old_faults()
        scanned = self._scan_state.as_event(results)
        if self._log.state.started:
            self._log.add(scanned)
            return
        started = events.Started(
            benchmark=results.benchmark,
            benchmark_version=results.benchmark_version,
            profile=results.profile,
            failed_units=baseline.failed_units,
            scanner=baseline.scanner,
        )
        # Together, so that every run on record has a scan to report.
        self._scan_state.store(results, scanned, started)

    def _prepare_checkpoints(self) -> None:
        if self._log.state.good is None:
            self._checkpoints.require_unclaimed()  # Again, since the scan took a while.
            self._checkpoints.save(0)
        if self._log.state.attempts == 0:
            self._recovery.see_through(self._reverts.prove)

    def _close(self) -> None:
        self._closing_check.run()
        self._checkpoints.release_host()

    def _finish(self, summary: str) -> None:
        self._log.note_times(RunStage.CLOSING)
        self._add_finished(summary)
        self._checkpoints.drop_all_but()

    def _add_finished(self, summary: str, *, given_up: bool = False) -> None:
        state = self._log.state
        before, after = tally(state.before), tally(state.after)
        self._log.add(events.Finished(summary, before, after, state.outcomes, state.lost, given_up))

    def _break_off(self, error: BaseException) -> None:
        """Whatever ended the run, do not leave a half-tried fix on the host."""
        # No signal can end a wait from here on. Only the hypervisor, which the revert needs, is given time.
        self._log.patience = ONCE_MORE
        self._reverts.outage_patience = ONCE_MORE
        try:
            self._log.reload()
        except HarnessError as unreadable:
            logger.warning("breaking off by the state in memory: %s", unreadable)
        if self._log.state.started is None or self._log.state.finished:
            return
        try:
            if not isinstance(error, RevertFailed):  # That has tried all there is, and said how it ended.
                with suppress(CheckpointLost):  # The host is healthy, at the base.
                    self._recovery.settle()
            if not isinstance(error, CheckpointStale):  # The attempt is still on the host.
                self._recovery.close_undecided()
            if self._log.state.good is None:
                self._checkpoints.release_host()
                self._finish(f"The run ended before any fix: {error}")
        finally:
            self._warn_of_missing_fixes()
            self._add_stopped(error)

    def _warn_of_missing_fixes(self) -> None:
        state = self._log.state
        if state.good is None or state.unsaved or state.good.fixes == len(state.accepted):
            return
        message = (
            f"the host has {state.good.fixes} of the {len(state.accepted)} accepted fixes; run again for all"
        )
        self._log.note(events.Warned("fixes_missing", message))

    def _add_stopped(self, error: BaseException) -> None:
        code = error.code if isinstance(error, HarnessError) else "interrupted"
        try:
            self._log.add(events.Stopped(code, str(error)))
        except HarnessError as unwritable:
            logger.warning("the run's stop was not recorded: %s", unwritable)

    def is_resumable(self) -> bool:
        """Whether the run is unfinished, and this is still its host."""
        state = self._log.state
        if state.finished:
            return False
        if state.good is None or self._checkpoints.is_listed(state.good):
            return True
        try:
            return ONCE_MORE.despite(TargetFailed, self._host.read_token) is not None
        except TargetFailed:
            return True  # A host that does not answer may well be one that the run broke.

    def give_up(self, *, must_be_healthy: bool) -> None:
        """End an unfinished run at the user's word, and keep the host as it is."""
        self._log.note(events.GivingUp())
        self._checkpoints.drop_half_written()
        if must_be_healthy:
            self._require_fit_for_new_run()
        state = self._log.state
        if state.diverged and not state.unsaved:
            what = f"a fix for {names.short_name(state.undecided.rule)}" if state.undecided else "a trial"
            message = f"the run broke off in {what}, which was not reverted; check the host yourself"
            self._log.note(events.Warned("not_reverted", message))
        self._warn_of_missing_fixes()
        self._end_unfinished("The run was given up, and the host kept as it is.")
        self.tidy_up()

    def tidy_up(self) -> None:
        """End a run that cannot be resumed, and take away the token and the checkpoints that it left."""
        finished = self._log.state.finished
        if finished is None:
            self._end_unfinished("The run was given up: the host has neither its snapshot nor its token.")
        elif finished.given_up:
            try:
                self._checkpoints.release_host(ONCE_MORE)
            except TargetFailed as error:
                self._log.show(events.Warned("token_left", f"{error}; the next run takes the token away"))
        self._checkpoints.drop_all_but()

    def _require_fit_for_new_run(self) -> None:
        """Ask while the snapshots are still there, and without this run's baseline, which may be outdated."""
        failure = ONCE_MORE.until(lambda found: not found, lambda: failure_of(self._host.check_health(None)))
        if failure:
            raise HarnessError(
                "target_unhealthy",
                f"{self._log.target} is not healthy ({failure.detail}), so the last run and its snapshots "
                "are kept; mend that first, or use --restore or --abandon",
            )

    def _end_unfinished(self, summary: str) -> None:
        self._recovery.close_undecided()
        self._add_finished(summary, given_up=True)

    def _require_no_other_claim(self) -> None:
        """Our old checkpoint must not be restored over another run's work."""
        try:
            self._checkpoints.require_unclaimed(ONCE_MORE)
        except TargetFailed as error:
            # A host that does not answer is just what a resume is for.
            logger.warning("resuming without having read the token: %s", error)
