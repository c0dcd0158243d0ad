"""A delta in the terms in which scripts are read, so that it can take the place of that guess."""

import re
from collections import Counter
from collections.abc import Iterator

from harness.changes.shown import MOST_CHANGES, text_of
from harness.core.delta import Delta, FileDelta, FileType
from harness.core.fix import Action, Change

_COMMAND = "the fix"
_WANTED = re.compile(r"/systemd/system/[^/]+\.(?:wants|requires)/([^/]+)$")
_UNIT = re.compile(r"/systemd/system/([^/]+)$")
_BACKUP = re.compile(r"(?:-|~|\.bak|\.pam-old|-old|\.lock)$")


def steps_of(delta: Delta) -> list[Change]:
    steps = []
    for package, (_, version) in delta.packages.items():
        steps.append(Change(Action.PACKAGE, _COMMAND, package, value="install" if version else "remove"))
    for file in sorted(delta.files, key=lambda file: not file.path.startswith("/etc/"))[:MOST_CHANGES]:
        if not (_BACKUP.search(file.path) and file.changes_contents):
            steps += _of_file(file)
    for unit, (_, state) in delta.units.items():
        steps.append(Change(Action.UNIT, _COMMAND, unit, value="stop" if state == "inactive" else "start"))
    for key, (_, value) in delta.sysctls.items():
        steps.append(Change(Action.SYSCTL, _COMMAND, key, value=value))
    steps += [Change(Action.MOUNT, "mount", point) for point in delta.mounts]
    return steps


def _of_file(file: FileDelta) -> Iterator[Change]:
    before, after = file.before, file.after
    if step := _of_unit_link(file):
        yield step
    elif after is None:
        yield Change(Action.DELETE, _COMMAND, file.path)
    elif file.changes_contents:
        yield _of_contents(file)
    if before and after and before.mode != after.mode:
        yield Change(Action.MODE, _COMMAND, file.path, value=f"{after.mode:04o}")
    if before and after and (before.uid, before.gid) != (after.uid, after.gid):
        yield Change(Action.OWNER, _COMMAND, file.path, value=f"{after.uid}:{after.gid}")


def _of_unit_link(file: FileDelta) -> Change | None:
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


def _of_contents(file: FileDelta) -> Change:
    before, after = text_of(file, file.before), text_of(file, file.after)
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
