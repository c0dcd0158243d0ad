"""What the workers that write a fix for the situation share: the conversation that leads to a script."""

import logging
import time
from abc import ABC, abstractmethod

from msgspec.structs import replace

from harness.config.workers import AdaptiveSettings
from harness.core.attempt import Authorship
from harness.core.brief import Answer, Decline, Proposal, Situation
from harness.core.secrets import mask
from harness.core.text import clip, one_line
from harness.workers.brief import Conversation
from harness.workers.replies import MalformedReply
from harness.workers.tools import Tools

logger = logging.getLogger(__name__)

_MAX_NOTE_LENGTH = 1000


class AdaptiveWorker(ABC):
    """Asks a program or a model until there is a script, and serves the tools that it wants on the way."""

    adapts = True

    def __init__(self, settings: AdaptiveSettings, tools: Tools, model: str | None = None) -> None:
        self._settings = settings
        self._tools = tools
        self._model = model

    @abstractmethod
    def ask(self, conversation: Conversation, deadline: float) -> Answer:
        """One reply. Raises MalformedReply for a useless one, and HarnessError if there is none."""

    def propose(self, situation: Situation) -> Proposal | Decline | None:
        deadline = time.monotonic() + situation.seconds_left
        # Whoever answers keeps nothing between replies. Each brief holds the whole conversation so far.
        conversation = Conversation(situation, self._settings.tool_calls)
        authorship = Authorship(kind=self._settings.kind, model=self._model)
        while time.monotonic() < deadline:
            try:
                answer = self._next_answer(conversation, deadline)
            except MalformedReply as error:
                logger.info("%s gave a reply that is of no use", self._settings.label)
                authorship = replace(authorship, malformed_replies=authorship.malformed_replies + 1)
                if authorship.malformed_replies >= self._settings.malformed_replies:
                    return _refusal(authorship, f"The worker's reply was of no use: {_note(str(error))}.")
                conversation = conversation.after_error(f"Your reply was of no use: {error}.")
                continue

            if answer.hypothesis:
                authorship = replace(authorship, hypothesis=_note(answer.hypothesis))
            if answer.tool is None:
                if not answer.script:
                    return Decline(_note(answer.hypothesis)) if answer.hypothesis else None
                return Proposal(answer.script, replace(authorship, claimed_success=answer.claimed_success))

            logger.debug("%s uses the tool %s", self._settings.label, answer.tool.name)
            authorship = replace(authorship, tools=(*authorship.tools, answer.tool.name))
            step = self._tools.use(answer.tool, situation)
            conversation = conversation.after_tool_call(replace(step, hypothesis=answer.hypothesis))
        return _refusal(authorship, "The worker had no script when the rule's time was up.")

    def _next_answer(self, conversation: Conversation, deadline: float) -> Answer:
        """It asks for a tool only if one may be used."""
        answer = self.ask(conversation, deadline)
        # Small models give both a tool and a script. While calls are left, the script is only a draft.
        if answer.tool is None or conversation.tool_calls_left:
            return answer
        if not answer.script:
            raise MalformedReply("it asks for a tool, and no tool calls are left")
        return replace(answer, tool=None)


def _refusal(authorship: Authorship, reason: str) -> Proposal:
    """Unlike having no fix, this costs the worker an attempt."""
    return Proposal(script="", authorship=authorship, refusal=reason)


def _note(text: str) -> str:
    """The worker's words, fit to be stored and shown."""
    return clip(one_line(mask(text)), _MAX_NOTE_LENGTH)
