"""What a script's steps leave on the host, with nothing in it that only running them would tell."""

from msgspec.structs import replace

from harness.core.fix import CONTENT_ACTIONS, Action, Change
from harness.fixes.shell.approach.effects import copy_of, effects_of
from harness.fixes.shell.approach.scratch import ScratchFiles
from harness.fixes.shell.commands.command import ScriptStep
from harness.fixes.shell.values import is_known

# Of changes and of lines, for one file. `cat $t $t >> $t` in a loop would triple them with every turn.
_MAX_STAGED = 1000
# A write replaces the lines so far, and an edit may have altered any of them.
_SUPERSEDED_BY = {Action.WRITE: CONTENT_ACTIONS, Action.EDIT: (Action.WRITE, Action.APPEND)}

_Staged = dict[str, list[Change]]
"""What has been done to each temporary file so far."""


def lasting_changes(steps: list[ScriptStep], scratch: ScratchFiles) -> list[Change]:
    """A temporary file is left out: its lines, mode and owner go to the file that it becomes."""
    lasting: list[Change] = []
    staged: _Staged = {}
    for step in steps:
        for effect in effects_of(step):
            changes = [effect]
            if effect.action in CONTENT_ACTIONS:
                changes = _carry_over(_staged_in_sources(step, staged), effect)
            path = effect.subject or ""
            if scratch.is_temporary(path):
                kept = _not_superseded(staged.get(path, []), effect.action)
                staged[path] = (kept + changes)[:_MAX_STAGED]
            else:
                lasting += changes
    return [_without_unknowns(change) for change in lasting]


def _staged_in_sources(step: ScriptStep, staged: _Staged) -> list[Change]:
    """What has been done to the temporary files that the step copies from."""
    sources = step.stdin.files
    if copy := copy_of(step.command):
        sources = (copy.source,)
    changes = []
    for source in sources:
        changes += staged.get(source, [])
    return changes[:_MAX_STAGED]


def _carry_over(staged: list[Change], write: Change) -> list[Change]:
    lines: list[str] = []
    attributes = []
    for change in staged:
        lines += change.lines[: _MAX_STAGED - len(lines)]
        # Only a file that is moved keeps its mode and owner.
        if write.command == "mv" and change.action in (Action.MODE, Action.OWNER):
            attributes.append(replace(change, subject=write.subject))
    return [replace(write, lines=(*lines, *write.lines)), *attributes]


def _not_superseded(staged: list[Change], action: Action) -> list[Change]:
    superseded = _SUPERSEDED_BY.get(action, ())
    return [change for change in staged if change.action not in superseded]


def _without_unknowns(change: Change) -> Change:
    return Change(
        action=change.action,
        command=change.command if is_known(change.command) else "a computed command",
        subject=_known_or_none(change.subject),
        lines=tuple(line for line in change.lines if is_known(line)),
        value=_known_or_none(change.value),
    )


def _known_or_none(text: str | None) -> str | None:
    if text and is_known(text):
        return text
    return None
