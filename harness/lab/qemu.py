"""Start and stop the lab's QEMU process, whose files are all in one folder."""

import contextlib
import fcntl
import os
import re
import signal
import socket
from pathlib import Path

from harness import process, retry
from harness.errors import HarnessError

DISK = "disk.qcow2"
MONITOR = "qmp.sock"
CONSOLE = "console.log"
PID = "qemu.pid"

_MEMORY_MIB = 1024
_COMMAND_TIMEOUT = 60
_STOP_TIMEOUT = 30
_POLL_SECONDS = 0.05


def create_disk(image: Path, disk: Path) -> None:
    """Create a disk that holds only what differs from the image."""
    argv = ["qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", str(image / DISK), str(disk)]
    _require(process.run(argv, timeout=_COMMAND_TIMEOUT), "qemu-img")


def network(port: int) -> str:
    """Return the `-netdev` option for a network that lets SSH in from loopback, and nothing out."""
    return f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))  # For port 0, the kernel picks one.
        return int(probe.getsockname()[1])


def start(folder: Path, port: int) -> None:
    """Boot the folder's disk in the background."""
    argv = ["qemu-system-x86_64", "-nodefaults", "-daemonize"]
    # QEMU takes the first accelerator that works.
    if _has_kvm():
        argv += ["-accel", "kvm"]
    argv += ["-accel", "tcg"]
    argv += ["-m", str(_MEMORY_MIB)]
    # Relative paths keep the socket's short, and commas in the folder's name out of QEMU's options.
    # A disposable disk need not outlast a crash of this machine, so nothing waits for it to be flushed.
    argv += ["-drive", f"file={DISK},format=qcow2,if=virtio,cache=unsafe"]
    # The guest never boots from the network, so its card needs no ROM.
    argv += ["-netdev", network(port), "-device", "virtio-net-pci,netdev=net,romfile="]
    argv += ["-device", "virtio-rng-pci"]
    argv += ["-display", "none", "-serial", f"file:{CONSOLE}"]
    argv += ["-qmp", f"unix:{MONITOR},server=on,wait=off"]
    argv += ["-pidfile", str(folder / PID)]
    _require(process.run(argv, timeout=_COMMAND_TIMEOUT, cwd=folder), "QEMU")


def running_pid(folder: Path) -> int | None:
    """Return the process id of the folder's QEMU, or None if it is not running."""
    try:
        pid_file = (folder / PID).open()
    except FileNotFoundError:
        return None
    # QEMU locks its pid file for as long as it lives. The id in a file that we can lock is stale, and may
    # by now be another program's.
    with pid_file:
        try:
            fcntl.lockf(pid_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):  # POSIX allows either for a lock that is held.
            return int(pid_file.read())
    return None


def stop(folder: Path) -> None:
    """Kill the folder's QEMU, if it is running, and wait until it is gone."""
    pid = running_pid(folder)
    if pid is None:
        return
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)  # The disk is about to be deleted, so there is nothing to save.
    # It is a daemon and not our child, so we have to poll.
    if not retry.wait_until(lambda: not running_pid(folder), timeout=_STOP_TIMEOUT, interval=_POLL_SECONDS):
        raise HarnessError(
            "lab_failed", f"QEMU (process {pid}) is still running after a kill; try again later"
        )


def _has_kvm() -> bool:
    # /dev/kvm can exist on a CPU that cannot run guests. Intel's flag for that is vmx, and AMD's svm.
    capable = re.search(r"^flags.*\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return bool(capable) and os.access("/dev/kvm", os.R_OK | os.W_OK)


def _require(completed: process.Completed, program: str) -> None:
    if not completed.ok:
        raise HarnessError("lab_failed", f"{program} {completed.error_summary}")
