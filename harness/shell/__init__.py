"""Static analysis of fix scripts: what a script does to a host, and a fingerprint of its approach.

No script is ever run. It passes through these modules, in this order:

    languages    Detects code that is not shell, which goes to `normal_forms` instead.
    syntax       Rewrites the forms that tree-sitter-bash misreads, and parses the result.
    interpreter  Walks the tree as a shell would, but through every branch.
    expansion    Expands each word of a command.
    commands     Strips `sudo` and its like, and normalizes the arguments by the tables in `programs`.
    text_tools   Predicts what the command prints.
    environment  Runs builtins, and records each command that may change the host as a step.
    changes      Turns the steps into predicted changes, and those into a one-line summary.
    fingerprint  Sets temporary files and backups aside, and hashes the remaining steps.

`values` holds the types that they share. A script that cannot be parsed, or is too costly to interpret, is
compared as text.

Conditions and the order of their branches are ignored, so two scripts that differ only in what an `if`
selects are one approach. Values that pass through an associative array or a complex `read` are not followed.
"""

import json
import logging

from harness import process
from harness.core.fix import Approach, Change
from harness.shell import languages
from harness.shell.changes import predicted_changes, summary_of
from harness.shell.fingerprint import ScratchFiles, digest_steps
from harness.shell.interpreter import interpret
from harness.shell.languages import other_language, shebang_of, significant_lines
from harness.shell.syntax import parse, significant_tokens
from harness.shell.values import BYTE_ORDER_MARK, AnalysisError, digest, sanitize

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

VERSION = 4
"""The prefix of every fingerprint. Raise it with any change that gives some script another one."""

_BASH_TIMEOUT_SECONDS = 10
_MAX_MESSAGE_LENGTH = 200


def approach_of(script: str) -> Approach | None:
    """Return what the script does, however it is spelled, or None if it changes nothing."""
    script = sanitize(script)
    if language := other_language(script):
        code = _normalize_code(script, language)
        if not code:
            return None
        fingerprint = digest(f"{languages.family_of(language)} {code}")
        return Approach(f"{VERSION}:{fingerprint}", f"{language} code, compared as text")
    try:
        steps = interpret(script)
    except AnalysisError as error:
        logger.debug("a script is compared as text: %s", error)
        fingerprint = digest(json.dumps(_strip_layout(script)))
        return Approach(f"{VERSION}:{fingerprint}", "a script that is compared as text")

    scratch = ScratchFiles(steps)
    steps = scratch.essential_steps()
    if not steps:
        return None
    summary = summary_of(predicted_changes(steps, scratch.is_temporary)) or "writes temporary files"
    return Approach(f"{VERSION}:{digest_steps(steps, scratch, _normalize_code)}", summary)


def changes_of(script: str) -> tuple[Change, ...]:
    """Return what the script may do, in any of its branches.

    The result is empty for another language, and for a script that cannot be analyzed.
    """
    script = sanitize(script)
    if other_language(script):
        return ()
    try:
        steps = interpret(script)
    except AnalysisError as error:
        logger.debug("a script's changes are not known: %s", error)
        return ()

    scratch = ScratchFiles(steps)
    return tuple(predicted_changes(scratch.steps, scratch.is_temporary))


def text_digest(script: str) -> str:
    """Hash the script's text and interpreter, ignoring comments and layout."""
    script = sanitize(script)
    return digest(json.dumps([shebang_of(script), *_strip_layout(script)]))


def syntax_error(script: str) -> str | None:
    """Return the first syntax error that `bash -n` finds, as one line. Other languages are not checked."""
    if other_language(sanitize(script)):
        return None
    # With -n bash executes nothing, so it never sees a script's own `shopt -s extglob`.
    bash = process.run(
        ["bash", "-O", "extglob", "-n"],
        stdin=script.removeprefix(BYTE_ORDER_MARK).encode(errors="replace"),
        timeout=_BASH_TIMEOUT_SECONDS,
        env={"LC_ALL": "C", "BASH_ENV": ""},
    )
    if bash.code is None:
        logger.debug("bash %s, so the grammar checks the syntax", bash.status_text)
        return _grammar_error(script)

    # The output counts for more than the exit code, which is 0 after some errors inside [[ ]].
    for line in bash.output.split("\n"):
        if line and "warning:" not in line:
            return _printable(line.removeprefix("bash: "))
    if not bash.ok:
        return _printable(f"bash {bash.status_text}")
    return None


def _strip_layout(script: str) -> list[str]:
    """Return the script's significant tokens, or its lines if it cannot be tokenized as shell."""
    if other_language(script):
        return significant_lines(script)
    try:
        return significant_tokens(script)
    except AnalysisError as error:
        logger.debug("a script is compared line by line: %s", error)
        return significant_lines(script)


def _normalize_code(code: str, language: str) -> str:
    from harness.shell import normal_forms  # Its parsers are slow to load, and most fixes are shell.

    return normal_forms.normalize(code, language, _is_read_only)


def _is_read_only(command_line: str) -> bool:
    try:
        return not interpret(sanitize(command_line))
    except AnalysisError:
        return False


def _grammar_error(script: str) -> str | None:
    try:
        parse(sanitize(script))
    except AnalysisError as error:
        logger.debug("the grammar refuses a script: %s", error)
        return "not readable as a shell script"
    return None


def _printable(message: str) -> str:
    """Escape the control characters that bash may quote from the script."""
    characters = []
    for character in message[:_MAX_MESSAGE_LENGTH]:
        if character.isprintable():
            characters.append(character)
        else:
            characters.append(character.encode("unicode_escape").decode())
    return "".join(characters)
