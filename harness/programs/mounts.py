"""Mounts: as they are, and as a boot will make them from units and fstab.

A fix adds options to a mount's own line. Which device holds a folder is for a person to decide.
"""

import re
from collections.abc import Sequence

from msgspec import Struct

from harness.core.explanation import Subject
from harness.core.survey import Setting
from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.requirements import AttributeValue, Present, ResourceRequirement
from harness.oval.samples import Sample
from harness.programs import strictness
from harness.programs.base import AFTER_BOOT, NOW, Program, without_comments
from harness.programs.edits import (
    Edit,
    NeedsPerson,
    Stage,
    command,
    grep,
    if_booted,
    literal,
    replacement,
)
from harness.programs.formats import (
    WantedLine,
    first_accepted,
)
from harness.programs.reader import HostReader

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
_MOUNTED_ANYWAY = {"/dev/shm": "tmpfs /dev/shm tmpfs nosuid,nodev", "/proc": "proc /proc proc defaults"}


class _Mount(Struct, frozen=True):
    device: str
    type: str
    options: str
    source: str | None = None


class Mounts(Program):
    name = "mount"
    files = (_FSTAB,)
    kinds = ("partition",)
    orders = {"no* on /*": strictness.YES_IS_STRICTER}  # noqa: RUF012
    load_script = _VERIFY

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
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

    def settings(self, host: HostReader) -> list[Setting]:
        settings = []
        for fields in map(str.split, without_comments(host.files(_FSTAB).get(_FSTAB, ""))):
            for option in _resolved(",".join(fields[3:4]).split(",")):
                if option in _RESTRICTIONS:
                    settings.append(Setting(f"{option} on {fields[1].rstrip('/') or '/'}", "yes"))
        return settings

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        match sample.text.split():
            case [_, point, _, options, *_] if sample.has_placeholder and point in _MOUNTED_ANYWAY:
                *fields, usual = _MOUNTED_ANYWAY[point].split()
                merged = ",".join(dict.fromkeys(f"{usual},{options}".split(",")))
                return first_accepted(matcher, " ".join([*fields, merged, "0 0"])) or sample
        return sample

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        return "If the mount has a line, add the option to that one, and keep the others."

    def edits_one_option(self, line: str) -> bool:
        return True

    def set_line(self, wanted: WantedLine) -> list[Edit]:
        match wanted.text.split():
            case [_, point, _, options, *_] if point.startswith("/"):
                given = options.split(",")
                needed = [word for word in wanted.matcher.required_words(wanted.text) if word in given]
                return [edit for option in needed or given[-1:] for edit in _add_option(point, option)]
        raise NeedsPerson(f"Decide which line of {_FSTAB} should be like `{wanted.text}`.")

    def resource_edits(self, requirement: ResourceRequirement, name: str) -> list[Edit] | None:
        if requirement.resource.subject is not Subject.MOUNT:
            return None
        if isinstance(requirement, Present | AttributeValue):
            if requirement.attribute == "mount_options" and requirement.value:
                return _add_option(name, requirement.value)
            if isinstance(requirement, Present):
                return _mount(name)
        return None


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


def _at_boot(point: str, host: HostReader) -> _Mount | None:
    """Return the mount that a boot will make. A unit in /etc beats fstab, which beats a package's unit."""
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
    """Return the first entry for a mount point, which is the one that systemd takes."""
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
    """Return the options in force. A later `exec` takes back `noexec`, and `user` implies all three."""
    kept: list[str] = []
    for option in filter(None, options):
        if f"no{option}" in _RESTRICTIONS:
            kept = [earlier for earlier in kept if earlier != f"no{option}"]
        elif option in _IMPLY_RESTRICTIONS:
            kept += _RESTRICTIONS
        else:
            kept.append(option)
    return tuple(dict.fromkeys(kept))


def _mount(point: str) -> list[Edit]:
    if point not in _MOUNTED_ANYWAY:
        raise NeedsPerson(f"Decide which partition or volume should hold {point}, and move its files there.")
    mount = f"! booted || {command('mountpoint', '-q', point)} || {command('mount', point)}"
    return [_ensure_line(point), Edit(f"Mount {point}.", (mount,), Stage.LOAD)]


def _add_option(point: str, option: str) -> list[Edit]:
    name = option.partition("=")[0]
    opposite = f"{name}=[^, \\t]*" if "=" in option else name.removeprefix("no")
    if not re.fullmatch(r"[\w=.-]+", option):
        raise NeedsPerson(f"Decide which options {point} should be mounted with.")
    fields = rf"^(\s*[^#[:space:]]\S*\s+{literal(point)}\/?\s+\S+\s+)"
    new = replacement(option)
    commands = (
        command("edit", rf"s/{fields}(\S*,)?{opposite}([,[:space:]]|$)/\1\2{new}\3/", _FSTAB),
        command(
            "edit", rf"/{fields}(\S*,)?{literal(option)}([,[:space:]]|$)/! s/{fields}\S+/&,{new}/", _FSTAB
        ),
    )
    remount = (if_booted("systemctl", "daemon-reload"), if_booted("mount", "-o", "remount", point))
    return [
        _ensure_line(point),
        Edit(f"Add {option} to the line for {point}.", commands),
        Edit(f"Remount {point}.", remount, Stage.LOAD),
    ]


def _ensure_line(point: str) -> Edit:
    has_line = grep("-qsE", rf"^\s*[^#[:space:]]\S*\s+{re.escape(point)}/?\s", _FSTAB)
    if point in _MOUNTED_ANYWAY:
        otherwise = command("add_line", _FSTAB, f"{_MOUNTED_ANYWAY[point]} 0 0")
    else:  # Such as a /tmp that a unit mounts. Its line takes over the options that it has.
        running = command("findmnt", "-rn", "-t", "tmpfs", "-o", "SOURCE,TARGET,FSTYPE,OPTIONS", "-M", point)
        refusal = command("stop", f"{point} has no line in {_FSTAB}")
        otherwise = f'{{ booted && line=$({running}) || {refusal}; add_line {_FSTAB} "$line 0 0"; }}'
    return Edit(f"Make sure that {point} has a line in {_FSTAB}.", (f"{has_line} ||\n    {otherwise}",))
