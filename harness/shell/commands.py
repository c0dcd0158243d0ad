"""Normalize a command line, so that all the ways of writing one command compare equal.

`unwrap` strips the programs that only run another, such as `sudo`, `env` and `xargs`. `parse_command` tells
options from operands as GNU getopt does, sorts the options and makes paths absolute. `split_command` turns a
command on several files into one command for each.
"""

import posixpath
import re
from collections import deque
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness.shell.programs import COPIERS, PACKAGE_MANAGERS, PROGRAMS, ProgramUsage
from harness.shell.text_tools import normalize_sed
from harness.shell.values import AnalysisError, Option, SimpleCommand, unknown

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
_IGNORED_ASSIGNMENT = re.compile(r"(LC_\w+|LANG|LANGUAGE|PATH|TERM|DEBIAN_\w+|NEEDRESTART_\w+|\w*PAGER)=")
_FIND_ACTIONS = ("-exec", "-execdir", "-ok")
_MAX_PLACEHOLDERS = 100

# The kinds of entry in an invocation's context.
_ENV = "env"
USER = "user"

_SYMBOLIC_MODE = re.compile(r"-[rwxXst]+(,.*)?")

# Only the host knows whether `cp a b` makes `b` or `b/a`. These names are taken for directories.
_LIKELY_DIRECTORY = re.compile(r".*\.d|/(tmp|root|etc|var/tmp|etc/(ssh|security|default))|.*/backups?|~|\.")
# How many operands (a mode, an owner, a verb) come before those that the program acts on one by one.
_LEADING_OPERANDS = {
    **dict.fromkeys(["rm", "rmdir", "touch", "mkdir", "sed", "sysctl"], 0),
    **dict.fromkeys(["chmod", "chown", "chgrp", "systemctl", *PACKAGE_MANAGERS], 1),
}

_Resolver = Callable[[str], str]


class Invocation(Struct, frozen=True):
    """A command without its wrappers."""

    name: str
    arguments: list[str]
    context: list[Option]
    """Its user (`user`, `gdm`) and its variables (`env`, `A=1`). They join its options in the fingerprint."""


def program_name(word: str) -> str:
    """Drop the directory, unless it tells the program apart, as in `/etc/init.d/ssh` or `./fix.sh`."""
    if word.startswith(("/etc/", "/tmp/", "/var/tmp/", "./")) and "/bin/" not in word:
        return word
    return posixpath.basename(word)


def unwrap(words: Sequence[str], stdin: str) -> tuple[list[str], list[Option]]:
    """Strip wrappers and leading assignments. Return the remaining words, and the context that was set."""
    remaining = deque(words)
    context: list[Option] = []
    while remaining:
        if _ASSIGNMENT.match(remaining[0]):
            assignment = remaining.popleft()
            if not _IGNORED_ASSIGNMENT.match(assignment):
                context.append((_ENV, assignment))
            continue

        wrapper = program_name(remaining[0])
        if wrapper not in _WRAPPERS:
            break
        remaining.popleft()
        options = _take_options(remaining, _WRAPPERS[wrapper])
        if user := _other_user(wrapper, options):
            context.append((USER, user))

        if wrapper == "sudo" and not remaining and ("-s" in options or "-i" in options):
            remaining.append("sh")  # It starts a shell, which reads the standard input.
        elif wrapper == "command" and ("-v" in options or "-V" in options):
            remaining.appendleft("which")
        elif wrapper == "timeout" and remaining:
            remaining.popleft()  # The duration.
        elif wrapper == "xargs":
            return _xargs_command(list(remaining), options, stdin), context
    return list(remaining), sorted(context)


def find_commands(arguments: list[str]) -> list[list[str]]:
    """Return the commands that `find` runs on what it finds."""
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


def parse_command(name: str, arguments: Sequence[str], resolve: _Resolver) -> SimpleCommand:
    """Return the command with its options sorted, and its paths made absolute by `resolve`."""
    if name in ("find", "[", "test"):
        # Their arguments are an expression, in which order matters.
        return SimpleCommand(name, operands=tuple(arguments))
    if name == "tar" and arguments and not _is_option(arguments[0]):
        # tar's traditional style needs no dash: `tar czf`.
        arguments = ["-" + arguments[0], *arguments[1:]]

    command = _parse_options(name, arguments)
    if usage := PROGRAMS.get(name):
        command = command.without_options(usage.ignored)
        command = _normalize_arguments(command)
        command = _resolve_paths(command, usage, resolve)
    if name.startswith("./"):
        name = resolve(name)
    # By name alone, since the order of a repeated option may matter.
    options = sorted(command.options, key=lambda option: option[0])
    return SimpleCommand(name, tuple(options), command.operands)


