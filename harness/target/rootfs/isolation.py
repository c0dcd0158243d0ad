"""How bubblewrap keeps a command away from this machine."""

import errno
import socket
from pathlib import Path

# Enough to own, change and run an image's files as any of its users. Each of the others reaches the kernel.
CAPABILITIES = (
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETUID",
)
_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    "USER": "root",
    "LOGNAME": "root",
    # systemctl then enables and masks units on disk, and ignores an order to start one.
    "SYSTEMD_OFFLINE": "1",
}
# Root needs no capability for these, and no namespace keeps them from the machine's own keys, log or
# programs. `clone3` and `io_uring_setup` would get round the filters on arguments, and callers do without.
_ABSENT_CALLS = (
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
_NEW_USER_NAMESPACE = 0x10000000
_NETLINK_AUDIT = 9
_INT = 0xFFFFFFFF


def command(hostname: str, *, network: bool) -> list[str]:
    """bubblewrap with its options, for the root `view` and with the filter on descriptor 9."""
    # Under root, bubblewrap leaves the bounding set whole. So that is cut first, and bubblewrap inherits
    # what it needs to set the sandbox up.
    kept = ",".join(f"+{capability.lower()}" for capability in CAPABILITIES)
    argv = [
        "setpriv",
        "--inh-caps=+sys_admin,+net_admin,+sys_chroot",
        "setpriv",
        f"--bounding-set=-all,{kept}",
    ]
    argv += ["bwrap", "--bind", "view", "/", "--seccomp", "9"]
    argv += [
        "--unshare-pid",
        "--unshare-ipc",
        "--unshare-uts",
        "--unshare-cgroup-try",
        "--hostname",
        hostname,
    ]
    if not network:
        argv.append("--unshare-net")
    # As its first process ends, so do all the others, and only then does bubblewrap return.
    argv += ["--as-pid-1", "--die-with-parent", "--new-session"]
    # Root may write to the kernel's settings without any capability.
    argv += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--chdir", "/"]
    # A boot mounts over both, so a file that a fix left there would pass a check and count for nothing.
    argv += ["--tmpfs", "/sys", "--remount-ro", "/sys", "--tmpfs", "/run", "--dir", "/run/lock"]
    argv += ["--dir", "/run/sshd"]  # Its unit would make that, and `sshd -t` fails without it.
    argv += ["--cap-drop", "ALL"]
    for capability in CAPABILITIES:
        argv += ["--cap-add", f"CAP_{capability}"]
    argv.append("--clearenv")
    for name, value in _ENVIRONMENT.items():
        argv += ["--setenv", name, value]
    return argv


def write_filter(path: Path) -> None:
    """The system calls to refuse, for `--seccomp`. Raises RuntimeError without libseccomp."""
    from pyseccomp import ALLOW, EQ, ERRNO, GT, MASKED_EQ, Arg, SyscallFilter

    calls = SyscallFilter(ALLOW)
    for call in _ABSENT_CALLS:
        calls.add_rule(ERRNO(errno.ENOSYS), call)
    for call in ("clone", "unshare"):  # A user namespace would bring every capability back.
        calls.add_rule(ERRNO(errno.EPERM), call, Arg(0, MASKED_EQ, _NEW_USER_NAMESPACE, _NEW_USER_NAMESPACE))

    # A rare kind of socket loads a module, and some, such as vsock, know of no namespace.
    unsupported = ERRNO(errno.EAFNOSUPPORT)
    usual = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
    calls.add_rule(unsupported, "socket", Arg(0, GT, max(usual)))
    for family in set(range(max(usual))).difference(usual):
        calls.add_rule(unsupported, "socket", Arg(0, EQ, family))
    # PAM and useradd carry on if there is no audit system, but not if it refuses them.
    to_audit = (Arg(0, EQ, socket.AF_NETLINK), Arg(2, MASKED_EQ, _INT, _NETLINK_AUDIT))
    calls.add_rule(ERRNO(errno.EPROTONOSUPPORT), "socket", *to_audit)
    with path.open("wb") as file:
        calls.export_bpf(file)
