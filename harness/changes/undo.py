"""Work out the script that takes a fix off a host, from its delta and the host as it is now."""

import base64
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from shlex import quote

from msgspec import Struct
from msgspec.structs import replace

from harness.changes import merge
from harness.core import private_files
from harness.core.delta import Delta, FileDelta, FileRecord, FileType

_PREAMBLE = """\
set -e; umask 077
dpkg_or() { if command -v dpkg >/dev/null; then eval "$1"; else eval "$2"; fi; }
booted() { [ -d /run/systemd/system ]; }"""
# Programs keep these for themselves and write them anew, so that one which has moved on is best left.
_BOOKKEEPING = ("/var/cache/", "/var/log/", "/var/backups/", "/var/lib/ucf/", "/tmp/", "/var/tmp/")
_BACKUPS = ("-", ".pam-old", "/ld.so.cache")


class HostNow(Struct, frozen=True):
    files: Mapping[str, FileRecord]
    """Those of the delta that exist. A shadow file has its hashes."""
    packages: Mapping[str, str]
    sysctls: Mapping[str, str]
    mounts: Mapping[str, str]
    packaged: Collection[str]
    """The files of the packages that the fix installed."""


@dataclass
class UndoPlan:
    commands: list[str] = field(default_factory=list)
    undone: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """What stays as it is, and why. It is no reason to stop."""
    obstacles: list[str] = field(default_factory=list)

    @property
    def script(self) -> str:
        return "\n".join([_PREAMBLE, *self.commands, ""])

    def add(self, what: str, *commands: str) -> None:
        self.undone.append(what)
        self.commands += commands


class _Obstacle(Exception):
    pass


def plan(delta: Delta, now: HostNow, restarted: Sequence[str]) -> UndoPlan:
    """`restarted` are the units that the fix had read their files again."""
    undo = UndoPlan()
    for unit, (before, _) in delta.units.items():
        if before == "inactive":
            undo.add(
                f"stop {unit}", f"! systemctl is-active --quiet {quote(unit)} || systemctl stop {quote(unit)}"
            )
    _add_packages(undo, delta, now)
    # What is to go, from the bottom up, and then what is to be there, from the top down.
    going = sorted((file for file in delta.files if file.before is None), key=lambda file: file.path)
    staying = sorted((file for file in delta.files if file.before), key=lambda file: file.path)
    for file in [*reversed(going), *staying]:
        if file.before is None and file.path in now.packaged:
            # Were we to delete it, dpkg would not bring it back with the package.
            note = quote(f"{file.path}: dpkg keeps a package's settings and data until it is purged")
            undo.commands.append(f"[ ! -e {quote(file.path)} ] || echo left: {note}")
            continue
        try:
            _add_file(undo, file, now.files.get(file.path))
        except (_Obstacle, merge.MergeConflict) as obstacle:
            may_stay = file.path.startswith(_BOOKKEEPING) or file.path.endswith(_BACKUPS)
            (undo.left if may_stay else undo.obstacles).append(f"{file.path}: {obstacle}")
    if undo.commands and any("/systemd/" in file.path or file.path == "/etc/fstab" for file in delta.files):
        undo.commands.append("! booted || systemctl daemon-reload")
    _add_running_state(undo, delta, now)
    if undo.commands:
        for unit in restarted:
            undo.commands.append(f"! booted || systemctl try-reload-or-restart -- {quote(unit)} || true")
    return undo


def _add_packages(undo: UndoPlan, delta: Delta, now: HostNow) -> None:
    added = delta.still_installed(now.packages)
    wanted = {name: old for name, (old, _) in delta.packages.items() if old and now.packages.get(name) != old}
    if added:  # Neither program takes along a package that has come to need one of these. It refuses.
        names = " ".join(map(quote, added))
        undo.add(f"remove {', '.join(added)}", _for_either(f"dpkg --remove {names}", f"rpm --erase {names}"))
    if wanted:
        for_apt = " ".join(quote(f"{name}={version}") for name, version in wanted.items())
        for_dnf = " ".join(quote(f"{name}-{version}") for name, version in wanted.items())
        apt = f"apt-get install --yes --no-remove --no-install-recommends --allow-downgrades {for_apt}"
        undo.add(f"install {', '.join(wanted)}", _for_either(apt, f"dnf install --assumeyes {for_dnf}"))
    if added or wanted:
        undo.left.append("the package manager's own records and logs, and what packages made outside /etc")


def _for_either(with_dpkg: str, with_rpm: str) -> str:
    return f"dpkg_or {quote(with_dpkg)} {quote(with_rpm)}"


def _add_file(undo: UndoPlan, file: FileDelta, current: FileRecord | None) -> None:
    if "\ufffd" in file.path:
        raise _Obstacle("its name is not UTF-8")
    path = quote(file.path)
    before, after = file.before, file.after
    if before and before.attributes != (after.attributes if after else ""):
        raise _Obstacle("the fix changed its ACL or extended attributes, which are not recorded")
    if before is None and current and current.type is FileType.FOLDER:
        note = quote(f"{file.path}: it is not empty")
        undo.add(
            f"delete {file.path} if it is empty", f"[ ! -d {path} ] || rmdir {path} || echo left: {note}"
        )
        return
    if before is None and current and current.is_log:
        raise _Obstacle("it is a log, and may have been written to since")
    commands = []
    if file.changes_contents:
        commands += _of_contents(file, current)
    elif current is None:
        raise _Obstacle("it has been deleted since")
    if before:
        commands += _of_ownership(file, current, is_new=any(each.startswith("rm ") for each in commands))
    if commands:
        undo.add(f"{'restore' if before else 'take back'} {file.path}", *commands)


