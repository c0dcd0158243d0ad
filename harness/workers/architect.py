"""Hand a payload to the architect, a command or a webhook, and read its reply."""

import json
import re
from collections.abc import Sequence

from harness import process
from harness.config.workers import ArchitectSettings
from harness.core.attempt import Decision, Reengagement, Reply
from harness.core.document import to_json
from harness.core.text import clip, inert
from harness.errors import HarnessError
from harness.workers import http

_MAX_PLAN_LENGTH = 8000
_MOST_OBJECTS = 2000
_OBJECT_START = re.compile(r'\{\s*"')
_DECISIONS = "|".join(Decision)
# Models like to dress these lines in Markdown, as in `> **VERDICT:** PIVOT`.
_VERDICT_LINE = re.compile(
    rf"^[ \t*_#>`-]*VERDICT[ *_`]*:[ \t*_`]*({_DECISIONS})(?![a-z])"
    rf"(?![ \t]*(?:[|/,]|or)[ \t]*(?:{_DECISIONS}))",  # `CONTINUE | PIVOT` is a menu, not a decision.
    re.MULTILINE | re.IGNORECASE,
)
_PLAN = re.compile(r"^[ \t*_#>`-]*NEW_PLAN[ *_`]*:[*_]*(.*)", re.MULTILINE | re.IGNORECASE | re.DOTALL)


def send(settings: ArchitectSettings, payload: Reengagement, timeout: float) -> Reply | None:
    """Deliver one payload. A HarnessError means that it may not have arrived."""
    body = (to_json(payload) + "\n").encode()
    if settings.url:
        # A payload that may not have arrived is sent again, and the key lets the receiver tell.
        headers = {"Idempotency-Key": payload.id, **http.bearer(settings.token_env)}
        return read_reply(_post_to_webhook(settings.url, body, headers, timeout))
    assert settings.command
    return read_reply(_run_command(settings.command, body, timeout))


def _post_to_webhook(url: str, body: bytes, headers: dict[str, str], timeout: float) -> str:
    response = http.post(url, body, headers=headers, timeout=timeout)
    if not response.ok:
        raise HarnessError("architect_failed", f"{response.origin} answered {response.status}")
    return response.text


def _run_command(command: Sequence[str], body: bytes, timeout: float) -> str:
    completed = process.run(command, stdin=body, timeout=timeout)
    if not completed.ok:
        raise HarnessError("architect_failed", f"the command {completed.complaint}")
    return completed.text


def read_reply(text: str) -> Reply | None:
    """JSON `{"decision", "plan"}`, or a `VERDICT:` line and a `NEW_PLAN:`. Anything else is no reply."""
    # A model that thinks aloud may change its mind, so the last one counts.
    replies = _replies_in_lines(text) | _replies_in_json(text)
    if not replies:
        return None
    return replies[max(replies)]


def _replies_in_lines(text: str) -> dict[int, Reply]:
    """By their place in the text."""
    plan = None
    if match := _PLAN.search(text):
        # The plan runs to the end of the text, unless the verdict comes after it.
        plan = _VERDICT_LINE.split(match[1])[0]
    replies = {}
    for line in list(_VERDICT_LINE.finditer(text))[-1:]:
        if reply := _validated_reply(line[1], plan):
            replies[line.start()] = reply
    return replies


def _replies_in_json(text: str) -> dict[int, Reply]:
    """One may stand in a Markdown fence, or among the lines of a log, which may be JSON too."""
    decoder = json.JSONDecoder()
    replies = {}
    position = 0
    for _ in range(_MOST_OBJECTS):
        start = _OBJECT_START.search(text, position)
        if start is None:
            break
        try:
            document, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            # What a broken object holds is no reply of its own.
            position = max(start.end(), getattr(error, "pos", 0))
            continue
        if reply := _validated_reply(document.get("decision"), document.get("plan")):
            replies[start.start()] = reply
    return replies


def _validated_reply(decision: object, plan: object) -> Reply | None:
    if not isinstance(decision, str):
        return None
    name = decision.strip().upper()
    if name not in Decision.__members__:
        return None
    if not isinstance(plan, str) or not plan.strip():
        return Reply(Decision(name), plan=None)
    return Reply(Decision(name), plan=clip(inert(plan.strip()), _MAX_PLAN_LENGTH))
