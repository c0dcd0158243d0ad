"""See through programs that only run another: `sudo`, `env`, `xargs`, `find -exec`, `sh -c`."""

import re
from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from harness.fixes.shell.budget import Unreadable
from harness.fixes.shell.commands.arguments import program_name
from harness.fixes.shell.commands.command import Option
from harness.fixes.shell.commands.programs import SHELLS
from harness.fixes.shell.interpreter.parameters import from_outside
from harness.fixes.shell.values import unknown

# Each wrapper, with those of its options that take a value.
_WRAPPERS = {
    "sudo": ("-u", "-g", "-p", "-C", "-D", "-T", "--user", "--group", "--prompt"),
    "doas": ("-u",),
    "runuser": ("-u", "-g"),
    "env": ("-u", "--unset"),
    "command": (),
    "builtin": (),
    "exec": ("-a",),
    "busybox": (),
    "nohup": (),
    "time": (),
    "nice": ("-n",),
    "ionice": ("-c", "-n"),
    "stdbuf": ("-i", "-o", "-e"),
    "timeout": ("-k", "-s"),
    "xargs": ("-I", "-n", "-P", "-L", "-d", "-a", "-s", "-E"),
}
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
# These change how a program is found or how it talks, and not what it does.
_IDLE_ASSIGNMENT = re.compile(r"(LC_\w+|LANG|LANGUAGE|PATH|TERM|DEBIAN_\w+|NEEDRESTART_\w+|\w*PAGER)=")
_COMMAND_OPTION = re.compile(r"-[a-z]*c[a-z]*")  # `-c`, alone or in a cluster such as `-ec`.
_FIND_ACTIONS = ("-exec", "-execdir", "-ok")
_MAX_PLACEHOLDERS = 100

_ENV = "env"
_USER = "user"


class Invocation(Struct, frozen=True):
    """The command that is really run."""

    name: str
    arguments: list[str]
    context: list[Option]
    """Its user (`user`, `gdm`) and its variables (`env`, `A=1`). They join its options in the fingerprint."""


class InlineScript(Struct, frozen=True):
    """A script that another shell is asked to run."""

    text: str
    arguments: list[str]
    variables: dict[str, str]


def unwrap(words: Sequence[str], stdin: str) -> tuple[list[str], list[Option]]:
    """The words of the command that is really run, and its context."""
    remaining = deque(words)
    context: list[Option] = []
    while remaining:
        if _ASSIGNMENT.match(remaining[0]):
            assignment = remaining.popleft()
            if not _IDLE_ASSIGNMENT.match(assignment):
                context.append((_ENV, assignment))
            continue

        wrapper = program_name(remaining[0])
        if wrapper not in _WRAPPERS:
            break
        remaining.popleft()
        options = _take_options(remaining, _WRAPPERS[wrapper])
        if user := _other_user(wrapper, options):
            context.append((_USER, user))

        if wrapper == "sudo" and not remaining and ("-s" in options or "-i" in options):
            remaining.append("sh")  # It starts a shell, which reads the standard input.
        elif wrapper == "command" and ("-v" in options or "-V" in options):
            remaining.appendleft("which")
        elif wrapper == "timeout" and remaining:
            remaining.popleft()  # The duration.
        elif wrapper == "xargs":
            return _xargs_command(list(remaining), options, stdin), context
    return list(remaining), sorted(context)


def _take_options(remaining: deque[str], valued: tuple[str, ...]) -> dict[str, str]:
    """A wrapper's options end at the first other word, which starts the wrapped command."""
    options = {}
    while remaining and remaining[0].startswith("-"):
        word = remaining.popleft()
        if word == "--":
            break
        name, value = _split_option(word, valued)
        if not value and name in valued and remaining:
            value = remaining.popleft()
        options[name] = value
    return options


def _split_option(word: str, valued: tuple[str, ...]) -> tuple[str, str]:
    """Of a cluster such as `-Hu`, only the option that ends it is kept."""
    if word.startswith("--"):
        name, _, value = word.partition("=")
        return name, value
    for index, letter in enumerate(word):
        if f"-{letter}" in valued:
            return f"-{letter}", word[index + 1 :]
    return f"-{word[-1]}", ""


def _other_user(wrapper: str, options: dict[str, str]) -> str | None:
    """A fix runs as root, so becoming root changes nothing."""
    if wrapper not in ("sudo", "doas", "runuser"):
        return None
    user = options.get("-u") or options.get("--user")
    if user in ("root", "#0"):
        return None
    return user


def _xargs_command(words: list[str], options: dict[str, str], stdin: str) -> list[str]:
    words = words or ["echo"]
    items = unknown("each", stdin, options.get("-a", ""))
    if placeholder := options.get("-I"):
        return _fill_placeholder(words, placeholder, items)
    return [*words, items]


def find_commands(arguments: list[str]) -> list[list[str]]:
    """The commands that `find` runs on what it finds."""
    search: list[str] = []
    commands: list[list[str]] = []
    in_command = False
    for word in arguments:
        if in_command and word in (";", "+"):
            in_command = False
        elif in_command:
            commands[-1].append(word)
        elif word in _FIND_ACTIONS:
            in_command = True
            commands.append([])
        else:
            search.append(word)
    found = unknown("find", *search)
    return [_fill_placeholder(command, "{}", found) for command in commands]


def _fill_placeholder(words: list[str], placeholder: str, value: str) -> list[str]:
    if sum(word.count(placeholder) for word in words) > _MAX_PLACEHOLDERS:
        raise Unreadable("a command in it has too many placeholders")
    return [word.replace(placeholder, value) for word in words]


def inline_script(invocation: Invocation, stdin: str) -> InlineScript | None:
    """The script of `sh -c script` or `sh <<EOF`. One that another user runs is not looked into."""
    if invocation.name not in SHELLS and invocation.name != "su":
        return None
    variables = {}
    for kind, setting in invocation.context:
        if kind == _USER:
            return None
        name, _, value = setting.partition("=")
        variables[name] = value

    arguments = invocation.arguments
    for index, word in enumerate(arguments[:-1]):
        if not _COMMAND_OPTION.fullmatch(word):
            continue
        if invocation.name == "su" and _first_operand(arguments[:index], other_than="root") is not None:
            return None
        # The word after the script becomes its `$0`, and the rest its arguments.
        return InlineScript(arguments[index + 1], arguments[index + 3 :], variables)
    if stdin and _first_operand(arguments) is None:
        return InlineScript(stdin, [], variables)
    return None


def reruns_script(words: list[str]) -> bool:
    """`"$0"` or `bash "$0"`, with which a script starts over as root."""
    if program_name(words[0]) in SHELLS:
        words = words[1:]
    return _first_operand(words) == from_outside("0")


def _first_operand(words: list[str], other_than: str | None = None) -> str | None:
    for word in words:
        if not word.startswith("-") and word != other_than:
            return word
    return None
