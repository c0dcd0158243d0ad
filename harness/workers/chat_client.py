"""A client for OpenAI's chat completions API, and the many servers that copy it.

It retries when a server is busy, adapts the request when a server rejects it, and records every call.
"""

import logging
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any, Generic, Literal, NoReturn, TypeVar

import msgspec
import tenacity
from msgspec import Meta, Struct, field

from harness import clock, signals
from harness.config.workers import ChatSettings
from harness.core.annotations import Call
from harness.core.secrets import MASK, mask
from harness.core.text import clip, one_line, to_json
from harness.errors import HarnessError
from harness.store.database import Database
from harness.workers import http
from harness.workers.http import Response
from harness.workers.replies import MalformedReply, Schema, strip_markdown

logger = logging.getLogger(__name__)

T = TypeVar("T")

_ENDPOINT = "/chat/completions"
_MAX_WAIT_SECONDS = 60.0
_MIN_TIMEOUT_SECONDS = 0.1
_MAX_ERROR_LENGTH = 500
_MAX_QUOTE_LENGTH = 300
# We count characters and the server counts tokens, so its limit is found by trial.
_SHRINK_FACTOR = 0.75
# Servers agree on no status for a prompt that is too long, and on no wording.
_CONTEXT_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|maximum model length|(prompt|input) is too long", re.IGNORECASE
)
# Some reasoning models put their thoughts into the content, before the reply.
_THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class ChatQuery(Generic[T]):
    """What to ask a model, how to parse its reply, and what to record the call under."""

    role: Literal["worker", "architect"]
    target: str
    rule: str
    run: str | None
    prompt: Callable[[int], str]
    """Returns the prompt, in at most the given number of characters."""
    schema: Schema
    parse: Callable[[str], T]
    """Raises MalformedReply, since not every server enforces the schema."""


class _Message(Struct, frozen=True):
    content: str | None = None


class _Choice(Struct, frozen=True):
    message: _Message = field(default_factory=_Message)
    finish_reason: str | None = None


class _Usage(Struct, frozen=True):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(Struct, frozen=True):
    choices: Annotated[tuple[_Choice, ...], Meta(min_length=1)]
    usage: _Usage | None = None

    def reply(self) -> str:
        choice = self.choices[0]
        if choice.finish_reason == "length":
            raise MalformedReply("it was cut off at the token limit, so be brief")
        content = choice.message.content or ""
        return strip_markdown(_THOUGHTS.sub("", content))