def split_command(command: SimpleCommand) -> list[SimpleCommand]:
    """Split a command that does several things into commands that do one each.

    `chmod 600 a b` then equals the loop over `a` and `b`, and `sed -i.bak` a copy followed by `sed -i`.
    """
    backup_suffix = command.option("i")
    if command.name in ("sed", "perl") and backup_suffix:
        in_place = command.map_option("i", lambda _: "")
        return _backup_commands(command, backup_suffix) + split_command(in_place)
    if command.name in COPIERS and command.operands and not command.has("d"):
        return _split_by_source(command)
    if command.has("reference"):
        return _split_by_operand(command, leading=0)
    if command.name in _LEADING_OPERANDS:
        return _split_by_operand(command, _LEADING_OPERANDS[command.name])
    return [command]


def _take_options(remaining: deque[str], valued: tuple[str, ...]) -> dict[str, str]:
    """Pop a wrapper's options. They end at the first other word, which starts the wrapped command."""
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
    """Return an option's name and attached value. Of a cluster such as `-Hu`, only the last is kept."""
    if word.startswith("--"):
        name, _, value = word.partition("=")
        return name, value
    for index, letter in enumerate(word):
        if f"-{letter}" in valued:
            return f"-{letter}", word[index + 1 :]
    return f"-{word[-1]}", ""


def _other_user(wrapper: str, options: dict[str, str]) -> str | None:
    """Return the user that the wrapper switches to. A fix runs as root, so root does not count."""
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


def _fill_placeholder(words: list[str], placeholder: str, value: str) -> list[str]:
    if sum(word.count(placeholder) for word in words) > _MAX_PLACEHOLDERS:
        raise AnalysisError("a command in it has too many placeholders")
    return [word.replace(placeholder, value) for word in words]


def _parse_options(program: str, arguments: Sequence[str]) -> SimpleCommand:
    """Parse options from anywhere before a `--`. They keep their order, and get their usual names."""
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
            options += _guess_options(word, remaining, options)
        elif word.startswith("--"):
            options.append(_long_option(usage, word, remaining))
        else:
            options += _short_options(usage, word, remaining)
    return SimpleCommand(program, tuple(options), tuple(operands))


def _is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _is_operand(program: str, word: str) -> bool:
    if program == "chmod" and _SYMBOLIC_MODE.fullmatch(word):  # In `chmod -x file`, `-x` is the mode.
        return True
    return not _is_option(word)


def _long_option(usage: ProgramUsage, word: str, remaining: deque[str]) -> Option:
    name, equals, value = word.removeprefix("--").partition("=")
    name = usage.aliases.get(name, name)
    if name in usage.valued and not equals and remaining:
        value = remaining.popleft()
    return name, value


def _short_options(usage: ProgramUsage, word: str, remaining: deque[str]) -> list[Option]:
    """Parse a cluster such as `-Rm600`, which ends at the first option that takes a value."""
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


def _guess_options(word: str, remaining: deque[str], earlier: list[Option]) -> list[Option]:
    """Guess how a program that is not in `PROGRAMS` reads an option."""
    name, equals, value = word.lstrip("-").partition("=")
    if not equals and _value_seems_to_follow(remaining, earlier):
        value = remaining.popleft()
    is_cluster = not word.startswith("--") and not equals and name.isalpha()
    if not is_cluster:
        return [(name, value)]
    flags = [(letter, "") for letter in name[:-1]]
    return [*flags, (name[-1], value)]


def _value_seems_to_follow(remaining: deque[str], earlier: list[Option]) -> bool:
    if not remaining or _is_option(remaining[0]):
        return False
    if len(remaining) > 1:
        return True
    # The last word is an operand in `tool -a -b file`, but a value in `tool -x 1 -y 2`.
    return any(value for _, value in earlier)


