"""See through programs that only run another: `sudo`, `env`, `xargs`, `find -exec`, `sh -c`."""

import re
from collections import deque
from collections.abc import Sequence

from harness.fixes.shell.command import Option, program_name
from harness.fixes.shell.programs import SHELLS, WRAPPERS
from harness.fixes.shell.values import Stream, Unreadable, unknown

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_IDLE_SETTING = re.compile(r"(LC_\w+|LANG|LANGUAGE|PATH|TERM|DEBIAN_\w+|NEEDRESTART_\w+|\w*PAGER)=")
_MOST_PLACEHOLDERS = 100
_FIND_ACTIONS = ("-exec", "-execdir", "-ok")


def unwrapped(words: Sequence[str], stdin: Stream) -> tuple[list[str], list[Option]]:
    """The command that is really run, and the user and environment that it is given."""
    rest = deque(words)
    settings: list[Option] = []
    while rest:
        if _ASSIGNMENT.match(rest[0]):
            setting = rest.popleft()
            settings += [] if _IDLE_SETTING.match(setting) else [("env", setting)]
            continue
        if (wrapper := program_name(rest[0])) not in WRAPPERS:
            break
        rest.popleft()
        options = _leading_options(rest, WRAPPERS[wrapper].split())
        user = options.get("-u") or options.get("--user") or "root"
        if wrapper in ("sudo", "doas", "runuser") and user not in ("root", "#0"):
            settings.append(("user", user))
        if wrapper == "sudo" and not rest and options.keys() & {"-s", "-i"}:
            rest.append("sh")
        elif wrapper == "command" and options.keys() & {"-v", "-V"}:
            rest.appendleft("which")
        elif wrapper == "timeout" and rest:
            rest.popleft()
        elif wrapper == "xargs":
            return _fed(list(rest) or ["echo"], options, stdin), settings
    return list(rest), sorted(settings)


def inner_script(name: str, arguments: list[str], stdin: Stream) -> tuple[str, list[str]] | None:
    """The script that a shell is asked to run, and its arguments."""
    if name not in SHELLS and name != "su":
        return None
    for place, word in enumerate(arguments[:-1]):
        if re.fullmatch(r"-[a-z]*c[a-z]*", word):
            as_root = name != "su" or all(w == "root" or w.startswith("-") for w in arguments[:place])
            return (arguments[place + 1], arguments[place + 3 :]) if as_root else None
    if all(word.startswith("-") for word in arguments) and stdin.text:
        return stdin.text, []
    return None


def reruns_script(command: list[str]) -> bool:
    """`"$0"` or `bash "$0"`, with which a script starts over as root."""
    words = command[1:] if program_name(command[0]) in SHELLS else command
    return next((word for word in words if not word.startswith("-")), None) == unknown("$", "0")


def found_commands(arguments: list[str]) -> tuple[list[str], list[list[str]]]:
    """Split the arguments of `find` into its search and the commands that it runs on what it finds."""
    search: list[str] = []
    commands: list[list[str]] = []
    current = search
    for word in arguments:
        if current is search and word in _FIND_ACTIONS:
            commands.append(current := [])
        elif current is not search and word in (";", "+"):
            current = search
        else:
            current.append(word)
    found = unknown("find", *search)
    return search, [_filled(command, "{}", found) for command in commands]


def _leading_options(rest: deque[str], valued: list[str]) -> dict[str, str]:
    options = {}
    while rest and rest[0].startswith("-") and (word := rest.popleft()) != "--":
        if word.startswith("--"):
            key, _, value = word.partition("=")
        else:
            end = next((i for i, letter in enumerate(word) if "-" + letter in valued), len(word) - 1)
            key, value = "-" + word[end], word[end + 1 :]
        options[key] = value or (rest.popleft() if key in valued and rest else "")
    return options


def _fed(words: list[str], options: dict[str, str], stdin: Stream) -> list[str]:
    """The command that `xargs` builds."""
    items = unknown("each", stdin.text, options.get("-a", ""))
    if placeholder := options.get("-I"):
        return _filled(words, placeholder, items)
    return [*words, items]


def _filled(words: list[str], placeholder: str, value: str) -> list[str]:
    if sum(word.count(placeholder) for word in words) > _MOST_PLACEHOLDERS:
        raise Unreadable
    return [word.replace(placeholder, value) for word in words]
