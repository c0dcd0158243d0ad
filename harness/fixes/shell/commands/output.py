"""What a command prints, as far as its words tell."""

import posixpath

from harness.fixes.shell.commands import printing, sed
from harness.fixes.shell.commands.command import SimpleCommand
from harness.fixes.shell.values import VOLATILE, Stream, concatenate, is_known, unknown

_SILENT = frozenset([":", "true", "false", "[", "test", "exit", "return", "set", "sleep", "logger"])


def contents_of(path: str) -> Stream:
    if path == "/dev/null":
        return Stream()
    return Stream(unknown("cat", path) + "\n", files=(path,))


def output_of(command: SimpleCommand, arguments: list[str], stdin: Stream) -> Stream:
    """`arguments` are as typed, for the programs that have their own idea of an option."""
    name = command.name
    if name in _SILENT or (name.endswith("grep") and command.has("q", "quiet")):
        return Stream()
    if name == "tee":
        return stdin
    if name == "cat" and not command.options:
        return _cat(command.operands, stdin)

    text = _known_output(command, arguments, stdin.text)
    if text is not None:
        return Stream(text, programs=frozenset([name]))
    return _unknown_output(command, arguments, stdin.text)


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
            return printing.echo(arguments)
        case ("printf", ["--", template, *values]) | ("printf", [template, *values]):
            return printing.printf(template, values)
        case "sed", _ if stdin and is_known(stdin) and not command.operands and len(command.options) == 1:
            return sed.apply(sed.script_of(command), stdin)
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
        added_lines = sed.lines_written(sed.script_of(command))
    return Stream(text + "\n", programs=frozenset([command.name]), added_lines=added_lines)
