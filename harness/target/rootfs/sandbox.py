"""The sandbox that keeps a command in a root folder away from this machine.

A command passes through three layers on its way in:

1. `unshare` gives it a private mount namespace, in which a shell mounts the overlay. The namespace ends with
   the command, so that not even a kill leaves a mount behind.
2. `setpriv` and bubblewrap take away its capabilities and this machine's processes, devices and network.
3. A seccomp filter refuses the system calls that would still reach this machine's kernel state.
"""

import errno
import re
import shutil
import socket
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harness import process
from harness.config.target import TargetSettings
from harness.process import OUTPUT_CAP, Completed, OutputCallback
from harness.target.rootfs import preflight
from harness.target.rootfs.workspace import MOUNT_OVERLAY, Workspace

# These scripts run in the staging folder, and mount the overlay on its `view`. They name the layers by links
# there, since an overlay's options cannot spell every path. `mountpoints` lies over the image, which may lack
# them or have links in their place.
_MOUNT_ON_DRAFT = f"{MOUNT_OVERLAY},lowerdir=mountpoints:folder,upperdir=draft,workdir=work /dev/root view"
_MOUNT_ON_SCRATCH = f"""
mount -n -t tmpfs tmpfs scratch; mkdir scratch/upper scratch/work
layers=folder; [ ! -e draft ] || layers=draft:folder
chown --reference="${{layers%:*}}" scratch/upper; chmod --reference="${{layers%:*}}" scratch/upper
{MOUNT_OVERLAY},lowerdir=mountpoints:$layers,upperdir=scratch/upper,workdir=scratch/work /dev/root view"""
# bubblewrap passes on this machine's own /dev/null and the like, whose mode root could change.
_EXEC_INSIDE = 'mount -n --rbind -o ro /dev /dev; exec "$@" 9<filter'
_EXEC_OUTSIDE = 'mount -n --bind view folder; cd "$OLDPWD"; exec "$@"'
_STARTED = b"+"
# The shell stays as process 1, which must reap orphans and gets no signal from inside.
_INIT = f'printf {_STARTED.decode()}; "$@"; exit'

# Enough to own, change and run an image's files as any of its users. Each of the others reaches the kernel.
_CAPABILITIES = (
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETUID",
    "SYS_CHROOT",  # sshd needs it. Its root is that of the mount namespace, so there is nothing to escape to.
)
_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    "USER": "root",
    "LOGNAME": "root",
    # systemctl then enables and masks units on disk, and ignores an order to start one.
    "SYSTEMD_OFFLINE": "1",
}
_MAX_HOSTNAME = 63

# Root needs no capability for these, and no namespace keeps them from the machine's own keys, log or
# programs. `clone3` and `io_uring_setup` would get round the filters on arguments, and callers do without.
_BLOCKED_SYSCALLS = (
    "add_key",
    "bpf",
    "clone3",
    "io_uring_setup",
    "keyctl",
    "perf_event_open",
    "request_key",
    "syslog",
    "userfaultfd",
)
_CLONE_NEWUSER = 0x10000000
_NETLINK_AUDIT = 9
_INT_MASK = 0xFFFFFFFF

