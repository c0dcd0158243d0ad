"""One target's run, from the first scan to the closing check."""

import contextlib
from collections.abc import Sequence

from msgspec import Struct

from harness.config import DEFAULT_TARGET, Config
from harness.config.target import TargetSettings
from harness.core import events, names
from harness.core.run import tally
from harness.errors import HarnessError
from harness.loop import closing, lock, preflight, recovery, signals
from harness.loop.agenda import Agenda
from harness.loop.keeper import Keeper
from harness.loop.log import Listener, Log
from harness.loop.night import Night
from harness.loop.rehearsal import rehearse
from harness.loop.survey import Survey
from harness.store.database import Database
from harness.target.checkpoints import open_snapshots
from harness.target.host import Host
from harness.workers.ladder import Ladder


class Request(Struct, frozen=True):
    rules: Sequence[str] = ()
    deadline: float | None = None
    """When to start no further attempt, in seconds since the epoch."""
    dry_run: bool = False


def run_target(config: Config, target: TargetSettings, request: Request, listener: Listener) -> None:
    """Harden one target, resuming its last run if that did not finish. Raises if the run cannot go on."""
    name = target.name or DEFAULT_TARGET
    with (
        Host(target, config.health, config.scan) as host,
        Database(config.db, config.history.timeout) as database,
    ):
        if target.snapshots is None:
            raise HarnessError(
                "snapshots_missing", "no snapshots, no run: nothing could be reverted; add [target.snapshots]"
            )
        rules = [names.resolve(rule, host.rule_ids(), "the content") for rule in request.rules]
        snapshots, ladder = open_snapshots(target.snapshots), Ladder(config.worker, database, host)

        def night_of(log: Log) -> Night:
            survey = Survey(host, log, rescan_sweeps=config.run.rescan_sweeps)
            return Night(config, host, log, Keeper(host, snapshots, log), survey, ladder)

        night = night_of(Log(database, name, listener))
        with lock.exclusive(name, target, config.db):
            previous = Log.latest(database, name, listener)
            if request.dry_run:
                rehearse(night, rules, previous)
                return
            if previous and _is_resumable(earlier := night_of(previous)):
                night = earlier
            go(night, rules, request.deadline)


def go(night: Night, rules: Sequence[str], deadline: float | None) -> None:
    """Start or resume a run, and see that the host is in a saved state however it ends."""
    if night.log.state.started:
        _require_no_other_claim(night)
    try:
        _run(night, rules, deadline)
    except BaseException as error:
        with signals.ignored():
            _break_off(night, error)
        raise


def _require_no_other_claim(night: Night) -> None:
    """Our old snapshot must not be restored over another run's work."""
    try:
        preflight.require_unclaimed(night)
    except HarnessError as error:
        if error.code == "target_busy":  # A host that does not answer is just what a resume is for.
            raise


def _run(night: Night, rules: Sequence[str], deadline: float | None) -> None:
    log, keeper = night.log, night.keeper
    if log.state.started:
        log.add(events.Resumed())
        recovery.resume(night)
    preflight.require_healthy(night)
    preflight.require_unclaimed(night)
    if log.state.good:
        # Saved anew, so that no revert undoes what people have done to the host since the run broke off.
        keeper.save(log.state.good.fixes)
        recovery.rebuild(night)
    baseline, results = night.host.baseline(), preflight.survey(night, rules)
    started = events.Started(
        results.benchmark, results.benchmark_version, results.profile, baseline.failed_units, baseline.scanner
    )
    log.add(*([] if log.state.started else [started]), night.survey.as_event(results))
    if log.state.good is None:
        preflight.require_unclaimed(night)  # Again, since the scan took a while.
        keeper.save(0)
    if not log.state.attempts:
        keeper.prove()
    Agenda(night, rules, deadline).work()
    try:
        closing.close(night)
    except closing.BootFails as error:
        _finish(night, error.message)
        raise
    _finish(night, "The host came back healthy from the closing reboot.")


def _is_resumable(night: Night) -> bool:
    """Whether the last run is unfinished, and this is still its host. Tidies up after one that is over."""
    state = night.log.state
    if state.finished is None:
        if state.good is None or night.keeper.is_missing(state.good) is False or _bears_token(night):
            return True
        recovery.close_undecided(night)
        night.log.add(
            _finished(night, "The run was given up: the host has neither its snapshot nor its token.")
        )
    night.keeper.drop_all_but()
    return False


def _bears_token(night: Night) -> bool:
    try:
        return night.host.read_token() is not None
    except HarnessError:  # A host that does not answer may well be one that the run broke.
        return True


def _break_off(night: Night, error: BaseException) -> None:
    """Whatever ended the run, do not leave a half-tried fix on the host."""
    log = night.log
    with contextlib.suppress(HarnessError):
        log.reload()
    if log.state.started is None or log.state.finished:
        return
    code = error.code if isinstance(error, HarnessError) else "interrupted"
    try:
        if code != "revert_failed":
            recovery.settle(night)
        if log.state.good is None:
            _finish(night, f"The run ended before any fix: {error}")
    finally:
        with contextlib.suppress(HarnessError):
            log.add(events.Stopped(code, str(error)))


def _finish(night: Night, summary: str) -> None:
    if not night.keeper.is_claimed_by_another():
        night.host.remove_token()
    night.log.add(_finished(night, summary))
    night.keeper.drop_all_but()


def _finished(night: Night, summary: str) -> events.Finished:
    state = night.log.state
    return events.Finished(summary, tally(state.before), tally(state.after), state.outcomes, state.lost)
