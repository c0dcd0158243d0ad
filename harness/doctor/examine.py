"""The doctor's checks, in the order in which a run would meet the same faults."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from harness import config as configuration
from harness.clock import now
from harness.config import DEFAULT_TARGET, Config
from harness.config.target import TargetSettings
from harness.core import names
from harness.core.annotations import waiver_of
from harness.core.text import counted, listed
from harness.doctor import local, remote
from harness.doctor.checkup import Checkup, CheckupStatus, failed, ok, skipped, warning
from harness.errors import HarnessError, TargetBusy
from harness.loop import lock
from harness.loop.log import EventLog
from harness.scap.content import Rule
from harness.store.database import Database


def examine(path: str | None, db: str | None, target_names: Sequence[str]) -> Iterator[Checkup]:
    """Each checkup as soon as it is made. With no `target_names`, all of the config's are examined."""
    targets: list[TargetSettings] = []
    try:
        config = configuration.load(path, db)
    except HarnessError as error:
        yield failed("config", error.message, "correct that, or write a new config with `harness init`")
        config = configuration.salvage(path, db)
    else:
        named = [config.configured_target(name) for name in target_names]
        targets = named or list(config.targets)
        yield _hosts(targets)
    yield from local.tools(targets, config.health)
    yield from local.workers(config.worker, config.architect)

    with Database(config.db, config.history.timeout) as database:
        history = local.history(database)
        yield history
        usable_database = database if history.status is CheckupStatus.OK else None
        for target in targets:
            for checkup in _examine_target(config, target, usable_database):
                yield replace(checkup, target=target.name or DEFAULT_TARGET)


def _hosts(targets: Sequence[TargetSettings]) -> Checkup:
    lacking = [target.name or DEFAULT_TARGET for target in targets if not (target.host or target.root)]
    if lacking:
        mend = "set `host` or `root` in [target]; `harness init` writes a first config"
        return failed("config", f"no host is set for target {listed(lacking)}", mend)
    return ok("config", counted(len(targets), "target"))


def _examine_target(config: Config, target: TargetSettings, database: Database | None) -> Iterator[Checkup]:
    outline = yield from local.content(target.scan or config.scan)
    if target.root:
        root_folder = local.root_folder(target)
        yield root_folder
        if root_folder.status is CheckupStatus.FAILED:
            yield skipped("host", "health, programs and oscap need a folder that can be used")
            return
    unfinished = None
    try:
        if database:
            unfinished = _unfinished_run(target, database, config.db)
    except TargetBusy as error:
        yield failed("run", error.message)
        yield skipped("host", "it and its snapshots are that run's for now")
        return
    except HarnessError as error:
        yield failed("run", error.message)
    if unfinished:
        yield warning("run", f"run {unfinished.id} did not finish", "run `harness run`, which resumes it")

    if not target.root:
        yield local.snapshots(target)
    if not (target.host or target.root):
        yield skipped("host", "there is none to log in to")
        return
    unfinished_id = unfinished.id if unfinished else None
    is_left_alone = _left_alone_by_runs(config, target, database)
    for checkup in remote.examine(target, config.health, config.scan, outline, unfinished_id, is_left_alone):
        # The host may be broken by a fix that is half done, and that does not keep a run from starting.
        if checkup.status is CheckupStatus.FAILED and unfinished and unfinished.state.diverged:
            mend = "run `harness run`, which first reverts what the last run left half done"
            yield warning(checkup.check, checkup.detail, mend)
        else:
            yield checkup


def _left_alone_by_runs(
    config: Config, target: TargetSettings, database: Database | None
) -> Callable[[Rule], bool]:
    """Tells whether a rule is held or waived."""
    waivers = []
    if database:
        with suppress(HarnessError), database.read() as history:  # Its checkup has been made.
            waivers = history.waivers.all()

    def is_left_alone(rule: Rule) -> bool:
        if any(names.matches(pattern, rule.id, rule.aliases) for pattern in config.run.hold):
            return True
        keys = names.keys_of(rule.id, rule.aliases)
        return waiver_of(waivers, target.name or DEFAULT_TARGET, keys, now()) is not None

    return is_left_alone


def _unfinished_run(target: TargetSettings, database: Database, location: str) -> EventLog | None:
    """The run that the next would resume. Raises TargetBusy if one is at work."""
    name = target.name or DEFAULT_TARGET
    with lock.exclusive(name, target, location):
        last = EventLog.latest(database, name, lambda _: None)
    if last is None or last.state.finished:
        return None
    return last
