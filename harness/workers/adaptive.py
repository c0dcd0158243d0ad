"""The workers that write a fix on request: the user's program, and a chat model.

Both get a brief, may call read-only tools, and reply until a reply holds a script.
"""

import logging
import math
import time
from abc import ABC, abstractmethod

from msgspec.structs import replace

from harness import process
from harness.config.workers import AdaptiveSettings, ChatSettings, CommandWorkerSettings
from harness.core.attempt import Authorship
from harness.core.brief import Answer, Brief, Decline, FixRequest, Proposal
from harness.core.secrets import mask
from harness.core.text import clip, one_line, to_json
from harness.errors import HarnessError
from harness.readers.source import decode_script
from harness.store.database import Database
from harness.workers.brief import Conversation, render_brief
from harness.workers.chat_client import ChatClient, ChatQuery
from harness.workers.prompts import worker_prompt
from harness.workers.replies import MalformedReply, answer_schema, parse_command_reply, parse_model_reply
from harness.workers.tools import Tools

logger = logging.getLogger(__name__)

_MAX_NOTE_LENGTH = 1000


class AdaptiveWorker(ABC):
    """Asks a program or a model until it gives a script, and runs the tools that it calls on the way."""

    adapts = True

    def __init__(self, settings: AdaptiveSettings, tools: Tools, model: str | None = None) -> None:
        self._settings = settings
        self._tools = tools
        self._model = model

    @abstractmethod
    def ask(self, conversation: Conversation, deadline: float) -> Answer:
        """Return one reply. Raise MalformedReply if it is invalid, and HarnessError if there is none."""

    def propose(self, request: FixRequest) -> Proposal | Decline | None:
        deadline = time.monotonic() + request.seconds_left
        # A worker keeps no state between replies, so each brief holds the whole conversation so far.
        conversation = Conversation(request, self._settings.tool_calls)
        authorship = Authorship(kind=self._settings.kind, model=self._model)
        while time.monotonic() < deadline:
            try:
                answer = self._next_answer(conversation, deadline)
            except MalformedReply as error:
                logger.info("%s gave an invalid reply", self._settings.label)
                authorship = replace(authorship, malformed_replies=authorship.malformed_replies + 1)
                if authorship.malformed_replies >= self._settings.malformed_replies:
                    return _refused(authorship, f"The worker's reply was invalid: {_sanitize(str(error))}.")
                conversation = conversation.after_error(f"Your reply was of no use: {error}.")
                continue

            if answer.hypothesis:
                authorship = replace(authorship, hypothesis=_sanitize(answer.hypothesis))
            if answer.tool is None:
                return _final_result(answer, authorship)

            logger.debug("%s uses the tool %s", self._settings.label, answer.tool.name)
            authorship = replace(authorship, tools=(*authorship.tools, answer.tool.name))
            step = self._tools.use(answer.tool, request)
            conversation = conversation.after_tool_call(replace(step, hypothesis=answer.hypothesis))
        return _refused(authorship, "The worker had no script when the rule's time was up.")

    def _next_answer(self, conversation: Conversation, deadline: float) -> Answer:
        """Return the next reply, which calls a tool only if calls are left."""
        answer = self.ask(conversation, deadline)
        # Small models give both a tool and a script. While calls are left, the script is only a draft.
        if answer.tool is None or conversation.tool_calls_left:
            return answer
        if not answer.script:
            raise MalformedReply("it asks for a tool, and no tool calls are left")
        return replace(answer, tool=None)


class CommandWorker(AdaptiveWorker):
    """The user's program. It is started for each reply, reads the brief as JSON, and prints its answer."""

    _settings: CommandWorkerSettings

    def ask(self, conversation: Conversation, deadline: float) -> Answer:
        settings = self._settings
        brief = render_brief(conversation, settings.brief_chars, _json_line)
        seconds_left = math.ceil(deadline - time.monotonic())
        timeout = min(settings.timeout, seconds_left)
        completed = process.run(settings.command, stdin=brief.encode(), timeout=timeout)
        if not completed.ok:
            raise HarnessError(
                "worker_failed", f"the worker {settings.label} {mask(completed.error_summary)}"
            )
        if len(completed.stdout) >= process.OUTPUT_CAP:  # A truncated script must not be run.
            raise MalformedReply("it is too long")
        try:
            reply = decode_script(completed.stdout)
        except ValueError as error:
            raise MalformedReply(f"it is not text: {error}") from None
        return parse_command_reply(reply)


class ChatWorker(AdaptiveWorker):
    """A model, which gets the brief as a prompt and replies in JSON."""

    def __init__(self, settings: ChatSettings, tools: Tools, database: Database) -> None:
        super().__init__(settings, tools, model=settings.model)
        self._client = ChatClient(settings, database)

    def ask(self, conversation: Conversation, deadline: float) -> Answer:
        request = conversation.request
        query = ChatQuery(
            role="worker",
            target=request.target,
            rule=request.rule,
            run=request.run,
            prompt=lambda budget: render_brief(conversation, budget, worker_prompt),
            schema=answer_schema(with_tools=conversation.tool_calls_left > 0),
            parse=parse_model_reply,
        )
        return self._client.ask(query, deadline)


def _final_result(answer: Answer, authorship: Authorship) -> Proposal | Decline | None:
    if answer.script:
        return Proposal(answer.script, replace(authorship, claimed_success=answer.claimed_success))
    if answer.hypothesis:
        return Decline(_sanitize(answer.hypothesis))
    return None


def _refused(authorship: Authorship, reason: str) -> Proposal:
    """Return a proposal that the loop refuses. Unlike having no fix, that costs the worker an attempt."""
    return Proposal(script="", authorship=authorship, refusal=reason)


def _sanitize(text: str) -> str:
    """Make a worker's text safe to store and show."""
    return clip(one_line(mask(text)), _MAX_NOTE_LENGTH)


def _json_line(brief: Brief) -> str:
    return to_json(brief) + "\n"
