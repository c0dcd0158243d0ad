"""The doctor's checks that need no login: config, tools, workers, history, content and snapshots."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Generator, Iterator, Sequence

from harness.config import DEFAULT_TARGET
from harness.config.target import (
    CommandSnapshotSettings,
    HealthSettings,
    LibvirtSettings,
    QmpSettings,
    ScanSettings,
    TargetSettings,
)
from harness.config.workers import ArchitectSettings, ScriptsSettings, WorkerSettings
from harness.core.attempt import Fix
from harness.core.policy import Policy
from harness.core.text import join_items, pluralize
from harness.doctor.findings import LIVE_CHECK, Finding, failed, ok, warning
from harness.errors import CheckpointFailed, HarnessError
from harness.evaluator.evaluate import judge_attempt
from harness.evaluator.evidence import Evidence
from harness.evaluator.record import record
from harness.scap.outline import Outline, read_outline
from harness.scap.slicing import DataStream
from harness.store.database import Database
from harness.target.checkpoints import open_checkpoints
from harness.target.rootfs import preflight
from harness.target.rootfs.workspace import Workspace

_SNAPSHOT_ADVICE = {
    QmpSettings: "start the VM with `-qmp unix:PATH,server=on,wait=off`, and give that PATH as `socket`",
    LibvirtSettings: "check `domain` and `uri` against `virsh list --all`",
    CommandSnapshotSettings: "make `list` print the VM's snapshots, one on each line",
}


def check_hosts_set(targets: Sequence[TargetSettings]) -> Finding:
    missing = [target.name or DEFAULT_TARGET for target in targets if not (target.host or target.root)]
    if missing:
        advice = "set `host` or `root` in [target]; `harness init` writes a first config"
        return failed("config", f"no host is set for target {join_items(missing)}", advice)
    return ok("config", pluralize(len(targets), "target"))


def check_tools(targets: Sequence[TargetSettings], health: HealthSettings) -> Iterator[Finding]:
    """Check that this machine has the programs that these targets need."""
    packages = {}
    if not (targets and all(target.root for target in targets)):
        packages["ssh"] = "openssh-client"
    for target in targets:
        if target.root:
            packages |= preflight.PACKAGE_OF
        if isinstance(target.snapshots, LibvirtSettings):
            packages["virsh"] = "libvirt-clients"
        checks = (target.health or health).check
        if any(check.url and check.required and check.on == "local" for check in checks):
            packages["curl"] = "curl"
    missing = [program for program in packages if not shutil.which(program)]
    for program in missing:
        yield failed("tools", f"{program} is not on the PATH", f"install {packages[program]}")
    if not missing:
        yield ok("tools", ", ".join(packages))


def check_workers(workers: Sequence[WorkerSettings], architect: ArchitectSettings) -> list[Finding]:
    """Check their folders, programs and tokens. None of them is called, since that may cost money."""
    problems: list[Finding] = []
    for worker in workers:
        problems += _worker_problems(worker.label, worker)
    problems += _worker_problems("the architect", architect)
    if problems:
        return problems
    labels = [worker.label for worker in workers]
    return [ok("workers", ", ".join(labels) or "none")]


def check_history(database: Database) -> Finding:
    try:
        with database.read() as history:
            runs = len(history.runs.ids())
        writable = database.is_writable()
    except HarnessError as error:
        return failed("history", error.message, "fix that, or name another with --db or `history.db`")
    if not writable:
        advice = "get write permission there, or name another with --db or `history.db`"
        return failed("history", f"{database.name} cannot be written", advice)
    if not database.name.startswith("postgres") and (problem := _sqlite_problem()):
        advice = "use a Python with SQLite 3.34 or later, or a history on PostgreSQL"
        return failed("history", f"SQLite {sqlite3.sqlite_version} cannot record: {problem}", advice)
    return ok("history", f"{database.name}, {pluralize(runs, 'run')}")


def check_content(scan: ScanSettings) -> Generator[Finding, None, Outline | None]:
    """Check the content and the profile. Return the content's outline if a scan could use them."""
    if scan.content is None:
        yield failed("content", "no content is set", "set `content` in [scan] to a data stream")
        return None
    try:
        stream = DataStream(scan.content, scan.tailoring)
    except HarnessError as error:
        yield failed("content", error.message, "correct the paths in [scan]; they are on this machine")
        return None
    documents = [stream.whole.content]
    if stream.whole.tailoring:
        documents.append(stream.whole.tailoring)
    outline = read_outline(*documents)
    yield ok("content", f"{scan.content}, {pluralize(len(stream.rule_ids()), 'rule')}")

    try:
        profile = stream.profile_for(scan.profile)
    except HarnessError as error:
        yield failed("profile", error.message)
        return None
    if profile is None:
        if outline.profiles:
            detail = "no profile is set, and most content selects no rule by default"
            yield warning("profile", detail, _profile_advice(outline))
        return outline
    matches = outline.profiles_named(profile)
    if len(matches) != 1:
        detail = f"{profile} matches {pluralize(len(matches), 'profile')} of the content"
        yield failed("profile", detail, _profile_advice(outline))
        return None
    yield ok("profile", matches[0])
    return outline


