"""One thing that a fix did to a host, fit to be shown."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from harness.core.delta import FileType
from harness.core.explanation import Subject


class ChangeKind(StrEnum):
    CREATED = "created"
    MODIFIED = "modified"
    DELETED = "deleted"


class HostState(Struct, frozen=True, omit_defaults=True):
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
    before: HostState | None = None
    after: HostState | None = None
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
        before, after = self.before or HostState(), self.after or HostState()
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
