"""Work out the script that takes a fix off a host, from its delta and the host as it is now.

The times of folders are not put back.
"""

import base64
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from shlex import quote

from msgspec import Struct
from msgspec.structs import replace

from harness.changes.generated import GENERATORS, Generator
from harness.changes.merge import MergeConflict, reverse_edit
from harness.core import paths
from harness.core.delta import Delta, FileDelta, FileRecord, FileType
from harness.core.preambles import with_package_lists
from harness.programs import auditd
from harness.programs.packages import PackageManager

# Capabilities wait on an empty file. That takes only cp, which every host has, unlike setcap and setfattr.
_PREAMBLE = """\
set -e; umask 077
booted() { [ -d /run/systemd/system ]; }
hold_capabilities() {
  held=; if command -v getcap >/dev/null && [ -z "$(getcap "$1")" ]; then return; fi
  held=$(mktemp -p "${1%/*}/"); cp --attributes-only --preserve=xattr "$1" "$held"
}
put_capabilities() {
  if [ -n "$held" ]; then cp --attributes-only --preserve=xattr "$held" "$1"; rm "$held"; fi
}
relabel() {
  local PATH=$PATH:/usr/sbin:/sbin
  ! command -v restorecon >/dev/null || restorecon -i "$@" || echo "left: some SELinux labels may be wrong"
}"""
# Programs keep these for themselves and write them anew, so that one which has moved on is best left.
_BOOKKEEPING = (
    "/var/cache/",
    "/var/log/",
    "/var/backups/",
    "/var/lib/ucf/",
    "/tmp/",
    "/var/tmp/",
    "/etc/ld.so.cache",
)


class HostNow(Struct, frozen=True):
    files: Mapping[str, FileRecord]
    """The files in the delta that exist. A shadow file has its hashes."""
    packages: Mapping[str, str]
    sysctls: Mapping[str, str]
    mounts: Mapping[str, str]
    packaged: Collection[str]
    """The files of the packages that the fix installed."""
    package_manager: PackageManager | None = None


@dataclass
class UndoPlan:
    commands: list[str] = field(default_factory=list)
    undone: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """What stays as it is, and why. It is no reason to stop."""
    obstacles: list[str] = field(default_factory=list)
    broke: list[str] = field(default_factory=list)
    """Once it is carried out, the other rules that fail without the fix."""

    @property
    def script(self) -> str:
        return with_package_lists("\n".join([_PREAMBLE, *self.commands, ""]))

    def add(self, what: str, *commands: str) -> None:
        self.undone.append(what)
        self.commands += commands

    def extend(self, other: "UndoPlan") -> None:
        self.commands += other.commands
        self.undone += [what for what in other.undone if what not in self.undone]
        self.left += [what for what in other.left if what not in self.left]


class _Obstacle(Exception):
    """A file cannot be put back. The message says why."""


def plan(delta: Delta, now: HostNow, restarted: Sequence[str]) -> UndoPlan:
    """Plan the undo of one fix. The `restarted` units are made to read their files again afterwards."""
    undo = UndoPlan()
    for unit, (before, _) in delta.units.items():
        if before == "inactive":
            undo.add(
                f"stop {unit}", f"! systemctl is-active --quiet {quote(unit)} || systemctl stop {quote(unit)}"
            )
    _add_packages(undo, delta, now)
    generators = [each for each in GENERATORS if _must_generate(each, delta, now)]
    files = [file for file in delta.files if not any(each.writes(file) for each in generators)]
    # What is to go, from the bottom up, and then what is to be there, from the top down.
    going = sorted((file for file in files if file.before is None), key=lambda file: file.path)
    staying = sorted((file for file in files if file.before), key=lambda file: file.path)
    for file in [*reversed(going), *staying]:
        if file.before is None and file.path in now.packaged:
            # Were we to delete it, dpkg would not bring it back with the package.
            note = quote(f"{file.path}: dpkg keeps a package's settings and data until it is purged")
            undo.commands.append(f"[ ! -e {quote(file.path)} ] || echo left: {note}")
            continue
        try:
            _add_file(undo, file, now.files.get(file.path))
        except (_Obstacle, MergeConflict) as obstacle:
            may_stay = file.path.startswith(_BOOKKEEPING) or paths.is_backup(file.path)
            (undo.left if may_stay else undo.obstacles).append(f"{file.path}: {obstacle}")
    for generator in generators:
        undo.add(f"have {generator.name} write its files again", *generator.commands(delta))
    if undo.commands and any("/systemd/" in file.path or file.path == "/etc/fstab" for file in delta.files):
        undo.commands.append("! booted || systemctl daemon-reload")
    _add_running_state(undo, delta, now)
    if undo.commands:
        for unit in restarted:
            reload = f"! booted || systemctl try-reload-or-restart -- {quote(unit)}"
            undo.commands.append(f"{auditd.RELOAD if unit == auditd.UNIT else reload} || true")
    return undo


