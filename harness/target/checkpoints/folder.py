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

from harness.core.text import join_items
from harness.errors import CheckpointFailed
from harness.target.checkpoints.snapshots import valid_name
from harness.target.rootfs import entries, transaction
from harness.target.rootfs.entries import Entries, TreeEntry, fingerprint
from harness.target.rootfs.workspace import (
    DISK_FULL_ERRNOS,
    Workspace,
    read_json,
    sync_file_system,
    sync_folder,
    write_atomically,
    write_json,
)

_MANIFEST = "manifest.json"
_CONFLICTS = "conflicts.json"
_TOKEN = "token"
_COPIES = "copies"


class FolderCheckpoints:
    """Each checkpoint is a folder in the workspace, with a manifest of entries and copies of their data."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder = workspace.folder
        self._fingerprints = workspace.path / "fingerprints.json"

    def save(self, name: str) -> None:
        workspace = self._workspace
        with self._translating_errors("save"):
            checkpoint = workspace.checkpoints / valid_name(name)
            transaction.recover(workspace)
            workspace.prepare()
            drafted = workspace.draft_entries()
            if edited := self._edited_during_fix(drafted):
                raise CheckpointFailed(
                    f"{self._describe(edited)} changed while a fix was on trial, and saving the fix would "
                    "undo that; run again to apply the fix on top of that change"
                )
            if changes := self._differing(drafted):
                self._write(changes)
            workspace.drop_draft()

            temporary = workspace.path / "checkpoint.new"
            temporary.mkdir(exist_ok=True)
            write_json(temporary / _MANIFEST, {})
            token = workspace.token.read_bytes() if workspace.token.exists() else b""
            write_atomically(temporary / _TOKEN, token)
            workspace.discard(checkpoint)
            temporary.rename(checkpoint)
            sync_folder(workspace.checkpoints)

    def restore(self, name: str) -> None:
        workspace = self._workspace
        if valid_name(name) not in self.names():
            raise CheckpointFailed(f"{self._folder} has no checkpoint {name}")
        with self._translating_errors("restore"):
            checkpoint = workspace.checkpoints / name
            transaction.recover(workspace)
            workspace.drop_draft()
            manifest = _read_manifest(checkpoint)
            kept, conflicts = self._reconcile(checkpoint, self._external_edits(manifest))
            if conflicts := conflicts | self._obstacles(kept):
                raise CheckpointFailed(
                    f"{self._describe(conflicts)} changed outside the harness, and going back to {name} "
                    f"would undo that. To keep the folder as it is and start over, delete {workspace.path}"
                )

            # A link, since a revert has to work on a full disk.
            token = workspace.token.with_suffix(".next")
            token.unlink(missing_ok=True)
            token.hardlink_to(checkpoint / _TOKEN)
            if changes := self._differing(kept):
                self._write(changes, [(token, workspace.token)])
            else:
                token.replace(workspace.token)
                sync_folder(workspace.path)
            if manifest:
                write_json(checkpoint / _MANIFEST, {})
                workspace.discard(checkpoint / _COPIES)

    def delete(self, name: str) -> None:
        if valid_name(name) in self.names():
            with self._translating_errors("delete"):
                self._workspace.discard(self._workspace.checkpoints / name)

    def names(self) -> list[str]:
        with self._translating_errors("list"):
            return self._workspace.checkpoint_names()

    def _write(self, changes: Entries, renames: Sequence[tuple[Path, Path]] = ()) -> None:
        """Write entries into the folder, after backing up their old form in every checkpoint."""
        touched = _with_parents({*changes, *self._hard_links_of(changes)})
        checkpoints = [self._workspace.checkpoints / name for name in self.names()]
        edits = self._external_edits(touched)
        for checkpoint in checkpoints:
            self._record_edits(checkpoint, edits)
        fingerprints = self._last_fingerprints() | edits
        write_json(self._fingerprints, fingerprints)

        manifests = {checkpoint: self._back_up(touched, checkpoint) for checkpoint in checkpoints}
        sync_file_system(self._workspace.path)
        for checkpoint, kept in manifests.items():
            write_json(checkpoint / _MANIFEST, kept)

        next_fingerprints = self._fingerprints.with_suffix(".next")
        write_json(
            next_fingerprints, fingerprints | {name: fingerprint(entry) for name, entry in changes.items()}
        )
        transaction.write(self._workspace, changes, [*renames, (next_fingerprints, self._fingerprints)])

    def _back_up(self, names: Collection[str], checkpoint: Path) -> Entries:
        """Copy the entries that a checkpoint lacks, and return its manifest with them."""
        kept = _read_manifest(checkpoint)
        (checkpoint / _COPIES).mkdir(exist_ok=True)
        in_use = {Path(entry.data).name for entry in kept.values() if entry and entry.is_file}
        for copy in (checkpoint / _COPIES).iterdir():
            if copy.name not in in_use:  # From a try that ran out of room.
                copy.unlink()
        copies: dict[tuple[int, int], Path] = {}
        for name in set(names).difference(kept):
            entry = entries.read(self._folder, name)
            if entry and entry.is_file:
                inode = self._inode(name)
                if inode not in copies:
                    copies[inode] = checkpoint / _COPIES / secrets.token_hex(8)
                    entries.copy_data(Path(entry.data), copies[inode])
                entry = replace(entry, data=str(copies[inode]))
            kept[name] = entry
        return kept

    def _differing(self, wanted: Entries) -> Entries:
        """Return the entries that the folder does not have already, and all their parents."""
        link_counts = Counter(entry.data for entry in wanted.values() if entry and entry.is_file)

        def differs(name: str, entry: TreeEntry | None) -> bool:
            if entry and entry.is_file and (link_counts[entry.data] > 1 or self._is_hard_linked(name)):
                return True
            return not entries.are_same(entry, entries.read(self._folder, name))

        names = {name for name, entry in wanted.items() if differs(name, entry)}
        parents = {str(parent) for name in names for parent in Path(name).parents}
        return {name: wanted.get(name, entries.read(self._folder, name)) for name in names | parents}

    def _last_fingerprints(self) -> dict[str, str]:
        """Return the fingerprint of each entry as we last left it."""
        if not self._fingerprints.exists():
            return {}
        return read_json(self._fingerprints, dict[str, str])

    def _external_edits(self, names: Collection[str]) -> dict[str, str]:
        """Return the fingerprints of those entries that are not as we left them, or are new to us."""
        last = self._last_fingerprints()
        present = {name: fingerprint(entries.read(self._folder, name)) for name in names}
        return {name: found for name, found in present.items() if found != last.get(name)}

    def _reconcile(self, checkpoint: Path, edits: dict[str, str]) -> tuple[Entries, set[str]]:
        """Return a checkpoint's manifest without the entries whose edits can stay, and its conflicts."""
        kept, last = _read_manifest(checkpoint), self._last_fingerprints()
        conflicts = (
            read_json(checkpoint / _CONFLICTS, set[str]) if (checkpoint / _CONFLICTS).exists() else set()
        )
        for name in edits.keys() & kept.keys():
            if fingerprint(kept[name]) in (last.get(name), edits[name]):
                del kept[name]
            else:
                conflicts.add(name)
        return kept, conflicts

    def _record_edits(self, checkpoint: Path, edits: dict[str, str]) -> None:
        """Record external edits in a checkpoint. Once we overwrite the entries, no fingerprint shows them."""
        if edits.keys() & _read_manifest(checkpoint).keys():
            kept, conflicts = self._reconcile(checkpoint, edits)
            write_json(checkpoint / _CONFLICTS, conflicts)
            write_json(checkpoint / _MANIFEST, kept)

    def _obstacles(self, kept: Entries) -> set[str]:
        """Return what blocks a restore: others' files in a folder that would go, and orphaned entries."""
        found = set()
        for name, entry in kept.items():
            if entry is None or not entry.is_folder:
                found |= set(entries.walk(self._folder, name)).difference(kept)
            parent = entries.parent(name)
            parent_entry = kept.get(parent, entries.read(self._folder, parent))
            if entry and not (parent_entry and parent_entry.is_folder):
                found.add(name)
        return found

    def _edited_during_fix(self, drafted: Entries) -> list[str]:
        """Return the draft's entries that have changed in the folder since the draft's first fix began."""
        began = self._workspace.first_fix_time()
        edited = []
        for name, entry in drafted.items():
            found = entries.lstat(self._folder, name)
            is_newer = began and found and began < found.st_ctime_ns <= time.time_ns()
            if is_newer and fingerprint(entry) != fingerprint(entries.read(self._folder, name)):
                edited.append(name)
        # A write of ours that was rolled back also leaves its folders newer.
        return list(self._external_edits(edited))

    def _hard_links_of(self, names: Collection[str]) -> list[str]:
        """Return all names of the hard-linked files among these, which can be rewritten only together."""
        linked = {self._inode(name) for name in names if self._is_hard_linked(name)}
        if not linked:
            return []
        return [name for name in entries.walk(self._folder) if self._inode(name) in linked]

    def _is_hard_linked(self, name: str) -> bool:
        found = entries.lstat(self._folder, name)
        return found is not None and stat.S_ISREG(found.st_mode) and found.st_nlink > 1

    def _inode(self, name: str) -> tuple[int, int]:
        found = (self._folder / name).lstat()
        return found.st_dev, found.st_ino

    def _describe(self, names: Collection[str]) -> str:
        return join_items([repr(str(self._folder / name)) for name in sorted(names)], most=5)

    @contextmanager
    def _translating_errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            message = f"cannot {action} a checkpoint of {self._folder}: {error}"
            if isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS:
                message += "; make room on that disk, and run again"
            raise CheckpointFailed(message) from None


def _with_parents(names: set[str]) -> set[str]:
    return names | {entries.parent(name) for name in names}


def _read_manifest(checkpoint: Path) -> Entries:
    return read_json(checkpoint / _MANIFEST, Entries)
