"""A script's changes in one line: `appends to /etc/f; restarts ssh`."""

from harness.core.fix import CONTENT_ACTIONS, Action, Change
from harness.core.text import listed

_MAX_LENGTH = 160
_MAX_SUBJECTS = 3
_MAX_NAME_LENGTH = 70
_SEPARATOR = "; "
_ELLIPSIS = "..."

_VERBS = {
    Action.APPEND: "appends to",
    Action.WRITE: "writes",
    Action.EDIT: "edits",
    Action.CREATE: "creates",
    Action.DELETE: "deletes",
    Action.SYSCTL: "sets",
    Action.OTHER: "runs",
}
_UNKNOWN_SUBJECTS = {Action.PACKAGE: "packages", Action.UNIT: "units", Action.SYSCTL: "kernel parameters"}
# The subcommands that are English verbs, and take an `s`.
_PACKAGE_VERBS = frozenset(["install", "reinstall", "remove", "purge", "update", "upgrade"])
_UNIT_VERBS = frozenset(["start", "stop", "restart", "reload", "enable", "disable", "mask", "unmask"])


def summary_of(changes: list[Change]) -> str:
    """One clause for each verb, in the order of first use."""
    written = {change.subject for change in changes if change.action in CONTENT_ACTIONS}
    subjects_by_verb: dict[str, list[str]] = {}
    for change in changes:
        if change.action is Action.CREATE and change.subject in written:
            continue  # That a file is created goes without saying once it is written.
        subjects_by_verb.setdefault(_verb(change), []).append(_subject(change))
    clauses = [_clause(verb, subjects) for verb, subjects in subjects_by_verb.items()]
    return _SEPARATOR.join(_clauses_that_fit(clauses))


def _clause(verb: str, subjects: list[str]) -> str:
    distinct = list(dict.fromkeys(subjects))
    shown = _MAX_SUBJECTS
    if len(distinct) > _MAX_SUBJECTS:
        shown -= 1  # "and 2 more" takes the place of a name.
    return f"{verb} {listed(distinct, shown)}"


def _clauses_that_fit(clauses: list[str]) -> list[str]:
    """The first is kept however long it is."""
    length = 0
    for index, clause in enumerate(clauses):
        length += len(clause) + len(_SEPARATOR)
        if length > _MAX_LENGTH and index > 0:
            return [*clauses[:index], "and more"]
    return clauses


def _verb(change: Change) -> str:
    value = _displayed(change.value or "")
    match change.action:
        case Action.MODE | Action.OWNER:
            return _attribute_verb(change.action, value)
        case Action.PACKAGE | Action.UNIT if value in _PACKAGE_VERBS or value in _UNIT_VERBS:
            return value + "s"
        case Action.PACKAGE | Action.UNIT:
            return f"runs {change.command} {value}".strip() + " on"
        case Action.MOUNT if change.command == "umount":
            return "unmounts"
        case Action.MOUNT if "remount" in value:
            return "remounts"
        case Action.MOUNT:
            return "mounts"
        case Action.WRITE if change.command == "ln":
            return "links"
    return _VERBS[change.action]


def _attribute_verb(action: Action, value: str) -> str:
    if not value:
        return f"sets the {action.value} of"
    if value.startswith(":"):
        return f"sets group {value.lstrip(':')} on"
    return f"sets {action.value} {value} on"


def _subject(change: Change) -> str:
    if change.action is Action.OTHER:
        return _displayed(f"{change.command} {change.value or ''}")
    if change.subject is None:
        return _UNKNOWN_SUBJECTS.get(change.action, "paths") + " found at run time"
    if change.action is Action.SYSCTL and change.value:
        return _displayed(f"{change.subject}={change.value}")
    return _displayed(change.subject)


def _displayed(text: str) -> str:
    """Text from the script, short and with nothing in it that could drive a terminal."""
    if len(text) > _MAX_NAME_LENGTH:
        # Not `clip`, whose ellipsis is another than that of the summaries in stored histories.
        text = text[: _MAX_NAME_LENGTH - len(_ELLIPSIS)] + _ELLIPSIS
    return "".join(character if character.isprintable() else " " for character in text).strip()
