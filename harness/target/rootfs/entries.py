"""Read and write a tree's entries exactly: kind, owner, mode, times, extended attributes and links.

The tree is an image, and so is untrusted. No symbolic link in it is ever followed.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from harness import process

HARNESS_XATTR = "user.remediation-harness"
OVERLAY_XATTRS = "user.overlay."
_COPY_TIMEOUT = 3600
_MAX_HASHED_SIZE = 64 << 20


class TreeEntry(Struct, frozen=True, omit_defaults=True):
    """A file, folder, link or device, with all that is needed to create it again."""

    mode: int
    """The full `st_mode`, with the file type."""
    owner: tuple[int, int]
    """The uid and gid."""
    times: tuple[int, int]
    """The atime and mtime, in nanoseconds."""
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
"""Entries by their path within the tree, with `.` for its top. None stands for one that is absent."""


def lstat(tree: Path, name: str) -> os.stat_result | None:
    """Return an entry's status, or None if it is missing or one of its parents is not a real folder."""
    for parent in reversed(Path(name).parents):
        if (tree / parent).is_symlink():
            return None
    try:
        return (tree / name).lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def read(tree: Path, name: str) -> TreeEntry | None:
    """Return an entry of the tree, or None if it is missing."""
    found = lstat(tree, name)
    if found is None:
        return None
    path = tree / name
    data = ""
    if stat.S_ISREG(found.st_mode):
        data = str(path)
    elif stat.S_ISLNK(found.st_mode):
        data = os.readlink(path)  # noqa: PTH115, since a Path would tidy the text.
    attributes = {key: os.getxattr(path, key, follow_symlinks=False) for key in _xattr_names(path)}
    owner = (found.st_uid, found.st_gid)
    times = (found.st_atime_ns, found.st_mtime_ns)
    return TreeEntry(found.st_mode, owner, times, attributes, data, found.st_rdev)


def walk(tree: Path, name: str = ".") -> Iterator[str]:
    """Yield the name of every entry below a folder, each before its own contents."""
    found = lstat(tree, name)
    pending = [Path(name)] if found and stat.S_ISDIR(found.st_mode) else []
    while pending:
        folder = pending.pop()
        with os.scandir(tree / folder) as listing:
            for child in listing:
                yield str(folder / child.name)
                if child.is_dir(follow_symlinks=False):
                    pending.append(folder / child.name)


def parent(name: str) -> str:
    return str(Path(name).parent)


def fingerprint(entry: TreeEntry | None) -> str:
    """Return a digest of an entry but for its times. For a large file, size and mtime stand for its data."""
    if entry is None:
        return ""
    data: object = entry.data
    if _is_large(entry):
        data = (Path(entry.data).stat().st_size, entry.times[1])
    elif entry.is_file:
        with Path(entry.data).open("rb") as file:
            data = hashlib.file_digest(file, "sha256").digest()
    fields = (entry.mode, entry.owner, sorted(entry.attributes.items()), entry.device, data)
    return hashlib.sha256(ascii(fields).encode()).hexdigest()


def are_same(one: TreeEntry | None, other: TreeEntry | None) -> bool:
    """Return whether two entries are known to differ in nothing but their time of access."""
    if one is None or other is None:
        return one is other
    return one.times[1] == other.times[1] and not _is_large(one) and fingerprint(one) == fingerprint(other)


def create(path: Path, entry: TreeEntry) -> None:
    """Create an entry with its data. Only root can access it until `set_metadata`."""
    if path.parent.resolve() != path.parent:
        raise OSError(f"{path.parent} has become a link")
    if entry.is_folder:
        path.mkdir(mode=0o700)
    elif stat.S_ISLNK(entry.mode):
        path.symlink_to(entry.data)
    elif entry.is_file:
        path.touch(mode=0o600, exist_ok=False)
        copy_data(Path(entry.data), path)
    else:
        os.mknod(path, stat.S_IFMT(entry.mode) | 0o600, entry.device)


def set_metadata(path: Path, entry: TreeEntry) -> None:
    # The owner comes first, since chown clears the setuid bit and a file's capabilities.
    os.chown(path, *entry.owner, follow_symlinks=False)
    for key in _xattr_names(path):
        if key not in entry.attributes:  # Such as an ACL that was inherited from the parent.
            os.removexattr(path, key, follow_symlinks=False)
    for key, value in entry.attributes.items():
        os.setxattr(path, key, value, follow_symlinks=False)
    if not stat.S_ISLNK(entry.mode):
        path.chmod(stat.S_IMODE(entry.mode))
    os.utime(path, ns=entry.times, follow_symlinks=False)


def copy_data(source: Path, destination: Path) -> None:
    """Copy a file's bytes. A sparse file stays sparse."""
    found = source.stat()
    if found.st_blocks * 512 >= found.st_size:
        shutil.copyfile(source, destination)
        return
    # With its holes filled in, a lastlog can be larger than the disk.
    copied = process.run(["cp", "--", str(source), str(destination)], timeout=_COPY_TIMEOUT)
    if not copied.ok:
        raise OSError(f"cp {copied.error_summary}")


def _is_large(entry: TreeEntry) -> bool:
    return entry.is_file and Path(entry.data).stat().st_size > _MAX_HASHED_SIZE


def _xattr_names(path: Path) -> list[str]:
    names = os.listxattr(path, follow_symlinks=False)
    return [name for name in names if not name.startswith((HARNESS_XATTR, OVERLAY_XATTRS))]
