"""Real root folders: built once by mmdebstrap, cached, and handed out as overlays or copies."""

import fcntl
import hashlib
import os
import shutil
import stat
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness.lab import image
from tests.installed import installed, unavailable

TOOLS = "acl attr libcap2-bin procps"
PACKAGES = {
    # With no oscap of its own, so that this machine's 1.3 scans it.
    "bookworm": TOOLS,
    # With the daemons that the STIGs add, which the other tests would find running.
    "trixie+daemons": "openscap-scanner systemd openssh-server cron nginx-light aide dconf-cli dnf fapolicyd "
    "firewalld nftables postfix sssd-common ufw usbguard",
    # With OpenSCAP 1.4, and what the content for Debian 13 hardens.
    "trixie": f"{TOOLS} openscap-scanner linux-base systemd systemd-sysv openssh-server sudo nginx-light "
    "auditd rsyslog cron libpam-pwquality cracklib-runtime kmod grub-common chrony ufw rsyslog-gnutls aide",
    # With what tests/el9 needs to lay it out like RHEL 9.
    "trixie+el9": "procps openscap-scanner openssh-server auditd audispd-plugins rpm authselect libpam-sss "
    "libpam-pwquality cracklib-runtime",
}


def built(release):
    """The cached folder. Nothing may change it."""
    installed("bwrap", "install bubblewrap")
    installed("mmdebstrap", "install mmdebstrap")
    if os.geteuid() != 0:
        unavailable("root folders need root")
    cache = image.cache_folder()
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / f"root-{release}-{hashlib.sha256(PACKAGES[release].encode()).hexdigest()[:12]}"
    with folder.with_suffix(".lock").open("w") as lock, tempfile.NamedTemporaryFile("w") as apt_config:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            unfinished = folder.with_suffix(".new")
            shutil.rmtree(unfinished, ignore_errors=True)
            print(image.apt_access(), file=apt_config, flush=True)
            options = ["--variant=minbase", f"--aptopt={apt_config.name}", f"--include={PACKAGES[release]}"]
            suite = release.partition("+")[0]
            command = ["unshare", "--mount", "mmdebstrap", "--quiet", *options, suite, unfinished]
            subprocess.run([*command, *filter(None, [image.debian_mirror()])], check=True)
            unfinished.rename(folder)
    return folder


@contextmanager
def overlay(release, place):
    """A root folder at `place` that is itself an overlay mount, and so costs nothing to make."""
    lower = built(release)
    place.mkdir()
    with tempfile.TemporaryDirectory() as layers:
        for name in ("upper", "work"):
            Path(layers, name).mkdir()
        Path(layers, "upper").chmod(0o755)
        Path(layers, "lower").symlink_to(lower)
        options = "lowerdir=lower,upperdir=upper,workdir=work,volatile"
        subprocess.run(
            ["mount", "-t", "overlay", "-o", options, "overlay", place.absolute()], cwd=layers, check=True
        )
        try:
            yield place.absolute()
        finally:
            subprocess.run(["umount", "--lazy", place.absolute()], check=True)


@contextmanager
def copy(release, place):
    subprocess.run(["cp", "-a", built(release), place], check=True)
    try:
        yield place.absolute()
    finally:
        shutil.rmtree(place)


def describe(folder, below="."):
    """All that a revert must bring back, by other means than the harness's."""
    described, names_by_inode = {}, {}
    for path in [folder / below, *(folder / below).rglob("*")]:
        found = path.lstat()
        name = str(path.relative_to(folder))
        attributes = {
            key: os.getxattr(path, key, follow_symlinks=False)
            for key in os.listxattr(path, follow_symlinks=False)
        }
        data = None
        if stat.S_ISLNK(found.st_mode):
            data = os.readlink(path)  # noqa: PTH115
        elif stat.S_ISREG(found.st_mode):
            small = path.read_bytes() if found.st_size < 1 << 14 else found.st_size
            names = names_by_inode.setdefault((found.st_dev, found.st_ino), set())
            names.add(name)
            data = (small, names)
        described[name] = (
            found.st_mode,
            found.st_uid,
            found.st_gid,
            found.st_mtime_ns,
            found.st_rdev,
            attributes,
            data,
        )
    return described


_ENTER = """
mount --bind "$1" "$1"; mount -t proc proc "$1/proc"; mount -t tmpfs tmpfs "$1/run"
mount -t tmpfs -o mode=755 tmpfs "$1/dev"
cp -a /dev/null /dev/zero /dev/*random /dev/tty /dev/fd /dev/std* "$1/dev"
ip link set lo up; hostname image
exec chroot "$1" env -i PATH=/usr/sbin:/usr/bin HOME=/root bash -c "$2"
"""


def isolated(root, script):
    """The command that `run_isolated` runs."""
    installed("ip", "install iproute2", folders=["/usr/sbin"])
    private = ["unshare", "--mount", "--net", "--pid", "--uts", "--ipc", "--fork", "--kill-child"]
    return [*private, "sh", "-ec", _ENTER, "-", root, script]


def run_isolated(root, script, check=False):
    """Run a script in a root folder, in namespaces of its own, by other means than the harness's sandbox."""
    command = isolated(root, script)
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=check, timeout=200
    )
