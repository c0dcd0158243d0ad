"""Both sides of a file in a root folder, which has the old one, and its draft the new."""

import hashlib
import os
import stat
from pathlib import Path

from msgspec.structs import replace

from harness.core import private_files
from harness.core.delta import FileRecord, FileType
from harness.target.rootfs.entries import TreeEntry

_LARGEST_COPY = 4 << 20
_LARGEST_DIGESTED = 1 << 30
_TYPES = {stat.S_IFREG: FileType.FILE, stat.S_IFDIR: FileType.FOLDER, stat.S_IFLNK: FileType.LINK}


def record_of(path: str, entry: TreeEntry | None) -> FileRecord | None:
    if entry is None:
        return None
    type_ = _TYPES.get(stat.S_IFMT(entry.mode), FileType.OTHER)
    attributes = ""
    if entry.attributes:
        attributes = hashlib.sha256(repr(sorted(entry.attributes.items())).encode()).hexdigest()
    record = FileRecord(type_, stat.S_IMODE(entry.mode), *entry.owner, attributes=attributes)
    if type_ is FileType.LINK:
        return replace(record, link=os.fsencode(entry.data).decode(errors="replace"))
    if type_ is not FileType.FILE:
        return record

    file = Path(entry.data)
    size = file.stat().st_size
    data = digest = None
    if size <= _LARGEST_COPY:
        data = private_files.fit_to_keep(path, file.read_bytes())
    if size <= _LARGEST_DIGESTED:
        with file.open("rb") as opened:
            digest = hashlib.file_digest(opened, "sha256").hexdigest()
    seconds, nanoseconds = divmod(entry.times[1], 10**9)
    return replace(record, size=size, modified=f"{seconds}.{nanoseconds:09}", data=data, sha256=digest)