def _resolve_paths(command: SimpleCommand, usage: ProgramUsage, resolve: _Resolver) -> SimpleCommand:
    if command.name in COPIERS:
        command = command.map_option("t", resolve)
    if usage.paths_from is None:
        return command

    first_path = usage.paths_from
    if command.has("reference", "e"):
        # `chmod --reference` has no mode among its operands, and `grep -e` no pattern.
        first_path = 0
    operands = list(command.operands)
    for index in range(first_path, len(operands)):
        if operands[index] != "-":
            operands[index] = resolve(operands[index])
    return command.with_operands(*operands)


def _normalize_arguments(command: SimpleCommand) -> SimpleCommand:
    """Pick one of the ways in which a program lets the same thing be written."""
    match command.name:
        case "sed":
            return _with_one_sed_script(command)
        case "cp" | "mv" | "ln":
            return _with_target_directory(command)
        case "install":
            return _with_target_directory(command).map_option("m", _padded_mode)
        case "mkdir":
            return command.map_option("m", _padded_mode)
        case "chmod" if command.operands:
            mode, *paths = command.operands
            return command.with_operands(_padded_mode(mode), *paths)
        case "mount":
            options = [(name, _sorted_list(value)) for name, value in command.options]
            return replace(command, options=tuple(options))
        case "systemctl":
            operands = [operand.removesuffix(".service") for operand in command.operands]
            return command.with_operands(*operands)
        case "sysctl":
            return _with_files_as_operands(command)
    return command


def _with_one_sed_script(command: SimpleCommand) -> SimpleCommand:
    """Give both `sed a` and `sed -e a -e b` a single `-e`."""
    if command.has("f"):
        return command
    if command.has("e"):
        script = "\n".join(command.values("e"))
        files = command.operands
    else:
        script = command.first_operand
        files = command.operands[1:]
    return command.without_options({"e"}).with_options(("e", normalize_sed(script))).with_operands(*files)


def _with_target_directory(command: SimpleCommand) -> SimpleCommand:
    """Rewrite `cp a b/` as `cp -t b a`, since the slash is lost when the path is resolved."""
    if len(command.operands) < 2:
        return command
    *sources, target = command.operands
    if not target.endswith(("/", "/.")):
        return command
    return command.with_options(("t", target)).with_operands(*sources)


def _with_files_as_operands(command: SimpleCommand) -> SimpleCommand:
    """Rewrite `sysctl --load=file` as `sysctl -p file`."""
    files = [file for file in command.values("p") if file]
    return command.map_option("p", lambda _: "").with_operands(*files, *command.operands)


def _padded_mode(mode: str) -> str:
    if mode.isdigit():
        return mode.zfill(4)
    return mode


def _sorted_list(value: str) -> str:
    return ",".join(sorted(value.split(",")))


def _backup_commands(editor: SimpleCommand, suffix: str) -> list[SimpleCommand]:
    # A `--backup` that a script gives to `cp` is ignored, so the name is free to mark these copies.
    copy = SimpleCommand("cp").with_options(("backup", editor.name))
    return [copy.with_operands(path, path + suffix) for path in editor.operands]


def _split_by_operand(command: SimpleCommand, leading: int) -> list[SimpleCommand]:
    shared = command.operands[:leading]
    subjects = command.operands[leading:]
    if not subjects:
        return [command]
    return [command.with_operands(*shared, subject) for subject in subjects]


def _split_by_source(command: SimpleCommand) -> list[SimpleCommand]:
    """Return a copy for each source, which names the new path and not just its directory."""
    if directory := command.option("t"):
        sources = command.operands
    elif _ends_in_directory(command):
        directory = command.operands[-1]
        sources = command.operands[:-1]
    else:
        return [command]

    command = command.without_options({"t"})
    copies = []
    for source in sources:
        destination = posixpath.join(directory, posixpath.basename(source))
        copies.append(command.with_operands(source, destination))
    return copies


def _ends_in_directory(command: SimpleCommand) -> bool:
    *sources, target = command.operands
    if len(sources) != 1:
        return len(sources) > 1
    if command.has("r", "a", "T"):  # The target may be the copy of a directory.
        return False
    return bool(_LIKELY_DIRECTORY.fullmatch(target))
