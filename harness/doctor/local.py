"""The checks that need no login."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Generator, Iterator, Sequence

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
from harness.core.text import counted, listed
from harness.doctor.checkup import Checkup, failed, ok, warning
from harness.errors import CheckpointFailed, HarnessError
from harness.evaluator.evaluate import judge_attempt
from harness.evaluator.evidence import Evidence
from harness.evaluator.record import record
from harness.scap.outline import Outline, read_outline
from harness.scap.slicing import DataStream
from harness.store.database import Database
from harness.target.checkpoints import open_checkpoints
from harness.target.rootfs import fitness
from harness.target.rootfs.workspace import Workspace

_SNAPSHOT_ADVICE = {
    QmpSettings: "start the VM with `-qmp unix:PATH,server=on,wait=off`, and give that PATH as `socket`",
    LibvirtSettings: "check `domain` and `uri` against `virsh list --all`",
    CommandSnapshotSettings: "make `list` print the VM's snapshots, one on each line",
}


def tools(targets: Sequence[TargetSettings], health: HealthSettings) -> Iterator[Checkup]:
    packages = {}
    if not (targets and all(target.root for target in targets)):
        packages["ssh"] = "openssh-client"
    for target in targets:
        if target.root:
            packages |= fitness.PACKAGE_OF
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


def workers(ladder: Sequence[WorkerSettings], architect: ArchitectSettings) -> list[Checkup]:
    """No worker or architect is called, since that may cost money."""
    faults: list[Checkup] = []
    for worker in ladder:
        faults += _faults_of(worker.label, worker)
    faults += _faults_of("the architect", architect)
    if faults:
        return faults
    labels = [worker.label for worker in ladder]
    return [ok("workers", ", ".join(labels) or "none")]


def history(database: Database) -> Checkup:
    try:
        with database.read() as stored:
            runs = len(stored.runs.ids())
        writable = database.is_writable()
    except HarnessError as error:
        return failed("history", error.message, "mend that, or name another with --db or `history.db`")
    if not writable:
        mend = "get the right to write there, or name another with --db or `history.db`"
        return failed("history", f"{database.name} cannot be written", mend)
    fault = None
    if not database.name.startswith("postgres"):
        fault = _cannot_record()
    if fault:
        mend = "use a Python with SQLite 3.34 or later, or a history on PostgreSQL"
        return failed("history", f"SQLite {sqlite3.sqlite_version} cannot record: {fault}", mend)
    return ok("history", f"{database.name}, {counted(runs, 'run')}")


def _cannot_record() -> str | None:
    """Tries it on a history of its own, so that the user's stays as it is."""
    attempt = judge_attempt(Evidence(), Policy(), target="doctor", rule="trial", fix=Fix())
    with tempfile.TemporaryDirectory() as folder, Database(f"{folder}/history.db") as database:
        recorded = record(database, attempt)
    if recorded.recorded:
        return None
    return recorded.warnings[-1].message


def content(scan: ScanSettings) -> Generator[Checkup, None, Outline | None]:
    """Returns the content's outline if it is fit to scan with."""
    if scan.content is None:
        yield failed("content", "there is none to scan with", "set `content` in [scan] to a data stream")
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
    yield ok("content", f"{scan.content}, {counted(len(stream.rule_ids()), 'rule')}")

    try:
        profile = stream.profile_for(scan.profile)
    except HarnessError as error:
        yield failed("profile", error.message)
        return None
    if profile is None:
        if outline.profiles:
            detail = "none is set, and most content selects no rule by default"
            yield warning("profile", detail, _profile_advice(outline))
        return outline
    fitting = outline.profiles_named(profile)
    if len(fitting) != 1:
        detail = f"{profile} names {counted(len(fitting), 'profile')} of the content"
        yield failed("profile", detail, _profile_advice(outline))
        return None
    yield ok("profile", fitting[0])
    return outline


def _profile_advice(outline: Outline) -> str:
    names = listed(outline.profile_names, most=30)
    if not names:
        return "remove `profile` from [scan]"
    return f"set `profile` in [scan] to one of: {names}"


def root_folder(target: TargetSettings) -> Checkup:
    workspace = Workspace(target)
    try:
        fitness.require(workspace, to_change=True)
    except HarnessError as error:
        return failed("root", error.message)
    return ok("root", f"{workspace.folder}, with its workspace in {workspace.path.parent}")


def snapshots(target: TargetSettings) -> Checkup:
    """They are only listed. It is the run that proves a revert, before its first fix."""
    settings = target.snapshots
    if settings is None:
        return failed(
            "snapshots", "none are configured, so nothing could be reverted", "add [target.snapshots]"
        )
    if isinstance(settings, CommandSnapshotSettings):
        for command in (settings.save, settings.restore, settings.delete):
            if not isinstance(command, str) and not shutil.which(command[0]):
                return failed("snapshots", f"there is no program {command[0]}", "correct [target.snapshots]")
    try:
        names = open_checkpoints(target).names()
    except CheckpointFailed as error:
        return failed("snapshots", error.message, _SNAPSHOT_ADVICE[type(settings)])
    if names is None:
        return warning(
            "snapshots", "the commands were not tried", "add a `list` command to [target.snapshots]"
        )
    return ok("snapshots", f"the VM has {counted(len(names), 'snapshot')}")


def _faults_of(name: str, settings: WorkerSettings | ArchitectSettings) -> Iterator[Checkup]:
    """A run starts without a worker's program or token, and pauses each rule that needs that worker."""
    if isinstance(settings, ScriptsSettings) and not settings.folder.is_dir():
        yield failed("workers", f"{name} has no folder {settings.folder}", "create it, or correct `folder`")
    command = getattr(settings, "command", None)
    variable = getattr(settings, "token_env", None)
    if command and not shutil.which(command[0]):
        yield warning("workers", f"{name} has no program {command[0]}", "install it, or correct `command`")
    if variable and not os.environ.get(variable):
        yield warning("workers", f"{name} has no token", f"set ${variable}")
