"""One target's run from start to end, and how it stops, is given up, or is only planned."""

import logging
from contextlib import suppress
from functools import partial

from harness import shell
from harness.config import DEFAULT_TARGET, Config
from harness.config.target import TargetSettings
from harness.core import events, evidence
from harness.core.brief import FixRequest
from harness.core.events import Phase, RunStage
from harness.core.host_state import HostState
from harness.core.names import short_name
from harness.core.run import tally
from harness.core.text import pluralize
from harness.errors import HarnessError, RevertFailed, TargetFailed
from harness.evaluator.harm import allowed_rules
from harness.fixes import lockouts
from harness.loop import lock
from harness.loop.checkpoints import CheckpointStale, ResumeChoice
from harness.loop.closing import close_run, finish, finished_event
from harness.loop.guard import CheckpointLost
from harness.loop.health import failure_of
from harness.loop.log import EventLog, Listener
from harness.loop.proposals import DerivedFixes, fix_request, why_refused
from harness.loop.questions import warn_of_answers
from harness.loop.reapply import catch_up
from harness.loop.recovery import close_undecided, recover, run_with_recovery
from harness.loop.scheduler import fix_all_rules, held_or_waived, pending_rules
from harness.loop.state import Run, RunOptions
from harness.readers.journal import read_entries
from harness.retry import RETRY_ONCE
from harness.scap.results import Results
from harness.store.database import Database
from harness.target import inventory
from harness.target.checkpoints import open_checkpoints
from harness.target.target import open_target
from harness.workers.ladder import Ladder

__all__ = ["RunOptions", "clean_up", "harden", "run_target"]

logger = logging.getLogger(__name__)


def run_target(config: Config, settings: TargetSettings, options: RunOptions, listener: Listener) -> None:
    """Harden one target, resuming its last run if that did not finish. Raises if the run cannot go on."""
    name = settings.name or DEFAULT_TARGET
    with (
        lock.exclusive(name, settings, config.db),
        open_target(
            settings, config.health, config.scan, config.site_of(settings), in_run=not options.dry_run
        ) as target,
        Database(config.db, config.history.timeout) as database,
    ):
        if options.resume is not ResumeChoice.ABANDON:
            target.host.answers.require_secrets()
        backend = open_checkpoints(settings)
        ladder = Ladder(config.worker, database, target.host)
        allowed = allowed_rules(config, settings, target.scanner.rule_ids)
        run_with = partial(Run, config, options, target, backend, ladder, allowed=allowed)
        run = run_with(EventLog(database, name, listener))
        last_log = EventLog.latest(database, name, listener)
        is_unfinished = last_log is not None and last_log.state.finished is None
        # After an unfinished run it may be a fix that makes sudo refuse, and recovery reverts that.
        if settings.sudo_password and not is_unfinished:
            target.host.connection.require_password()
        if options.dry_run:
            if is_unfinished:
                message = "the last run did not finish, and a real run would resume it"
                run.log.show(events.Warned("run_unfinished", message))
            _dry_run(run)
            return

        inventory.delete_mark(settings)
        if last_log:
            last_run = run_with(last_log)
            if is_unfinished and options.resume in (ResumeChoice.KEEP, ResumeChoice.ABANDON):
                _give_up(last_run)
            elif is_unfinished and _is_same_host(last_run):
                harden(last_run)
                return
            clean_up(last_run)
        if options.resume is not ResumeChoice.ABANDON:
            harden(run)
        elif not is_unfinished:
            run.log.show(events.Warned("nothing_to_do", f"{name} has no unfinished run"))


def harden(run: Run) -> None:
    """Start or resume a run, and see that the host is at a checkpoint however it ends."""
    if run.state.started:
        _take_over(run)
    try:
        _prepare_host(run)
        _first_scan(run)
        _prepare_checkpoints(run)
        run.log.defer_timings(RunStage.START)
        fix_all_rules(run)
        warn_of_answers(run)
        close_run(run)
    except BaseException as error:
        with run.guard.stopping():
            _stop(run, error)
        raise


def clean_up(run: Run) -> None:
    """End a run that cannot be resumed, and remove the token and the checkpoints that it left."""
    finished = run.state.finished
    if finished is None:
        _end_unfinished(run, "The run was given up: its snapshot and its marker file on the host are gone.")
    elif finished.given_up:
        try:
            run.guard.checkpoints.release_host(RETRY_ONCE)
        except TargetFailed as error:
            run.log.show(events.Warned("token_left", f"{error}; the next run takes the token away"))
    run.guard.checkpoints.delete_all()


