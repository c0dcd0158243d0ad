"""Mounts: as they are, and as a boot will make them from units and fstab."""

import re
from collections.abc import Sequence

from msgspec import Struct

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs.base import AFTER_BOOT, NOW, Asker, Program, without_comments

_FSTAB = "/etc/fstab"
# findmnt does not look at options. Those of a tmpfs can be tried, where nobody else sees the mount.
_VERIFY = r"""
need findmnt
[ -f /etc/fstab ] || exit 0
booted && foreign='^$' || foreign='source|udev'
findmnt --verify 2>&1 | awk '/^[^ ]/ { at = $0 } /parse error at/ { print } /\[E\]/ { $1 = at ":"; print }' |
    grep -vE "$foreign"
booted || exit 0
findmnt --fstab --noheadings --raw --types tmpfs --output TARGET,OPTIONS | while read -r at options; do
    said=$(unshare --mount mount -n -t tmpfs -o "$options" tmpfs /proc 2>&1) || echo "$at: $options:" $said
done
"""
_RUNNING = 'need findmnt; findmnt --noheadings --raw --output SOURCE,FSTYPE,OPTIONS --mountpoint "$1" || true'
_MADE_BY_SYSTEMD = {"/dev/shm": "rw,nosuid,nodev", "/run": "rw,nosuid,nodev"}
_RESTRICTIONS = ("nodev", "noexec", "nosuid")
_FLAGS = (*_RESTRICTIONS, "ro", "rw")
_IMPLY_RESTRICTIONS = ("user", "users")


class _Mount(Struct, frozen=True):
    device: str
    type: str
    options: str
    source: str | None = None


class Mounts(Program):
    name = "mount"
    files = (_FSTAB,)
    kinds = ("partition",)
    load_script = _VERIFY

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        point = _mount_point(query)
        if point is None or not re.fullmatch(r"(/[\w.-]+)+", point):
            return None
        at_boot = _at_boot(point, host)
        readings = [_reading(point, at_boot, AFTER_BOOT)]
        if not host.boots:
            return ProgramAnswer(self.name, point, None, readings)
        said = host.lines(_RUNNING, point)
        running = _Mount(*said[-1].split(" ")) if said else None
        if running and running.type == "zfs" and at_boot is None:  # It mounts its datasets itself.
            return None
        if running and at_boot and query.kind == "text":
            running = _as_in_fstab(running, at_boot)
        readings.append(_reading(point, running, NOW))
        return ProgramAnswer(self.name, point, None, readings, f"findmnt {point}", "\n".join(said))


def _mount_point(query: SettingQuery) -> str | None:
    names = query.names if query.kind == "partition" else query.last_line.split()[1:2]
    if len(names) != 1:
        return None
    return names[0]


def _as_in_fstab(running: _Mount, at_boot: _Mount) -> _Mount:
    """Return the entry without the flags that the mount lacks. The kernel shows no `UUID=` and no `bind`."""
    lacking = set(_FLAGS).difference(running.options.split(","))
    options = [option for option in _resolved(at_boot.options.split(",")) if option not in lacking]
    return _Mount(at_boot.device, at_boot.type, ",".join(options))


def _at_boot(point: str, host: Asker) -> _Mount | None:
    """A unit in /etc wins over fstab, and that over a unit of a package. Drop-ins change any of them."""
    unit = point[1:].replace("-", r"\\x2d").replace("/", "-") + ".mount"
    own, drop_ins = f"/etc/systemd/system/{unit}", f"/etc/systemd/system/{unit}.d/*.conf"
    # A package's unit is used only if something pulls it in.
    packaged = (
        f"/usr/lib/systemd/system/local-fs.target.wants/{unit}",
        f"/etc/systemd/system/*.wants/{unit}",
        f"/etc/systemd/system/*.requires/{unit}",
        f"/run/systemd/generator*/{unit}",
    )
    mount = _in_fstab(point, host.files(_FSTAB).get(_FSTAB, ""))
    unit_files = host.files(own)
    if not unit_files and mount is None:
        # What was generated from a line that fstab no longer has is gone at the next boot.
        found = host.files(*packaged).items()
        unit_files = {path: text for path, text in found if f"SourcePath={_FSTAB}" not in text}
    if "" in unit_files.values():  # It is masked.
        return None
    for path, text in {**unit_files, **host.files(drop_ins)}.items():
        keys = dict(re.findall(r"^\s*(What|Type|Options)\s*=\s*(.*?)\s*$", text, re.MULTILINE))
        if path in unit_files:
            mount = _Mount(keys.get("What", "none"), keys.get("Type", "auto"), keys.get("Options", ""), path)
        elif mount and "Options" in keys:
            mount = _Mount(mount.device, mount.type, keys["Options"], path)
    if mount is None and point in _MADE_BY_SYSTEMD:
        return _Mount("tmpfs", "tmpfs", _MADE_BY_SYSTEMD[point])
    return mount


def _in_fstab(point: str, fstab: str) -> _Mount | None:
    """Of two entries for one place, systemd takes the first."""
    for line in without_comments(fstab):
        match [*line.split(), "defaults"]:
            case [device, at, type_, options, *_] if at.rstrip("/") == point:
                if "noauto" in options.split(",") and "x-systemd.automount" not in options:
                    return None
                return _Mount(device, type_, options, _FSTAB)
    return None


def _reading(point: str, mount: _Mount | None, when: str) -> Reading:
    if mount is None:
        return Reading(None, when=when)
    options = _resolved(mount.options.split(","))
    value = ",".join(options) or "defaults"
    item = {
        "mount_point": (point,),
        "device": (mount.device,),
        "fs_type": (mount.type,),
        "mount_options": options or ("defaults",),
    }
    return Reading(value, mount.source, when, [f"{mount.device} {point} {mount.type} {value} 0 0"], [item])


def _resolved(options: Sequence[str]) -> tuple[str, ...]:
    """A later `exec` takes back `noexec`."""
    kept: list[str] = []
    for option in filter(None, options):
        if f"no{option}" in _RESTRICTIONS:
            kept = [earlier for earlier in kept if earlier != f"no{option}"]
        elif option in _IMPLY_RESTRICTIONS:
            kept += _RESTRICTIONS
        else:
            kept.append(option)
    return tuple(dict.fromkeys(kept))
