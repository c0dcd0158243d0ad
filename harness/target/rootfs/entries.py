"""Read and write a tree's entries exactly: kind, owner, mode, times, extended attributes and links.

The tree is an image, and so not to be trusted. No symbolic link in it is ever followed.
"""

import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from harness import process

OWN_ATTRIBUTE = "user.remediation-harness"
OVERLAY_ATTRIBUTES = "user.overlay."
_COPY_TIMEOUT = 3600


class TreeEntry(Struct, frozen=True, omit_defaults=True):
    mode: int
    """With the bits that tell its kind."""
    owner: tuple[int, int]
    times: tuple[int, int]
    attributes: Mapping[str, bytes] = {}
    data: str = ""
    """A link's target, or the file that holds a regular file's bytes. Hard links have the same one."""
    device: int = 0

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


Entries = dict[str, TreeEntry | None]
"""By their paths within the tree, with `.` for its top. None stands for one that is absent."""


def status(tree: Path, name: str) -> os.stat_result | None:
    """None also if a link or a file stands where the name has a folder."""
    for parent in reversed(Path(name).parents):
        if (tree / parent).is_symlink():
            return None
    try:
        return (tree / name).lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def read(tree: Path, name: str) -> TreeEntry | None:
    found = status(tree, name)
    if found is None:
        return None
    path = tree / name
    data = ""
    if stat.S_ISREG(found.st_mode):
        data = str(path)
    elif stat.S_ISLNK(found.st_mode):
        data = os.readlink(path)  # noqa: PTH115, since a Path would tidy the text.
    attributes = {key: os.getxattr(path, key, follow_symlinks=False) for key in _attribute_names(path)}
    owner = (found.st_uid, found.st_gid)
    times = (found.st_atime_ns, found.st_mtime_ns)
    return TreeEntry(found.st_mode, owner, times, attributes, data, found.st_rdev)


def below(tree: Path, name: str = ".") -> Iterator[str]:
    """The names of all that a folder holds, each before its own contents."""
    found = status(tree, name)
    waiting = [Path(name)] if found and stat.S_ISDIR(found.st_mode) else []
    while waiting:
        folder = waiting.pop()
        with os.scandir(tree / folder) as listing:
            for child in listing:
                yield str(folder / child.name)
                if child.is_dir(follow_symlinks=False):
                    waiting.append(folder / child.name)


def write(tree: Path, entries: Entries) -> None:
    """Make these entries as given, and leave the others. To repeat it finishes one that broke off.

    The folder above each must be among them, or its time would change.
    """
    top_down = sorted(entries, key=lambda name: len(Path(name).parts))
    for name in reversed(top_down):
        _make_room(tree, name, entries[name])

    written: dict[str, Path] = {}
    present = [(tree / name, entry) for name in top_down if (entry := entries[name])]
    for path, entry in present:
        if entry.is_file and entry.data in written:
            path.hardlink_to(written[entry.data])
            continue
        _create(path, entry)
        if entry.is_file:
            written[entry.data] = path
    for path, entry in reversed(present):
        set_metadata(path, entry)


def set_metadata(path: Path, entry: TreeEntry) -> None:
    # First, since it clears the setuid bit and a file's capabilities.
    os.chown(path, *entry.owner, follow_symlinks=False)
    for key in _attribute_names(path):
        if key not in entry.attributes:  # Such as an ACL that the folder above hands down.
            os.removexattr(path, key, follow_symlinks=False)
    for key, value in entry.attributes.items():
        os.setxattr(path, key, value, follow_symlinks=False)
    if not stat.S_ISLNK(entry.mode):
        path.chmod(stat.S_IMODE(entry.mode))
    os.utime(path, ns=entry.times, follow_symlinks=False)


def copy_data(source: Path, destination: Path) -> None:
    found = source.stat()
    if found.st_blocks * 512 >= found.st_size:
        shutil.copyfile(source, destination)
        return
    # With its holes filled in, a lastlog can be larger than the disk.
    copied = process.run(["cp", "--", str(source), str(destination)], timeout=_COPY_TIMEOUT)
    if not copied.ok:
        raise OSError(f"cp {copied.complaint}")


def _make_room(tree: Path, name: str, wanted: TreeEntry | None) -> None:
    """A file is replaced and not written to, since it may have a hard link outside the tree."""
    found = status(tree, name)
    if found is None:
        return
    if not stat.S_ISDIR(found.st_mode):
        (tree / name).unlink()
    elif wanted is None or not wanted.is_folder:
        shutil.rmtree(tree / name)


def _create(path: Path, entry: TreeEntry) -> None:
    if path.parent.resolve() != path.parent:
        raise OSError(f"{path.parent} has become a link")
    if entry.is_folder:
        path.mkdir(mode=0o700, exist_ok=True)
    elif stat.S_ISLNK(entry.mode):
        path.symlink_to(entry.data)
    elif entry.is_file:
        path.touch(mode=0o600, exist_ok=False)
        copy_data(Path(entry.data), path)
    else:
        os.mknod(path, stat.S_IFMT(entry.mode) | 0o600, entry.device)


def _attribute_names(path: Path) -> list[str]:
    names = os.listxattr(path, follow_symlinks=False)
    return [name for name in names if not name.startswith((OWN_ATTRIBUTE, OVERLAY_ATTRIBUTES))]