# Starting and resuming.


def _is_same_host(run: Run) -> bool:
    """Return whether the host is still the one that an unfinished run left: it may have been rebuilt."""
    good = run.state.good
    if good is None or run.guard.checkpoints.exists(good):
        return True
    try:
        return RETRY_ONCE.call(TargetFailed, run.host.read_token) is not None
    except TargetFailed:
        return True  # A host that does not answer may well be one that the run broke.


def _take_over(run: Run) -> None:
    try:
        # Our old checkpoint must not be restored over another run's work.
        run.guard.checkpoints.require_unclaimed(RETRY_ONCE)
    except TargetFailed as error:
        # A host that does not answer is just what a resume is for.
        logger.warning("resuming without having read the token: %s", error)
    run.guard.checkpoints.resume(may_restore=run.options.resume is ResumeChoice.RESTORE)


def _prepare_host(run: Run) -> None:
    if run.state.started:
        run_with_recovery(run, partial(recover, run))
        close_undecided(run)
    run.guard.health.require_healthy()
    run.guard.checkpoints.require_unclaimed()
    if run.guard.state is not HostState.UNGUARDED:
        run_with_recovery(run, partial(_renew_checkpoint, run))


def _renew_checkpoint(run: Run) -> None:
    """Save the host anew, so that no revert undoes what people have done since the run was interrupted."""
    good = run.state.good
    assert good
    run.guard.checkpoints.save(good.fixes, as_base=good.fixes == 0)
    catch_up(run)


def _first_scan(run: Run) -> None:
    baseline = run.retry.call(TargetFailed, run.host.baseline)
    results, scanned = _scan_and_validate(run)
    _note_old_faults(run)
    if run.state.started:
        run.log.add(scanned)
        return
    started = events.Started(
        benchmark=results.benchmark,
        benchmark_version=results.benchmark_version,
        profile=results.profile,
        failed_units=baseline.failed_units,
        scanner=baseline.scanner,
    )
    # Together, so that every run on record has a scan to report.
    run.scans.store(results, scanned, started)


def _scan_and_validate(run: Run) -> tuple[Results, events.Scanned]:
    """Scan the whole profile, and raise if the run could not do what it was asked to."""
    results, scanned = run.scans.scan_profile()
    run.scans.require_kernel(results)
    selected = run.scans.results.keys()
    outside = [short_name(name) for name, ids in run.named_rules.items() if selected.isdisjoint(ids)]
    if outside:
        message = f"the profile does not select {', '.join(outside)}; add a tailoring file"
        raise HarnessError("rule_not_selected", message)
    return results, scanned


def _note_old_faults(run: Run) -> None:
    """Note what works on the host before any fix, and the load errors and journal noise that it has."""
    run.log.working(Phase.PROBE, "what works")
    with run.host.unchanged():
        run.old_load_errors = dict(run.host.load_errors(None))
        run.first_survey = run.host.survey(None)
    run.survey = dict(run.first_survey)
    try:
        entries = read_entries(run.host.journal_since(None) or b"")
    except HarnessError as error:
        logger.warning("all journal noise will count as new: %s", error)
    else:
        run.old_noise += evidence.noise_candidates(entries, run.policy)


def _prepare_checkpoints(run: Run) -> None:
    if run.guard.state is HostState.UNGUARDED:
        run.guard.checkpoints.require_unclaimed()  # Again, since the scan took a while.
        run.guard.save()
    if run.state.attempts == 0:
        run_with_recovery(run, run.guard.test_revert)


# Stopping and giving up.


def _stop(run: Run, error: BaseException) -> None:
    """Leave no half-tried fix on the host after an error or an interrupt, and record why the run stopped."""
    if run.state.started is None or run.state.finished:
        return
    try:
        # A RevertFailed has tried all there is, and says how it left the host.
        if run.state.diverged and not isinstance(error, RevertFailed):
            with suppress(CheckpointLost):  # The host is healthy, at the base.
                recover(run)
        if not isinstance(error, CheckpointStale):  # The attempt is still on the host.
            close_undecided(run)
        if run.guard.state is HostState.UNGUARDED:
            finish(run, f"The run ended before any fix: {error}")
    finally:
        _warn_of_missing_fixes(run)
        code = error.code if isinstance(error, HarnessError) else "interrupted"
        try:
            run.log.add(events.Stopped(code, str(error)))
        except HarnessError as unwritable:
            logger.warning("the run's stop was not recorded: %s", unwritable)


