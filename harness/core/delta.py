"""What a fix really did to a host.

A `Delta` has enough detail to undo the fix. It holds files unmasked, and so is never shown. A `HostChange` is
one part of it that is fit to be shown.
"""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from harness.core.explanation import Subject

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
    only_started: frozenset[str] = frozenset()
    """Those of the units whose files are as they were."""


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
    links: Mapping[str, str] = {}
    """The other names that touched files have through links in /etc, each with the file's own."""

    def file_at(self, path: str) -> FileDelta | None:
        """Return the file of this name, or else the one to which it leads."""
        names = (path, self.links.get(path))
        return next((file for name in names for file in self.files if file.path == name), None)

    def with_touched(self) -> "Delta":
        """Return a stored delta with `touched` filled in. The history keeps only what the fix changed."""
        paths = [*(file.path for file in self.files), *self.links]
        return replace(self, touched=Changed(paths, frozenset(self.packages), frozenset(self.units)))

    def still_installed(self, packages: Collection[str]) -> list[str]:
        """Those of these packages that the fix brought."""
        return [name for name, (before, _) in self.packages.items() if before is None and name in packages]


class ChangeKind(StrEnum):
    CREATED = "created"
    MODIFIED = "modified"
    DELETED = "deleted"


class ResourceState(Struct, frozen=True, omit_defaults=True):
    """A file has those keys that apply. Anything else has only `value`: a version, a mount's options."""

    type: FileType | None = None
    mode: str | None = None
    owner: str | None = None
    group: str | None = None
    link: str | None = None
    size: int | None = None
    sha256: str | None = None
    value: str | None = None


class HostChange(Struct, frozen=True, kw_only=True):
    """A file has a `path`. A package, unit, sysctl or mount has a `name`."""

    path: str | None = None
    kind: ChangeKind
    diff: str | None = None
    """In the unified format, with secrets masked."""
    subject: Subject = Subject.FILE
    name: str | None = None
    before: ResourceState | None = None
    after: ResourceState | None = None
    omitted: str | None = None
    """Why a file whose contents changed has no diff, or only the start of one."""

    @property
    def in_words(self) -> str:
        """Without the diff."""
        what = self.path or f"{self.subject} {self.name}"
        facts = [*self._facts(), *filter(None, [self.omitted])]
        if not facts:
            return f"{self.kind} {what}"
        return f"{self.kind} {what} ({'; '.join(facts)})"

    def _facts(self) -> list[str]:
        before, after = self.before or ResourceState(), self.after or ResourceState()
        facts = []
        for name in ("value", "link", "mode", "owner", "group", "size", "sha256"):
            old, new = getattr(before, name), getattr(after, name)
            if old == new or (name in ("size", "sha256") and self.diff):
                continue
            values = " -> ".join(str(value) for value in (old, new) if value is not None)
            facts.append(values if name == "value" else f"{name} {values}")
        return facts


def in_text(changes: Sequence[HostChange]) -> str:
    return "".join(f"{change.in_words}\n{change.diff or ''}" for change in changes)


class UnitFile(StrEnum):
    """In the words of systemd's `UnitFileState`."""

    ENABLED = "enabled"
    STATIC = "static"
    """Its package has another unit pull it in."""
    DISABLED = "disabled"
    MASKED = "masked"

    @property
    def starts(self) -> bool:
        return self in (UnitFile.ENABLED, UnitFile.STATIC)


DAEMON_SECTIONS = {
    "coredump": "Coredump",
    "journal-remote": "Remote",
    "journal-upload": "Upload",
    "journald": "Journal",
    "logind": "Login",
    "resolved": "Resolve",
    "system": "Manager",
    "timesyncd": "Time",
    "user": "Manager",
}
"""The section of each of systemd's own daemons, by the name of its `.conf` file."""
