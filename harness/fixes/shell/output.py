"""What a command prints, as far as its words tell."""

import posixpath

from harness.fixes.shell import printing, sed
from harness.fixes.shell.command import Command
from harness.fixes.shell.values import VOLATILE, Stream, is_known, joined, unknown

_SILENT = frozenset([":", "true", "false", "[", "test", "exit", "return", "set", "sleep", "logger"])


def contents(path: str) -> Stream:
    if path == "/dev/null":
        return Stream()
    return Stream(unknown("cat", path) + "\n", files=(path,))


def output_of(command: Command, arguments: list[str], stdin: Stream) -> Stream:
    """`arguments` are as typed, for the programs that have their own idea of an option."""
    name = command.name
    if name in _SILENT or (name.endswith("grep") and command.has("q", "quiet")):
        return Stream()
    if name == "tee":
        return stdin
    if name == "cat" and not command.options:
        paths = command.operands or ("-",)
        return joined([stdin if path in ("-", "/dev/stdin") else contents(path) for path in paths])
    tools = frozenset([name])
    if (text := _literal_output(command, arguments, stdin.text)) is not None:
        return Stream(text, tools)
    recipe = (name, *arguments) if name == "printf" else command.words
    added = sed.lines_written(command.option("e") or "") if name == "sed" and not command.has("n") else ()
    return Stream(unknown(*recipe, stdin.text) + "\n", tools, added)


def _literal_output(command: Command, arguments: list[str], fed: str) -> str | None:
    match command.name, arguments:
        case "echo", _:
            return printing.echo(arguments)
        case ("printf", ["--", template, *values]) | ("printf", [template, *values]):
            return printing.printf(template, values)
        case "sed", _ if fed and is_known(fed) and not command.operands and len(command.options) == 1:
            return sed.applied(command.option("e") or "", fed)
        case "date", _ if not command.has("d", "r"):
            return VOLATILE + "\n"
        case ("which", [program]) | ("type", ["-P" | "-p", program]):
            return f"/usr/bin/{program}\n"
        case "dirname", [path] if is_known(path) and "/" in path.rstrip("/"):
            return posixpath.dirname(path.rstrip("/")) + "\n"
        case "basename", [path] if is_known(path):
            return posixpath.basename(path.rstrip("/")) + "\n"
    return None
