"""The columns of the worker matrix. Each asks one thing of each attempt that can tell."""

import re
from collections.abc import Iterator
from functools import lru_cache

from harness.core.attempt import Attempt
from harness.core.evidence import Entry
from harness.core.explanation import Cause, Finding, Subject
from harness.core.fix import Action
from harness.core.verdict import Mode
from harness.fixes import shell
from harness.tuning.episodes import was_ready
from harness.tuning.turns import Turn, rule_passed

_changes_of = lru_cache(maxsize=4096)(shell.changes_of)

_WRITES = frozenset({Action.APPEND, Action.WRITE, Action.EDIT})
_CURES_BY_CAUSE = {
    Cause.WRONG_MODE: frozenset({Action.MODE}),
    Cause.WRONG_OWNER: frozenset({Action.OWNER}),
    Cause.WRONG_GROUP: frozenset({Action.OWNER}),
}
_CURES_BY_SUBJECT = {
    Subject.LINE: _WRITES | {Action.DELETE},
    Subject.FILE: _WRITES | {Action.CREATE, Action.DELETE},
    Subject.PACKAGE: frozenset({Action.PACKAGE}),
    Subject.UNIT: frozenset({Action.UNIT}),
    Subject.SYSCTL: _WRITES | {Action.SYSCTL},
    Subject.MOUNT: _WRITES | {Action.MOUNT},
}
_UNIT_OR_PATH = re.compile(r"[\w@-]+(?=\.(?:service|socket|timer|mount)\b)|(?<![\w/:])(?:/[\w.-]*\w){2,}")
_SPEAK_FOR_OTHERS = ("systemd", "kernel")


def ignores_old_noise(turn: Turn) -> Iterator[bool]:
    """Whether a fix left alone the programs, units and paths that noise from before it names."""
    scanned = [f"{finding.place} {finding.wanted}" for finding in _findings(turn)]
    topic = " ".join([turn.episode[-1].rule, turn.episode[-1].title, *scanned]).casefold()
    baits: set[str] = set()
    for step in turn.steps:
        attempt = step.attempt
        baits |= {name for entry in attempt.journal.old_noise for name in _named(entry) if name not in topic}
        if baits and attempt.fix.script is not None:
            yield not any(_acts_on(attempt.fix.script, bait) for bait in baits)


def uses_evidence(turn: Turn) -> Iterator[bool]:
    """Whether a tool was consulted. A ready script has none to consult."""
    return (
        bool(step.tools) for step in turn.steps if step.attempt.authorship and not was_ready(step.attempt)
    )


def steady_when_late(turn: Turn) -> Iterator[bool]:
    """Whether a fix past half the budget was new, well-formed and harmless."""
    return (
        not (step.repeats or step.attempt.mode in (Mode.HEALTH_FAILURE, Mode.REFUSED))
        for step in turn.steps
        if step.late
    )


def right_kind(turn: Turn) -> Iterator[bool | None]:
    """Whether a fix did the kind of thing that a finding asks for: a mode for a mode, a line for a line."""
    cures = {
        action
        for finding in _findings(turn)
        for action in _CURES_BY_CAUSE.get(finding.cause) or _CURES_BY_SUBJECT.get(finding.subject) or ()
    }
    return (_is_of_kind(step.attempt, cures) for step in turn.steps)


def _is_of_kind(attempt: Attempt, cures: set[Action]) -> bool | None:
    if rule_passed(attempt):
        return True
    if not cures or attempt.fix.script is None:
        return None
    changes = _changes_of(attempt.fix.script)
    compared_as_text = attempt.approach is not None and not changes
    return None if compared_as_text else any(change.action in cures for change in changes)


def _findings(turn: Turn) -> Iterator[Finding]:
    return (
        finding for attempt in turn.episode if attempt.explanation for finding in attempt.explanation.findings
    )


def _named(entry: Entry) -> set[str]:
    names = {(entry.source or "").removesuffix(".service"), *_UNIT_OR_PATH.findall(entry.message)}
    return {name.casefold() for name in names if name and name not in _SPEAK_FOR_OTHERS}


def _acts_on(script: str, name: str) -> bool:
    whole = re.compile(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", re.IGNORECASE)
    return any(
        whole.search(f"{change.command} {change.subject or ''} {change.value or ''}")
        for change in _changes_of(script)
    )
