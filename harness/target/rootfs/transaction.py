"""Write entries into a root folder crash-safely: each is at every moment in its old form or its new.

1. A journal in the workspace lists the write, and a link in the folder's `etc` marks it as unfinished.
2. Each new entry is built whole beside its place, under a temporary name. A full disk shows here.
3. Once all of that is on disk, the journal is renamed. That is the commit.
4. Each entry is renamed into its place, and when that is on disk, the marker is removed.

`recover` rolls back a write that was interrupted before its commit, and finishes one that was interrupted
after it. The marker is in the folder itself, so that it also stops whoever has another workspace, or a copy
of the folder.
"""

import ctypes
import errno
import logging
import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from harness.target.rootfs import entries
from harness.target.rootfs.entries import Entries, TreeEntry
from harness.target.rootfs.workspace import Workspace, read_json, sync_file_system, sync_folder, write_json

logger = logging.getLogger(__name__)

UNFINISHED_MARKER = "etc/.remediation-harness-unfinished"
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


class _Journal(Struct):
    old: dict[str, str]
    """The fingerprint of each entry before the write."""
    renames: list[tuple[str, str]]
    """Files of the workspace to rename, from and to, as part of the same commit."""
    staged: dict[str, str] = {}
    """The temporary name of each new entry. A new folder has its contents inside it."""
    deleted: list[str] = []
    folders: dict[str, tuple[TreeEntry, TreeEntry]] = {}
    """The folders that stay, with their old and new metadata."""


def write(workspace: Workspace, changes: Entries, renames: Sequence[tuple[Path, Path]]) -> None:
    """Write these entries into the folder, leave the others, and drop the draft. Raises OSError.

    The parent of each entry must be among them.
    """
    tree = workspace.folder
    journal = _plan(tree, changes, renames)
    if "etc" in changes and "etc" not in journal.folders:
        raise OSError("its etc would no longer be a folder")
    write_json(workspace.journal, journal)
    try:
        with _preserving_times(tree / "etc"):
            (tree / UNFINISHED_MARKER).symlink_to(workspace.path)
        sync_folder(tree / "etc")
        _stage(tree, changes, journal)
        sync_file_system(tree)
        workspace.journal.rename(workspace.committed_journal)
    finally:
        recover(workspace)


def recover(workspace: Workspace) -> None:
    """Finish the workspace's write if it was committed, and roll it back if not. Raises OSError."""
    if not workspace.has_journal():
        return
    tree = workspace.folder
    is_committed = workspace.committed_journal.exists()
    path = workspace.committed_journal if is_committed else workspace.journal
    journal = read_json(path, _Journal)
    sync_folder(workspace.path)
    if entries.lstat(tree, UNFINISHED_MARKER):
        if is_committed:
            _apply(tree, journal)
        for temporary in journal.staged.values():
            _remove(tree, temporary)
        sync_file_system(tree)
        with _preserving_times(tree / "etc"):
            (tree / UNFINISHED_MARKER).unlink()
        sync_folder(tree / "etc")
    if is_committed:
        workspace.drop_draft()
        for source, destination in journal.renames:
            with suppress(FileNotFoundError):
                (workspace.path / source).replace(workspace.path / destination)
        sync_folder(workspace.path)
    path.unlink()
    sync_folder(workspace.path)


def _plan(tree: Path, changes: Entries, renames: Sequence[tuple[Path, Path]]) -> _Journal:
    journal = _Journal({}, [(source.name, destination.name) for source, destination in renames])
    for name in _top_down(changes):
        old, new = entries.read(tree, name), changes[name]
        journal.old[name] = entries.fingerprint(old)
        if name != "." and entries.parent(name) not in journal.folders:
            continue  # It comes or goes with a folder above it.
        if old and new and old.is_folder and new.is_folder:
            journal.folders[name] = (old, new)
        elif new:
            journal.staged[name] = str(Path(name).with_name(f".harness-{secrets.token_hex(8)}"))
        elif old:
            journal.deleted.append(name)
    return journal


def _top_down(changes: Entries) -> list[str]:
    return sorted(changes, key=lambda name: len(Path(name).parts))


