"""Hand a payload to the architect, a command or a URL, and read its reply."""

import json
import re

from harness import process
from harness.config.workers import ArchitectSettings
from harness.core.attempt import Decision, Reengagement, Reply
from harness.core.document import to_json
from harness.core.text import clip, inert
from harness.errors import HarnessError
from harness.workers import http

_PLAN_LIMIT = 8000
_DECISIONS = "|".join(Decision)
# Models like to dress these lines in Markdown. "VERDICT: CONTINUE | PIVOT" is a menu, not a decision.
_VERDICT_LINE = re.compile(
    rf"^[ \t*_#>`-]*VERDICT[ *_`]*:[ \t*_`]*({_DECISIONS})(?![a-z])"
    rf"(?![ \t]*(?:[|/,]|or)[ \t]*(?:{_DECISIONS}))",
    re.MULTILINE | re.IGNORECASE,
)
_PLAN = re.compile(r"^[ \t*_#>`-]*NEW_PLAN[ *_`]*:[*_]*(.*)", re.MULTILINE | re.IGNORECASE | re.DOTALL)


def send(settings: ArchitectSettings, payload: Reengagement, timeout: float) -> Reply | None:
    """Deliver one payload. A HarnessError means that it may not have arrived."""
    body = (to_json(payload) + "\n").encode()
    if settings.url:
        headers = {"Idempotency-Key": payload.id, **http.bearer(settings.token_env)}
        response = http.post(settings.url, body, headers=headers, timeout=timeout)
        if not response.ok:
            raise HarnessError("architect_failed", f"{response.origin} answered {response.status}")
        return read_reply(response.text)
    assert settings.command
    completed = process.run(settings.command, stdin=body, timeout=timeout)
    if not completed.ok:
        raise HarnessError("architect_failed", f"the command {completed.complaint}")
    return read_reply(completed.text)


def read_reply(text: str) -> Reply | None:
    """JSON `{"decision", "plan"}`, or a `VERDICT:` line and a `NEW_PLAN:`. Anything else is no reply."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = None
    if isinstance(document, dict):
        return _reply(document.get("decision"), document.get("plan"))
    verdicts, plan = _VERDICT_LINE.findall(text), _PLAN.search(text)
    if not verdicts:
        return None
    return _reply(verdicts[-1], plan and _VERDICT_LINE.split(plan[1])[0])


def _reply(decision: object, plan: object) -> Reply | None:
    if not isinstance(decision, str) or decision.strip().upper() not in Decision.__members__:
        return None
    plan = clip(inert(plan.strip()), _PLAN_LIMIT) if isinstance(plan, str) else None
    return Reply(Decision(decision.strip().upper()), plan or None)
