"""The parts of `harness.toml` that name the workers and the architect."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from harness.target.settings import Seconds, Section, Text

Count = Annotated[int, Meta(ge=1, le=1_000_000)]
Arguments = Annotated[tuple[str, ...], Meta(min_length=1)]


class ArchitectSettings(Section, frozen=True):
    command: Arguments | None = None
    url: Annotated[str, Meta(pattern="^https?://")] | None = None
    token_env: str | None = None
    timeout: Seconds = 30.0
    every: Count = 3
    max_pivots: Annotated[int, Meta(ge=0, le=1000)] = 2

    def __post_init__(self) -> None:
        if self.command and self.url:
            raise ValueError("give `command` or `url`, not both")

    @property
    def configured(self) -> bool:
        return bool(self.command or self.url)


class WorkerSection(Section, frozen=True, kw_only=True, tag_field="kind"):
    """`[[worker]]`"""

    name: Text | None = None
    attempts: Count | None = None
    """Its share of a rule's attempts, before the next worker takes over."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def label(self) -> str:
        return self.name or self.kind


class ReuseSettings(WorkerSection, frozen=True, tag="reuse"):
    pass


class VendorSettings(WorkerSection, frozen=True, tag="vendor"):
    pass


class ScriptsSettings(WorkerSection, frozen=True, tag="scripts"):
    folder: Path


WorkerSettings = ReuseSettings | VendorSettings | ScriptsSettings
DEFAULT_LADDER = (ReuseSettings(), VendorSettings())
