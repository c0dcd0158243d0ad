"""fstab: options are added to a mount's own line. Which device holds a folder is a person's choice."""

import re

from harness.fixes.edits import Edit, NeedsPerson, Stage, command, grep, if_booted, literal, replacement
from harness.fixes.formats.base import Format, WantedLine, first_accepted
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import Sample

_FSTAB = "/etc/fstab"
_MOUNTED_ANYWAY = {"/dev/shm": "tmpfs /dev/shm tmpfs nosuid,nodev", "/proc": "proc /proc proc defaults"}


class Fstab(Format):
    files = (_FSTAB,)
    edits_part_of_line = True

    def whole(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        match sample.text.split():
            case [_, point, _, options, *_] if sample.has_stand_in and point in _MOUNTED_ANYWAY:
                *fields, usual = _MOUNTED_ANYWAY[point].split()
                merged = ",".join(dict.fromkeys(f"{usual},{options}".split(",")))
                return first_accepted(matcher, " ".join([*fields, merged, "0 0"])) or sample
        return sample

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        return "If the mount has a line, add the option to that one, and keep the others."

    def set(self, wanted: WantedLine) -> list[Edit]:
        match wanted.text.split():
            case [_, point, _, options, *_] if point.startswith("/"):
                given = options.split(",")
                needed = [word for word in wanted.matcher.needed_words(wanted.text) if word in given]
                return [edit for option in needed or given[-1:] for edit in with_option(point, option)]
        raise NeedsPerson(f"Decide which line of {_FSTAB} should be like `{wanted.text}`.")


def mounted(point: str) -> list[Edit]:
    if point not in _MOUNTED_ANYWAY:
        raise NeedsPerson(f"Decide which partition or volume should hold {point}, and move its files there.")
    mount = f"! booted || {command('mountpoint', '-q', point)} || {command('mount', point)}"
    return [_with_line(point), Edit(f"Mount {point}.", (mount,), Stage.LOAD)]


def with_option(point: str, option: str) -> list[Edit]:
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
        _with_line(point),
        Edit(f"Add {option} to the line for {point}.", commands),
        Edit(f"Remount {point}.", remount, Stage.LOAD),
    ]


def _with_line(point: str) -> Edit:
    has_line = grep("-qsE", rf"^\s*[^#[:space:]]\S*\s+{re.escape(point)}/?\s", _FSTAB)
    if point in _MOUNTED_ANYWAY:
        otherwise = command("add_line", _FSTAB, f"{_MOUNTED_ANYWAY[point]} 0 0")
    else:  # Such as a /tmp that a unit mounts. Its line takes over the options that it has.
        running = command("findmnt", "-rn", "-t", "tmpfs", "-o", "SOURCE,TARGET,FSTYPE,OPTIONS", "-M", point)
        refusal = command("stop", f"{point} has no line in {_FSTAB}")
        otherwise = f'{{ booted && line=$({running}) || {refusal}; add_line {_FSTAB} "$line 0 0"; }}'
    return Edit(f"See that {point} has a line in {_FSTAB}.", (f"{has_line} ||\n    {otherwise}",))