def check_root_folder(target: TargetSettings) -> Finding:
    workspace = Workspace(target)
    try:
        preflight.require_usable(workspace, to_change=True)
    except HarnessError as error:
        return failed("root", error.message)
    return ok("root", f"{workspace.folder}, with its workspace in {workspace.path.parent}")


def check_snapshots(target: TargetSettings) -> Finding:
    """Check that snapshots can be listed. A run tests restoring one, before its first fix."""
    settings = target.snapshots
    if settings is None:
        if target.is_live:
            return ok(LIVE_CHECK, "`scan`, `apply` and `undo` work here; `run` would need [target.snapshots]")
        detail = "no snapshots are configured, so a fix could not be reverted"
        return failed("snapshots", detail, "add [target.snapshots]")
    if isinstance(settings, CommandSnapshotSettings):
        for command in (settings.save, settings.restore, settings.delete):
            if not isinstance(command, str) and not shutil.which(command[0]):
                return failed("snapshots", f"there is no program {command[0]}", "correct [target.snapshots]")
    try:
        names = open_checkpoints(target).names()
    except CheckpointFailed as error:
        return failed("snapshots", error.message, _SNAPSHOT_ADVICE[type(settings)])
    if names is None:
        detail = "the snapshot commands were not tested"
        return warning("snapshots", detail, "add a `list` command to [target.snapshots]")
    return ok("snapshots", f"the VM has {pluralize(len(names), 'snapshot')}")


def _worker_problems(name: str, settings: WorkerSettings | ArchitectSettings) -> Iterator[Finding]:
    if isinstance(settings, ScriptsSettings) and not settings.folder.is_dir():
        yield failed("workers", f"{name} has no folder {settings.folder}", "create it, or correct `folder`")
    # These are only warnings: a run starts all the same, and pauses each rule that needs this worker.
    command = getattr(settings, "command", None)
    if command and not shutil.which(command[0]):
        yield warning("workers", f"{name} has no program {command[0]}", "install it, or correct `command`")
    variable = getattr(settings, "token_env", None)
    if variable and not os.environ.get(variable):
        yield warning("workers", f"{name} has no token", f"set ${variable}")


def _sqlite_problem() -> str | None:
    """Return why this SQLite cannot record an attempt, if it cannot. The user's history is not touched."""
    attempt = judge_attempt(Evidence(), Policy(), target="doctor", rule="trial", fix=Fix())
    with tempfile.TemporaryDirectory() as folder, Database(f"{folder}/history.db") as database:
        attempt = record(database, attempt)
    if attempt.recorded:
        return None
    return attempt.warnings[-1].message


def _profile_advice(outline: Outline) -> str:
    names = join_items(outline.profile_names, most=30)
    if not names:
        return "remove `profile` from [scan]"
    return f"set `profile` in [scan] to one of: {names}"