def _give_up(run: Run) -> None:
    """End an unfinished run for --keep or --abandon, and keep the host as it is."""
    run.log.defer(events.GivingUp())
    run.guard.checkpoints.discard_partial_write()
    if run.options.resume is ResumeChoice.KEEP:
        _require_fit_for_new_run(run)
    if run.guard.state is HostState.CHANGED:
        undecided = run.state.undecided
        what = f"a fix for {short_name(undecided.rule)}" if undecided else "a trial"
        message = f"the run was interrupted in {what}, which was not reverted; check the host yourself"
        run.log.defer(events.Warned("not_reverted", message))
    _warn_of_missing_fixes(run)
    _end_unfinished(run, "The run was given up, and the host kept as it is.")


def _require_fit_for_new_run(run: Run) -> None:
    """Check health while the snapshots are still there, and without a baseline that may be outdated."""
    failure = RETRY_ONCE.until(lambda found: not found, lambda: failure_of(run.host.check_health(None)))
    if failure:
        raise HarnessError(
            "target_unhealthy",
            f"{run.log.target} is not healthy ({failure.detail}), so the last run and its snapshots are "
            "kept; repair that first, or use --restore or --abandon",
        )


def _end_unfinished(run: Run, summary: str) -> None:
    close_undecided(run)
    run.log.add(finished_event(run, summary, given_up=True))


def _warn_of_missing_fixes(run: Run) -> None:
    state = run.state
    if state.good and state.unsaved_fixes and state.host is not HostState.ACCEPTED:
        has = f"{state.good.fixes} of the {len(state.accepted)} accepted fixes"
        run.log.defer(events.Warned("fixes_missing", f"the host has {has}; run again to apply the rest"))


# --dry-run.


def _dry_run(run: Run) -> None:
    """Scan, and show what would be tried first for each rule. Nothing is changed or recorded."""
    run.guard.health.require_healthy()
    _, scanned = _scan_and_validate(run)
    run.log.show(scanned)
    run.survey = dict(run.host.survey(None))  # A derived fix keeps the values that are stricter.

    pending = pending_rules(run)
    ready = 0
    for rule in pending:
        planned = _plan_rule(run, rule)
        run.log.show(planned)
        if planned.script is not None:
            ready += 1
    for rule, after_boot in run.scans.after_boot.items():
        if rule not in pending and run.is_wanted(rule):
            run.log.show(events.Planned(rule, after_boot.in_words))

    failing = pluralize(len(pending), "failing rule")
    summary = f"Dry run: a fix is ready for {ready} of {failing}. Nothing was changed."
    run.log.show(events.Finished(summary, before=tally(scanned), after={}, outcomes={}))


def _plan_rule(run: Run, rule: str) -> events.Planned:
    if ended := held_or_waived(run, rule):
        return events.Planned(rule, ended.reason)
    request = fix_request(run, rule, DerivedFixes(run, rule))
    planned = _plan_first_fix(run, request)
    results = run.scans.latest[rule]
    if run.host.boots and (how := lockouts.by_rule(results, results.find(rule), planned.script, run.login)):
        message = f"{short_name(rule)} would lock us out: it {how}; {lockouts.ADVICE}"
        run.log.show(events.Warned("lockout", message))
    return planned


def _plan_first_fix(run: Run, request: FixRequest) -> events.Planned:
    rule = request.rule
    # No model or program is asked, since that may cost money.
    if offer := run.ladder.offer(request, ready_only=True):
        script = offer.proposal.script
        if refusal := why_refused(run, rule, script):
            return events.Planned(rule, f"{offer.worker}: not to be applied, because {refusal}")
        approach = shell.approach_of(script)
        summary = approach.summary if approach else "changes nothing"
        return events.Planned(rule, f"{offer.worker}: {summary}", script)
    if run.ladder.adaptive_workers:
        return events.Planned(rule, f"ask {run.ladder.adaptive_workers[0]}")
    return events.Planned(rule, "no worker has a fix")
