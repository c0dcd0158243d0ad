"""From two pictures to a delta."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from harness.core import private_files
from harness.core.delta import Changed, Delta, FileDelta, FileRecord, FileType, Transitions
from harness.target import packages, units
from harness.target.changes import churn, copies
from harness.target.changes.listing import STATE_OF_EACH, record_of, states_in
from harness.target.changes.picture import Picture
from harness.target.connections import Connection

_Key = TypeVar("_Key")
_MOST_READ = 500
"""How many files outside the configuration get a copy or a digest."""
_OF_PACKAGES = re.compile(r"/usr/(?!local/)")
_STATES = 'xargs -0 -r sh -c "$1" sh 2>/dev/null || true'

ReadFiles = Callable[[Sequence[str]], list[FileDelta]]


def changed_paths(before: Picture, after: Picture) -> dict[str, bytes]:
    """Each as text, and as the host spells it."""
    return {path.decode(errors="replace"): path for path in sorted(_differing(before.files, after.files))}


def between(
    connection: Connection, before: Picture, after: Picture, paths: Sequence[str], read: ReadFiles
) -> Delta:
    """`read` gives both sides of some of the paths. Raises TargetFailed."""
    changed_packages = _transitions(before.packages, after.packages)
    touched_units = _differing(before.units, after.units) | units.named_by(paths)
    touched = Changed(paths, frozenset(changed_packages), touched_units)

    files = []
    for file in read(_without_packages(connection, paths, changed_packages)):
        if file.before and file.after and file.before.is_same_as(file.after):
            continue
        # Nothing changes its own mode or owner.
        if connection.boots and not _changes_ownership(file) and churn.is_by_itself(file.path, before.in_use):
            continue
        files.append(file)
    users, groups = _names_of_owners(connection, files, after)
    sysctls = _transitions(before.sysctls, after.sysctls)
    return Delta(
        touched,
        _without_what_was_deleted(files, changed_packages),
        changed_packages,
        _started_and_stopped(before.units, after.units),
        {key: values for key, values in sysctls.items() if None not in values},  # Interfaces come and go.
        _transitions(before.mounts, after.mounts),
        users,
        groups,
    )


def read_from(
    connection: Connection, before: Picture, after: Picture, paths: Sequence[bytes]
) -> list[FileDelta]:
    """The new side of a file outside the configuration is read now. Of its old side there is no copy."""
    unread = {path: after.files[path] for path in paths if path in after.files and path not in after.copies}
    records = _read(connection, dict(list(unread.items())[:_MOST_READ]))
    files = []
    for path in paths:
        name = path.decode(errors="replace")
        new = records.get(path) or _record_in(after, path)
        if new and new.data is not None and path in records:
            new = replace(new, data=private_files.fit_to_keep(name, new.data))
        files.append(FileDelta(name, _record_in(before, path), new))
    return files


def read_now(connection: Connection, paths: Sequence[str]) -> dict[str, FileRecord]:
    """Those that exist, unmasked."""
    each = f'find "$@" -maxdepth 0 {STATE_OF_EACH}'
    completed = connection.shell(_STATES, each, stdin="\0".join(paths).encode(), cap=64 << 20)
    states = states_in(connection.require(completed, "read files").stdout.split(b"\0"))
    return {path.decode(): record for path, record in _read(connection, states).items()}


def _read(connection: Connection, states: Mapping[bytes, bytes]) -> dict[bytes, FileRecord]:
    records = {path: record_of(state) for path, state in states.items()}
    small = [path for path, record in records.items() if copies.can_be_copied(path, record)]
    data = copies.fetch(connection, small)
    others = [path for path, record in records.items() if record.modified and record.type is FileType.FILE]
    digests = copies.digests(connection, [path for path in others if path not in data])
    digests |= {path: hashlib.sha256(contents).hexdigest() for path, contents in data.items()}
    return {path: record_of(state, data.get(path), digests.get(path)) for path, state in states.items()}


def _record_in(picture: Picture, path: bytes) -> FileRecord | None:
    if path not in picture.files:
        return None
    data = picture.copies.get(path)
    return record_of(picture.files[path], data, None if data is None else hashlib.sha256(data).hexdigest())


def _changes_ownership(file: FileDelta) -> bool:
    old, new = file.before, file.after
    return bool(old and new and (old.mode, old.uid, old.gid) != (new.mode, new.uid, new.gid))


def _without_packages(connection: Connection, paths: Sequence[str], changed: Transitions) -> Sequence[str]:
    if not changed:
        return paths
    brought = packages.files_of(connection, [name for name, (_, version) in changed.items() if version])
    kept = []
    for path in paths:
        if path.startswith("/etc/") or not (path in brought or churn.is_of_package_manager(path)):
            kept.append(path)
    return kept


def _without_what_was_deleted(files: Iterable[FileDelta], changed: Transitions) -> list[FileDelta]:
    """A package that is gone no longer tells which files were its own."""
    any_went = any(version for version, _ in changed.values())
    return [file for file in files if file.after or not any_went or not _OF_PACKAGES.match(file.path)]


def _names_of_owners(
    connection: Connection, files: Sequence[FileDelta], after: Picture
) -> tuple[dict[int, str], dict[int, str]]:
    records = [record for file in files for record in (file.before, file.after) if record]
    uids, gids = {record.uid for record in records}, {record.gid for record in records}
    if uids | gids <= {0}:
        return {0: "root"}, {0: "root"}
    texts = after.copies or copies.fetch(connection, [b"/etc/passwd", b"/etc/group"])
    return _names(texts.get(b"/etc/passwd", b""), uids), _names(texts.get(b"/etc/group", b""), gids)


def _names(accounts: bytes, ids: set[int]) -> dict[int, str]:
    names = {}
    for line in reversed(accounts.decode(errors="replace").splitlines()):
        match line.split(":"):
            case [name, _, id_, *_] if id_.isdecimal() and int(id_) in ids:
                names[int(id_)] = name
    return names


def _started_and_stopped(before: Mapping[str, str], after: Mapping[str, str]) -> Transitions:
    found = {}
    for unit in _differing(before, after):
        old, new = (units.activity(states.get(unit)) for states in (before, after))
        if "active" in (old, new) and {old, new} <= {"active", "inactive", "failed"} and old != new:
            found[unit] = (old, new)
    return {unit: states for unit, states in found.items() if not churn.is_on_demand(unit)}


def _transitions(before: Mapping[str, str], after: Mapping[str, str]) -> Transitions:
    return {name: (before.get(name), after.get(name)) for name in sorted(_differing(before, after))}


def _differing(before: Mapping[_Key, object], after: Mapping[_Key, object]) -> frozenset[_Key]:
    return frozenset(key for key, _ in before.items() ^ after.items())
