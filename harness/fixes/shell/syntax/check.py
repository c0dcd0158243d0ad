"""Ask bash whether a script is valid, without running it."""

import logging

from harness import process
from harness.fixes.shell.budget import Unreadable
from harness.fixes.shell.syntax.language import other_language
from harness.fixes.shell.syntax.tree import parse
from harness.fixes.shell.values import BYTE_ORDER_MARK, sanitized

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
_MAX_MESSAGE_LENGTH = 200


def syntax_error(script: str) -> str | None:
    """One line if this is a shell script and is not valid."""
    if other_language(sanitized(script)):
        return None
    # With -n bash executes nothing, so it never sees a script's own `shopt -s extglob`.
    bash = process.run(
        ["bash", "-O", "extglob", "-n"],
        stdin=script.removeprefix(BYTE_ORDER_MARK).encode(errors="replace"),
        timeout=_TIMEOUT_SECONDS,
        env={"LC_ALL": "C", "BASH_ENV": ""},
    )
    if bash.code is None:
        logger.debug("bash %s, so the grammar checks the syntax", bash.ending)
        return _grammar_error(script)

    # The output counts for more than the exit code, which is 0 after some errors inside [[ ]].
    for line in bash.output.split("\n"):
        if line and "warning:" not in line:
            return _printable(line.removeprefix("bash: "))
    if not bash.ok:
        return _printable(f"bash {bash.ending}")
    return None


def _grammar_error(script: str) -> str | None:
    try:
        parse(sanitized(script))
    except Unreadable as error:
        logger.debug("the grammar refuses a script: %s", error)
        return "not readable as a shell script"
    return None


def _printable(message: str) -> str:
    """Bash quotes the offending token, control characters and all."""
    characters = []
    for character in message[:_MAX_MESSAGE_LENGTH]:
        if character.isprintable():
            characters.append(character)
        else:
            characters.append(character.encode("unicode_escape").decode())
    return "".join(characters)
