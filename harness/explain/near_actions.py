"""Compare what a fix did to modes, packages, units and running values with what a check wants."""

from collections.abc import Sequence

from harness.core.explanation import Cause, Finding, Subject
from harness.core.fix import Action, Change
from harness.explain.wording import listed, quote, visible

_ON_FILES = {Cause.WRONG_MODE: Action.MODE, Cause.WRONG_OWNER: Action.OWNER, Cause.WRONG_GROUP: Action.OWNER}


def on_actions(finding: Finding, changes: Sequence[Change]) -> str | None:
    """A sentence on what the fix did to the subject of a finding, or to another in its place."""
    if finding.cause in _ON_FILES:
        action = _ON_FILES[finding.cause]
        values = _values(changes, action, finding.path)
        return f"Your fix set the {action} {quote(values[-1])}." if values else None
    if finding.subject is Subject.PACKAGE and finding.cause is Cause.MISSING:
        return _on_packages(finding, changes)
    if finding.subject is Subject.UNIT and finding.name:
        verbs = _values(changes, Action.UNIT, finding.name, finding.name.removesuffix(".service"))
        return f"Your fix ran {listed(map(quote, verbs))} on it." if verbs else None
    keys = [change.subject for change in changes if change.action is Action.SYSCTL and change.subject]
    if not finding.fix_line and any(key in (finding.example or "") for key in keys):
        return "Your fix set only the running value, and the check wants it in a file too."
    return None


def _on_packages(finding: Finding, changes: Sequence[Change]) -> str | None:
    installs = (change for change in changes if change.action is Action.PACKAGE and change.value == "install")
    names = [change.subject for change in installs if change.subject]
    if finding.name in names:
        return "Your fix installs it, so that step did not succeed."
    return (
        f"Your fix installed {listed(map(visible, names))}, but the check takes only this name."
        if names
        else None
    )


def _values(changes: Sequence[Change], action: Action, *subjects: str | None) -> list[str]:
    return [
        c.value for c in changes if c.action is action and c.subject and c.subject in subjects and c.value
    ]
