"""Predict the text that commands produce.

Fixes write their lines with `echo`, `printf`, `cat` and `sed`, so these are emulated as far as their
arguments allow. The output of nearly any other program is a symbolic value.
"""

import posixpath
import re
from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from harness.shell.syntax import unescape_ansi_c, unescape_echo
from harness.shell.values import (
    VOLATILE,
    AnalysisError,
    SimpleCommand,
    Stream,
    concatenate,
    is_known,
    unknown,
)

_SILENT_PROGRAMS = (":", "true", "false", "[", "test", "exit", "return", "set", "sleep", "logger")

_MAX_OUTPUT_LENGTH = 1 << 22
_ECHO_OPTIONS = re.compile("-[neE]+")
_PRINTF_CONVERSION = re.compile(r"%(?P<width>-?[1-9]?\d?)(?P<specifier>.?)", re.DOTALL)
# `%d` prints these as they stand. It would read `010` as octal.
_PLAIN_DECIMAL = re.compile(r"0|-?[1-9]\d*")

# A sed address: `/regex/`, the same with another delimiter (`\|regex|`), or a line number.
_ADDRESS = r"(?:/(?:[^/\\\n]|\\.)*+/[IM]*|\\[|#,%@][^|#,%@\n]*+[|#,%@]|[0-9$~+]++)"
_COMMAND_START = re.compile(
    rf"[\s;]*+(?P<first>{_ADDRESS}?)(?:\s*+,\s*+(?P<last>{_ADDRESS}))?\s*+(?P<negation>!?)\s*+(?P<function>.)",
    re.DOTALL,
)

# What follows each kind of sed function.
# Atomic groups, since Python before 3.11.5 gets a possessive repeat of a lookahead wrong.
_UP_TO_DELIMITER = r"(?>(?:\\.|(?!\1).)*)"
_SUBSTITUTION = re.compile(
    rf"(?P<delimiter>[^\\\n])(?P<regex>{_UP_TO_DELIMITER})\1(?P<text>{_UP_TO_DELIMITER})\1(?P<flags>\w*)",
    re.DOTALL,
)
_TEXT = re.compile(r"[ \t]*+(?:\\\n|\\(?!\\))?(?P<text>(?:\\.|[^\n])*+)", re.DOTALL)
_REST_OF_LINE = re.compile(r"(?P<text>[^\n]*)")  # A file's name or a command may hold a `;`.
_REST_OF_COMMAND = re.compile(r"(?P<text>[^;\n}]*)")
_NOTHING = re.compile("(?P<text>)")
_SUBSTITUTE_FUNCTIONS = ("s", "y")
_TEXT_FUNCTIONS = ("a", "i", "c")
_FUNCTION_ARGUMENTS = {
    **dict.fromkeys(_SUBSTITUTE_FUNCTIONS, _SUBSTITUTION),
    **dict.fromkeys(_TEXT_FUNCTIONS, _TEXT),
    **dict.fromkeys("rwRWe", _REST_OF_LINE),
    **dict.fromkeys("{}", _NOTHING),
}

