"""Tell a program's options from its operands, as GNU getopt does."""

import re
from collections import deque
from collections.abc import Sequence

from harness.fixes.shell.commands.command import Option, SimpleCommand
from harness.fixes.shell.commands.programs import PROGRAMS, ProgramUsage

_SYMBOLIC_MODE = re.compile(r"-[rwxXst]+(,.*)?")


def is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"


def parse_options(program: str, arguments: Sequence[str]) -> SimpleCommand:
    """Options may stand anywhere before a `--`. They keep their order, and get their usual names."""
    usage = PROGRAMS.get(program)
    options: list[Option] = []
    operands: list[str] = []
    remaining = deque(arguments)
    while remaining:
        word = remaining.popleft()
        if word == "--":
            operands += remaining
            break
        if word == "!" and remaining:
            # iptables negates the option that follows. Say which, since the options will be sorted.
            options.append(("!", remaining[0]))
        elif _is_operand(program, word):
            operands.append(word)
        elif usage is None:
            options += _guessed_options(word, remaining, options)
        elif word.startswith("--"):
            options.append(_long_option(usage, word, remaining))
        else:
            options += _short_options(usage, word, remaining)
    return SimpleCommand(program, tuple(options), tuple(operands))


def _is_operand(program: str, word: str) -> bool:
    if program == "chmod" and _SYMBOLIC_MODE.fullmatch(word):  # In `chmod -x file`, `-x` is the mode.
        return True
    return not is_option(word)


def _long_option(usage: ProgramUsage, word: str, remaining: deque[str]) -> Option:
    name, equals, value = word.removeprefix("--").partition("=")
    name = usage.aliases.get(name, name)
    if name in usage.valued and not equals and remaining:
        value = remaining.popleft()
    return name, value


def _short_options(usage: ProgramUsage, word: str, remaining: deque[str]) -> list[Option]:
    """A cluster such as `-Rm600`. It ends at the first option that takes a value."""
    options = []
    for index in range(1, len(word)):
        name = usage.aliases.get(word[index], word[index])
        if name not in usage.valued and name not in usage.attached:
            options.append((name, ""))
            continue
        value = word[index + 1 :]
        if not value and name in usage.valued and remaining:
            value = remaining.popleft()
        options.append((name, value))
        break
    return options


def _guessed_options(word: str, remaining: deque[str], earlier: list[Option]) -> list[Option]:
    """For a program that we do not know."""
    name, equals, value = word.lstrip("-").partition("=")
    if not equals and _value_seems_to_follow(remaining, earlier):
        value = remaining.popleft()
    is_cluster = not word.startswith("--") and not equals and name.isalpha()
    if not is_cluster:
        return [(name, value)]
    flags = [(letter, "") for letter in name[:-1]]
    return [*flags, (name[-1], value)]


def _value_seems_to_follow(remaining: deque[str], earlier: list[Option]) -> bool:
    if not remaining or is_option(remaining[0]):
        return False
    if len(remaining) > 1:
        return True
    # The last word is an operand in `tool -a -b file`, but a value in `tool -x 1 -y 2`.
    return any(value for _, value in earlier)
