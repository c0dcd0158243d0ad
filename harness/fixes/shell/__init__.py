"""Read a fix script without running it: its approach, and what it does to a host.

A script passes through these modules, in this order:

    syntax/       `language` leaves other languages to `fixes/languages`.
                  `lexer` respells what the grammar would misread,
                  and `tree` parses the result.
    interpreter/  `walk` follows the tree as a shell would, but through every branch. For each simple
                  command, `expansion` makes the arguments, `redirection` finds the input and output,
                  `wrappers` sees through `sudo` and its like, and `builtins` acts on the `environment`.
    commands/     `arguments` brings a program's arguments into one spelling, and `output` works out what it
                  prints. Unless it is `read_only`, it is recorded as a step.
    approach/     `effects` says what each step does, and `scratch` sets temporary files and backups aside.
                  The rest gives the `changes`, the `fingerprint` and the `summary`.

Two modules serve them all. `values` stands in for text that only running the script would tell, and `budget`
gives up on a script that is too costly to follow. Such a script is compared as text (`syntax/layout`).
"""

import json
import logging

from harness.core.fix import Approach, Change
from harness.fixes import languages
from harness.fixes.shell.approach.changes import lasting_changes
from harness.fixes.shell.approach.fingerprint import digest_of_steps
from harness.fixes.shell.approach.scratch import ScratchFiles
from harness.fixes.shell.approach.summary import summary_of
from harness.fixes.shell.budget import Unreadable
from harness.fixes.shell.interpreter.walk import steps_of
from harness.fixes.shell.syntax.check import syntax_error
from harness.fixes.shell.syntax.language import other_language, shebang_of
from harness.fixes.shell.syntax.layout import significant_lines, without_layout
from harness.fixes.shell.values import digest, sanitized

__all__ = [
    "VERSION",
    "approach_of",
    "changes_of",
    "other_language",
    "summary_of",
    "syntax_error",
    "text_digest",
]

logger = logging.getLogger(__name__)

VERSION = 3
"""Raise it with any change that gives some script another fingerprint."""


def approach_of(script: str) -> Approach | None:
    """What the script does, with its spelling removed. None if it changes nothing."""
    script = sanitized(script)
    if language := other_language(script):
        essence = _essence(script, language)
        if not essence:
            return None
        code = digest(f"{languages.family_of(language)} {essence}")
        return Approach(f"{VERSION}:{code}", f"{language} code, compared as text")
    try:
        steps = steps_of(script)
    except Unreadable as error:
        logger.debug("a script is compared as text: %s", error)
        return Approach(
            f"{VERSION}:{digest(json.dumps(without_layout(script)))}", "a script that is compared as text"
        )

    scratch = ScratchFiles(steps)
    work = scratch.essential_steps()
    if not work:
        return None
    summary = summary_of(lasting_changes(work, scratch)) or "writes temporary files"
    return Approach(f"{VERSION}:{digest_of_steps(work, scratch, _essence)}", summary)


def changes_of(script: str) -> tuple[Change, ...]:
    """What the script may do, in any of its branches. Empty if it is compared as text."""
    script = sanitized(script)
    if other_language(script):
        return ()
    try:
        steps = steps_of(script)
    except Unreadable as error:
        logger.debug("a script's changes are not known: %s", error)
        return ()

    scratch = ScratchFiles(steps)
    return tuple(lasting_changes(scratch.steps, scratch))


def text_digest(script: str) -> str:
    """Equal for the same text under the same interpreter, comments and layout aside."""
    script = sanitized(script)
    return digest(json.dumps([shebang_of(script), *without_layout(script)]))


def _essence(code: str, language: str) -> str:
    """Of code in another language."""
    essence = languages.essence_of(code, language, _changes_nothing)
    if essence is None:
        return "\n".join(significant_lines(code))
    return essence


def _changes_nothing(command_line: str) -> bool:
    try:
        return not steps_of(sanitized(command_line))
    except Unreadable:
        return False
