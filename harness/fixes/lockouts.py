"""Foresee whether a rule would take away the harness's own login or sudo.

A run reverts such a fix like any other that fails a health check, so the rule can never pass. It is cheaper
to know beforehand. This goes by what the fix does or the check wants, and so is a warning and no proof.
"""

import logging
import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from harness import shell
from harness.core.fix import Action, Change
from harness.core.login import Login
from harness.fixes.examples import example_for
from harness.oval.requirements import LineAbsent, LinePresent, LineValue
from harness.oval.ways import ways_to_pass
from harness.programs import PROGRAMS
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

logger = logging.getLogger(__name__)

ADVICE = "list it in `run.hold` or waive it, and apply it by other means after the run"
KEYWORDS = re.compile(r"NOPASSWD|!authenticate|requiretty|NOEXEC|PermitRootLogin|PubkeyAuthentication")
"""A rule with no script is worth scanning for a lock-out if its description has one of these."""


def by_script(script: str, login: Login) -> str | None:
    """Return how the script would lock us out, in words that follow "it"."""
    return by_changes(_join_appends(shell.changes_of(script)), script, login)


def by_rule(results: Results, rule: RuleResult, script: str | None, login: Login) -> str | None:
    """Return how the script would lock us out or, if there is none, how any fix for the rule would."""
    if script:
        return by_script(script, login)
    try:
        changes, removed_lines = _required_changes(results, rule)
    except Exception:  # One odd rule must not stop the rest from being looked at.
        logger.warning("could not tell whether %s would lock us out", rule.rule, exc_info=True)
        return None
    return by_changes(changes, "\n".join(removed_lines), login)


def by_changes(changes: Sequence[Change], script: str, login: Login) -> str | None:
    for change in changes:
        for program in PROGRAMS:
            if how := program.locks_out(change, script, login):
                return how
    return None


def _join_appends(changes: Iterable[Change]) -> list[Change]:
    """Join each run of writes to one file, since a line may open a block for those that follow."""
    joined: list[Change] = []
    last_write: dict[str | None, int] = {}
    for change in changes:
        at = last_write.get(change.subject)
        if change.action is Action.APPEND and at is not None:
            joined[at] = replace(joined[at], lines=joined[at].lines + change.lines)
            continue
        if change.action in (Action.APPEND, Action.WRITE):
            last_write[change.subject] = len(joined)
        else:
            last_write.pop(change.subject, None)
        joined.append(change)
    return joined


def _required_changes(results: Results, rule: RuleResult) -> tuple[list[Change], list[str]]:
    """Return the changes to lines on the nearest way to a pass, and the lines that it removes."""
    changes, removed_lines = [], []
    for way in ways_to_pass(results, rule)[:1]:
        for requirement in way:
            if isinstance(requirement, LineAbsent):
                changes.append(Change(Action.EDIT, "", requirement.line.path))
                removed_lines.append(requirement.line.text)
            elif isinstance(requirement, LinePresent | LineValue):
                found = requirement.line if isinstance(requirement, LineValue) else None
                if line := example_for(requirement.matcher, found).line:
                    path = found.path if found else requirement.matcher.path
                    changes.append(Change(Action.APPEND, "", path, tuple(line.text.splitlines())))
    return changes, removed_lines
