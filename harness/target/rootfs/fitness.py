"""Refuse a root folder that cannot be hardened safely, or a machine that cannot isolate one."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import process
from harness.errors import HarnessError, TargetBusy
from harness.target.rootfs import draft, entries, transaction
from harness.target.rootfs.workspace import Workspace

PACKAGE_OF = {"bwrap": "bubblewrap", "unshare": "util-linux", "setpriv": "util-linux", "mount": "mount"}
# An upper layer that will not do may also give a mount that is read-only.
_TRY_OVERLAY = f"mkdir l u w v && {draft.MOUNT},lowerdir=l,upperdir=u,workdir=w overlay v && touch v/file"


def require(workspace: Workspace, *, to_change: bool) -> None:
    require_image(workspace)
    require_whole(workspace)
    if to_change:
        _refuse(workspace, _fault_of_changing)


def require_image(workspace: Workspace) -> None:
    """Raise unless the folder is an image, whole or not, that this machine can work on."""
    _refuse(workspace, lambda _: _fault_of_folder(workspace) or _fault_of_machine())


def require_whole(workspace: Workspace) -> None:
    """Raise if the folder may hold half of a write."""
    _refuse(workspace, _fault_of_writing)


def _refuse(workspace: Workspace, find_fault: Callable[[Workspace], str | None]) -> None:
    try:
        fault = find_fault(workspace)
    except OSError as error:
        fault = str(error.strerror)
    if fault:
        raise unusable(workspace.folder, fault)


def unusable(folder: Path, fault: str) -> HarnessError:
    return HarnessError("root_unusable", f"cannot use {folder} as a root folder: {fault}")


def _fault_of_folder(workspace: Workspace) -> str | None:
    folder = workspace.folder
    if folder.samefile("/"):  # Under any name: a link, or a bind mount.
        return "it is this machine's own /, and fixes are never run there"
    if not os.path.lexists(folder / "bin") or not (folder / "etc").is_dir() or (folder / "etc").is_symlink():
        return "it has no bin and etc; `root` must name the top of an image's files"
    if workspace.path.is_relative_to(folder):
        return f"the workspace {workspace.path.parent} is inside it; set `workspace` in [target]"
    return _fault_of_mounts(folder)


def _fault_of_mounts(folder: Path) -> str | None:
    """An overlay does not show them, and a checkpoint would write into them."""
    if sys.platform != "linux":
        return "that needs Linux"
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        unescaped = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split(b" ")[4])
        mount_point = Path(os.fsdecode(unescaped))
        if folder in mount_point.parents:
            return f"something is mounted on {mount_point}; unmount it"
    return None


def _fault_of_writing(workspace: Workspace) -> str | None:
    mark = entries.read(workspace.folder, transaction.MARK)
    if mark is None:
        return None
    fault = "it is half-written, since a run or an undo broke off while writing to it, or is writing now"
    if workspace.has_journal():
        return f"{fault}. Repeat that `harness run` or `harness undo`, which makes it whole"
    return (
        f"{fault}. Repeat that command with its own history and its workspace {mark.data!r}, as set by "
        "XDG_STATE_HOME or `workspace` in [target]. If that workspace is gone, build the image again"
    )


def _fault_of_changing(workspace: Workspace) -> str | None:
    if other := workspace.other_in_use():
        raise TargetBusy(
            f"{workspace.folder} is in the middle of a run or an undo that has another workspace. Resume "
            f"that with its own XDG_STATE_HOME or `workspace`; or, to abandon it, delete {str(other)!r}"
        )
    if not os.access(workspace.folder, os.W_OK):
        return "it is read-only"
    # The workspace may not be there yet, and `doctor` is to leave nothing behind.
    nearest = next(path for path in workspace.path.parents if path.exists())
    try:
        with tempfile.TemporaryDirectory(dir=nearest) as trial:
            mounted = process.run(
                ["unshare", "--mount", "sh", "-c", _TRY_OVERLAY], timeout=60, cwd=Path(trial)
            )
        fault = None if mounted.ok else " ".join(mounted.error_text.split())
    except OSError as error:
        fault = error.strerror
    if fault:
        return (
            f"{nearest} cannot hold the upper layer of an overlay; set `workspace` in [target] to a folder "
            f"on a disk, such as one with ext4 or XFS ({fault})"
        )
    return None


def _fault_of_machine() -> str | None:
    if os.geteuid() != 0:
        return "that needs root, to mount an overlay and to keep the owners of its files"
    for program, package in PACKAGE_OF.items():
        if not shutil.which(program):
            return f"{program} is not on the PATH; install {package}"
    return None
