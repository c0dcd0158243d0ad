"""A model as the architect."""

import logging
import time

from msgspec import Struct
from msgspec.structs import replace

from harness.config.workers import ChatSettings
from harness.core.attempt import Reengagement, Reply
from harness.core.explanation import Explanation
from harness.core.text import clip, clip_middle
from harness.errors import HarnessError
from harness.store.database import Database
from harness.workers import prompts, schemas
from harness.workers.architect import read_reply
from harness.workers.chat_client import ChatClient, ChatQuery
from harness.workers.replies import MalformedReply

logger = logging.getLogger(__name__)

_MAX_MALFORMED_REPLIES = 3


class _PayloadLimits(Struct, frozen=True):
    """How many attempts a prompt shows, and how many characters of each text."""

    attempts: int
    text: int


# From the fullest prompt to the shortest.
_LIMITS = (
    _PayloadLimits(attempts=30, text=4000),
    _PayloadLimits(attempts=10, text=1500),
    _PayloadLimits(attempts=5, text=600),
    _PayloadLimits(attempts=3, text=300),
    _PayloadLimits(attempts=3, text=100),
    _PayloadLimits(attempts=1, text=50),
)
_EXPLANATION_WEIGHT = 3  # A plan is made from the explanation, so it gets the space of several texts.


def consult(
    settings: ChatSettings, database: Database, payload: Reengagement, run: str | None, timeout: float
) -> Reply | None:
    """None if the model makes no sense. A HarnessError means that its server was not reached."""
    deadline = time.monotonic() + timeout
    client = ChatClient(settings, database)
    query = ChatQuery(
        role="architect",
        target=payload.target,
        rule=payload.rule,
        run=run,
        prompt=lambda budget: _prompt_within(budget, payload),
        schema=schemas.for_architect(),
        parse=_reply_with_decision,
    )
    for _ in range(_MAX_MALFORMED_REPLIES):
        try:
            return client.ask(query, deadline)
        except MalformedReply as error:
            logger.info("the architect's reply is of no use: %s", error)
    return None


def _reply_with_decision(text: str) -> Reply:
    reply = read_reply(text)
    if reply is None:
        raise MalformedReply("it holds no decision")
    return reply


def _prompt_within(budget: int, payload: Reengagement) -> str:
    for limits in _LIMITS:
        prompt = prompts.architect_prompt(_abridge(payload, limits), prompts.ANSWER_IN_JSON)
        if len(prompt) <= budget:
            return prompt
    raise HarnessError("brief_too_large", f"even the shortest prompt does not fit in {budget:,} characters")


def _abridge(payload: Reengagement, limits: _PayloadLimits) -> Reengagement:
    attempts = []
    for attempt in payload.attempts[-limits.attempts :]:
        if attempt.script:
            attempt = replace(attempt, script=clip_middle(attempt.script, limits.text))
        attempts.append(attempt)
    payload = replace(payload, attempts=tuple(attempts))
    if payload.explanation:
        text = clip(payload.explanation.text, _EXPLANATION_WEIGHT * limits.text)
        payload = replace(payload, explanation=Explanation(text))
    if payload.vendor_fix:
        payload = replace(payload, vendor_fix=clip_middle(payload.vendor_fix, limits.text))
    return payload
