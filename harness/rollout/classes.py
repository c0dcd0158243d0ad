"""A step's class: what kind of thing it changes, which decides how it comes back and whether it is held.

It is read from what the step did on the twin, and from its script, which may do more on another host.
"""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from fnmatch import fnmatchcase

from harness import shell
from harness.core.delta import ChangeKind, HostChange
from harness.core.explanation import Subject
from harness.core.fix import CONTENT_ACTIONS, Action
from harness.core.preambles import without_preambles


class StepClass(StrEnum):
    """A step has the first of these that fits."""

    FIREWALL = "firewall"
    NETWORK = "network"
    BOOT_LOADER = "boot loader"
    SELINUX = "SELinux"
    CRYPTO_POLICY = "crypto policy"
    ONE_WAY_SYSCTL = "one-way sysctl"
    LOCKED_AUDIT = "immutable or halting audit"
    USERS_FILES = "deleting users' files"
    PACKAGES = "packages"
    MOUNTS = "mounts"
    UNITS = "units"
    SYSCTLS = "sysctls"
    ACCOUNTS = "accounts"
    FILES = "files"
    MODES = "modes"

    @property
    def is_held(self) -> bool:
        return self in _WHY_HELD

    @property
    def why_held(self) -> str:
        return _WHY_HELD[self]

    @property
    def comes_back(self) -> str:
        if self.is_held:
            return f"Its files are put back from copies, but {self.why_held}."
        return _COMES_BACK[self]


_WHY_HELD = {
    StepClass.FIREWALL: "a firewall can shut out clients that no check here stands for",
    StepClass.NETWORK: "what the network has loaded is not put back",
    StepClass.BOOT_LOADER: "the guard cannot rescue a kernel that does not start",
    StepClass.SELINUX: "a denial may show only later, and labels outside the configuration are not put back",
    StepClass.CRYPTO_POLICY: "a crypto policy can shut out clients that no check here stands for",
    StepClass.ONE_WAY_SYSCTL: "the kernel keeps such a setting until the next boot",
    StepClass.LOCKED_AUDIT: "locked audit rules stay until the next boot, and a halt comes only later",
    StepClass.USERS_FILES: "a user may need a file that it deletes, and only some have a copy",
}
_COMES_BACK = {
    StepClass.PACKAGES: "New packages are purged, removed ones are installed from saved archives, and its "
    "files are put back from copies.",
    StepClass.MOUNTS: "Its files are put back from copies, and each mount gets its old options.",
    StepClass.UNITS: "Its files are put back from copies, and units are started or stopped as they were.",
    StepClass.SYSCTLS: "Its files are put back from copies, and each sysctl gets its old value.",
    StepClass.ACCOUNTS: "Accounts are put back field by field, so that new passwords and users stay.",
    StepClass.FILES: "Its files are put back from copies, and the programs that read them are reloaded.",
    StepClass.MODES: "Modes and owners are put back from a listing.",
}

