"""A worker's habits. Each function asks one question, and yields an answer for each attempt that can tell."""

import re
from collections.abc import Iterator
from functools import lru_cache

from harness.core.attempt import Attempt, Attempts
from harness.core.evidence import Entry
from harness.core.explanation import Cause, Finding, Subject
from harness.core.fix import CONTENT_ACTIONS, Action
from harness.core.verdict import Mode
from harness.fixes import shell
from harness.tuning.authorship import was_ready
from harness.tuning.scores.contributions import Contribution

# Parsing is the slow part of the report, and the hosts of a fleet get the same scripts.
_changes_of = lru_cache(maxsize=4096)(shell.changes_of)

_WRITES = frozenset(CONTENT_ACTIONS)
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

_UNIT_OR_PATH = re.compile(
    r"[\w@-]+(?=\.(?:service|socket|timer|mount)\b)"  # A unit, without its suffix.
    r"|(?<![\w/:])(?:/[\w.-]*\w){2,}"  # An absolute path of two parts or more, outside any URL.
)
# These two log on behalf of other programs, so their own names say nothing of who complains.
_LOG_FOR_OTHERS = ("systemd", "kernel")


def ignores_old_noise(contribution: Contribution) -> Iterator[bool]:
    """Whether a fix left alone the programs, units and paths that noise from before it names."""
    if not any(attempt.journal.old_noise for attempt in contribution.attempts):
        return  # As is usual, and the topic is not worth working out.
    topic = _topic_of(contribution.episode)
    unrelated: set[str] = set()
    for attempt in contribution.attempts:
        for entry in attempt.journal.old_noise:
            # Noise from the rule's own service is no distraction: a good fix may well restart that.
            unrelated.update(name for name in _names_in(entry) if name not in topic)
        if unrelated and attempt.fix.script is not None:
            yield not any(_acts_on(attempt.fix.script, name) for name in unrelated)


def uses_evidence(contribution: Contribution) -> Iterator[bool]:
    """Whether a tool was consulted."""
    for step in contribution.steps:
        # Only a run records tools, and a ready script has none to consult.
        if step.attempt.authorship and not was_ready(step.attempt):
            yield bool(step.tools)


def steady_when_late(contribution: Contribution) -> Iterator[bool]:
    """Whether a fix past half the budget was new, well-formed and harmless."""
    for step in contribution.steps:
        if step.late:
            yield not step.repeats and step.attempt.mode not in (Mode.HEALTH_FAILURE, Mode.REFUSED)


def right_kind(contribution: Contribution) -> Iterator[bool]:
    """Whether a fix did the kind of thing that a finding asks for: a mode for a mode, a line for a line."""
    cures: set[Action] = set()
    for finding in _findings_of(contribution.episode):
        cures |= _cures_for(finding)
    for attempt in contribution.attempts:
        answer = _is_of_kind(attempt, cures)
        if answer is not None:
            yield answer


def _cures_for(finding: Finding) -> frozenset[Action]:
    # The cause is the more exact: no write mends a file's mode.
    if finding.cause in _CURES_BY_CAUSE:
        return _CURES_BY_CAUSE[finding.cause]
    return _CURES_BY_SUBJECT.get(finding.subject, frozenset())


def _is_of_kind(attempt: Attempt, cures: set[Action]) -> bool | None:
    if attempt.rule_passed:
        return True
    if not cures or attempt.fix.script is None:
        return None
    changes = _changes_of(attempt.fix.script)
    # It does something, but not in shell that we can read: a Python program, say.
    if attempt.approach is not None and not changes:
        return None
    return any(change.action in cures for change in changes)


def _findings_of(episode: Attempts) -> Iterator[Finding]:
    for attempt in episode:
        if attempt.explanation:
            yield from attempt.explanation.findings


def _topic_of(episode: Attempts) -> str:
    """The text in which to look for a name, to tell whether the rule is about it."""
    phrases = [episode[-1].rule, episode[-1].title]
    for finding in _findings_of(episode):
        # The phrases, because `path` is one file, and `place` lists the others that the check reads too.
        phrases += [finding.place, finding.wanted]
    return " ".join(phrases).casefold()


def _names_in(entry: Entry) -> Iterator[str]:
    """The program that logged an entry, and the units and paths in its message."""
    program = (entry.source or "").removesuffix(".service")
    for name in (program, *_UNIT_OR_PATH.findall(entry.message)):
        if name and name not in _LOG_FOR_OTHERS:
            yield name.casefold()


def _acts_on(script: str, name: str) -> bool:
    # A dot may follow, so that `cups` is found in `cups.service`.
    whole_name = re.compile(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", re.IGNORECASE)
    for change in _changes_of(script):
        if whole_name.search(f"{change.command} {change.subject or ''} {change.value or ''}"):
            return True
    return False
