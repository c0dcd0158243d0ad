"""What a script's steps leave on the host, with nothing in it that only running them would tell."""

from msgspec import structs

from harness.core.fix import Action, Change
from harness.readers.shell.command import Step
from harness.readers.shell.effects import copies_of, effects_of
from harness.readers.shell.scratch import Scratch
from harness.readers.shell.values import is_known

_MOST_STAGED = 10_000
_CONTENT = (Action.WRITE, Action.APPEND, Action.EDIT)


def lasting_changes(steps: list[Step], scratch: Scratch) -> list[Change]:
    """A temporary file is left out: its lines, mode and owner go to the file that it becomes."""
    changes: list[Change] = []
    staged: dict[str, list[Change]] = {}
    for step in steps:
        sources = {} if step.command.name == "ln" else {b: a for a, b in copies_of(step.command)}
        for change in effects_of(step):
            path = change.subject or ""
            read = [sources[path]] if path in sources else step.stdin.files
            brought = [earlier for source in read for earlier in staged.get(source, [])][:_MOST_STAGED]
            results = _with_staged(change, brought) if change.action in _CONTENT else [change]
            if not scratch.is_temporary(path):
                changes += results
            elif change.action is Action.WRITE:
                staged[path] = results
            elif change.action is Action.EDIT:  # It may have altered any of the lines so far.
                staged[path] = [
                    *(c for c in staged.get(path, []) if not c.lines or c.action is Action.EDIT),
                    change,
                ]
            elif change.action is not Action.DELETE:
                staged.setdefault(path, []).extend(results)
    return [_certain(change) for change in changes]


def _with_staged(change: Change, staged: list[Change]) -> list[Change]:
    lines = tuple(line for earlier in staged for line in earlier.lines)[:_MOST_STAGED]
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
