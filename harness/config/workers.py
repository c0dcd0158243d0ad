"""The parts of `harness.toml` that name the workers and the architect."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from harness.config.types import Allowance, Arguments, Count, Seconds, Section, Text

Url = Annotated[str, Meta(pattern="^https?://")]
Characters = Annotated[int, Meta(ge=4000)]
BRIEF_CHARS = 24_000
MAX_TOKENS = 2048


class ArchitectSettings(Section, frozen=True):
    """`[architect]`"""

    command: Arguments | None = None
    url: Url | None = None
    model: Text | None = None
    """With a model, `url` is an OpenAI-compatible server and no webhook."""
    token_env: str | None = None
    max_tokens: Count = MAX_TOKENS
    brief_chars: Characters = BRIEF_CHARS
    timeout: Seconds = 30.0
    every: Count = 3
    max_pivots: Allowance = 2

    def __post_init__(self) -> None:
        if self.command and self.url:
            raise ValueError("give `command` or `url`, not both")
        if self.model and not self.url:
            raise ValueError("a `model` needs the `url` of its server")

    @property
    def configured(self) -> bool:
        return bool(self.command or self.url)

    @property
    def chat(self) -> "ChatSettings | None":
        """How to reach the architect, if it is a model."""
        if not (self.url and self.model):
            return None
        return ChatSettings(
            url=self.url,
            model=self.model,
            token_env=self.token_env,
            timeout=self.timeout,
            max_tokens=self.max_tokens,
            brief_chars=self.brief_chars,
        )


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
    """Fixes that the history has seen accepted."""


class VendorSettings(WorkerSection, frozen=True, tag="vendor"):
    """The content's own fixes."""


class DeriveSettings(WorkerSection, frozen=True, tag="derive"):
    """Fixes worked out from the scan's evidence."""


class ScriptsSettings(WorkerSection, frozen=True, tag="scripts"):
    """A folder of the user's own fixes."""

    folder: Path


class AdaptiveSettings(WorkerSection, frozen=True, kw_only=True):
    """What the workers that write their fixes have in common."""

    timeout: Seconds = 300.0
    brief_chars: Characters = BRIEF_CHARS
    tool_calls: Allowance = 6
    malformed_replies: Count = 3


class CommandWorkerSettings(AdaptiveSettings, frozen=True, tag="command"):
    """A program that gets the brief on its standard input."""

    command: Arguments


class ChatSettings(AdaptiveSettings, frozen=True, tag="chat"):
    """A model on an OpenAI-compatible server."""

    url: Url
    model: Text
    token_env: str | None = None
    max_tokens: Count = MAX_TOKENS
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    retries: Allowance = 4
    backoff: Seconds = 1.0


WorkerSettings = (
    ReuseSettings | VendorSettings | DeriveSettings | ScriptsSettings | CommandWorkerSettings | ChatSettings
)
DEFAULT_LADDER = (ReuseSettings(), VendorSettings(), DeriveSettings())