_SCANNER_FOLDER = "/dev/.oscap"
"""Where this machine's oscap is mounted: in the sandbox's memory, where no check looks."""
_LDD_LINE = re.compile(r"^\s*(?:(\S+) => )?(/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)


class _LentScanner(NamedTuple):
    argv: Sequence[str]
    mounts: Sequence[str]
    """Options for bubblewrap."""


class Sandbox:
    """Runs commands on an overlay of one root folder. Only `in_run` does the overlay include the draft."""

    def __init__(self, workspace: Workspace, settings: TargetSettings, *, in_run: bool) -> None:
        self._workspace = workspace
        self._in_run = in_run
        hostname = re.sub(r"[^A-Za-z0-9.-]", "-", settings.name or workspace.folder.name)
        self._bwrap = _bwrap_argv(hostname[:_MAX_HOSTNAME], network=settings.network)
        self._scanner: _LentScanner | None = None
        self._staging: Path | None = None

    def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        stdin: bytes,
        cap: int = OUTPUT_CAP,
        on_stderr: OutputCallback | None = None,
        writes_draft: bool = False,
        offline: bool = False,
    ) -> Completed:
        """Run a command in the sandbox. What it writes is discarded, unless `writes_draft` is given.

        `offline` takes the network away even if the config gives the folder one.
        """
        bwrap = list(self._bwrap)
        if offline:
            bwrap.append("--unshare-net")
        mount = _MOUNT_ON_SCRATCH
        if writes_draft:
            mount = _MOUNT_ON_DRAFT
        elif self._scanner and self._scanner.argv[-1] in argv:
            bwrap += self._scanner.mounts  # Only where needed: a mount for each library doubles the cost.
        command = self._unshare_argv(mount, _EXEC_INSIDE, [*bwrap, "sh", "-c", _INIT, "harness", *argv])
        completed = process.run(
            command, timeout=timeout, stdin=stdin, cap=len(_STARTED) + cap, on_stderr=on_stderr
        )
        if not completed.stdout.startswith(_STARTED):
            return replace(completed, code=None, cut_off=True, fault="could not start in its sandbox")
        if completed.code is not None and completed.code < 0:  # Somebody on this machine killed bubblewrap.
            completed = replace(completed, code=None, cut_off=True, fault=completed.status_text)
        return replace(completed, stdout=completed.stdout.removeprefix(_STARTED))

    def run_outside(self, argv: Sequence[str], *, timeout: float) -> Completed:
        """Run one of this machine's programs, not isolated, with the overlay in the folder's place."""
        return process.run(self._unshare_argv(_MOUNT_ON_SCRATCH, _EXEC_OUTSIDE, argv), timeout=timeout)

    def lend_scanner(self, oscap: str) -> Sequence[str] | None:
        """Make this machine's oscap available inside. Return the command for it, or None if there is none.

        It runs in the sandbox, on its own loader and libraries. So it sees the folder as the folder's own
        oscap would, check scripts included, which its offline mode (`OSCAP_PROBE_ROOT`) does not.
        """
        self._scanner = _find_scanner(oscap)
        if self._scanner is None:
            return None
        return self._scanner.argv

    def close(self) -> None:
        """Remove the staging folder, or raise OSError."""
        if self._staging:
            shutil.rmtree(self._staging)

    def _unshare_argv(self, mount: str, exec_: str, argv: Sequence[str]) -> list[str]:
        """Return the command that runs these two scripts, and so `argv`, in a new mount namespace."""
        if not self._in_run:  # The caller may hold no lock, so a run may have begun to write since.
            preflight.require_consistent(self._workspace)
        try:
            if self._in_run:
                self._workspace.prepare()
            self._staging = self._staging or self._create_staging()
        except (OSError, RuntimeError) as error:
            raise preflight.unusable_error(self._workspace.folder, str(error)) from None
        script = f'set -e; cd "$1"; shift; {mount}\n{exec_}'
        unshare = ["unshare", "--mount", "--propagation", "private"]
        return [*unshare, "sh", "-c", script, "harness", str(self._staging), *argv]

    def _create_staging(self) -> Path:
        workspace = self._workspace
        # In the workspace, what a kill leaves behind goes when the run ends.
        staging = Path(tempfile.mkdtemp(prefix="harness-", dir=workspace.path if self._in_run else None))
        for name in ("view", "scratch"):
            (staging / name).mkdir()
        for name in ("proc", "dev", "sys", "run"):
            (staging / "mountpoints" / name).mkdir(parents=True)
        (staging / "folder").symlink_to(workspace.folder)
        if self._in_run:
            (staging / "draft").symlink_to(workspace.draft)
            (staging / "work").symlink_to(workspace.overlay_work)
        _write_seccomp_filter(staging / "filter")
        return staging


