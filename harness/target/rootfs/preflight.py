"""Preflight checks: refuse a root folder that is unsafe to harden, or a machine that cannot isolate it."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import process
from harness.errors import HarnessError, TargetBusy
from harness.target.rootfs import entries, transaction
from harness.target.rootfs.workspace import MOUNT_OVERLAY, Workspace

PACKAGE_OF = {"bwrap": "bubblewrap", "unshare": "util-linux", "setpriv": "util-linux", "mount": "mount"}
"""The programs that the sandbox needs, with the package of each."""
# An unsuitable upper layer may also give a mount that is read-only.
_TRY_OVERLAY = f"mkdir l u w v && {MOUNT_OVERLAY},lowerdir=l,upperdir=u,workdir=w overlay v && touch v/file"


def require_usable(workspace: Workspace, *, to_change: bool) -> None:
    """Raise unless the folder can be read, and with `to_change` also changed."""
    require_image(workspace)
    require_consistent(workspace)
    if to_change:
        _require(workspace, _check_changeable)


def require_image(workspace: Workspace) -> None:
    """Raise unless the folder is an image that this machine can work on. It may be half-written."""
    _require(workspace, lambda _: _check_folder(workspace) or _check_machine())


def require_consistent(workspace: Workspace) -> None:
    """Raise if the folder may hold half of a write."""
    _require(workspace, _check_no_open_write)


def unusable_error(folder: Path, problem: str) -> HarnessError:
    return HarnessError("root_unusable", f"cannot use {folder} as a root folder: {problem}")


def _require(workspace: Workspace, check: Callable[[Workspace], str | None]) -> None:
    """Raise if a check returns a problem, or cannot be made."""
    try:
        problem = check(workspace)
    except OSError as error:
        problem = str(error.strerror)
    if problem:
        raise unusable_error(workspace.folder, problem)


def _check_folder(workspace: Workspace) -> str | None:
    folder = workspace.folder
    if folder.samefile("/"):  # Under any name: a link, or a bind mount.
        return "it is this machine's own /, and fixes are never run there"
    if not os.path.lexists(folder / "bin") or not (folder / "etc").is_dir() or (folder / "etc").is_symlink():
        return "it has no bin and etc; `root` must name the top of an image's files"
    if workspace.path.is_relative_to(folder):
        return f"the workspace {workspace.path.parent} is inside it; set `workspace` in [target]"
    if sys.platform != "linux":
        return "that needs Linux"
    # An overlay does not show a mount, and a checkpoint would write into it.
    for mount_point in _mount_points():
        if folder in mount_point.parents:
            return f"something is mounted on {mount_point}; unmount it"
    return None


def _mount_points() -> list[Path]:
    points = []
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        unescaped = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split(b" ")[4])
        points.append(Path(os.fsdecode(unescaped)))
    return points


def _check_machine() -> str | None:
    if os.geteuid() != 0:
        return "that needs root, to mount an overlay and to keep the owners of its files"
    for program, package in PACKAGE_OF.items():
        if not shutil.which(program):
            return f"{program} is not on the PATH; install {package}"
    return None


def _check_no_open_write(workspace: Workspace) -> str | None:
    marker = entries.read(workspace.folder, transaction.UNFINISHED_MARKER)
    if marker is None:
        return None
    problem = "it is half-written: a run or an undo was interrupted while writing to it, or is writing now"
    if workspace.has_journal():
        return f"{problem}. Repeat that `harness run` or `harness undo` to repair it"
    return (
        f"{problem}. Repeat that command with its own history and its workspace {marker.data!r}, as set by "
        "XDG_STATE_HOME or `workspace` in [target]. If that workspace is gone, build the image again"
    )


def _check_changeable(workspace: Workspace) -> str | None:
    if other := workspace.other_in_use():
        raise TargetBusy(
            f"{workspace.folder} is in the middle of a run or an undo that has another workspace. Resume "
            f"that with its own XDG_STATE_HOME or `workspace`; or, to abandon it, delete {str(other)!r}"
        )
    if not os.access(workspace.folder, os.W_OK):
        return "it is read-only"
    # The workspace may not exist yet, and `doctor` must leave nothing behind.
    nearest = next(path for path in workspace.path.parents if path.exists())
    if error := _try_overlay(nearest):
        return (
            f"{nearest} cannot hold the upper layer of an overlay; set `workspace` in [target] to a folder "
            f"on a disk, such as one with ext4 or XFS ({error})"
        )
    return None


def _try_overlay(parent: Path) -> str | None:
    """Mount an overlay in a temporary folder, and return the error if that fails."""
    try:
        with tempfile.TemporaryDirectory(dir=parent) as trial:
            argv = ["unshare", "--mount", "sh", "-c", _TRY_OVERLAY]
            mounted = process.run(argv, timeout=60, cwd=Path(trial))
    except OSError as error:
        return error.strerror
    if mounted.ok:
        return None
    return " ".join(mounted.error_text.split()) or mounted.status_text
