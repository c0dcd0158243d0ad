"""Run the doctor's checks, in the order in which a run would meet the same problems."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from harness import config as configuration
from harness.clock import now
from harness.config import DEFAULT_TARGET, Config
from harness.config.target import TargetSettings
from harness.core import names
from harness.core.annotations import Waiver, active_waiver, has_passed
from harness.core.text import join_items, pluralize
from harness.doctor import local, remote
from harness.doctor.findings import Finding, Status, failed, ok, skipped, warning
from harness.errors import HarnessError, TargetBusy
from harness.loop import lock
from harness.loop.log import EventLog
from harness.reports.site import SiteDecisions
from harness.scap.content import Rule
from harness.scap.outline import Outline
from harness.store.database import Database
from harness.target.scanner import data_stream


def check_all(
    config_file: str | None,
    db: str | None,
    target_names: Sequence[str],
    inventories: Sequence[str] = (),
    sudo_password: str | None = None,
) -> Iterator[Finding]:
    """Yield each finding as soon as it is known. With no `target_names`, every target is checked."""
    targets: Sequence[TargetSettings] = []
    try:
        config = configuration.load(config_file, db, sudo_password)
    except HarnessError as error:
        yield failed("config", error.message, "correct that, or write a new config with `harness init`")
        config = configuration.load_fallback(config_file, db)
    else:
        config, targets = configuration.choose_targets(config, target_names, inventories, sudo_password)
        yield local.check_hosts_set(targets)
    yield from local.check_tools(targets, config.health)
    yield from local.check_workers(config.worker, config.architect)

    with Database(config.db, config.history.timeout) as database:
        history = local.check_history(database)
        yield history
        usable_database = database if history.status is Status.OK else None
        for target in targets:
            for finding in _check_target(config, target, usable_database):
                yield replace(finding, target=target.name or DEFAULT_TARGET)


def _check_target(config: Config, target: TargetSettings, database: Database | None) -> Iterator[Finding]:
    outline = yield from local.check_content(target.scan or config.scan)
    site_waivers = yield from _check_site(config, target.name or DEFAULT_TARGET, outline)
    if target.root:
        root_folder = local.check_root_folder(target)
        yield root_folder
        if root_folder.status is Status.FAILED:
            yield skipped("host", "the checks of health, programs and oscap need a usable root folder")
            return

    unfinished = None
    try:
        if database:
            unfinished = _unfinished_run(target, database, config.db)
    except TargetBusy as error:
        yield failed("run", error.message)
        yield skipped("host", "that run is using the host and its snapshots")
        return
    except HarnessError as error:
        yield failed("run", error.message)
    if unfinished:
        yield warning("run", f"run {unfinished.id} did not finish", "run `harness run`, which resumes it")

    if not target.root:
        yield local.check_snapshots(target)
    if not (target.host or target.root):
        yield skipped("host", "no host is set")
        return

    if target.sudo_password and target.sudo_password.problem:
        yield failed("sudo", target.sudo_password.problem, "correct that, or type it after giving -K")
        yield skipped("host", "the checks on the host need sudo")
        return

    unfinished_id = unfinished.id if unfinished else None
    is_skipped = _held_or_waived(config, target, database, site_waivers)
    for finding in remote.check_target(config, target, outline, unfinished_id, is_skipped):
        # A half-applied fix may have broken the host, which does not keep a run from starting.
        if finding.status is Status.FAILED and unfinished and unfinished.state.diverged:
            advice = "run `harness run`, which first reverts what the last run left half done"
            yield warning(finding.check, finding.detail, advice)
        else:
            yield finding


def _check_site(
    config: Config, target: str, outline: Outline | None
) -> Generator[Finding, None, list[Waiver]]:
    """Check `site.toml` for a target, and return its waivers."""
    site = SiteDecisions(config, outline.content.names_by_rule if outline else dict)
    try:
        waivers, attestations = site.waivers(target), site.attestations(target, now())
        settings = config.settings_for(target)
        decided = config.site_of(settings)
        decided.answers.require_secrets()
        if outline and decided.values:
            data_stream(settings.scan or config.scan, decided)
    except HarnessError as error:
        yield failed("site", error.message)
        return []
    expired = [waiver.rule for waiver in waivers if has_passed(waiver.until, now())]
    expired += [attestation.requirement for attestation in attestations if attestation.expired]
    if expired:
        yield warning("site", f"expired: {join_items(expired)}", "give each a later `until`, or take it out")
    elif waivers or attestations:
        yield ok(
            "site", f"{pluralize(len(waivers), 'waiver')}, {pluralize(len(attestations), 'attestation')}"
        )
    return waivers


def _unfinished_run(target: TargetSettings, database: Database, db: str) -> EventLog | None:
    """Return the run that `harness run` would resume. Raise TargetBusy if one is in progress."""
    name = target.name or DEFAULT_TARGET
    with lock.exclusive(name, target, db):
        last = EventLog.latest(database, name, lambda _: None)
    if last is None or last.state.finished:
        return None
    return last


def _held_or_waived(
    config: Config, target: TargetSettings, database: Database | None, site_waivers: Sequence[Waiver]
) -> Callable[[Rule], bool]:
    """Return a predicate for the rules that a run would skip."""
    waivers = list(site_waivers)
    if database:
        with suppress(HarnessError), database.read() as history:  # The history has a check of its own.
            waivers += history.waivers.all()

    def is_skipped(rule: Rule) -> bool:
        if any(names.matches(pattern, rule.id, rule.aliases) for pattern in config.run.hold):
            return True
        keys = names.keys_of(rule.id, rule.aliases + rule.references)
        return active_waiver(waivers, target.name or DEFAULT_TARGET, keys, now()) is not None

    return is_skipped
