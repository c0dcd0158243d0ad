"""A model as the architect."""

import contextlib
import time
from functools import partial

from msgspec.structs import replace

from harness.core.attempt import AttemptSummary, Reengagement, Reply
from harness.core.explanation import Explanation
from harness.core.text import clip, clip_middle
from harness.errors import HarnessError
from harness.workers import prompts, schemas
from harness.workers.architect import read_reply
from harness.workers.chat import Chat, Question
from harness.workers.replies import Malformed

_ASKINGS = 3
_ROOMS = ((30, 4000), (10, 1500), (5, 600), (3, 300), (3, 100), (1, 50))
"""How many attempts a prompt shows, and how many characters of each text."""


def consult(chat: Chat, payload: Reengagement, run: str | None, timeout: float) -> Reply | None:
    """None if the model makes no sense. A HarnessError means that its server was not reached."""
    deadline = time.monotonic() + timeout
    question = Question(
        role="architect",
        target=payload.target,
        rule=payload.rule,
        run=run,
        prompt=partial(_fitted, payload),
        schema=schemas.for_architect(),
        read=_read,
    )
    for _ in range(_ASKINGS):
        with contextlib.suppress(Malformed):
            return chat.ask(question, deadline)
    return None


def _read(text: str) -> Reply:
    if reply := read_reply(text):
        return reply
    raise Malformed("it holds no decision")


def _fitted(payload: Reengagement, budget: int) -> str:
    for attempts, text in _ROOMS:
        shorter = replace(
            payload,
            attempts=tuple(_shortened(attempt, text) for attempt in payload.attempts[-attempts:]),
            explanation=payload.explanation and Explanation(clip(payload.explanation.text, 3 * text)),
            vendor_fix=payload.vendor_fix and clip_middle(payload.vendor_fix, text),
        )
        if len(prompt := prompts.architect_prompt(shorter, prompts.IN_JSON)) <= budget:
            return prompt
    raise HarnessError("brief_too_large", f"even the shortest prompt does not fit in {budget:,} characters")


def _shortened(attempt: AttemptSummary, text: int) -> AttemptSummary:
    return replace(attempt, script=attempt.script and clip_middle(attempt.script, text))