def _must_generate(generator: Generator, delta: Delta, now: HostNow) -> bool:
    """Return whether the fix changed files of this program's that cannot simply be put back."""
    outputs = [file for file in delta.files if generator.writes(file)]
    if not any(file.before for file in outputs):  # The fix has brought it into use.
        return False
    return not all(
        _same_contents(_as_recorded(file.path, now.files.get(file.path)), file.after)
        and (file.before is None or file.before.type is not FileType.FILE or file.before.data is not None)
        and not _changes_attributes(file)
        for file in outputs
    )


def _add_packages(undo: UndoPlan, delta: Delta, now: HostNow) -> None:
    added, wanted = delta.still_installed(now.packages), []
    for name, (old, new) in delta.packages.items():
        if now.package_manager and now.package_manager.keeps_several(name, old, new):
            was, became, has = (set((each or "").split()) for each in (old, new, now.packages.get(name)))
            added = [each for each in added if each != name]
            added += [f"{name}-{version}" for version in sorted(became & has - was)]
            wanted += [(name, version) for version in sorted(was - became - has)]
        elif old and now.packages.get(name) != old:
            wanted.append((name, old))
    if not (added or wanted):
        return
    if now.package_manager is None:
        undo.obstacles.append("the fix changed packages, and the host has no package manager now")
        return
    if added:
        undo.add(f"remove {', '.join(added)}", *now.package_manager.remove(*added))
    for name, version in wanted:
        if obstacle := now.package_manager.why_not_installable(name, version):
            undo.obstacles.append(obstacle)
    if wanted:
        names = dict.fromkeys(name for name, _ in wanted)
        undo.add(f"install {', '.join(names)}", *now.package_manager.install_versions(wanted))
    undo.left.append("the package manager's own records and logs, and what packages made outside /etc")


def _add_file(undo: UndoPlan, file: FileDelta, current: FileRecord | None) -> None:
    if "\ufffd" in file.path:
        raise _Obstacle("its name is not UTF-8")
    path = quote(file.path)
    before, after = file.before, file.after
    if _changes_attributes(file):
        raise _Obstacle("the fix changed its ACL or extended attributes, which are not recorded")
    if before is None and current and after and current.type is after.type is FileType.FOLDER:
        note = quote(f"{file.path}: it is not empty")
        undo.add(
            f"delete {file.path} if it is empty", f"[ ! -d {path} ] || rmdir {path} || echo left: {note}"
        )
        return
    if before is None and current and current.is_log:
        raise _Obstacle("it is a log, and may have been written to since")
    if current and (after is None or after.type is not current.type):
        _leave_recreated(undo, file, current)
    elif commands := _file_commands(file, current):
        if before and file.changes_contents:  # A new file has its folder's label, as may the fix's own copy.
            commands.append(f"relabel -- {path}")
        undo.add(f"{'restore' if before else 'take back'} {file.path}", *commands)


def _changes_attributes(file: FileDelta) -> bool:
    return bool(file.before and file.before.attributes != (file.after.attributes if file.after else ""))


def _leave_recreated(undo: UndoPlan, file: FileDelta, current: FileRecord) -> None:
    """Leave a file that was created again after the fix, if it has the old contents."""
    before = file.before
    if before is None or not _same_contents(_as_recorded(file.path, current), before):
        if file.after is None:
            raise _Obstacle("the fix deleted it, and it has been made again since")
        raise _Obstacle("another kind of file has taken its place since")
    if (current.uid, current.gid, current.mode) != (before.uid, before.gid, before.mode):
        undo.left.append(f"{file.path}: it has been made again since, with another owner or mode")


