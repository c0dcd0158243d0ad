"""A script without its comments and layout, for comparing it as text."""

import logging

from harness.fixes.shell.budget import Unreadable
from harness.fixes.shell.syntax.language import other_language
from harness.fixes.shell.syntax.lexer import tokenize

logger = logging.getLogger(__name__)

# A command starts after each of these, so a newline that follows one is mere layout.
_CONTROL_OPERATORS = frozenset(["&&", "||", "|", "|&", "(", ";", ";;", "&"])
_RESERVED_WORDS = frozenset(["if", "then", "elif", "else", "while", "until", "do", "{"])


def without_layout(script: str) -> list[str]:
    """The tokens that matter or, where the script cannot be split into tokens, the lines."""
    if other_language(script):
        return significant_lines(script)
    try:
        tokens = tokenize(script)
    except Unreadable as error:
        logger.debug("a script is compared line by line: %s", error)
        return significant_lines(script)
    return _significant_tokens(tokens)


def _significant_tokens(tokens: list[str]) -> list[str]:
    """Drop blanks and empty lines, and end every command with `;`."""
    kept: list[str] = []
    at_command_start = True
    for token in [*tokens, "\n"]:
        if token == "\n":
            token = ";"
        if token == " " or (token == ";" and at_command_start):
            continue

        # A word is reserved only where a command starts: `echo then` opens nothing.
        is_reserved = at_command_start and token in _RESERVED_WORDS
        ends_function_header = token == ")" and kept[-1:] == ["("]
        at_command_start = token in _CONTROL_OPERATORS or is_reserved or ends_function_header
        kept.append(token)
    return kept


def significant_lines(script: str) -> list[str]:
    """Indentation has a meaning in other languages, and a `#` may be content, so little is set aside."""
    lines = [line.rstrip() for line in script.split("\n")]
    return [line for line in lines if line and not line.startswith("#")]
