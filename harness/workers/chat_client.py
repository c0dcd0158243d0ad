"""Ask a model on an OpenAI-compatible server, outlast the server's faults, and record each call."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, NoReturn, TypeVar

import msgspec

from harness import clock
from harness.config.workers import ChatSettings
from harness.core.annotations import Call
from harness.core.secrets import MASK, mask
from harness.core.text import clip, one_line
from harness.errors import HarnessError
from harness.store.database import Database
from harness.workers import chat_api, http
from harness.workers.chat_api import ChatCompletion, ChatDialect, TokenUsage
from harness.workers.replies import MalformedReply
from harness.workers.schemas import Schema

logger = logging.getLogger(__name__)

_Reply = TypeVar("_Reply")

_MAX_WAIT_SECONDS = 60.0
_MIN_TIMEOUT_SECONDS = 0.1
_MAX_FAULT_LENGTH = 500
_MAX_QUOTE_LENGTH = 300
# We count characters and the server counts tokens, so its limit is found by trial.
_SHRINK_FACTOR = 0.75


@dataclass(frozen=True, kw_only=True)
class ChatQuery(Generic[_Reply]):
    """What to ask a model, how to read its reply, and what to record the call under."""

    role: Literal["worker", "architect"]
    target: str
    rule: str
    run: str | None
    prompt: Callable[[int], str]
    """The text, in at most so many characters."""
    schema: Schema
    parse: Callable[[str], _Reply]
    """Raises MalformedReply. Not every server enforces the schema."""


class _RetryLater(Exception):
    """The server is busy or broken. `seconds` is the wait that it asked for."""

    def __init__(self, message: str, seconds: float = 0.0) -> None:
        super().__init__(message)
        self.seconds = seconds


class _RetryNow(Exception):
    """The server refused a request, and the next is built differently."""


class ChatClient:
    """One model on one server. What it learns of the server's limits holds for later queries."""

    def __init__(self, settings: ChatSettings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._dialect = ChatDialect()
        self._prompt_budget = settings.brief_chars
        self._is_down = False

    def ask(self, query: ChatQuery[_Reply], deadline: float) -> _Reply:
        """Raises MalformedReply for a useless reply, and HarnessError if the server gives none."""
        # A server that was given up once gets one try for each rule, and not a whole back-off.
        max_retries = 0 if self._is_down else self._settings.retries
        self._is_down = False
        retries = 0
        while True:
            try:
                return self._call(query, deadline)
            except _RetryNow:
                logger.info("the server of %s refused a request; asking in another way", self._settings.model)
            except _RetryLater as error:
                backoff = self._settings.backoff * 2**retries
                wait = min(max(error.seconds, backoff), _MAX_WAIT_SECONDS)
                if retries == max_retries or time.monotonic() + wait >= deadline:
                    self._is_down = True
                    raise HarnessError("chat_failed", str(error)) from None
                logger.info("the server of %s is unavailable; waiting %.3g s", self._settings.model, wait)
                time.sleep(wait)
                retries += 1

    def _call(self, query: ChatQuery[_Reply], deadline: float) -> _Reply:
        """One request, which is recorded however it ends."""
        prompt = self._prompt(query)
        headers = http.bearer(self._settings.token_env)
        began = time.monotonic()
        usage = None
        fault = None
        try:
            completion = self._post(prompt, query.schema, headers, seconds_left=deadline - began)
            usage = completion.usage
            return query.parse(completion.reply())
        except (_RetryNow, _RetryLater, MalformedReply, HarnessError) as error:
            fault = clip(one_line(mask(str(error))), _MAX_FAULT_LENGTH)
            raise
        finally:
            self._record(query, usage or TokenUsage(), time.monotonic() - began, fault)

    def _prompt(self, query: ChatQuery[_Reply]) -> str:
        try:
            return query.prompt(self._prompt_budget)
        except HarnessError as error:
            # The server may come back with a larger context.
            self._prompt_budget = self._settings.brief_chars
            hint = "raise brief_chars, or give the model a larger context or a smaller max_tokens"
            raise HarnessError(error.code, f"{error}; {hint}") from None

    def _post(
        self, prompt: str, schema: Schema, headers: dict[str, str], seconds_left: float
    ) -> ChatCompletion:
        url = chat_api.completions_url(self._settings.url)
        body = self._dialect.request_body(self._settings, prompt, schema)
        timeout = max(min(self._settings.timeout, seconds_left), _MIN_TIMEOUT_SECONDS)
        try:
            response = http.post(url, body, headers=headers, timeout=timeout)
        except HarnessError as error:
            raise _RetryLater(error.message) from None
        if not response.ok:
            self._handle_refusal(response, _describe_refusal(response, headers), len(prompt))
        try:
            return msgspec.json.decode(response.text, type=ChatCompletion)
        except (msgspec.DecodeError, RecursionError) as error:
            raise _RetryLater(f"{response.origin} answered with no chat completion ({error})") from None

    def _handle_refusal(self, refusal: http.Response, message: str, prompt_length: int) -> NoReturn:
        # This comes first, since some servers give an overflow the status 500, and waiting would not help.
        if chat_api.is_context_overflow(refusal):
            self._prompt_budget = int(prompt_length * _SHRINK_FACTOR)
            raise _RetryNow(f"context overflow: {message}")
        if chat_api.is_transient(refusal):
            raise _RetryLater(message, chat_api.retry_after(refusal))
        if self._dialect.learn_from(refusal):
            raise _RetryNow(message)
        raise HarnessError("chat_failed", message)

    def _record(self, query: ChatQuery[_Reply], usage: TokenUsage, seconds: float, fault: str | None) -> None:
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
            fault=fault,
        )
        with self._database.write() as history:
            history.calls.append(call)


def _describe_refusal(refusal: http.Response, headers: dict[str, str]) -> str:
    text = refusal.text
    for credential in headers.values():  # Some servers quote the key that they reject.
        text = text.replace(credential.removeprefix("Bearer "), MASK)
    quote = clip(one_line(mask(text)), _MAX_QUOTE_LENGTH)
    return f"{refusal.origin} answered {refusal.status} {quote}".strip()
