"""OpenAI's chat completions API, as the many servers that copy it speak it."""

import re
from http import HTTPStatus
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from harness.config.workers import ChatSettings
from harness.core.document import to_json
from harness.workers.http import Response
from harness.workers.replies import MalformedReply, without_markdown
from harness.workers.schemas import Schema

_ENDPOINT = "/chat/completions"
# Servers agree on no status for a prompt that is too long, and on no wording.
_CONTEXT_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|maximum model length|(prompt|input) is too long", re.IGNORECASE
)
# Some reasoning models put their thoughts into the content, before the reply.
_THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


class _ChatMessage(Struct, frozen=True):
    content: str | None = None


class _ChatChoice(Struct, frozen=True):
    message: _ChatMessage = field(default_factory=_ChatMessage)
    finish_reason: str | None = None


class TokenUsage(Struct, frozen=True):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class ChatCompletion(Struct, frozen=True):
    choices: Annotated[tuple[_ChatChoice, ...], Meta(min_length=1)]
    usage: TokenUsage | None = None

    def reply(self) -> str:
        choice = self.choices[0]
        if choice.finish_reason == "length":
            raise MalformedReply("it was cut off at the token limit, so be brief")
        content = choice.message.content or ""
        return without_markdown(_THOUGHTS.sub("", content))


class ChatDialect:
    """The points on which servers differ. We start with what most take, and learn from a refusal."""

    def __init__(self) -> None:
        self._token_limit_key = "max_tokens"
        self._takes_schema = True

    def request_body(self, settings: ChatSettings, prompt: str, schema: Schema) -> bytes:
        body: dict[str, Any] = {
            "model": settings.model,
            # Some chat templates have no system role.
            "messages": [{"role": "user", "content": prompt}],
            "response_format": self._response_format(schema),
            self._token_limit_key: settings.max_tokens,
        }
        if settings.temperature is not None:
            body["temperature"] = settings.temperature
        return to_json(body).encode()

    def learn_from(self, refusal: Response) -> bool:
        """Whether the next request will differ. Each point changes only once, so the retries end."""
        if self._token_limit_key == "max_tokens" and "max_completion_tokens" in refusal.text:
            self._token_limit_key = "max_completion_tokens"
            return True
        if self._takes_schema and ("response_format" in refusal.text or "json_schema" in refusal.text):
            self._takes_schema = False
            return True
        return False

    def _response_format(self, schema: Schema) -> dict[str, Any]:
        if not self._takes_schema:
            return {"type": "json_object"}
        return {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}}


def completions_url(configured: str) -> str:
    """The user may give the API's base or the endpoint itself, and a query such as `?api-version=1`."""
    base, question_mark, query = configured.partition("?")
    base = base.rstrip("/").removesuffix(_ENDPOINT)
    return base + _ENDPOINT + question_mark + query


def is_context_overflow(refusal: Response) -> bool:
    if refusal.status == HTTPStatus.TOO_MANY_REQUESTS:  # A rate limit, whatever its message says of lengths.
        return False
    if refusal.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        return True
    return bool(_CONTEXT_OVERFLOW.search(refusal.text))


def is_transient(refusal: Response) -> bool:
    if refusal.status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
        return True
    return refusal.status >= HTTPStatus.INTERNAL_SERVER_ERROR


def retry_after(refusal: Response) -> float:
    """The seconds that the server asks us to wait. The header's other form, a date, is ignored."""
    seconds = refusal.headers.get("retry-after", "")
    if seconds.isdecimal():
        return float(seconds)
    return 0.0
