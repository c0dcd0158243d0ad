"""What a fix really did to a host, in enough detail to undo it.

It holds files unmasked, and so is never shown. `HostChange` is what leaves the history.
"""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

Transitions = Mapping[str, tuple[str | None, str | None]]
"""By name, the state before and the state after. None stands for one that is absent."""
UNLISTED_SYSCTLS = "ns_last_pid|stat_refresh|sample_rate|tainted|secret|_key|[./]random[./]"
"""Those that move by themselves or are secret, as a pattern that Python and find(1) both read."""


class FileType(StrEnum):
    FILE = "file"
    FOLDER = "folder"
    LINK = "link"
    OTHER = "other"


class FileRecord(Struct, frozen=True, omit_defaults=True):
    type: FileType
    mode: int
    uid: int
    gid: int
    size: int = 0
    modified: str = ""
    """In seconds since the epoch."""
    link: str | None = None
    data: bytes | None = None
    """None for a key, and for a file that is large or of which no copy was made."""
    sha256: str | None = None
    attributes: str = ""
    """A digest of its ACL and extended attributes, where those are known."""

    @property
    def is_log(self) -> bool:
        """On a running host a log grows by itself, so only its mode and owner are recorded."""
        return self.type is FileType.FILE and not self.modified

    def has_contents_of(self, other: "FileRecord") -> bool:
        if (self.type, self.link) != (other.type, other.link):
            return False
        if self.data is not None and other.data is not None:
            return self.data == other.data
        if self.sha256 and other.sha256:
            return self.sha256 == other.sha256
        return self.type is not FileType.FILE or (self.size, self.modified) == (other.size, other.modified)

    def is_same_as(self, other: "FileRecord") -> bool:
        ours = (self.mode, self.uid, self.gid, self.attributes)
        return ours == (other.mode, other.uid, other.gid, other.attributes) and self.has_contents_of(other)


class FileDelta(Struct, frozen=True):
    path: str
    before: FileRecord | None
    after: FileRecord | None

    @property
    def changes_contents(self) -> bool:
        return not (self.before and self.after and self.before.has_contents_of(self.after))


class Changed(Struct, frozen=True):
    """All that was touched while a fix ran, by name, whether by the fix or not."""

    paths: Sequence[str] = ()
    packages: frozenset[str] = frozenset()
    units: frozenset[str] = frozenset()
    """Started or stopped, or with a file, link or drop-in among the paths."""


class Delta(Struct, frozen=True):
    touched: Changed = Changed()
    files: Sequence[FileDelta] = ()
    """Outside /etc, those of a package that came or went are left out."""
    packages: Transitions = {}
    units: Transitions = {}
    sysctls: Transitions = {}
    mounts: Transitions = {}
    users: Mapping[int, str] = {}
    groups: Mapping[int, str] = {}
    """The names of the files' owners."""

    def file_at(self, path: str) -> FileDelta | None:
        return next((file for file in self.files if file.path == path), None)

    def with_touched(self) -> "Delta":
        """Return a stored delta with `touched` filled in. The history keeps only what the fix changed."""
        paths = [file.path for file in self.files]
        return replace(self, touched=Changed(paths, frozenset(self.packages), frozenset(self.units)))

    def still_installed(self, packages: Collection[str]) -> list[str]:
        """Those of these packages that the fix brought."""
        return [name for name, (before, _) in self.packages.items() if before is None and name in packages]
