"""Checkpoints of a root folder, by copy on write.

A new checkpoint holds nothing. Before any entry of the folder changes, each checkpoint that lacks that entry
gets a copy of it. So a checkpoint is what to write back, in whichever order they are restored, and it costs
only what has changed since. The copies reach the disk before a manifest names them, and that before the
folder is touched.

People may edit the folder too. The workspace has a fingerprint of each entry as we last left it, which shows
their edits. An edit of an entry that we have not changed since a checkpoint becomes part of that checkpoint.
Any other is a conflict, and the checkpoint is not restored.
"""

import secrets
import stat
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from harness.core.text import listed
from harness.errors import CheckpointFailed
from harness.target.checkpoints.base import checked
from harness.target.rootfs import draft, entries, transaction
from harness.target.rootfs.entries import Entries, TreeEntry, fingerprint
from harness.target.rootfs.workspace import Workspace, load, store, sync_file_system, sync_folder, write_whole

_MANIFEST = "manifest.json"
_CONFLICTS = "conflicts.json"
_TOKEN = "token"
_COPIES = "copies"


class FolderCheckpoints:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder = workspace.folder
        self._fingerprints = workspace.path / "fingerprints.json"

    def save(self, name: str) -> None:
        workspace = self._workspace
        with self._reporting("save"):
            place = workspace.checkpoints / checked(name)
            transaction.recover(workspace)
            workspace.prepare()
            drafted = draft.changes(workspace.draft, self._folder)
            if edited := self._edited_under_draft(drafted):
                raise CheckpointFailed(
                    f"{self._listed(edited)} changed while a fix was on trial, and saving the fix would undo "
                    "that; run again to apply it anew"
                )
            if changes := self._without_unchanged(drafted):
                self._write(changes)
            workspace.drop_draft()

            unfinished = workspace.path / "checkpoint.new"
            unfinished.mkdir(exist_ok=True)
            store(unfinished / _MANIFEST, {})
            write_whole(
                unfinished / _TOKEN, workspace.token.read_bytes() if workspace.token.exists() else b""
            )
            workspace.discard(place)
            unfinished.rename(place)
            sync_folder(workspace.checkpoints)

    def restore(self, name: str) -> None:
        workspace = self._workspace
        if checked(name) not in self.names():
            raise CheckpointFailed(f"{self._folder} has no checkpoint {name}")
        with self._reporting("restore"):
            place = workspace.checkpoints / name
            transaction.recover(workspace)
            workspace.drop_draft()
            manifest = _manifest(place)
            kept, conflicts = self._reconciled(place, self._edits(manifest))
            if conflicts := conflicts | self._in_the_way(kept):
                raise CheckpointFailed(
                    f"{self._listed(conflicts)} changed outside the harness, and going back to {name} would "
                    f"undo that. To keep the folder as it is and start anew, delete {workspace.path}"
                )

            # A link, since a revert has to work on a full disk.
            token = workspace.token.with_suffix(".next")
            token.unlink(missing_ok=True)
            token.hardlink_to(place / _TOKEN)
            if changes := self._without_unchanged(kept):
                self._write(changes, [(token, workspace.token)])
            else:
                token.replace(workspace.token)
                sync_folder(workspace.path)
            if manifest:
                store(place / _MANIFEST, {})
                workspace.discard(place / _COPIES)

    def delete(self, name: str) -> None:
        if checked(name) in self.names():
            with self._reporting("delete"):
                self._workspace.discard(self._workspace.checkpoints / name)

    def names(self) -> list[str]:
        with self._reporting("list"):
            return self._workspace.checkpoint_names()

    def _write(self, changes: Entries, renames: Sequence[tuple[Path, Path]] = ()) -> None:
        touched = _with_parents({*changes, *self._other_links(changes)})
        places = [self._workspace.checkpoints / name for name in self.names()]
        edits = self._edits(touched)
        for place in places:
            self._note_edits(place, edits)
        fingerprints = self._last_fingerprints() | edits
        store(self._fingerprints, fingerprints)

        manifests = {place: self._with_copies(touched, place) for place in places}
        sync_file_system(self._workspace.path)
        for place, kept in manifests.items():
            store(place / _MANIFEST, kept)

        upcoming = self._fingerprints.with_suffix(".next")
        store(upcoming, fingerprints | {name: fingerprint(entry) for name, entry in changes.items()})
        transaction.write(self._workspace, changes, [*renames, (upcoming, self._fingerprints)])

    def _with_copies(self, names: Collection[str], place: Path) -> Entries:
        """Copy the entries that a checkpoint lacks, and return its manifest with them."""
        kept = _manifest(place)
        (place / _COPIES).mkdir(exist_ok=True)
        in_use = {Path(entry.data).name for entry in kept.values() if entry and entry.is_file}
        for copy in (place / _COPIES).iterdir():
            if copy.name not in in_use:  # From a try that ran out of room.
                copy.unlink()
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
        return kept

    def _without_unchanged(self, wanted: Entries) -> Entries:
        """Return the entries that the folder does not have already, and the folder above each."""
        names_of_data = Counter(entry.data for entry in wanted.values() if entry and entry.is_file)

        def differs(name: str, entry: TreeEntry | None) -> bool:
            if entry and entry.is_file and (names_of_data[entry.data] > 1 or self._has_other_links(name)):
                return True
            return not entries.are_same(entry, entries.read(self._folder, name))

        names = {name for name, entry in wanted.items() if differs(name, entry)}
        above = {str(parent) for name in names for parent in Path(name).parents}
        return {name: wanted.get(name, entries.read(self._folder, name)) for name in names | above}

    def _last_fingerprints(self) -> dict[str, str]:
        return load(self._fingerprints, dict[str, str]) if self._fingerprints.exists() else {}

    def _edits(self, names: Collection[str]) -> dict[str, str]:
        """Return the fingerprints of those entries that are not as we left them, or are new to us."""
        last = self._last_fingerprints()
        present = {name: fingerprint(entries.read(self._folder, name)) for name in names}
        return {name: found for name, found in present.items() if found != last.get(name)}

    def _reconciled(self, place: Path, edits: dict[str, str]) -> tuple[Entries, set[str]]:
        """Return a checkpoint's manifest without the entries whose edits can stay, and its conflicts."""
        kept, last = _manifest(place), self._last_fingerprints()
        conflicts = load(place / _CONFLICTS, set[str]) if (place / _CONFLICTS).exists() else set()
        for name in edits.keys() & kept.keys():
            if fingerprint(kept[name]) in (last.get(name), edits[name]):
                del kept[name]
            else:
                conflicts.add(name)
        return kept, conflicts

    def _note_edits(self, place: Path, edits: dict[str, str]) -> None:
        """Call before edited entries are written to, after which their fingerprints no longer show it."""
        if edits.keys() & _manifest(place).keys():
            kept, conflicts = self._reconciled(place, edits)
            store(place / _CONFLICTS, conflicts)
            store(place / _MANIFEST, kept)

    def _in_the_way(self, kept: Entries) -> set[str]:
        """Return what others have put into a folder that would go, and what would have no folder to be in."""
        found = set()
        for name, entry in kept.items():
            if entry is None or not entry.is_folder:
                found |= set(entries.below(self._folder, name)).difference(kept)
            parent = entries.parent(name)
            above = kept.get(parent, entries.read(self._folder, parent))
            if entry and not (above and above.is_folder):
                found.add(name)
        return found

    def _edited_under_draft(self, drafted: Entries) -> list[str]:
        """Return the draft's entries that have changed in the folder since the draft's first fix began."""
        began = self._workspace.first_fix_time()
        edited = []
        for name, entry in drafted.items():
            found = entries.status(self._folder, name)
            is_newer = began and found and began < found.st_ctime_ns <= time.time_ns()
            if is_newer and fingerprint(entry) != fingerprint(entries.read(self._folder, name)):
                edited.append(name)
        # A write of ours that was taken back also leaves its folders newer.
        return list(self._edits(edited))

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

    def _listed(self, names: Collection[str]) -> str:
        return listed([repr(str(self._folder / name)) for name in sorted(names)], most=5)

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            message = f"cannot {action} a checkpoint of {self._folder}: {error}"
            if isinstance(error, OSError) and error.errno in draft.NO_ROOM:
                message += "; make room on that disk, and run again"
            raise CheckpointFailed(message) from None


def _with_parents(names: set[str]) -> set[str]:
    return names | {entries.parent(name) for name in names}


def _manifest(place: Path) -> Entries:
    return load(place / _MANIFEST, Entries)