def _stage(tree: Path, changes: Entries, journal: _Journal) -> None:
    """Build each new entry under its temporary name."""
    new_folders: dict[str, Path] = {}
    first_links: dict[str, Path] = {}
    built: list[tuple[Path, TreeEntry]] = []
    for name in _top_down(changes):
        entry = changes[name]
        if entry is None or name in journal.folders:
            continue
        if name in journal.staged:
            path = tree / journal.staged[name]
        else:
            path = new_folders[entries.parent(name)] / Path(name).name
        with _errors_naming(tree / name), _preserving_times(path.parent):
            if entry.is_file and first_links.setdefault(entry.data, path) != path:
                path.hardlink_to(first_links[entry.data])
            else:
                entries.create(path, entry)
        if entry.is_folder:
            new_folders[name] = path
        built.append((path, entry))
    for path, entry in reversed(built):
        entries.set_metadata(path, entry)


def _apply(tree: Path, journal: _Journal) -> None:
    """Move the staged entries into place. This is idempotent, and spares what somebody has edited since."""

    def is_unedited(name: str) -> bool:
        names = [name, *entries.walk(tree, name)]
        return all(entries.fingerprint(entries.read(tree, each)) == journal.old.get(each) for each in names)

    for name, temporary in journal.staged.items():
        staged, present = entries.read(tree, temporary), entries.read(tree, name)
        if staged is None:
            continue
        if present is None or is_unedited(name):
            with _errors_naming(tree / name):
                _replace(tree, temporary, name)
        elif entries.fingerprint(staged) != journal.old[name]:  # If equal, the two are already exchanged.
            _warn_edited(tree / name)
    for name in journal.deleted:
        if is_unedited(name):
            _remove(tree, name)
        elif entries.lstat(tree, name):
            _warn_edited(tree / name)
    for name, (old, new) in reversed(journal.folders.items()):
        if _is_old_or_new(entries.read(tree, name), old, new):
            entries.set_metadata(tree / name, new)
        else:
            _warn_edited(tree / name)


def _warn_edited(path: Path) -> None:
    logger.warning("%s was edited while the harness was writing to it; the edit was kept", path)


def _is_old_or_new(folder: TreeEntry | None, old: TreeEntry, new: TreeEntry) -> bool:
    """Return whether each part of a folder's metadata is the old or the new. They are set one by one."""
    if folder is None or not folder.is_folder:
        return False
    keys = {*folder.attributes, *old.attributes, *new.attributes}

    def parts(entry: TreeEntry) -> list[object]:
        return [entry.owner, entry.mode & 0o777, entry.mode & 0o7000, *map(entry.attributes.get, keys)]

    return all(part in sides for part, *sides in zip(parts(folder), parts(old), parts(new), strict=True))


def _replace(tree: Path, temporary: str, name: str) -> None:
    source, destination = tree / temporary, tree / name
    present = entries.lstat(tree, name)
    if present and (stat.S_ISDIR(present.st_mode) or stat.S_ISDIR(source.lstat().st_mode)):
        if _exchange(source, destination):
            return
        _remove(tree, name)
    source.replace(destination)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two entries atomically. Return False if that is unsupported, as for an overlay's lower folder."""
    libc = ctypes.CDLL(None, use_errno=True)
    if not hasattr(libc, "renameat2"):
        return False
    if libc.renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE) == 0:
        return True
    code = ctypes.get_errno()
    if code not in (errno.EXDEV, errno.EINVAL):
        raise OSError(code, os.strerror(code))
    return False


def _remove(tree: Path, name: str) -> None:
    found = entries.lstat(tree, name)
    if found is None:
        return
    with _preserving_times((tree / name).parent):
        if stat.S_ISDIR(found.st_mode):
            shutil.rmtree(tree / name)
        else:
            (tree / name).unlink()


@contextmanager
def _preserving_times(folder: Path) -> Iterator[None]:
    before = folder.lstat()
    try:
        yield
    finally:
        os.utime(folder, ns=(before.st_atime_ns, before.st_mtime_ns), follow_symlinks=False)


@contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    """Make an OSError name this path, and so its disk, in place of a temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
