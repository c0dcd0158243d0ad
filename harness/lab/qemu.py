"""The lab's QEMU process, whose files are all in one folder."""

import contextlib
import fcntl
import os
import re
import signal
import socket
import time
from pathlib import Path

from harness import process
from harness.errors import HarnessError

DISK, MONITOR, CONSOLE, PID = "disk.qcow2", "qmp.sock", "console.log", "qemu.pid"
KERNEL_OPTIONS = "root=/dev/vda rw console=ttyS0 quiet mitigations=off"
_STOP_SECONDS = 30


def create_disk(image: Path, disk: Path) -> None:
    """A disk that holds only what differs from the image."""
    argv = ["qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", str(image / DISK), str(disk)]
    _require(process.run(argv, timeout=60), "qemu-img")


def network(port: int) -> str:
    """A network that lets SSH in from loopback, and nothing out."""
    return f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def start(folder: Path, port: int) -> None:
    """Boot the folder's disk in the background."""
    # Relative paths keep the socket's short, and commas in the folder's name out of QEMU's options.
    options = [
        *([("-accel", "kvm")] if _has_kvm() else []),
        ("-accel", "tcg"),
        ("-m", "1024"),
        ("-kernel", "kernel"),
        ("-initrd", "initrd"),
        ("-append", KERNEL_OPTIONS),
        ("-drive", f"file={DISK},format=qcow2,if=virtio"),
        ("-netdev", network(port)),
        ("-device", "virtio-net-pci,netdev=net,romfile="),
        ("-device", "virtio-rng-pci"),
        ("-display", "none"),
        ("-serial", f"file:{CONSOLE}"),
        ("-qmp", f"unix:{MONITOR},server=on,wait=off"),
        ("-pidfile", str(folder / PID)),
    ]
    argv = ["qemu-system-x86_64", "-nodefaults", "-daemonize", *(word for pair in options for word in pair)]
    _require(process.run(argv, timeout=60, cwd=folder), "QEMU")


def running_pid(folder: Path) -> int | None:
    """QEMU locks its pid file for as long as it lives, so a stale id is never mistaken for it."""
    try:
        with (folder / PID).open() as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return int(file.read())
    except FileNotFoundError:
        pass
    return None


def stop(folder: Path) -> bool:
    """End the folder's QEMU. False if it was not running."""
    pid = running_pid(folder)
    if pid is None:
        return False
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    deadline = time.monotonic() + _STOP_SECONDS
    while running_pid(folder):
        if time.monotonic() > deadline:
            raise HarnessError("lab_failed", f"QEMU (process {pid}) does not end")
        time.sleep(0.05)
    return True


def _has_kvm() -> bool:
    """/dev/kvm can exist on a CPU that cannot run guests."""
    capable = re.search(r"^flags.*\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return bool(capable) and os.access("/dev/kvm", os.R_OK | os.W_OK)


def _require(completed: process.Completed, program: str) -> None:
    if not completed.ok:
        raise HarnessError("lab_failed", f"{program} {completed.complaint}")
