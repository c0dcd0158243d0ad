"""Read a sed script: its one spelling, and the whole lines that it writes."""

import re

from msgspec import Struct

from harness.fixes.shell.commands.command import SimpleCommand

# `/regex/`, the same with another delimiter (`\|regex|`), or a line number.
_ADDRESS = r"(?:/(?:[^/\\\n]|\\.)*+/[IM]*|\\[|#,%@][^|#,%@\n]*+[|#,%@]|[0-9$~+]++)"
_COMMAND_START = re.compile(
    rf"[\s;]*+(?P<first>{_ADDRESS}?)(?:\s*+,\s*+(?P<last>{_ADDRESS}))?\s*+(?P<negation>!?)\s*+(?P<function>.)",
    re.DOTALL,
)

# What follows each kind of function.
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
_SUBSTITUTING = ("s", "y")
_TAKING_TEXT = ("a", "i", "c")
_ARGUMENTS = {
    **dict.fromkeys(_SUBSTITUTING, _SUBSTITUTION),
    **dict.fromkeys(_TAKING_TEXT, _TEXT),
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


class SedCommand(Struct, frozen=True):
    """`[address]function[arguments]`."""

    address: str
    function: str
    text: str = ""
    """The replacement of `s` and `y`, and the argument of any other function."""
    regex: str = ""
    flags: str = ""


def script_of(command: SimpleCommand) -> str:
    """The script of a `sed` command. Empty if it comes from a file."""
    return command.option("e") or ""


def normalized(script: str) -> str:
    """The same for scripts that differ only in delimiters, separators and spacing."""
    commands = _parse(script)
    if commands is None:
        return script
    return "\n".join(_unparse(command) for command in commands)


def lines_written(script: str) -> tuple[str, ...]:
    """What `a`, `i` and `c` add, and what `s` puts in the place of a whole line."""
    lines: list[str] = []
    for command in _parse(script) or []:
        if command.text and (command.function in _TAKING_TEXT or _replaces_whole_line(command)):
            lines += _unescape(command.text).split("\n")
    return tuple(lines)


def only_inserts(script: str) -> bool:
    """Whether it adds text at fixed places, such as the first line, whatever the file holds."""
    commands = _parse(script)
    if not commands:
        return False
    return all(command.function in ("a", "i") and command.address in ("1", "$") for command in commands)


def apply(script: str, text: str) -> str | None:
    """The output for `text`, if the script only strips or escapes characters: `s/[ ;]*//g`, `s|/|\\/|g`.

    The SCAP Security Guide's fixes prepare their keys and values in this way.
    """
    match _parse(script):
        case [SedCommand(address="", function="s", flags="g") as command]:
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


def _replaces_whole_line(command: SedCommand) -> bool:
    if command.function != "s" or not command.regex.startswith(("^", ".*")):
        return False
    return bool(_REACHES_LINE_END.search(command.regex) and _LITERAL_REPLACEMENT.fullmatch(command.text))


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda escape: _ESCAPED_CHARACTERS.get(escape[1], escape[1]), text)


def _parse(script: str) -> list[SedCommand] | None:
    """None if any part of it is beyond us."""
    commands = []
    position = 0
    while start := _COMMAND_START.match(script, position):
        function = start["function"]
        if not function.isalpha() and function not in ("{", "}"):
            return None
        arguments = _ARGUMENTS.get(function, _REST_OF_COMMAND).match(script, start.end())
        if not arguments:
            return None
        commands.append(_command(_address(start), function, arguments))
        position = arguments.end()
    if script[position:].strip("; \t\n"):
        return None
    return commands


def _address(start: re.Match[str]) -> str:
    if start["last"]:
        return f"{start['first']},{start['last']}{start['negation']}"
    return start["first"] + start["negation"]


def _command(address: str, function: str, arguments: re.Match[str]) -> SedCommand:
    if function in _SUBSTITUTING:
        return SedCommand(
            address,
            function,
            text=_delimited_by_slashes(arguments["text"], arguments["delimiter"]),
            regex=_delimited_by_slashes(arguments["regex"], arguments["delimiter"]),
            flags=_sorted_flags(arguments["flags"]),
        )
    if function in _TAKING_TEXT:
        return SedCommand(address, function, arguments["text"])
    return SedCommand(address, function, arguments["text"].strip())


def _delimited_by_slashes(part: str, delimiter: str) -> str:
    """The regex or replacement as it would be written with `/` for a delimiter."""
    respelled = {"\\" + delimiter: delimiter, "/": "\\/", "\\/": "\\/"}
    return _ESCAPE_OR_SLASH.sub(lambda match: respelled.get(match[0], match[0]), part)


def _sorted_flags(flags: str) -> str:
    """The number of the match to replace comes first, and its digits keep their order."""
    flags = flags.replace("i", "I")
    digits = [flag for flag in flags if not flag.isalpha()]
    letters = [flag for flag in flags if flag.isalpha()]
    return "".join(digits + sorted(letters))


def _unparse(command: SedCommand) -> str:
    start = command.address + command.function
    if command.function in _SUBSTITUTING:
        return f"{start}/{command.regex}/{command.text}/{command.flags}"
    if command.function in _TAKING_TEXT:
        return f"{start}\\\n{command.text}"
    return start + command.text
