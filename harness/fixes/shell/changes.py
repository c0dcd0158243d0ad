"""What a script's steps leave on the host, with nothing in it that only running them would tell."""

from itertools import islice

from msgspec import structs

from harness.core.fix import Action, Change
from harness.fixes.shell.command import Step
from harness.fixes.shell.effects import copy_of, effects_of
from harness.fixes.shell.scratch import Scratch
from harness.fixes.shell.values import is_known

_MOST_STAGED = 1000
_CONTENT = (Action.WRITE, Action.APPEND, Action.EDIT)


def lasting_changes(steps: list[Step], scratch: Scratch) -> list[Change]:
    """A temporary file is left out: its lines, mode and owner go to the file that it becomes."""
    changes: list[Change] = []
    staged: dict[str, list[Change]] = {}
    for step in steps:
        copy = None if step.command.name == "ln" else copy_of(step.command)
        read = copy[:1] if copy else step.stdin.files
        for change in effects_of(step):
            path = change.subject or ""
            brought = [earlier for source in read for earlier in staged.get(source, [])][:_MOST_STAGED]
            results = _with_staged(change, brought) if change.action in _CONTENT else [change]
            if not scratch.is_temporary(path):
                changes += results
            else:
                staged[path] = (_surviving(staged.get(path, []), change.action) + results)[:_MOST_STAGED]
    return [_certain(change) for change in changes]


def _surviving(staged: list[Change], action: Action) -> list[Change]:
    """A write replaces the lines so far, and an edit may have altered any of them."""
    lost = {Action.WRITE: _CONTENT, Action.EDIT: (Action.WRITE, Action.APPEND)}.get(action, ())
    return [change for change in staged if change.action not in lost]


def _with_staged(change: Change, staged: list[Change]) -> list[Change]:
    lines = islice((line for earlier in staged for line in earlier.lines), _MOST_STAGED)
    kept = (Action.MODE, Action.OWNER) if change.command == "mv" else ()
    attributes = [structs.replace(c, subject=change.subject) for c in staged if c.action in kept]
    return [structs.replace(change, lines=(*lines, *change.lines)), *attributes]


def _certain(change: Change) -> Change:
    return Change(
        change.action,
        change.command if is_known(change.command) else "a computed command",
        change.subject if change.subject and is_known(change.subject) else None,
        tuple(filter(is_known, change.lines)),
        change.value if change.value and is_known(change.value) else None,
    )
