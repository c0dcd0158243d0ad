"""The chat worker: a model, which gets the brief as a prompt and replies in JSON."""

from harness.config.workers import ChatSettings
from harness.core.brief import Answer
from harness.store.database import Database
from harness.workers import schemas
from harness.workers.adaptive import AdaptiveWorker
from harness.workers.brief import Conversation, render_brief
from harness.workers.chat_client import ChatClient, ChatQuery
from harness.workers.prompts import worker_prompt
from harness.workers.replies import MalformedReply, json_answer
from harness.workers.tools import Tools


class ChatWorker(AdaptiveWorker):
    def __init__(self, settings: ChatSettings, tools: Tools, database: Database) -> None:
        super().__init__(settings, tools, model=settings.model)
        self._client = ChatClient(settings, database)

    def ask(self, conversation: Conversation, deadline: float) -> Answer:
        situation = conversation.situation
        query = ChatQuery(
            role="worker",
            target=situation.target,
            rule=situation.rule,
            run=situation.run,
            prompt=lambda budget: render_brief(conversation, budget, worker_prompt),
            schema=schemas.for_worker(with_tools=conversation.tool_calls_left > 0),
            parse=_answer_with_hypothesis,
        )
        return self._client.ask(query, deadline)


def _answer_with_hypothesis(text: str) -> Answer:
    """A program may leave its reasons out, but a model may not."""
    answer = json_answer(text)
    if answer.hypothesis is None or not answer.hypothesis.strip():
        raise MalformedReply("it states no `hypothesis`")
    return answer
