"""The checks that need no login."""

import os
import shutil
from collections.abc import Generator, Iterator, Sequence

from harness.config import Config
from harness.config import workers as agent
from harness.config.target import (
    CommandSnapshotSettings,
    LibvirtSettings,
    QmpSettings,
    ScanSettings,
    SnapshotSettings,
    TargetSettings,
)
from harness.core.text import counted, listed
from harness.doctor.finding import Finding, failed, ok, warning
from harness.errors import HarnessError
from harness.scap.outline import Outline, read_outline
from harness.scap.slicing import DataStream
from harness.store.database import Database
from harness.target.checkpoints import open_snapshots

_SNAPSHOT_ADVICE = {
    QmpSettings: "start the VM with `-qmp unix:PATH,server=on,wait=off`, and give that PATH as `socket`",
    LibvirtSettings: "check `domain` and `uri` against `virsh list --all`",
    CommandSnapshotSettings: "make `list` print the VM's snapshots, one on each line",
}


def tools(config: Config, targets: Sequence[TargetSettings]) -> Iterator[Finding]:
    packages = {"ssh": "openssh-client"}
    for target in targets:
        if isinstance(target.snapshots, LibvirtSettings):
            packages["virsh"] = "libvirt-clients"
        checks = (target.health or config.health).check
        if any(check.url and check.required and check.on == "local" for check in checks):
            packages["curl"] = "curl"
    missing = [program for program in packages if not shutil.which(program)]
    for program in missing:
        yield failed("tools", f"{program} is not on the PATH", f"install {packages[program]}")
    if not missing:
        yield ok("tools", ", ".join(packages))


def agents(config: Config) -> Iterator[Finding]:
    """No worker or architect is called, since that may cost money."""
    faults = [fault for worker in config.worker for fault in _faults_of(worker.label, worker)]
    faults += _faults_of("the architect", config.architect)
    yield from faults or [ok("workers", ", ".join(worker.label for worker in config.worker) or "none")]


def history(database: Database) -> Finding:
    try:
        with database.read() as stored:
            runs = len(stored.runs.ids())
        writable = database.is_writable()
    except HarnessError as error:
        return failed("history", error.message, "mend that, or name another with --db or `history.db`")
    if not writable:
        mend = "get the right to write there, or name another with --db or `history.db`"
        return failed("history", f"{database.name} cannot be written", mend)
    return ok("history", f"{database.name}, {counted(runs, 'run')}")


def content(scan: ScanSettings) -> Generator[Finding, None, Outline | None]:
    """Returns the content's outline if it is fit to scan with."""
    if scan.content is None:
        yield failed("content", "there is none to scan with", "set `content` in [scan] to a data stream")
        return None
    try:
        stream = DataStream(scan.content, scan.tailoring)
    except HarnessError as error:
        yield failed("content", error.message, "correct the paths in [scan]; they are on this machine")
        return None
    outline = read_outline(*filter(None, (stream.whole.content, stream.whole.tailoring)))
    yield ok("content", f"{scan.content}, {counted(len(stream.rule_ids()), 'rule')}")
    names = listed([id_.rpartition("_profile_")[2] for id_ in outline.profiles], most=30)
    mend = f"set `profile` in [scan] to one of: {names}" if names else "remove `profile` from [scan]"
    if scan.profile is None:
        if outline.profiles:
            yield warning("profile", "none is set, and most content selects no rule by default", mend)
        return outline
    fitting = outline.profiles_named(scan.profile)
    if len(fitting) != 1:
        yield failed(
            "profile", f"{scan.profile} names {counted(len(fitting), 'profile')} of the content", mend
        )
        return None
    yield ok("profile", fitting[0])
    return outline


def snapshots(settings: SnapshotSettings | None) -> Finding:
    """They are only listed. It is the run that proves a revert, before its first fix."""
    if settings is None:
        return failed(
            "snapshots", "none are configured, so nothing could be reverted", "add [target.snapshots]"
        )
    if isinstance(settings, CommandSnapshotSettings):
        for command in (settings.save, settings.restore, settings.delete):
            if not isinstance(command, str) and not shutil.which(command[0]):
                return failed("snapshots", f"there is no program {command[0]}", "correct [target.snapshots]")
    try:
        names = open_snapshots(settings).names()
    except HarnessError as error:
        return failed("snapshots", error.message, _SNAPSHOT_ADVICE[type(settings)])
    if names is None:
        return warning(
            "snapshots", "the commands were not tried", "add a `list` command to [target.snapshots]"
        )
    return ok("snapshots", f"the VM has {counted(len(names), 'snapshot')}")


def _faults_of(name: str, settings: agent.WorkerSettings | agent.ArchitectSettings) -> Iterator[Finding]:
    """A run starts without a worker's program or token, and pauses each rule that needs that worker."""
    if isinstance(settings, agent.ScriptsSettings) and not settings.folder.is_dir():
        yield failed("workers", f"{name} has no folder {settings.folder}", "create it, or correct `folder`")
    command, variable = getattr(settings, "command", None), getattr(settings, "token_env", None)
    if command and not shutil.which(command[0]):
        yield warning("workers", f"{name} has no program {command[0]}", "install it, or correct `command`")
    if variable and not os.environ.get(variable):
        yield warning("workers", f"{name} has no token", f"set ${variable}")
