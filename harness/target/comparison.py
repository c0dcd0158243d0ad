"""Compare two inventories of a host, to get the delta of a fix."""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from harness.core.delta import Changed, Delta, FileDelta, FileRecord, FileType, Transitions
from harness.core.paths import fit_to_keep
from harness.programs import systemd_units
from harness.programs.packages import PackageManager
from harness.target import inventory, listing, probes
from harness.target.connections import Connection
from harness.target.inventory import Inventory
from harness.target.listing import PRINT_STATE, parse_state, split_states
from harness.target.rootfs.entries import TreeEntry

_Key = TypeVar("_Key")
_MOST_READ = 500
"""How many files outside the configuration get a copy or a digest."""
_OF_PACKAGES = re.compile(r"/usr/(?!local/)")
_STATES = 'xargs -0 -r sh -c "$1" sh 2>/dev/null || true'
_LARGEST_COPY = 4 << 20
_LARGEST_DIGESTED = 1 << 30
_TYPES = {stat.S_IFREG: FileType.FILE, stat.S_IFDIR: FileType.FOLDER, stat.S_IFLNK: FileType.LINK}

ReadFiles = Callable[[Sequence[str]], list[FileDelta]]


def changed_paths(before: Inventory, after: Inventory) -> dict[str, bytes]:
    """Return the paths that differ, each as text and as the host's bytes."""
    return {path.decode(errors="replace"): path for path in sorted(_differing(before.files, after.files))}


def between(
    connection: Connection,
    manager: PackageManager | None,
    before: Inventory,
    after: Inventory,
    paths: Sequence[str],
    read: ReadFiles,
) -> Delta:
    """Return the delta. `read` gives the old and new record of some of the paths. Raises TargetFailed."""
    changed_packages = _transitions(before.packages, after.packages)
    with_files = systemd_units.named_by(paths)
    started = {unit for unit in after.units.keys() - before.units.keys() if after.units[unit] == "active"}
    links = listing.names_through_links(connection, after.listing, paths)
    touched = Changed(
        list(dict.fromkeys([*paths, *links])),
        frozenset(changed_packages),
        _differing(before.units, after.units) | with_files,
        frozenset(started - with_files),
    )

    files = []
    for file in read(_without_packages(connection, manager, paths, changed_packages)):
        if file.before and file.after and file.before.is_same_as(file.after):
            continue
        # A volatile file still counts if its mode or owner changed, which does not happen by itself.
        if (
            connection.boots
            and not _changes_ownership(file)
            and listing.is_volatile(file.path, before.in_use)
        ):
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
        links,
    )


def read_from(
    connection: Connection, before: Inventory, after: Inventory, paths: Sequence[bytes]
) -> list[FileDelta]:
    """Return the old and new record of each file. Outside the configuration, only the new has contents."""
    unread = {path: after.files[path] for path in paths if path in after.files and path not in after.copies}
    records = _read(connection, dict(list(unread.items())[:_MOST_READ]))
    files = []
    for path in paths:
        name = path.decode(errors="replace")
        new = records.get(path) or _record_in(after, path)
        if new and new.data is not None and path in records:
            new = replace(new, data=fit_to_keep(name, new.data))
        files.append(FileDelta(name, _record_in(before, path), new))
    return files


def read_now(connection: Connection, paths: Sequence[str]) -> dict[str, FileRecord]:
    """Return the unmasked records of the files that exist."""
    each = f'find "$@" -maxdepth 0 {PRINT_STATE}'
    completed = connection.shell(_STATES, each, stdin="\0".join(paths).encode(), cap=64 << 20)
    states = split_states(connection.require(completed, "read files").stdout.split(b"\0"))
    return {path.decode(): record for path, record in _read(connection, states).items()}


def _read(connection: Connection, states: Mapping[bytes, bytes]) -> dict[bytes, FileRecord]:
    records = {path: parse_state(state) for path, state in states.items()}
    small = [path for path, record in records.items() if inventory.can_be_copied(path, record)]
    data = inventory.fetch_files(connection, small)
    others = [path for path, record in records.items() if record.modified and record.type is FileType.FILE]
    digests = inventory.hash_files(connection, [path for path in others if path not in data])
    digests |= {path: hashlib.sha256(contents).hexdigest() for path, contents in data.items()}
    return {path: parse_state(state, data.get(path), digests.get(path)) for path, state in states.items()}