def _of_contents(file: FileDelta, current: FileRecord | None) -> list[str]:
    path = quote(file.path)
    before, after = file.before, file.after
    comparable = _as_kept(file.path, current)
    if _are_alike(comparable, before):
        return []
    is_as_left = _are_alike(comparable, after)
    if is_as_left and before is None:
        return [f"rm -f {path}"]
    if is_as_left and before and not (current and current.type is before.type is FileType.FILE):
        return [f"rm -df {path}", *_made(file, before, current)]
    if is_as_left and before:
        return _made(file, before, current)

    if current is None:
        raise _Obstacle("it has been deleted since")
    if after is None:
        raise _Obstacle("the fix deleted it, and it has been made again since")
    old = before.data if before else b""
    assert comparable
    if old is None or after.data is None or comparable.data is None or b"\0" in after.data:
        raise _Obstacle("it has changed since, and is not text that could be merged")
    return [_written(file, merge.without(old, after.data, comparable.data), current)]


def _as_kept(path: str, record: FileRecord | None) -> FileRecord | None:
    if record is None or record.data is None:
        return record
    kept = private_files.fit_to_keep(path, record.data)
    return replace(record, data=kept)


def _are_alike(one: FileRecord | None, other: FileRecord | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.has_contents_of(other)


def _made(file: FileDelta, record: FileRecord, current: FileRecord | None) -> list[str]:
    path = quote(file.path)
    if record.type is FileType.FOLDER:
        return [f"mkdir -p {path}"]
    if record.link is not None:
        return [f"ln -s -- {quote(record.link)} {path}"]
    if record.data is None:
        raise _Obstacle(
            "no copy was kept of it, as of no key, large file, device, or file outside /etc on a VM"
        )
    return [_written(file, record.data, current), f"touch -m -d @{record.modified} {path}"]


def _written(file: FileDelta, data: bytes, current: FileRecord | None) -> str:
    whole: bytes | None = data
    if private_files.is_shadow(file.path):
        whole = private_files.with_hashes_of((current and current.data) or b"", data)
    if whole is None:
        raise _Obstacle("it needs a password hash that is gone, and hashes are not recorded")
    # In place, which keeps its label and its other links.
    return f"base64 --decode >{quote(file.path)} <<'END'\n{base64.encodebytes(whole).decode()}END"


def _of_ownership(file: FileDelta, current: FileRecord | None, *, is_new: bool) -> list[str]:
    """Each of owner, group and mode goes back only if the fix changed it."""
    assert file.before
    wanted = {}
    for name, noun in (("uid", "owner"), ("gid", "group"), ("mode", "mode")):
        old = getattr(file.before, name)
        wanted[name] = old
        if is_new or current is None or file.after is None:
            continue
        now = getattr(current, name)
        if old == getattr(file.after, name):
            wanted[name] = now
        elif now not in (old, getattr(file.after, name)):
            raise _Obstacle(f"its {noun} has been changed again since")
    if not is_new and current and all(getattr(current, name) == value for name, value in wanted.items()):
        return []
    commands = [f"chown -h {wanted['uid']}:{wanted['gid']} {quote(file.path)}"]
    if file.before.type is not FileType.LINK:
        commands.append(f"chmod {wanted['mode']:05o} {quote(file.path)}")  # Five digits clear a setgid too.
    return commands


def _add_running_state(undo: UndoPlan, delta: Delta, now: HostNow) -> None:
    for key, (before, after) in delta.sysctls.items():
        if now.sysctls.get(key) == after and before is not None:
            path = quote("/proc/sys/" + key.translate(str.maketrans("./", "/.")))
            # The kernel lets some, such as `modules_disabled`, go only one way.
            refusal = quote(f"{key} stays {after} until the next boot")
            undo.add(f"set {key} = {before}", f"echo {quote(before)} >{path} || echo left: {refusal}")
        elif now.sysctls.get(key) != before:
            undo.left.append(f"{key}: it has been changed again since")
    for point, (before, after) in delta.mounts.items():
        if now.mounts.get(point) == before:
            continue
        if before is None:
            undo.add(f"unmount {point}", f"umount {quote(point)}")
        elif after is None:
            undo.add(f"mount {point}", f"mount {quote(point)}")
        else:
            options = _remount_options(before, after, now.mounts.get(point, ""))
            undo.add(f"remount {point}", f"mount --options-source mtab -o {quote(options)} {quote(point)}")
    for unit, (before, _) in delta.units.items():
        if before == "active" and undo.commands:
            undo.add(f"start {unit}", f"systemctl start {quote(unit)}")


def _remount_options(before: str, after: str, now: str) -> str:
    """Those that it has now, with only the fix's own taken back."""
    old, new = before.split(","), after.split(",")
    lifted = [option.removeprefix("no") for option in new if option not in old and option.startswith("no")]
    kept = [option for option in now.split(",") if option in old or option not in new]
    return ",".join(["remount", *kept, *(option for option in old if option not in new), *lifted])