_BY_PATH = {
    StepClass.FIREWALL: "/etc/ufw/*.rules /etc/ufw/ufw.conf /etc/default/ufw /etc/firewalld/* /etc/nftables* "
    "/etc/sysconfig/nftables* /etc/iptables/* /etc/sysconfig/ip*tables /etc/hosts.deny",
    StepClass.NETWORK: "/etc/network/interfaces* /etc/netplan/* /etc/NetworkManager/* /etc/systemd/network/* "
    "/etc/sysconfig/network* /etc/resolv.conf",
    StepClass.BOOT_LOADER: "/boot/* /etc/default/grub* /etc/grub.d/* /etc/kernel/cmdline",
    StepClass.SELINUX: "/etc/selinux/config /etc/selinux/*/* /var/lib/selinux/* /.autorelabel",
    StepClass.CRYPTO_POLICY: "/etc/crypto-policies/*",
    StepClass.ACCOUNTS: "/etc/passwd /etc/shadow /etc/group /etc/gshadow",
    StepClass.UNITS: "/etc/systemd/system/*",
    StepClass.SYSCTLS: "/etc/sysctl.conf /etc/sysctl.d/*",
    StepClass.MOUNTS: "/etc/fstab",
}
_BY_PROGRAM = {
    StepClass.FIREWALL: "ufw firewall-cmd firewall-offline-cmd nft iptables ip6tables firewalld nftables",
    StepClass.NETWORK: "nmcli netplan ip ifdown networking NetworkManager systemd-networkd",
    StepClass.BOOT_LOADER: "update-grub grubby grub-mkconfig grub2-mkconfig grub2-editenv dracut",
    StepClass.SELINUX: "setenforce setsebool semanage semodule fixfiles",
    StepClass.CRYPTO_POLICY: "update-crypto-policies fips-mode-setup",
    StepClass.ACCOUNTS: "chage usermod userdel gpasswd groupmod groupdel passwd chsh",
}
"""Commands, and units."""
_BY_TEXT = {
    StepClass.ONE_WAY_SYSCTL: re.compile(
        r"kernel[./](?:modules_disabled|kexec_load_disabled|unprivileged_bpf_disabled)|ptrace_scope\W+3"
    ),
    StepClass.LOCKED_AUDIT: re.compile(
        r"""(?m)(?:^\+?|auditctl |["'])-[ef] 2\b|_action\W+(?i:halt|single)\b"""
    ),
}
_BY_SUBJECT = {
    Subject.PACKAGE: StepClass.PACKAGES,
    Subject.MOUNT: StepClass.MOUNTS,
    Subject.UNIT: StepClass.UNITS,
    Subject.SYSCTL: StepClass.SYSCTLS,
}
_BY_ACTION = {
    Action.PACKAGE: StepClass.PACKAGES,
    Action.MOUNT: StepClass.MOUNTS,
    Action.SYSCTL: StepClass.SYSCTLS,
}
_HOMES = ("/home/", "/root/")


def class_of(script: str, changes: Sequence[HostChange]) -> StepClass:
    found = {*_by_changes(changes), *_by_script(script)}
    added = [line for change in changes for line in (change.diff or "").splitlines() if line.startswith("+")]
    text = "\n".join([without_preambles(script), *added])
    found.update(kind for kind, pattern in _BY_TEXT.items() if pattern.search(text))
    return next((kind for kind in StepClass if kind in found), StepClass.FILES)


def may_change_accounts(script: str, diff: str) -> bool:
    words = [*_BY_PROGRAM[StepClass.ACCOUNTS].split(), *_BY_PATH[StepClass.ACCOUNTS].split()]
    return any(re.search(rf"(?<![\w/.-]){word}(?![\w.-])", f"{script}\n{diff}") for word in words)


def _by_changes(changes: Sequence[HostChange]) -> Iterator[StepClass]:
    for change in changes:
        if change.path is None:
            yield _BY_SUBJECT.get(change.subject, StepClass.FILES)
            if change.subject is Subject.UNIT:
                yield from _by_program(change.name)
        elif _changes_only_rights(change):
            yield StepClass.MODES
        else:
            yield from _by_path(change.path, is_deleted=change.kind is ChangeKind.DELETED)


def _changes_only_rights(change: HostChange) -> bool:
    before, after = change.before, change.after
    if before is None or after is None or change.diff or change.omitted:
        return False
    return (before.sha256, before.size, before.link) == (after.sha256, after.size, after.link)


def _by_script(script: str) -> Iterator[StepClass]:
    for change in shell.changes_of(script):
        yield from _by_program(change.command)
        if change.action in _BY_ACTION:
            yield _BY_ACTION[change.action]
        elif change.action is Action.UNIT:
            yield from _by_program(change.subject)
        elif change.action in (*CONTENT_ACTIONS, Action.DELETE) and change.subject:
            yield from _by_path(change.subject, is_deleted=change.action is Action.DELETE)


def _by_program(name: str | None) -> Iterator[StepClass]:
    stem = (name or "").removesuffix(".service")
    return (kind for kind, names in _BY_PROGRAM.items() if stem in names.split())


def _by_path(path: str, *, is_deleted: bool) -> Iterator[StepClass]:
    yield StepClass.FILES
    if is_deleted and path.startswith(_HOMES):
        yield StepClass.USERS_FILES
    for kind, globs in _BY_PATH.items():
        if any(fnmatchcase(path, glob) for glob in globs.split()):
            yield kind