def _bwrap_argv(hostname: str, *, network: bool) -> list[str]:
    """Return bubblewrap with its options. It expects its root in `view`, and the filter on descriptor 9."""
    # Under root, bubblewrap leaves the bounding set whole. So that is cut first, and bubblewrap inherits
    # what it needs to set the sandbox up.
    kept = ",".join(f"+{capability.lower()}" for capability in _CAPABILITIES)
    argv = ["setpriv", "--inh-caps=+sys_admin,+net_admin"]
    argv += ["setpriv", f"--bounding-set=-all,{kept}"]
    argv += ["bwrap", "--bind", "view", "/", "--seccomp", "9"]
    argv += ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    argv += ["--hostname", hostname]
    if not network:
        argv.append("--unshare-net")
    # When process 1 ends, so do all the others, and only then does bubblewrap return.
    argv += ["--as-pid-1", "--die-with-parent", "--new-session"]
    # Root may write to the kernel's settings without any capability.
    argv += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--chdir", "/"]
    # A boot mounts over both, so a file that a fix left there would pass a check and count for nothing.
    argv += ["--tmpfs", "/sys", "--remount-ro", "/sys", "--tmpfs", "/run", "--dir", "/run/lock"]
    argv += ["--dir", "/run/sshd"]  # Its unit would make that, and `sshd -t` fails without it.
    argv += ["--cap-drop", "ALL"]
    for capability in _CAPABILITIES:
        argv += ["--cap-add", f"CAP_{capability}"]
    argv.append("--clearenv")
    for name, value in _ENVIRONMENT.items():
        argv += ["--setenv", name, value]
    return argv


def _write_seccomp_filter(path: Path) -> None:
    """Write the filter for bubblewrap's `--seccomp`. Raise RuntimeError if libseccomp is missing."""
    from pyseccomp import ALLOW, EQ, ERRNO, GT, MASKED_EQ, Arg, SyscallFilter

    rules = SyscallFilter(ALLOW)
    for call in _BLOCKED_SYSCALLS:
        rules.add_rule(ERRNO(errno.ENOSYS), call)
    for call in ("clone", "unshare"):  # A user namespace would bring every capability back.
        rules.add_rule(ERRNO(errno.EPERM), call, Arg(0, MASKED_EQ, _CLONE_NEWUSER, _CLONE_NEWUSER))

    # A rare kind of socket loads a module, and some, such as vsock, know of no namespace.
    unsupported = ERRNO(errno.EAFNOSUPPORT)
    allowed = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
    rules.add_rule(unsupported, "socket", Arg(0, GT, max(allowed)))
    for family in set(range(max(allowed))).difference(allowed):
        rules.add_rule(unsupported, "socket", Arg(0, EQ, family))
    # PAM and useradd carry on if there is no audit system, but not if it refuses them.
    to_audit = (Arg(0, EQ, socket.AF_NETLINK), Arg(2, MASKED_EQ, _INT_MASK, _NETLINK_AUDIT))
    rules.add_rule(ERRNO(errno.EPROTONOSUPPORT), "socket", *to_audit)
    with path.open("wb") as file:
        rules.export_bpf(file)


def _find_scanner(oscap: str) -> _LentScanner | None:
    """Locate this machine's oscap with its loader, libraries and data."""
    program = shutil.which(oscap)
    if program is None:
        return None
    libraries: dict[str, Path] = {}
    loader = None
    for name, path in _LDD_LINE.findall(process.run(["ldd", program], timeout=30).text):
        libraries[Path(name or path).name] = Path(path)
        if Path(path).name.startswith("ld-"):
            loader = Path(name or path).name
        if name.startswith("libopenscap"):  # The engine for check scripts is a plugin, which ldd omits.
            libraries |= {plugin.name: plugin for plugin in Path(path).parent.glob("libopenscap_sce.so*")}
    if loader is None:
        return None

    home = _SCANNER_FOLDER
    data = Path(program).resolve().parents[1] / "share/openscap"
    mounts = ["--ro-bind", program, f"{home}/oscap", "--ro-bind-try", str(data), f"{home}/data"]
    for name, library in libraries.items():
        mounts += ["--ro-bind", str(library), f"{home}/lib/{name}"]
    argv = (
        "env",
        f"OSCAP_SCHEMA_PATH={home}/data/schemas",
        f"OSCAP_XSLT_PATH={home}/data/xsl",
        f"OSCAP_CPE_PATH={home}/data/cpe",
        *(f"{home}/lib/{loader}", "--library-path", f"{home}/lib"),
        f"{home}/oscap",
    )
    return _LentScanner(argv, mounts)