def _record_in(inventory: Inventory, path: bytes) -> FileRecord | None:
    if path not in inventory.files:
        return None
    data = inventory.copies.get(path)
    return parse_state(
        inventory.files[path], data, None if data is None else hashlib.sha256(data).hexdigest()
    )


def _changes_ownership(file: FileDelta) -> bool:
    old, new = file.before, file.after
    return bool(old and new and (old.mode, old.uid, old.gid) != (new.mode, new.uid, new.gid))


def _without_packages(
    connection: Connection, manager: PackageManager | None, paths: Sequence[str], changed: Transitions
) -> Sequence[str]:
    if not changed:
        return paths
    brought = probes.package_files(
        connection, manager, [name for name, (_, version) in changed.items() if version]
    )
    kept = []
    for path in paths:
        if path.startswith("/etc/") or not (path in brought or listing.is_package_bookkeeping(path)):
            kept.append(path)
    return kept


def _without_what_was_deleted(files: Iterable[FileDelta], changed: Transitions) -> list[FileDelta]:
    """Drop the files deleted from /usr if a package went, since it no longer tells which were its own."""
    any_went = any(version for version, _ in changed.values())
    return [file for file in files if file.after or not any_went or not _OF_PACKAGES.match(file.path)]


def _names_of_owners(
    connection: Connection, files: Sequence[FileDelta], after: Inventory
) -> tuple[dict[int, str], dict[int, str]]:
    records = [record for file in files for record in (file.before, file.after) if record]
    uids, gids = {record.uid for record in records}, {record.gid for record in records}
    if uids | gids <= {0}:
        return {0: "root"}, {0: "root"}
    texts = after.copies or inventory.fetch_files(connection, [b"/etc/passwd", b"/etc/group"])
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
        old, new = (systemd_units.activity(states.get(unit)) for states in (before, after))
        if "active" in (old, new) and {old, new} <= {"active", "inactive", "failed"} and old != new:
            found[unit] = (old, new)
    return {unit: states for unit, states in found.items() if not listing.is_on_demand(unit)}


def _transitions(before: Mapping[str, str], after: Mapping[str, str]) -> Transitions:
    return {name: (before.get(name), after.get(name)) for name in sorted(_differing(before, after))}


def _differing(before: Mapping[_Key, object], after: Mapping[_Key, object]) -> frozenset[_Key]:
    return frozenset(key for key, _ in before.items() ^ after.items())


def record_from_tree(path: str, entry: TreeEntry | None) -> FileRecord | None:
    """Return the record of a file in a root folder or in its draft."""
    if entry is None:
        return None
    type_ = _TYPES.get(stat.S_IFMT(entry.mode), FileType.OTHER)
    attributes = ""
    # A file that is written in a root folder gets no label, so an image is labelled anew in any case.
    if kept := sorted(each for each in entry.attributes.items() if each[0] != "security.selinux"):
        attributes = hashlib.sha256(repr(kept).encode()).hexdigest()
    record = FileRecord(type_, stat.S_IMODE(entry.mode), *entry.owner, attributes=attributes)
    if type_ is FileType.LINK:
        return replace(record, link=os.fsencode(entry.data).decode(errors="replace"))
    if type_ is not FileType.FILE:
        return record

    file = Path(entry.data)
    size = file.stat().st_size
    data = digest = None
    if size <= _LARGEST_COPY:
        data = fit_to_keep(path, file.read_bytes())
    if size <= _LARGEST_DIGESTED:
        with file.open("rb") as opened:
            digest = hashlib.file_digest(opened, "sha256").hexdigest()
    seconds, nanoseconds = divmod(entry.times[1], 10**9)
    return replace(record, size=size, modified=f"{seconds}.{nanoseconds:09}", data=data, sha256=digest)
