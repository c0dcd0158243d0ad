"""Describe a delta: as changes with masked and bounded diffs for people, and as steps for the explanation."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator

from harness.core import paths
from harness.core.delta import (
    ChangeKind,
    Delta,
    FileDelta,
    FileRecord,
    FileType,
    HostChange,
    ResourceState,
    Transitions,
)
from harness.core.explanation import Subject
from harness.core.fix import Action, Change
from harness.core.secrets import mask

_MOST_CHANGES = 300
_LONGEST_DIFF = 16_000
_ALL_DIFFS = 128_000
_CONTEXT_LINES = 2
_COMMAND = "the fix"
_BY_PRODUCT = re.compile(r"\.(?:lock|sqlite-shm|sqlite-wal)$|^/var/log/(?:apt/|(?:dnf|dpkg)[\w.]*\.log$)")
"""What a package manager writes even when it is only asked, or fails."""
_WANTED = re.compile(r"/systemd/system/[^/]+\.(?:wants|requires)/([^/]+)$")
_UNIT = re.compile(r"/systemd/system/([^/]+)$")


def changes_of(delta: Delta) -> tuple[list[HostChange], int]:
    """Return the changes to show, and how many are left out. Files in /etc come first."""
    changes = [
        *_named_changes(Subject.PACKAGE, delta.packages),
        *_named_changes(Subject.UNIT, delta.units),
        *_named_changes(Subject.MOUNT, delta.mounts),
    ]
    sysctls = list(_named_changes(Subject.SYSCTL, delta.sysctls))
    files = sorted(delta.files, key=lambda file: (not file.path.startswith("/etc/"), file.path))
    total = len(changes) + len(files) + len(sysctls)
    room = _ALL_DIFFS
    file_changes = []
    for file in files[:_MOST_CHANGES]:
        file_changes.append(_file_change(file, delta, min(room, _LONGEST_DIFF)))
        room -= len(file_changes[-1].diff or "")
    shown = [*file_changes[: max(_MOST_CHANGES - len(changes), 0)], *changes, *sysctls][:_MOST_CHANGES]
    return shown, total - len(shown)


def _masked_text(file: FileDelta, record: FileRecord | None) -> str | None:
    """Return one side of a file, if it is text that may be shown. An absent file reads as empty."""
    if record is None or record.type is not FileType.FILE:
        return ""
    if record.data is None or b"\0" in record.data or _is_private(file):
        return None
    return mask(record.data.decode(errors="backslashreplace"))


def _is_private(file: FileDelta) -> bool:
    return paths.is_shadow(file.path) or paths.is_key(file.path)


def _kind(before: object, after: object) -> ChangeKind:
    if before is None:
        return ChangeKind.CREATED
    if after is None:
        return ChangeKind.DELETED
    return ChangeKind.MODIFIED


def _named_changes(subject: Subject, transitions: Transitions) -> Iterator[HostChange]:
    for name, (before, after) in sorted(transitions.items()):
        states = [None if value is None else ResourceState(value=value) for value in (before, after)]
        yield HostChange(
            kind=_kind(before, after), subject=subject, name=name, before=states[0], after=states[1]
        )


def _file_change(file: FileDelta, delta: Delta, room: int) -> HostChange:
    diff = omitted = None
    if file.changes_contents:
        diff, omitted = _diff(file, room)
    elif file.before and file.after and file.before.attributes != file.after.attributes:
        omitted = "its ACL or extended attributes changed"
    return HostChange(
        path=file.path,
        kind=_kind(file.before, file.after),
        diff=diff,
        before=_state(file, file.before, delta, has_diff=diff is not None),
        after=_state(file, file.after, delta, has_diff=diff is not None),
        omitted=omitted,
    )


def _diff(file: FileDelta, room: int) -> tuple[str | None, str | None]:
    before, after = _masked_text(file, file.before), _masked_text(file, file.after)
    if before is None or after is None:
        return None, _why_no_text(file)
    if before == after:
        is_masked = bool(file.before and file.after and file.before.data and file.after.data)
        return None, "only a secret changed" if is_masked else None
    lines = difflib.unified_diff(_lines(before), _lines(after), n=_CONTEXT_LINES)
    diff = "".join(list(lines)[2:])  # Without the two that would name the files.
    if len(diff) <= room:
        return diff, None
    return diff[: diff.rfind("\n", 0, room) + 1] or None, "the diff is cut short"


def _lines(text: str) -> list[str]:
    *whole, last = text.split("\n")
    lines = [f"{line}\n" for line in whole]
    if last:
        lines.append(f"{last}\n\\ No newline at end of file\n")
    return lines


def _why_no_text(file: FileDelta) -> str:
    if _is_private(file):
        return "its contents are secret"
    if file.before and file.before.type is FileType.FILE and not (file.before.data or file.before.sha256):
        return "no copy had been made of it"
    return "it is large, binary or a key"


def _state(
    file: FileDelta, record: FileRecord | None, delta: Delta, *, has_diff: bool
) -> ResourceState | None:
    if record is None:
        return None
    if record.type is FileType.LINK:
        return ResourceState(record.type, link=record.link)
    # The digest of a short secret could be guessed back.
    needs_digest = (
        record.type is FileType.FILE and file.changes_contents and not has_diff and not _is_private(file)
    )
    is_masked_text = _masked_text(file, record) is not None
    return ResourceState(
        record.type,
        mode=f"{record.mode:04o}",
        owner=delta.users.get(record.uid, str(record.uid)),
        group=delta.groups.get(record.gid, str(record.gid)),
        size=record.size if needs_digest else None,
        sha256=record.sha256 if needs_digest and not is_masked_text else None,
    )


def steps_of(delta: Delta) -> list[Change]:
    """Return a delta in the terms in which scripts are read, so that it can take the place of that guess."""
    steps = []
    for package, (_, version) in delta.packages.items():
        steps.append(Change(Action.PACKAGE, _COMMAND, package, value="install" if version else "remove"))
    for file in sorted(delta.files, key=lambda file: not file.path.startswith("/etc/"))[:_MOST_CHANGES]:
        if not (_is_by_product(file.path) and file.changes_contents):
            steps += _file_steps(file)
    for unit, (_, state) in delta.units.items():
        steps.append(Change(Action.UNIT, _COMMAND, unit, value="stop" if state == "inactive" else "start"))
    for key, (_, value) in delta.sysctls.items():
        steps.append(Change(Action.SYSCTL, _COMMAND, key, value=value))
    steps += [Change(Action.MOUNT, "mount", point) for point in delta.mounts]
    return steps


def _is_by_product(path: str) -> bool:
    return paths.is_backup(path) or bool(_BY_PRODUCT.search(path))


def _file_steps(file: FileDelta) -> Iterator[Change]:
    before, after = file.before, file.after
    if step := _unit_link_step(file):
        yield step
    elif after is None:
        yield Change(Action.DELETE, _COMMAND, file.path)
    elif file.changes_contents:
        yield _content_step(file)
    if before and after and before.mode != after.mode:
        yield Change(Action.MODE, _COMMAND, file.path, value=f"{after.mode:04o}")
    if before and after and (before.uid, before.gid) != (after.uid, after.gid):
        yield Change(Action.OWNER, _COMMAND, file.path, value=f"{after.uid}:{after.gid}")


def _unit_link_step(file: FileDelta) -> Change | None:
    link = file.after or file.before
    assert link
    if link.type is not FileType.LINK:
        return None
    if wanted := _WANTED.search(file.path):
        return Change(Action.UNIT, _COMMAND, wanted[1], value="enable" if file.after else "disable")
    unit = _UNIT.search(file.path)
    if unit and link.link == "/dev/null":
        return Change(Action.UNIT, _COMMAND, unit[1], value="mask" if file.after else "unmask")
    return None


def _content_step(file: FileDelta) -> Change:
    before, after = _masked_text(file, file.before), _masked_text(file, file.after)
    if file.before is None and after == "":
        return Change(Action.CREATE, _COMMAND, file.path)
    added = tuple(Counter((after or "").splitlines()) - Counter((before or "").splitlines()))
    if file.before is None:
        return Change(Action.WRITE, _COMMAND, file.path, added)
    if before is None:  # Any of its lines may have been there already.
        return Change(Action.EDIT, _COMMAND, file.path)
    if after and after.startswith(before):
        return Change(Action.APPEND, _COMMAND, file.path, tuple(after.removeprefix(before).splitlines()))
    return Change(Action.EDIT, _COMMAND, file.path, added)