def _file_commands(file: FileDelta, current: FileRecord | None) -> list[str]:
    path = quote(file.path)
    before, after = file.before, file.after
    is_as_left = file.changes_contents and _same_contents(_as_recorded(file.path, current), after)
    if is_as_left and before is None:
        return [f"rm -f {path}"]
    if is_as_left and before and not (current and current.type is before.type is FileType.FILE):
        owned = f"chown -h {before.uid}:{before.gid} {path}"
        return [f"rm -df {path}", *_create_commands(file, before, current), owned, *_chmod(path, before)]
    if current is None and before is None:
        return []
    if current is None:
        raise _Obstacle("it has been deleted since")

    commands = _content_commands(file, current)
    wanted = _with_old_ownership(file, current)
    if (wanted.uid, wanted.gid) != (current.uid, current.gid):
        commands.append(f"chown -h {wanted.uid}:{wanted.gid} {path}")
    # A write and a chown both cost a file its capabilities, and may cost it its setuid and setgid bits.
    if commands and current.type is FileType.FILE:
        commands = [f"hold_capabilities {path}", *commands, f"put_capabilities {path}"]
    if commands or wanted.mode != current.mode:
        commands += _chmod(path, wanted)
    return commands


def _content_commands(file: FileDelta, current: FileRecord) -> list[str]:
    """Return the commands that restore the contents of a file which is still there."""
    before, after = file.before, file.after
    comparable = _as_recorded(file.path, current)
    assert after and comparable
    if not file.changes_contents or _same_contents(comparable, before):
        return []
    if before and _same_contents(comparable, after):
        return _create_commands(file, before, current)
    old = before.data if before else b""
    if old is None or after.data is None or comparable.data is None or b"\0" in after.data:
        raise _Obstacle("it has changed since, and is not text that could be merged")
    return [_write_command(file, reverse_edit(old, after.data, comparable.data), current)]


def _as_recorded(path: str, record: FileRecord | None) -> FileRecord | None:
    if record is None or record.data is None:
        return record
    kept = paths.fit_to_keep(path, record.data)
    return replace(record, data=kept)


def _same_contents(one: FileRecord | None, other: FileRecord | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.has_contents_of(other)


def _create_commands(file: FileDelta, record: FileRecord, current: FileRecord | None) -> list[str]:
    path = quote(file.path)
    if record.type is FileType.FOLDER:
        return [f"mkdir -p {path}"]
    if record.link is not None:
        return [f"ln -s -- {quote(record.link)} {path}"]
    if record.data is None:
        raise _Obstacle(
            "no copy was kept: none is of keys, large files, devices, or a VM's files outside /etc"
        )
    return [_write_command(file, record.data, current), f"touch -m -d @{record.modified} {path}"]


def _write_command(file: FileDelta, data: bytes, current: FileRecord | None) -> str:
    whole = paths.with_hashes_of(file.path, (current and current.data) or b"", data)
    if whole is None:
        raise _Obstacle("it needs a password hash that is gone, and hashes are not recorded")
    # In place, which keeps its label and its other links.
    return f"base64 --decode >{quote(file.path)} <<'END'\n{base64.encodebytes(whole).decode()}END"


def _with_old_ownership(file: FileDelta, current: FileRecord) -> FileRecord:
    """Return the file with its old owner, group and mode, for those of the three that the fix changed."""
    if file.before is None or file.after is None:
        return current
    wanted = {}
    for name, noun in (("uid", "owner"), ("gid", "group"), ("mode", "mode")):
        old, new, now = (getattr(record, name) for record in (file.before, file.after, current))
        if old == new:
            continue
        if now not in (old, new):
            raise _Obstacle(f"its {noun} has been changed again since")
        wanted[name] = old
    return replace(current, **wanted)


def _chmod(path: str, record: FileRecord) -> list[str]:
    if record.type is FileType.LINK:
        return []
    return [f"chmod {record.mode:05o} {path}"]  # Five digits clear a setgid too.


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
    """Return the options that it has now, with only the fix's own taken back."""
    old, new = before.split(","), after.split(",")
    lifted = [option.removeprefix("no") for option in new if option not in old and option.startswith("no")]
    kept = [option for option in now.split(",") if option in old or option not in new]
    return ",".join(["remount", *kept, *(option for option in old if option not in new), *lifted])
