"""One run of a program, in the one spelling that all its spellings share."""

import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from harness.fixes.shell import sed
from harness.fixes.shell.programs import AWKS, COPIERS, PROGRAMS, READ_ONLY, Program
from harness.fixes.shell.values import Stream, is_known

Option = tuple[str, str]

# Their value is optional, so it counts only when it is attached: `sed -i.bak`.
_ATTACHED = {("sed", "i"), ("perl", "i"), ("sysctl", "p")}
_SYMBOLIC_MODE = re.compile(r"-[rwxXst]+(,.*)?")
_AWK_WRITES = re.compile(r'system\s*\(|\bprintf?\b[^;{}\n]{0,200}[>|]\s*"(?!/dev/)')


class Command(Struct, frozen=True):
    """Options are sorted and have no dashes. A redirection is the command `>` or `>>` on its file."""

    name: str
    options: tuple[Option, ...] = ()
    operands: tuple[str, ...] = ()

    def option(self, name: str) -> str | None:
        return next((value for key, value in self.options if key == name), None)

    def has(self, *names: str) -> bool:
        return any(key in names for key, _ in self.options)

    @property
    def words(self) -> tuple[str, ...]:
        return (self.name, *(word for option in self.options for word in option), "--", *self.operands)


class Step(Struct, frozen=True):
    """A command that may change the host, with what it is fed."""

    command: Command
    stdin: Stream = Stream()
    conditional: bool = False


def program_name(word: str) -> str:
    """Drop the directory, unless it tells the program apart, as in `/etc/init.d/ssh` or `./fix.sh`."""
    is_local = word.startswith(("/etc/", "/tmp/", "/var/tmp/", "./")) and "/bin/" not in word
    return word if is_local else posixpath.basename(word)


def command_of(name: str, arguments: Sequence[str], resolve: Callable[[str], str]) -> Command:
    """`resolve` turns a path into its absolute form."""
    if name in ("find", "[", "test"):  # Their arguments are an expression, in which order matters.
        return Command(name, (), tuple(arguments))
    if name == "tar" and arguments and not _is_option(arguments[0]):
        arguments = ["-" + arguments[0], *arguments[1:]]
    options, operands = _split(name, arguments)
    program = PROGRAMS.get(name, Program())
    options = [option for option in options if option[0] not in program.idle.split()]
    options, operands = _respelled(name, options, operands)
    if program.paths_from is not None:
        first = 0 if {"reference", "e"} & {key for key, _ in options} else program.paths_from
        operands[first:] = [path if path == "-" else resolve(path) for path in operands[first:]]
    if name in COPIERS:
        options = [(key, resolve(value) if key == "t" else value) for key, value in options]
    name = resolve(name) if name.startswith("./") else name
    return Command(name, tuple(sorted(options, key=lambda option: option[0])), tuple(operands))


def only_reads(command: Command) -> bool:
    name, operands = command.name, command.operands
    if name in READ_ONLY or command.has("help", "version"):
        return True
    if name in AWKS:
        return command.option("i") != "inplace" and not _AWK_WRITES.search("".join(operands[:1]))
    match name:
        case "sed" | "sort" | "date" | "oscap":
            return not command.has({"sed": "i", "sort": "o", "date": "s", "oscap": "remediate"}[name])
        case "perl":
            return command.has("p", "n") and not command.has("i")
        case "find":
            return "-delete" not in operands
        case "journalctl" | "dmesg":
            return not any(key.startswith(("vacuum", "rotate", "flush", "C")) for key, _ in command.options)
        case "sysctl":
            return not command.has("p", "system") and all("=" not in o and is_known(o) for o in operands)
        case "mount" | "hostname" | "hostnamectl" | "timedatectl" if not operands:
            return not command.has("a", "F")
        case "." | "source":
            return "".join(operands[:1]).startswith(("/etc/", "/lib/", "/usr/lib/", "/usr/share/"))
    return _asks_to_read(command)


def _asks_to_read(command: Command) -> bool:
    words = [("-" if len(key) == 1 else "--") + key for key, _ in command.options]
    words += command.operands[1:2] if command.name in ("service", "ip") else command.operands[:1]
    return any(
        word.startswith(wanted[:-1]) if wanted.endswith("*") else word == wanted
        for wanted in PROGRAMS.get(command.name, Program()).reading.split()
        for word in words
    )


def _split(name: str, arguments: Sequence[str]) -> tuple[list[Option], list[str]]:
    options: list[Option] = []
    operands: list[str] = []
    rest = deque(arguments)
    while rest:
        word = rest.popleft()
        if word == "--":
            return options, [*operands, *rest]
        if word == "!" and rest:  # iptables negates the option that follows.
            options.append(("!", rest[0]))
        elif not _is_option(word) or (name == "chmod" and _SYMBOLIC_MODE.fullmatch(word)):
            operands.append(word)
        elif name in PROGRAMS:
            options += _known_options(name, word, rest)
        else:
            options += _guessed_options(word, rest, any(value for _, value in options))
    return options, operands


def _is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _known_options(name: str, word: str, rest: deque[str]) -> Iterator[Option]:
    program = PROGRAMS[name]
    aliases = dict(pair.split("=") for pair in program.aliases.split())
    valued = program.valued.split()
    if word.startswith("--"):
        key, equals, value = word[2:].partition("=")
        key = aliases.get(key, key)
        yield key, rest.popleft() if key in valued and not equals and rest else value
        return
    for end, letter in enumerate(word[1:], start=2):
        key = aliases.get(letter, letter)
        if key in valued or (name, key) in _ATTACHED:
            yield key, word[end:] or (rest.popleft() if rest and key in valued else "")
            return
        yield key, ""


def _guessed_options(word: str, rest: deque[str], values_seen: bool) -> list[Option]:
    """For a program that we do not know, the word after an option is its value, unless it is the last."""
    key, equals, value = word.lstrip("-").partition("=")
    if not equals and rest and not _is_option(rest[0]) and (len(rest) > 1 or values_seen):
        value = rest.popleft()
    if word.startswith("--") or equals or not key.isalpha():
        return [(key, value)]
    return [*((letter, "") for letter in key[:-1]), (key[-1], value)]


def _respelled(name: str, options: list[Option], operands: list[str]) -> tuple[list[Option], list[str]]:
    """Pick one of the ways in which a program lets the same thing be said."""
    match name:
        case "sed" if all(key != "f" for key, _ in options):
            parts = [value for key, value in options if key == "e"]
            if not parts:
                parts, operands = operands[:1], operands[1:]
            options = [*(o for o in options if o[0] != "e"), ("e", sed.spelling("\n".join(parts)))]
        case "cp" | "mv" | "install" | "ln" if operands[1:] and operands[-1].endswith(("/", "/.")):
            options, operands = [*options, ("t", operands[-1])], operands[:-1]
        case "chmod" if operands:
            operands = [_mode(operands[0]), *operands[1:]]
        case "mount":
            options = [(key, ",".join(sorted(value.split(",")))) for key, value in options]
        case "systemctl":
            operands = [operand.removesuffix(".service") for operand in operands]
        case "sysctl":
            operands = [value for key, value in options if key == "p" and value] + operands
            options = [(key, "" if key == "p" else value) for key, value in options]
    if name in ("install", "mkdir"):
        options = [(key, _mode(value) if key == "m" else value) for key, value in options]
    return options, operands


def _mode(mode: str) -> str:
    return mode.zfill(4) if mode.isdigit() else mode
