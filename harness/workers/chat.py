"""Ask an OpenAI-compatible server, and outlast its faults."""

import itertools
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from harness.config.workers import ChatSettings
from harness.core.annotations import Call
from harness.core.document import to_json
from harness.core.secrets import MASK, mask
from harness.core.text import clip, one_line
from harness.errors import HarnessError
from harness.store.database import Database
from harness.workers import http
from harness.workers.replies import Malformed, unwrapped
from harness.workers.schemas import Schema

_Reply = TypeVar("_Reply")

_LONGEST_WAIT = 60.0
_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|maximum model length|(prompt|input) is too long", re.I
)
_THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Question(Generic[_Reply]):
    role: Literal["worker", "architect"]
    target: str
    rule: str
    run: str | None
    prompt: Callable[[int], str]
    """The text, in at most so many characters."""
    schema: Schema
    read: Callable[[str], _Reply]
    """Raises Malformed. Not every server enforces the schema."""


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


class _Unavailable(Exception):
    """The server may do better later. `wait` is the seconds that it asked for."""

    def __init__(self, message: str, wait: float = 0.0) -> None:
        super().__init__(message)
        self.wait = wait


class _Adjusted(Exception):
    """The server refused a request, and the next is built differently."""


class Chat:
    """One model on one server. What it learns of the server's limits holds for later questions."""

    def __init__(self, settings: ChatSettings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._budget = settings.brief_chars
        self._limit_key = "max_tokens"
        self._takes_schema = True
        self._is_down = False

    def ask(self, question: Question[_Reply], deadline: float) -> _Reply:
        """Raises Malformed for a useless reply, and HarnessError if the server gives none."""
        # A server that was given up once gets one try for each rule, and not a whole back-off.
        retries = 0 if self._is_down else self._settings.retries
        doublings = (2**step for step in itertools.count())
        self._is_down = False
        while True:
            try:
                return self._call(question, deadline)
            except _Adjusted:
                continue
            except _Unavailable as fault:
                wait = min(max(fault.wait, self._settings.backoff * next(doublings)), _LONGEST_WAIT)
                if not retries or time.monotonic() + wait >= deadline:
                    self._is_down = True
                    raise HarnessError("chat_failed", str(fault)) from None
                retries -= 1
                time.sleep(wait)

    def _call(self, question: Question[_Reply], deadline: float) -> _Reply:
        """One request, which is recorded however it ends."""
        prompt, headers = self._prompt(question), http.bearer(self._settings.token_env)
        began, usage, fault = time.monotonic(), _Usage(), None
        try:
            completion = self._post(prompt, question.schema, headers, deadline - began)
            usage = completion.usage or usage
            return question.read(_content(completion.choices[0]))
        except (_Adjusted, _Unavailable, Malformed, HarnessError) as error:
            fault = clip(one_line(mask(str(error))), 500)
            raise
        finally:
            call = Call(
                time=datetime.now(UTC).isoformat(timespec="milliseconds"),
                target=question.target,
                rule=question.rule,
                run=question.run,
                role=question.role,
                model=self._settings.model,
                prompt_tokens=usage.prompt_tokens,
                completion_tokens=usage.completion_tokens,
                seconds=round(time.monotonic() - began, 3),
                fault=fault,
            )
            with self._database.write() as history:
                history.calls.append(call)

    def _prompt(self, question: Question[_Reply]) -> str:
        try:
            return question.prompt(self._budget)
        except HarnessError as error:
            self._budget = self._settings.brief_chars  # The server may come back with a larger context.
            hint = "raise brief_chars, or give the model a larger context or a smaller max_tokens"
            raise HarnessError(error.code, f"{error}; {hint}") from None

    def _post(self, prompt: str, schema: Schema, headers: dict[str, str], seconds: float) -> _Completion:
        base, mark, query = self._settings.url.partition("?")
        url = base.rstrip("/").removesuffix("/chat/completions") + "/chat/completions" + mark + query
        timeout = max(min(self._settings.timeout, seconds), 0.1)
        try:
            response = http.post(url, self._body(prompt, schema), headers=headers, timeout=timeout)
        except HarnessError as error:
            raise _Unavailable(error.message) from None
        if not response.ok:
            raise self._refusal(response, _complaint(response, headers), len(prompt))
        try:
            return msgspec.json.decode(response.text, type=_Completion)
        except (msgspec.DecodeError, RecursionError) as error:
            raise _Unavailable(f"{response.origin} answered with no chat completion ({error})") from None

    def _body(self, prompt: str, schema: Schema) -> bytes:
        held = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}}
        body: dict[str, Any] = {
            "model": self._settings.model,
            # Some chat templates have no system role.
            "messages": [{"role": "user", "content": prompt}],
            "response_format": held if self._takes_schema else {"type": "json_object"},
            self._limit_key: self._settings.max_tokens,
        }
        if self._settings.temperature is not None:
            body["temperature"] = self._settings.temperature
        return to_json(body).encode()

    def _refusal(self, response: http.Response, complaint: str, sent: int) -> Exception:
        """What to make of an error status. Each adjustment can be made only so often."""
        status, said = response.status, response.text
        if status != 429 and (status == 413 or _OVERFLOW.search(said)):
            self._budget = sent * 3 // 4
            return _Adjusted(f"context overflow: {complaint}")
        if status in (408, 429) or status >= 500:
            asked = response.headers.get("retry-after", "")
            return _Unavailable(complaint, float(asked) if asked.isdecimal() else 0.0)
        if self._limit_key == "max_tokens" and "max_completion_tokens" in said:
            self._limit_key = "max_completion_tokens"
            return _Adjusted(complaint)
        if self._takes_schema and ("response_format" in said or "json_schema" in said):
            self._takes_schema = False
            return _Adjusted(complaint)
        return HarnessError("chat_failed", complaint)


def _complaint(response: http.Response, headers: dict[str, str]) -> str:
    said = response.text
    for credential in headers.values():  # Some servers quote the key that they reject.
        said = said.replace(credential.removeprefix("Bearer "), MASK)
    return f"{response.origin} answered {response.status} {clip(one_line(mask(said)), 300)}".strip()


def _content(choice: _Choice) -> str:
    if choice.finish_reason == "length":
        raise Malformed("it was cut off at the token limit, so be brief")
    return unwrapped(_THOUGHTS.sub("", choice.message.content or ""))
