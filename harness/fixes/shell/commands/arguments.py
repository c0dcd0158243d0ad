"""Bring a program's arguments into one spelling, out of the many that mean the same."""

import posixpath
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from harness.fixes.shell.commands import sed
from harness.fixes.shell.commands.command import SimpleCommand
from harness.fixes.shell.commands.options import is_option, parse_options
from harness.fixes.shell.commands.programs import COPIERS, PROGRAMS, ProgramUsage

_Resolver = Callable[[str], str]


def program_name(word: str) -> str:
    """Drop the directory, unless it tells the program apart, as in `/etc/init.d/ssh` or `./fix.sh`."""
    if word.startswith(("/etc/", "/tmp/", "/var/tmp/", "./")) and "/bin/" not in word:
        return word
    return posixpath.basename(word)


def command_of(name: str, arguments: Sequence[str], resolve: _Resolver) -> SimpleCommand:
    """With its options sorted and its paths absolute. `resolve` turns a path into its absolute form."""
    if name in ("find", "[", "test"):
        # Their arguments are an expression, in which order matters.
        return SimpleCommand(name, operands=tuple(arguments))
    if name == "tar" and arguments and not is_option(arguments[0]):
        # tar's traditional style needs no dash: `tar czf`.
        arguments = ["-" + arguments[0], *arguments[1:]]

    command = parse_options(name, arguments)
    if usage := PROGRAMS.get(name):
        command = command.without_options(usage.idle)
        command = _respell(command)
        command = _resolve_paths(command, usage, resolve)
    if name.startswith("./"):
        name = resolve(name)
    # By name alone, since the order of a repeated option may matter.
    options = sorted(command.options, key=lambda option: option[0])
    return SimpleCommand(name, tuple(options), command.operands)


def _resolve_paths(command: SimpleCommand, usage: ProgramUsage, resolve: _Resolver) -> SimpleCommand:
    if command.name in COPIERS:
        command = command.with_converted_option("t", resolve)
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


def _respell(command: SimpleCommand) -> SimpleCommand:
    """Pick one of the ways in which a program lets the same thing be said."""
    match command.name:
        case "sed":
            return _with_one_sed_script(command)
        case "cp" | "mv" | "ln":
            return _with_target_directory(command)
        case "install":
            return _with_target_directory(command).with_converted_option("m", _padded_mode)
        case "mkdir":
            return command.with_converted_option("m", _padded_mode)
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
    """`sed a` and `sed -e a -e b` both get a single `-e`."""
    if command.has("f"):
        return command
    if command.has("e"):
        script = "\n".join(command.values("e"))
        files = command.operands
    else:
        script = command.first_operand
        files = command.operands[1:]
    return command.without_options({"e"}).with_options(("e", sed.normalized(script))).with_operands(*files)


def _with_target_directory(command: SimpleCommand) -> SimpleCommand:
    """`cp a b/` is `cp -t b a`. The slash that tells so will be lost when the path is resolved."""
    if len(command.operands) < 2:
        return command
    *sources, target = command.operands
    if not target.endswith(("/", "/.")):
        return command
    return command.with_options(("t", target)).with_operands(*sources)


def _with_files_as_operands(command: SimpleCommand) -> SimpleCommand:
    """`sysctl --load=file` is `sysctl -p file`."""
    files = [file for file in command.values("p") if file]
    return command.with_converted_option("p", lambda _: "").with_operands(*files, *command.operands)


def _padded_mode(mode: str) -> str:
    if mode.isdigit():
        return mode.zfill(4)
    return mode


def _sorted_list(value: str) -> str:
    return ",".join(sorted(value.split(",")))
