"""Send a payload to the architect, which is a command, a webhook or a model, and parse its reply."""

import json
import logging
import re
import time

from msgspec import Struct
from msgspec.structs import replace

from harness import process
from harness.config.workers import ArchitectSettings, ChatSettings
from harness.core.attempt import Decision, Reengagement, Reply
from harness.core.explanation import Explanation
from harness.core.text import clip, clip_middle, escape_controls, to_json
from harness.errors import HarnessError
from harness.store.database import Database
from harness.workers import http, prompts
from harness.workers.chat_client import ChatClient, ChatQuery
from harness.workers.replies import MalformedReply, decision_schema

logger = logging.getLogger(__name__)

_MAX_MALFORMED_REPLIES = 3
_MAX_PLAN_LENGTH = 8000
_MAX_JSON_OBJECTS = 2000
_OBJECT_START = re.compile(r'\{\s*"')
_DECISIONS = "|".join(Decision)
# Models like to wrap these lines in Markdown, as in `> **VERDICT:** PIVOT`.
_VERDICT_LINE = re.compile(
    rf"^[ \t*_#>`-]*VERDICT[ *_`]*:[ \t*_`]*({_DECISIONS})(?![a-z])"
    rf"(?![ \t]*(?:[|/,]|or)[ \t]*(?:{_DECISIONS}))",  # `CONTINUE | PIVOT` is a menu, not a decision.
    re.MULTILINE | re.IGNORECASE,
)
_PLAN = re.compile(r"^[ \t*_#>`-]*NEW_PLAN[ *_`]*:[*_]*(.*)", re.MULTILINE | re.IGNORECASE | re.DOTALL)


class _Limits(Struct, frozen=True):
    """How many attempts a prompt shows, and how many characters of each text."""

    attempts: int
    text: int


# From the fullest prompt to the shortest.
_LIMITS = (
    _Limits(attempts=30, text=4000),
    _Limits(attempts=10, text=1500),
    _Limits(attempts=5, text=600),
    _Limits(attempts=3, text=300),
    _Limits(attempts=3, text=100),
    _Limits(attempts=1, text=50),
)
_EXPLANATION_WEIGHT = 3  # A plan is made from the explanation, so it gets the space of several texts.


def send(settings: ArchitectSettings, payload: Reengagement, timeout: float) -> Reply | None:
    """Send a payload to a webhook or a command. A HarnessError means that it may not have arrived."""
    body = (to_json(payload) + "\n").encode()
    if settings.url:
        # A payload that may not have arrived is sent again, and the key lets the receiver drop the repeat.
        headers = {"Idempotency-Key": payload.id, **http.auth_header(settings.token_env)}
        response = http.post(settings.url, body, headers=headers, timeout=timeout)
        if not response.ok:
            raise HarnessError("architect_failed", f"{response.origin} answered {response.status}")
        return parse_reply(response.text)
    assert settings.command
    completed = process.run(settings.command, stdin=body, timeout=timeout)
    if not completed.ok:
        raise HarnessError("architect_failed", f"the command {completed.error_summary}")
    return parse_reply(completed.text)


def ask_model(
    settings: ChatSettings, database: Database, payload: Reengagement, run: str | None, timeout: float
) -> Reply | None:
    """Return a model's decision, or None if it gives none. A HarnessError means that its server failed."""
    deadline = time.monotonic() + timeout
    client = ChatClient(settings, database)
    query = ChatQuery(
        role="architect",
        target=payload.target,
        rule=payload.rule,
        run=run,
        prompt=lambda budget: _fit_prompt(payload, budget),
        schema=decision_schema(),
        parse=_require_reply,
    )
    for _ in range(_MAX_MALFORMED_REPLIES):
        try:
            return client.ask(query, deadline)
        except MalformedReply as error:
            logger.info("the architect's reply is invalid: %s", error)
    return None


def parse_reply(text: str) -> Reply | None:
    """Find JSON with `decision` and `plan`, or the lines `VERDICT:` and `NEW_PLAN:`, anywhere in a text."""
    # A model that thinks aloud may change its mind, so the last one counts.
    by_position = _replies_in_lines(text) | _replies_in_json(text)
    if not by_position:
        return None
    return by_position[max(by_position)]


def _require_reply(text: str) -> Reply:
    reply = parse_reply(text)
    if reply is None:
        raise MalformedReply("it holds no decision")
    return reply


def _replies_in_lines(text: str) -> dict[int, Reply]:
    """Return the reply of the last `VERDICT:` line, by its position."""
    lines = list(_VERDICT_LINE.finditer(text))
    if not lines:
        return {}
    plan = None
    if match := _PLAN.search(text):
        # The plan runs to the end of the text, unless the verdict comes after it.
        plan = _VERDICT_LINE.split(match[1])[0]
    if reply := _to_reply(lines[-1][1], plan):
        return {lines[-1].start(): reply}
    return {}


def _replies_in_json(text: str) -> dict[int, Reply]:
    """Return the JSON replies by position. One may be in a Markdown fence, or among JSON log lines."""
    decoder = json.JSONDecoder()
    replies = {}
    position = 0
    for _ in range(_MAX_JSON_OBJECTS):
        start = _OBJECT_START.search(text, position)
        if start is None:
            break
        try:
            document, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            # Skip what was parsed: an object nested in a broken one is no reply.
            position = max(start.end(), getattr(error, "pos", 0))
            continue
        if reply := _to_reply(document.get("decision"), document.get("plan")):
            replies[start.start()] = reply
    return replies


def _to_reply(decision: object, plan: object) -> Reply | None:
    if not isinstance(decision, str):
        return None
    name = decision.strip().upper()
    if name not in Decision.__members__:
        return None
    if not isinstance(plan, str) or not plan.strip():
        return Reply(Decision(name), plan=None)
    return Reply(Decision(name), plan=clip(escape_controls(plan.strip()), _MAX_PLAN_LENGTH))


def _fit_prompt(payload: Reengagement, budget: int) -> str:
    """Return the fullest prompt of at most `budget` characters."""
    for limits in _LIMITS:
        prompt = prompts.architect_prompt(_shorten(payload, limits), prompts.ANSWER_IN_JSON)
        if len(prompt) <= budget:
            return prompt
    raise HarnessError("brief_too_large", f"even the shortest prompt does not fit in {budget:,} characters")


def _shorten(payload: Reengagement, limits: _Limits) -> Reengagement:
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