_REACHES_LINE_END = re.compile(r"(?<!\\)(\.[*+]|\.\\\+|\$)\Z")
# With no `&`, back-reference or change of case.
_LITERAL_REPLACEMENT = re.compile(r"(?:[^&\\]|\\[^0-9LUluE])*+", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED_CHARACTERS = {"n": "\n", "t": "\t"}
_ESCAPE_OR_SLASH = re.compile(r"\\.|/", re.DOTALL)

# A regex that matches single characters, and means the same to every sed: `[;= ]`, `\/`, ` *`.
_CHARACTER_REGEX = re.compile(r"(?:\[(?!\^)(?P<set>[^\w\[\]-]+)\]|(?P<one>\\/|[\w ,:;=#-]))(?P<star>\*?)")
_REPLACEMENT_CHARACTER = re.compile(r"\\[^\w\n]|[^\\]")
_MAX_REPLACEMENT_LENGTH = 9


class _SedCommand(Struct, frozen=True):
    """One command of a sed script: `[address]function[arguments]`."""

    address: str
    function: str
    text: str = ""
    """The replacement of `s` and `y`, and the argument of any other function."""
    regex: str = ""
    flags: str = ""


def output_of(command: SimpleCommand, arguments: list[str], stdin: Stream) -> Stream:
    """Return the command's output. `arguments` are as typed, since `echo` has its own idea of an option."""
    name = command.name
    if name in _SILENT_PROGRAMS or (name.endswith("grep") and command.has("q", "quiet")):
        return Stream()
    if name == "tee":
        return stdin
    if name == "cat" and not command.options:
        return _cat(command.operands, stdin)

    text = _known_output(command, arguments, stdin.text)
    if text is not None:
        return Stream(text, programs=frozenset([name]))
    return _unknown_output(command, arguments, stdin.text)


def contents_of(path: str) -> Stream:
    """Return the symbolic contents of a file."""
    if path == "/dev/null":
        return Stream()
    return Stream(unknown("cat", path) + "\n", files=(path,))


def normalize_sed(script: str) -> str:
    """Rewrite a sed script with standard delimiters, separators and spacing."""
    commands = _parse_sed(script)
    if commands is None:
        return script
    return "\n".join(_unparse_sed(command) for command in commands)


def sed_lines_written(sed: SimpleCommand) -> tuple[str, ...]:
    """Return the lines that `a`, `i` and `c` add, and those that `s` puts in place of a whole line."""
    lines: list[str] = []
    for command in _parse_sed(_sed_script(sed)) or []:
        if command.text and (command.function in _TEXT_FUNCTIONS or _replaces_whole_line(command)):
            lines += _unescape_sed(command.text).split("\n")
    return tuple(lines)


def sed_only_inserts(sed: SimpleCommand) -> bool:
    """Return whether the command only adds text at the start or end, whatever the file holds."""
    commands = _parse_sed(_sed_script(sed))
    if not commands:
        return False
    return all(command.function in ("a", "i") and command.address in ("1", "$") for command in commands)


def _cat(paths: tuple[str, ...], stdin: Stream) -> Stream:
    if not paths:
        return stdin
    streams = []
    for path in paths:
        if path in ("-", "/dev/stdin"):
            streams.append(stdin)
        else:
            streams.append(contents_of(path))
    return concatenate(streams)


def _known_output(command: SimpleCommand, arguments: list[str], stdin: str) -> str | None:
    match command.name, arguments:
        case "echo", _:
            return _echo(arguments)
        case ("printf", ["--", template, *values]) | ("printf", [template, *values]):
            return _printf(template, values)
        case "sed", _ if stdin and is_known(stdin) and not command.operands and len(command.options) == 1:
            return _run_sed(_sed_script(command), stdin)
        case "date", _ if not command.has("d", "r"):
            # The present time, in whatever format: backups are named with it.
            return VOLATILE + "\n"
        case ("which", [program]) | ("type", ["-P" | "-p", program]):
            # Any directory will do, since it is dropped when the program is run.
            return f"/usr/bin/{program}\n"
        case "dirname", [path] if is_known(path) and "/" in path.rstrip("/"):
            return posixpath.dirname(path.rstrip("/")) + "\n"
        case "basename", [path] if is_known(path):
            return posixpath.basename(path.rstrip("/")) + "\n"
    return None


def _unknown_output(command: SimpleCommand, arguments: list[str], stdin: str) -> Stream:
    if command.name == "printf":
        text = unknown("printf", *arguments, stdin)
    else:
        text = unknown(*command.words(), stdin)
    added_lines: tuple[str, ...] = ()
    if command.name == "sed" and not command.has("n"):
        added_lines = sed_lines_written(command)
    return Stream(text + "\n", programs=frozenset([command.name]), added_lines=added_lines)


def _echo(arguments: Sequence[str]) -> str:
    words = deque(arguments)
    options = ""
    while words and _ECHO_OPTIONS.fullmatch(words[0]):
        options += words.popleft()

    text = " ".join(words)
    if options.rfind("e") > options.rfind("E"):  # Of the two, the later wins.
        text = unescape_echo(text)
    if "n" in options:
        return text
    return text + "\n"


def _printf(template: str, arguments: Sequence[str]) -> str | None:
    """Return the output of `printf`, or None if it has a conversion that is not supported."""
    if len(template) * len(arguments) > _MAX_OUTPUT_LENGTH:
        raise AnalysisError("a printf in it prints too much")
    remaining = deque(arguments)
    pieces = []
    # The format is used again for as long as arguments are left, provided that it takes any.
    while True:
        count_before = len(remaining)
        piece = _format_once(template, remaining)
        if piece is None:
            return None
        pieces.append(piece)
        if not remaining or len(remaining) == count_before:
            return "".join(pieces)


def _format_once(template: str, remaining: deque[str]) -> str | None:
    pieces = []
    position = 0
    for conversion in _PRINTF_CONVERSION.finditer(template):
        pieces.append(unescape_ansi_c(template[position : conversion.start()]))
        position = conversion.end()
        if conversion["specifier"] == "%":
            pieces.append("%")
            continue
        argument = remaining.popleft() if remaining else ""
        text = _format_argument(argument, conversion["width"], conversion["specifier"])
        if text is None:
            return None
        pieces.append(text)
    pieces.append(unescape_ansi_c(template[position:]))
    return "".join(pieces)


def _format_argument(argument: str, width: str, specifier: str) -> str | None:
    if width.startswith("0"):  # Padding with zeros.
        return None
    match specifier:
        case "s":
            return _pad(argument, width)
        case "b":
            return _pad(unescape_echo(argument), width)
        case "d" | "i" if _PLAIN_DECIMAL.fullmatch(argument) or not is_known(argument):
            return _pad(argument, width)
    return None


def _pad(text: str, width: str) -> str:
    columns = int(width.removeprefix("-") or 0)
    if width.startswith("-"):
        return text.ljust(columns)
    return text.rjust(columns)


def _sed_script(command: SimpleCommand) -> str:
    """Return the script of a normalized `sed` command. It is empty if it comes from a file."""
    return command.option("e") or ""


def _run_sed(script: str, text: str) -> str | None:
    """Return sed's output if the script only strips or escapes characters, and otherwise None.

    The SCAP Security Guide's fixes prepare their keys and values in this way: `s/[ ;]*//g`, `s|/|\\/|g`.
    """
    match _parse_sed(script):
        case [_SedCommand(address="", function="s", flags="g") as command]:
            table = _translation_table(command.regex, command.text)
            if table is not None:
                return text.translate(table)
    return None


def _translation_table(regex: str, replacement: str) -> dict[int, str] | None:
    matched = _CHARACTER_REGEX.fullmatch(regex)
    if not matched or len(replacement) > _MAX_REPLACEMENT_LENGTH:
        return None
    if matched["star"] and replacement:  # It would replace a run of characters once, and not each of them.
        return None
    pieces = _REPLACEMENT_CHARACTER.findall(replacement)
    if "".join(pieces) != replacement:
        return None
    characters = matched["set"] or matched["one"].removeprefix("\\")
    return {ord(character): _replacement_for(character, pieces) for character in characters}


def _replacement_for(character: str, pieces: list[str]) -> str:
    replacement = ""
    for piece in pieces:
        if piece == "&":
            replacement += character
        else:
            replacement += piece.removeprefix("\\")
    return replacement


def _replaces_whole_line(command: _SedCommand) -> bool:
    if command.function != "s" or not command.regex.startswith(("^", ".*")):
        return False
    return bool(_REACHES_LINE_END.search(command.regex) and _LITERAL_REPLACEMENT.fullmatch(command.text))


def _unescape_sed(text: str) -> str:
    return _ESCAPE.sub(lambda escape: _ESCAPED_CHARACTERS.get(escape[1], escape[1]), text)


def _parse_sed(script: str) -> list[_SedCommand] | None:
    """Return the commands of a sed script, or None if any part of it is not understood."""
    commands = []
    position = 0
    while start := _COMMAND_START.match(script, position):
        function = start["function"]
        if not function.isalpha() and function not in ("{", "}"):
            return None
        arguments = _FUNCTION_ARGUMENTS.get(function, _REST_OF_COMMAND).match(script, start.end())
        if not arguments:
            return None
        commands.append(_sed_command(_sed_address(start), function, arguments))
        position = arguments.end()
    if script[position:].strip("; \t\n"):
        return None
    return commands


def _sed_address(start: re.Match[str]) -> str:
    if start["last"]:
        return f"{start['first']},{start['last']}{start['negation']}"
    return start["first"] + start["negation"]


def _sed_command(address: str, function: str, arguments: re.Match[str]) -> _SedCommand:
    if function in _SUBSTITUTE_FUNCTIONS:
        return _SedCommand(
            address,
            function,
            text=_delimited_by_slashes(arguments["text"], arguments["delimiter"]),
            regex=_delimited_by_slashes(arguments["regex"], arguments["delimiter"]),
            flags=_sorted_flags(arguments["flags"]),
        )
    if function in _TEXT_FUNCTIONS:
        return _SedCommand(address, function, arguments["text"])
    return _SedCommand(address, function, arguments["text"].strip())


def _delimited_by_slashes(part: str, delimiter: str) -> str:
    """Return the regex or replacement as it would be written with `/` for a delimiter."""
    replacements = {"\\" + delimiter: delimiter, "/": "\\/", "\\/": "\\/"}
    return _ESCAPE_OR_SLASH.sub(lambda match: replacements.get(match[0], match[0]), part)


def _sorted_flags(flags: str) -> str:
    """Sort the flags of `s`. The number of the match comes first, and its digits keep their order."""
    flags = flags.replace("i", "I")
    digits = [flag for flag in flags if not flag.isalpha()]
    letters = [flag for flag in flags if flag.isalpha()]
    return "".join(digits + sorted(letters))


def _unparse_sed(command: _SedCommand) -> str:
    start = command.address + command.function
    if command.function in _SUBSTITUTE_FUNCTIONS:
        return f"{start}/{command.regex}/{command.text}/{command.flags}"
    if command.function in _TEXT_FUNCTIONS:
        return f"{start}\\\n{command.text}"
    return start + command.text
