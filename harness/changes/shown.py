"""A delta as a list of changes, with diffs that are masked and bounded."""

import difflib
from collections.abc import Iterator

from harness.core import private_files
from harness.core.delta import Delta, FileDelta, FileRecord, FileType, Transitions
from harness.core.explanation import Subject
from harness.core.host_change import ChangeKind, HostChange, HostState
from harness.core.secrets import mask

MOST_CHANGES = 300
_LONGEST_DIFF = 16_000
_ALL_DIFFS = 128_000
_CONTEXT_LINES = 2


def changes_of(delta: Delta) -> tuple[list[HostChange], int]:
    """And how many are left out. Files in /etc come before other files, since they matter most."""
    changes = [
        *_of_names(Subject.PACKAGE, delta.packages),
        *_of_names(Subject.UNIT, delta.units),
        *_of_names(Subject.MOUNT, delta.mounts),
    ]
    sysctls = list(_of_names(Subject.SYSCTL, delta.sysctls))
    files = sorted(delta.files, key=lambda file: (not file.path.startswith("/etc/"), file.path))
    total = len(changes) + len(files) + len(sysctls)
    room = _ALL_DIFFS
    of_files = []
    for file in files[:MOST_CHANGES]:
        of_files.append(_of_file(file, delta, min(room, _LONGEST_DIFF)))
        room -= len(of_files[-1].diff or "")
    shown = [*of_files[: max(MOST_CHANGES - len(changes), 0)], *changes, *sysctls][:MOST_CHANGES]
    return shown, total - len(shown)


def text_of(file: FileDelta, record: FileRecord | None) -> str | None:
    """One side of a file, if it is text that may be shown. What is absent reads as empty."""
    if record is None or record.type is not FileType.FILE:
        return ""
    if record.data is None or b"\0" in record.data or _is_private(file):
        return None
    return mask(record.data.decode(errors="backslashreplace"))


def _is_private(file: FileDelta) -> bool:
    return private_files.is_shadow(file.path) or private_files.is_key(file.path)


def _kind(before: object, after: object) -> ChangeKind:
    if before is None:
        return ChangeKind.CREATED
    if after is None:
        return ChangeKind.DELETED
    return ChangeKind.MODIFIED


def _of_names(subject: Subject, transitions: Transitions) -> Iterator[HostChange]:
    for name, (before, after) in sorted(transitions.items()):
        states = [None if value is None else HostState(value=value) for value in (before, after)]
        yield HostChange(
            kind=_kind(before, after), subject=subject, name=name, before=states[0], after=states[1]
        )


def _of_file(file: FileDelta, delta: Delta, room: int) -> HostChange:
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
    before, after = text_of(file, file.before), text_of(file, file.after)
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


def _state(file: FileDelta, record: FileRecord | None, delta: Delta, *, has_diff: bool) -> HostState | None:
    if record is None:
        return None
    if record.type is FileType.LINK:
        return HostState(record.type, link=record.link)
    # The digest of a short secret could be guessed back.
    needs_digest = (
        record.type is FileType.FILE and file.changes_contents and not has_diff and not _is_private(file)
    )
    is_masked_text = text_of(file, record) is not None
    return HostState(
        record.type,
        mode=f"{record.mode:04o}",
        owner=delta.users.get(record.uid, str(record.uid)),
        group=delta.groups.get(record.gid, str(record.gid)),
        size=record.size if needs_digest else None,
        sha256=record.sha256 if needs_digest and not is_masked_text else None,
    )
