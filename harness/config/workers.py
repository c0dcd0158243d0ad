"""The tables of `harness.toml` for the workers and the architect."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from harness.config.types import Arguments, Count, CountFromZero, Seconds, Section, Text

Url = Annotated[str, Meta(pattern="^https?://")]
BriefChars = Annotated[int, Meta(ge=4000)]
_BRIEF_CHARS = 24_000
_MAX_TOKENS = 2048


class ArchitectSettings(Section, frozen=True):
    """`[architect]`"""

    command: Arguments | None = None
    url: Url | None = None
    model: Text | None = None
    """With a model, `url` is an OpenAI-compatible server instead of a webhook."""
    token_env: str | None = None
    max_tokens: Count = _MAX_TOKENS
    brief_chars: BriefChars = _BRIEF_CHARS
    timeout: Seconds = 30.0
    every: Count = 3
    max_pivots: CountFromZero = 2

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
        """The settings for the chat client, if the architect is a model."""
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
    """How many attempts it gets at a rule, before the next worker takes over."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def label(self) -> str:
        return self.name or self.kind


class ReuseSettings(WorkerSection, frozen=True, tag="reuse"):
    """Fixes that were accepted earlier."""


class VendorSettings(WorkerSection, frozen=True, tag="vendor"):
    """The content's own fixes."""


class DeriveSettings(WorkerSection, frozen=True, tag="derive"):
    """Fixes worked out from the scan's evidence."""


class ScriptsSettings(WorkerSection, frozen=True, tag="scripts"):
    """A folder of the user's own fixes."""

    folder: Path


class AdaptiveSettings(WorkerSection, frozen=True, kw_only=True):
    """The settings that the command worker and the chat worker share."""

    timeout: Seconds = 300.0
    brief_chars: BriefChars = _BRIEF_CHARS
    tool_calls: CountFromZero = 6
    malformed_replies: Count = 3


class CommandWorkerSettings(AdaptiveSettings, frozen=True, tag="command"):
    """A program that gets the brief on its standard input."""

    command: Arguments


class ChatSettings(AdaptiveSettings, frozen=True, tag="chat"):
    """A model on an OpenAI-compatible server."""

    url: Url
    model: Text
    token_env: str | None = None
    max_tokens: Count = _MAX_TOKENS
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    retries: CountFromZero = 4
    backoff: Seconds = 1.0


WorkerSettings = (
    ReuseSettings | VendorSettings | DeriveSettings | ScriptsSettings | CommandWorkerSettings | ChatSettings
)
DEFAULT_LADDER = (ReuseSettings(), VendorSettings(), DeriveSettings())