class _RetryLater(Exception):
    """The server is busy or broken."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class _RetryNow(Exception):
    """The server rejected a request, and the next one will be built differently."""


class ChatClient:
    """One model on one server. What it learns about the server holds for later queries."""

    def __init__(self, settings: ChatSettings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._is_down = False
        # Servers differ in these. We start with what most of them accept, and adapt to their errors.
        self._prompt_budget = settings.brief_chars
        self._token_limit_key = "max_tokens"
        self._supports_schema = True

    def ask(self, query: ChatQuery[T], deadline: float) -> T:
        """Return the parsed reply. Raise MalformedReply if it is invalid, and HarnessError if none comes."""
        # A server that was down at the last query gets one try, and not a whole back-off for every rule.
        retries = 0 if self._is_down else self._settings.retries
        self._is_down = False
        time_left = deadline - time.monotonic()
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_RetryLater),
            stop=tenacity.stop_after_attempt(1 + retries) | tenacity.stop_before_delay(time_left),
            wait=self._wait,
            sleep=signals.pause,
            before_sleep=self._log_wait,
            reraise=True,
        )
        try:
            reply: T = retrying(self._call_until_accepted, query, deadline)
        except _RetryLater as error:
            self._is_down = True
            raise HarnessError("chat_failed", str(error)) from None
        return reply

    def _wait(self, state: tenacity.RetryCallState) -> float:
        """Return the exponential back-off, or the server's `Retry-After` if that is longer."""
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, _RetryLater)
        at_least = min(error.retry_after, _MAX_WAIT_SECONDS)
        return tenacity.wait_exponential(self._settings.backoff, min=at_least, max=_MAX_WAIT_SECONDS)(state)

    def _log_wait(self, state: tenacity.RetryCallState) -> None:
        model = self._settings.model
        logger.info("the server of %s is unavailable; waiting %.3g s", model, state.upcoming_sleep)

    def _call_until_accepted(self, query: ChatQuery[T], deadline: float) -> T:
        # This ends, since each option changes only once, and a prompt that cannot shrink is an error.
        while True:
            try:
                return self._call(query, deadline)
            except _RetryNow:
                logger.info("the server of %s rejected a request; changing it", self._settings.model)

    def _call(self, query: ChatQuery[T], deadline: float) -> T:
        """Make one request, and record it however it ends."""
        prompt = self._prompt(query)
        headers = http.auth_header(self._settings.token_env)
        started = time.monotonic()
        usage = None
        problem = None
        try:
            completion = self._post(prompt, query.schema, headers, seconds_left=deadline - started)
            usage = completion.usage
            return query.parse(completion.reply())
        except (_RetryNow, _RetryLater, MalformedReply, HarnessError) as error:
            problem = clip(one_line(mask(str(error))), _MAX_ERROR_LENGTH)
            raise
        finally:
            self._record(query, usage or _Usage(), time.monotonic() - started, problem)

    def _prompt(self, query: ChatQuery[T]) -> str:
        try:
            return query.prompt(self._prompt_budget)
        except HarnessError as error:
            # The server may be restarted with a larger context.
            self._prompt_budget = self._settings.brief_chars
            hint = "raise brief_chars, or give the model a larger context or a smaller max_tokens"
            raise HarnessError(error.code, f"{error}; {hint}") from None

    def _post(self, prompt: str, schema: Schema, headers: dict[str, str], seconds_left: float) -> _Completion:
        url = _completions_url(self._settings.url)
        timeout = max(min(self._settings.timeout, seconds_left), _MIN_TIMEOUT_SECONDS)
        try:
            response = http.post(url, self._request_body(prompt, schema), headers=headers, timeout=timeout)
        except HarnessError as error:
            raise _RetryLater(error.message) from None
        if not response.ok:
            self._raise_for_status(response, _describe_error(response, headers), len(prompt))
        try:
            return msgspec.json.decode(response.text, type=_Completion)
        except (msgspec.DecodeError, RecursionError) as error:
            raise _RetryLater(f"{response.origin} answered with no chat completion ({error})") from None

    def _request_body(self, prompt: str, schema: Schema) -> bytes:
        response_format: dict[str, Any] = {"type": "json_object"}
        if self._supports_schema:
            json_schema = {"name": "reply", "strict": True, "schema": schema}
            response_format = {"type": "json_schema", "json_schema": json_schema}
        body: dict[str, Any] = {
            "model": self._settings.model,
            # Some chat templates have no system role.
            "messages": [{"role": "user", "content": prompt}],
            "response_format": response_format,
            self._token_limit_key: self._settings.max_tokens,
        }
        if self._settings.temperature is not None:
            body["temperature"] = self._settings.temperature
        return to_json(body).encode()

    def _raise_for_status(self, response: Response, message: str, prompt_length: int) -> NoReturn:
        """Raise the exception that says how to go on, and adapt the next request if that would help."""
        # This comes first, since some servers give an overflow the status 500, and waiting would not help.
        if _is_context_overflow(response):
            self._prompt_budget = int(prompt_length * _SHRINK_FACTOR)
            raise _RetryNow(f"context overflow: {message}")
        if _is_transient(response):
            raise _RetryLater(message, _retry_after(response))
        if self._token_limit_key == "max_tokens" and "max_completion_tokens" in response.text:
            self._token_limit_key = "max_completion_tokens"
            raise _RetryNow(message)
        if self._supports_schema and ("response_format" in response.text or "json_schema" in response.text):
            self._supports_schema = False
            raise _RetryNow(message)
        raise HarnessError("chat_failed", message)

    def _record(self, query: ChatQuery[T], usage: _Usage, seconds: float, problem: str | None) -> None:
        call = Call(
            time=clock.now(),
            target=query.target,
            rule=query.rule,
            run=query.run,
            role=query.role,
            model=self._settings.model,
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.completion_tokens,
            seconds=round(seconds, 3),
            fault=problem,
        )
        with self._database.write() as history:
            history.calls.append(call)


def _completions_url(configured: str) -> str:
    """Return the endpoint, given itself or the API's base. A query such as `?api-version=1` is kept."""
    base, question_mark, query = configured.partition("?")
    base = base.rstrip("/").removesuffix(_ENDPOINT)
    return base + _ENDPOINT + question_mark + query


def _is_context_overflow(response: Response) -> bool:
    if response.status == HTTPStatus.TOO_MANY_REQUESTS:  # A rate limit, whatever it says of lengths.
        return False
    if response.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        return True
    return bool(_CONTEXT_OVERFLOW.search(response.text))


def _is_transient(response: Response) -> bool:
    if response.status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
        return True
    return response.status >= HTTPStatus.INTERNAL_SERVER_ERROR


def _retry_after(response: Response) -> float:
    """Return the seconds that the server asks us to wait. The header's other form, a date, is ignored."""
    seconds = response.headers.get("retry-after", "")
    if seconds.isdecimal():
        return float(seconds)
    return 0.0


def _describe_error(response: Response, headers: dict[str, str]) -> str:
    text = response.text
    for credential in headers.values():  # Some servers quote the key that they reject.
        text = text.replace(credential.removeprefix("Bearer "), MASK)
    quote = clip(one_line(mask(text)), _MAX_QUOTE_LENGTH)
    return f"{response.origin} answered {response.status} {quote}".strip()
