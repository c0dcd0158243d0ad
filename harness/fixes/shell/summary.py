"""A script's work in one line."""

from itertools import accumulate

from harness.core.fix import Action, Change

_LONGEST = 160
_MOST_SUBJECTS = 2
_LONGEST_NAME = 70
_VERBS = {
    Action.APPEND: "appends to",
    Action.WRITE: "writes",
    Action.EDIT: "edits",
    Action.CREATE: "creates",
    Action.DELETE: "deletes",
    Action.SYSCTL: "sets",
}
_UNNAMED = {Action.PACKAGE: "packages", Action.UNIT: "units", Action.SYSCTL: "kernel parameters"}
_THIRD_PERSON = frozenset(["install", "reinstall", "remove", "purge", "update", "upgrade"]) | frozenset(
    ["start", "stop", "restart", "reload", "enable", "disable", "mask", "unmask"]
)


def summary_of(changes: list[Change]) -> str:
    subjects: dict[str, dict[str, None]] = {}
    filled = {
        change.subject for change in changes if change.action in (Action.WRITE, Action.APPEND, Action.EDIT)
    }
    for change in changes:
        if change.action is not Action.CREATE or change.subject not in filled:
            subjects.setdefault(_verb(change), {})[_subject(change)] = None
    clauses = [f"{verb} {_listed(list(names))}" for verb, names in subjects.items()]
    shown = max(1, sum(length <= _LONGEST for length in accumulate(len(clause) + 2 for clause in clauses)))
    return "; ".join(clauses[:shown] + ["and more"] * (shown < len(clauses)))


def _verb(change: Change) -> str:
    value = _shown(change.value or "")
    match change.action:
        case Action.MODE | Action.OWNER:
            kind = "group" if value.startswith(":") else change.action.value
            return f"sets {kind} {value.lstrip(':')} on" if value else f"sets the {kind} of"
        case Action.PACKAGE | Action.UNIT:
            return value + "s" if value in _THIRD_PERSON else f"runs {change.command} {value}".strip() + " on"
        case Action.MOUNT:
            return (
                "unmounts" if change.command == "umount" else "remounts" if "remount" in value else "mounts"
            )
        case Action.WRITE if change.command == "ln":
            return "links"
    return _VERBS.get(change.action, "runs")


def _subject(change: Change) -> str:
    if change.action is Action.OTHER:
        return _shown(f"{change.command} {change.value or ''}")
    if change.subject is None:
        return _UNNAMED.get(change.action, "paths") + " found at run time"
    if change.action is Action.SYSCTL and change.value:
        return _shown(f"{change.subject}={change.value}")
    return _shown(change.subject)


def _listed(names: list[str]) -> str:
    if len(names) > _MOST_SUBJECTS + 1:
        return f"{', '.join(names[:_MOST_SUBJECTS])} and {len(names) - _MOST_SUBJECTS} more"
    return ", ".join(names)


def _shown(text: str) -> str:
    text = text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "..."
    return "".join(letter if letter.isprintable() else " " for letter in text).strip()
