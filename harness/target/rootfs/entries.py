"""Read and write a tree's entries exactly: kind, owner, mode, times, extended attributes and links.

The tree is an image, and so not to be trusted. No symbolic link in it is ever followed.
"""

import hashlib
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
_LARGEST_DIGESTED = 64 << 20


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


def parent(name: str) -> str:
    return str(Path(name).parent)


def fingerprint(entry: TreeEntry | None) -> str:
    """Return a digest of an entry without its times. A large file goes by its size and time instead."""
    if entry is None:
        return ""
    data: object = entry.data
    if _is_large(entry):
        data = (Path(entry.data).stat().st_size, entry.times[1])
    elif entry.is_file:
        with Path(entry.data).open("rb") as file:
            data = hashlib.file_digest(file, "sha256").digest()
    facts = (entry.mode, entry.owner, sorted(entry.attributes.items()), entry.device, data)
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def are_same(one: TreeEntry | None, other: TreeEntry | None) -> bool:
    """Return whether two entries are known to differ in nothing but their time of access."""
    if one is None or other is None:
        return one is other
    return one.times[1] == other.times[1] and not _is_large(one) and fingerprint(one) == fingerprint(other)


def create(path: Path, entry: TreeEntry) -> None:
    """Make a new entry with its data, for root alone until `set_metadata`."""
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


def _is_large(entry: TreeEntry) -> bool:
    return entry.is_file and Path(entry.data).stat().st_size > _LARGEST_DIGESTED


def _attribute_names(path: Path) -> list[str]:
    names = os.listxattr(path, follow_symlinks=False)
    return [name for name in names if not name.startswith((OWN_ATTRIBUTE, OVERLAY_ATTRIBUTES))]
