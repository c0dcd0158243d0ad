"""The workers that write a fix for the situation, a program and a model, and their inner loop."""

import math
import time
from typing import Protocol

from msgspec.structs import replace

from harness import process
from harness.config.workers import AdaptiveSettings, ChatSettings, CommandWorkerSettings
from harness.core.attempt import Authorship
from harness.core.brief import Answer, Proposal, Situation, Step
from harness.core.document import to_json
from harness.core.secrets import mask
from harness.core.text import clip, one_line
from harness.errors import HarnessError
from harness.readers.source import decode
from harness.store.database import Database
from harness.workers import brief, prompts, replies, schemas
from harness.workers.brief import Inquiry
from harness.workers.chat import Chat, Question
from harness.workers.replies import Malformed
from harness.workers.tools import Tools

_NOTE_LIMIT = 1000


class Author(Protocol):
    model: str | None

    def answer(self, inquiry: Inquiry, deadline: float) -> Answer:
        """One reply. Raises Malformed for a useless one, and HarnessError if there is none."""


class Program:
    """Gets the brief as JSON on standard input, afresh for each reply."""

    model: str | None = None

    def __init__(self, settings: CommandWorkerSettings) -> None:
        self._settings = settings

    def answer(self, inquiry: Inquiry, deadline: float) -> Answer:
        settings = self._settings
        text = brief.fitted(inquiry, settings.brief_chars, lambda fitting: to_json(fitting) + "\n")
        timeout = min(settings.timeout, math.ceil(deadline - time.monotonic()))
        completed = process.run(settings.command, stdin=text.encode(), timeout=timeout)
        if not completed.ok:
            raise HarnessError("worker_failed", f"the worker {settings.label} {mask(completed.complaint)}")
        if len(completed.stdout) >= process.OUTPUT_CAP:
            raise Malformed("it is too long")
        return replies.script_or_answer(decode(completed.stdout))


class Model:
    """Gets the brief as a prompt."""

    def __init__(self, settings: ChatSettings, database: Database) -> None:
        self.model: str | None = settings.model
        self._chat = Chat(settings, database)

    def answer(self, inquiry: Inquiry, deadline: float) -> Answer:
        situation = inquiry.situation
        question = Question(
            role="worker",
            target=situation.target,
            rule=situation.rule,
            run=situation.run,
            prompt=lambda budget: brief.fitted(inquiry, budget, prompts.worker_prompt),
            schema=schemas.for_worker(with_tools=inquiry.tool_calls_left > 0),
            read=_reasoned_answer,
        )
        return self._chat.ask(question, deadline)


def _reasoned_answer(text: str) -> Answer:
    answer = replies.json_answer(text)
    if not (answer.hypothesis or "").strip():
        raise Malformed("it states no `hypothesis`")
    return answer


class Adaptive:
    """Asks its author until there is a script, and serves the tools that it asks for on the way."""

    adapts = True

    def __init__(self, settings: AdaptiveSettings, author: Author, tools: Tools) -> None:
        self._settings = settings
        self._author = author
        self._tools = tools

    def propose(self, situation: Situation) -> Proposal | None:
        settings, deadline = self._settings, time.monotonic() + situation.seconds_left
        inquiry = Inquiry(situation, settings.tool_calls)
        authorship = Authorship(kind=settings.kind, model=self._author.model)
        while time.monotonic() < deadline:
            try:
                answer = self._ask(inquiry, deadline)
            except Malformed as fault:
                authorship = replace(authorship, malformed_replies=authorship.malformed_replies + 1)
                if authorship.malformed_replies >= settings.malformed_replies:
                    return Proposal("", authorship, f"The worker's reply was of no use: {_note(str(fault))}.")
                step = Step(error=f"Your reply was of no use: {fault}.")
                inquiry = replace(inquiry, steps=(*inquiry.steps, step))
                continue
            if answer.hypothesis:
                authorship = replace(authorship, hypothesis=_note(answer.hypothesis))
            if answer.tool is None:
                authorship = replace(authorship, claimed_success=answer.claimed_success)
                return Proposal(answer.script, authorship) if answer.script else None
            authorship = replace(authorship, tools=(*authorship.tools, answer.tool.name))
            step = replace(self._tools.use(answer.tool, situation), hypothesis=answer.hypothesis)
            inquiry = Inquiry(situation, inquiry.tool_calls_left - 1, (*inquiry.steps, step))
        return Proposal("", authorship, "The worker had no script when the rule's time was up.")

    def _ask(self, inquiry: Inquiry, deadline: float) -> Answer:
        """Small models give both a tool and a script. While calls are left, the script is a draft."""
        answer = self._author.answer(inquiry, deadline)
        if inquiry.tool_calls_left:
            return answer
        if answer.tool and not answer.script:
            raise Malformed("it asks for a tool, and no tool calls are left")
        return replace(answer, tool=None)


def _note(text: str) -> str:
    return clip(one_line(mask(text)), _NOTE_LIMIT)
