"""Refuse a root folder that cannot be hardened safely, or a machine that cannot isolate one."""

import os
import re
import shutil
import sys
from pathlib import Path

from harness.errors import HarnessError
from harness.target.rootfs.workspace import Workspace

PACKAGE_OF = {"bwrap": "bubblewrap", "unshare": "util-linux", "setpriv": "util-linux", "mount": "mount"}


def require(workspace: Workspace) -> None:
    try:
        fault = _fault_of_folder(workspace) or _fault_of_machine()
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
    if not os.path.lexists(folder / "bin") or not (folder / "etc").is_dir():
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


def _fault_of_machine() -> str | None:
    if os.geteuid() != 0:
        return "that needs root, to mount an overlay and to keep the owners of its files"
    for program, package in PACKAGE_OF.items():
        if not shutil.which(program):
            return f"{program} is not on the PATH; install {package}"
    return None
