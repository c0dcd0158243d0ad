"""Checkpoints of a root folder, by copy on write.

A new checkpoint holds nothing. Before any entry of the folder changes, each checkpoint that lacks that entry
gets a copy of it. So a checkpoint is what to write back, in whichever order they are restored, and it costs
only what has changed since. The copies reach the disk before the folder is touched, and both saving and
restoring can be repeated, which is all that recovery from a kill needs.
"""

import json
import secrets
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness import process
from harness.errors import CheckpointFailed
from harness.target.checkpoints.base import checked
from harness.target.rootfs import draft, entries
from harness.target.rootfs.entries import Entries
from harness.target.rootfs.workspace import Workspace

_MANIFEST = "manifest.json"
_TOKEN = "token"
_COPIES = "copies"
_SYNC_TIMEOUT = 600


class FolderCheckpoints:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder = workspace.folder

    def save(self, name: str) -> None:
        workspace = self._workspace
        with self._reporting("save"):
            place = workspace.checkpoints / checked(name)
            workspace.prepare()
            self._write(draft.changes(workspace.draft, self._folder))
            workspace.drop_draft()

            unfinished = workspace.path / "checkpoint.new"
            unfinished.mkdir(exist_ok=True)
            _store(unfinished, {})
            _copy_token(workspace.token, unfinished / _TOKEN)
            workspace.discard(place)
            unfinished.rename(place)

    def restore(self, name: str) -> None:
        workspace = self._workspace
        if checked(name) not in self.names():
            raise CheckpointFailed(f"{self._folder} has no checkpoint {name}")
        with self._reporting("restore"):
            place = workspace.checkpoints / name
            workspace.drop_draft()
            _copy_token(place / _TOKEN, workspace.token)
            if changed_since := _load(place):
                self._write(changed_since)
                _store(place, {})
                workspace.discard(place / _COPIES)

    def delete(self, name: str) -> None:
        if checked(name) in self.names():
            with self._reporting("delete"):
                self._workspace.discard(self._workspace.checkpoints / name)

    def names(self) -> list[str]:
        with self._reporting("list"):
            return self._workspace.checkpoint_names()

    def _write(self, changes: Entries) -> None:
        touched = _with_parents({*changes, *self._other_links(changes)})
        for name in self.names():
            self._preserve(touched, self._workspace.checkpoints / name)
        _sync(self._workspace.path)
        entries.write(self._folder, changes)
        _sync(self._folder)

    def _preserve(self, names: Collection[str], place: Path) -> None:
        kept = _load(place)
        (place / _COPIES).mkdir(exist_ok=True)
        copies: dict[tuple[int, int], Path] = {}
        for name in set(names).difference(kept):
            entry = entries.read(self._folder, name)
            if entry and entry.is_file:
                inode = self._inode(name)
                if inode not in copies:
                    copies[inode] = place / _COPIES / secrets.token_hex(8)
                    entries.copy_data(Path(entry.data), copies[inode])
                entry = replace(entry, data=str(copies[inode]))
            kept[name] = entry
        _store(place, kept)

    def _other_links(self, names: Collection[str]) -> list[str]:
        """A hard link can be made again only together with the file's other names."""
        linked = {self._inode(name) for name in names if self._has_other_links(name)}
        if not linked:
            return []
        return [name for name in entries.below(self._folder) if self._inode(name) in linked]

    def _has_other_links(self, name: str) -> bool:
        found = entries.status(self._folder, name)
        return found is not None and stat.S_ISREG(found.st_mode) and found.st_nlink > 1

    def _inode(self, name: str) -> tuple[int, int]:
        found = (self._folder / name).lstat()
        return found.st_dev, found.st_ino

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise CheckpointFailed(f"cannot {action} a checkpoint of {self._folder}: {error}") from None


def _with_parents(names: set[str]) -> set[str]:
    return names | {str(Path(name).parent) for name in names}


def _load(place: Path) -> Entries:
    # By the standard library, whose JSON can hold a name that is not UTF-8.
    return msgspec.convert(json.loads((place / _MANIFEST).read_text()), Entries)


def _store(place: Path, kept: Entries) -> None:
    unfinished = place / f"{_MANIFEST}.new"
    unfinished.write_text(json.dumps(msgspec.to_builtins(kept)))
    unfinished.replace(place / _MANIFEST)


def _copy_token(source: Path, destination: Path) -> None:
    if source.exists():
        shutil.copyfile(source, destination)
    else:
        destination.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    synced = process.run(["sync", "--file-system", str(path)], timeout=_SYNC_TIMEOUT)
    if not synced.ok:
        raise OSError(f"sync {synced.complaint}")
