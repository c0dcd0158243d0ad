"""Whether a run could start, and what to mend if not. No check changes a host, and none stops the others."""

from collections.abc import Generator, Iterator, Sequence

from msgspec.structs import replace

from harness import config as configuration
from harness.config import DEFAULT_TARGET, Config
from harness.config.target import TargetSettings
from harness.core.text import counted, listed
from harness.doctor import local, remote
from harness.doctor.finding import Finding, Status, failed, ok, skipped, warning
from harness.errors import HarnessError
from harness.loop import lock
from harness.loop.log import Log
from harness.store.database import Database

__all__ = ["Finding", "Status", "examine"]


def examine(path: str | None, db: str | None, targets: Sequence[str]) -> Iterator[Finding]:
    """Each finding as soon as it is made. With no `targets`, all of the config's are examined."""
    try:
        config = configuration.load(path, db)
    except HarnessError as error:
        yield failed("config", error.message, "correct that, or write a new config with `harness init`")
        config, chosen = configuration.salvage(path, db), []
    else:
        chosen = [config.configured_target(name) for name in targets] or list(config.targets)
        yield _hosts(chosen)
    yield from local.tools(config, chosen)
    yield from local.agents(config)
    with Database(config.db, config.history.timeout) as database:
        yield (history := local.history(database))
        for target in chosen:
            for finding in _of_target(config, target, database if history.status is Status.OK else None):
                yield replace(finding, target=target.name or DEFAULT_TARGET)


def _hosts(targets: Sequence[TargetSettings]) -> Finding:
    if lacking := [target.name or DEFAULT_TARGET for target in targets if target.host is None]:
        mend = "set `host` in [target]; `harness init` writes a first config"
        return failed("config", f"no host is set for target {listed(lacking)}", mend)
    return ok("config", counted(len(targets), "target"))


def _of_target(config: Config, target: TargetSettings, database: Database | None) -> Iterator[Finding]:
    outline = yield from local.content(target.scan or config.scan)
    try:
        unfinished = (yield from _last_run(config, target, database)) if database else None
    except HarnessError as error:
        yield failed("run", error.message)
        if error.code == "target_busy":
            yield skipped("host", "it and its snapshots are that run's for now")
            return
        unfinished = None
    yield local.snapshots(target.snapshots)
    if target.host is None:
        yield skipped("host", "there is none to log in to")
        return
    for finding in remote.examine(config, target, outline, unfinished.id if unfinished else None):
        if finding.status is Status.FAILED and unfinished and unfinished.state.diverged:
            mend = "run `harness run`, which first reverts what the last run left half done"
            yield warning(finding.check, finding.detail, mend)
        else:
            yield finding


def _last_run(
    config: Config, target: TargetSettings, database: Database
) -> Generator[Finding, None, Log | None]:
    """Returns the run that the next would resume. Raises if one is at work."""
    name = target.name or DEFAULT_TARGET
    with lock.exclusive(name, target, config.db):
        last = Log.latest(database, name, lambda _: None)
    if last is None or last.state.finished:
        return None
    yield warning("run", f"run {last.id} did not finish", "run `harness run`, which resumes it")
    return last
