"""Follow a builtin, which acts on the environment, or a program, which may become a step."""

import re
from itertools import zip_longest

from msgspec.structs import replace

from harness.fixes.shell.budget import NODE_COST
from harness.fixes.shell.commands.arguments import command_of
from harness.fixes.shell.commands.command import APPEND, OVERWRITE, SimpleCommand
from harness.fixes.shell.commands.output import output_of
from harness.fixes.shell.commands.read_only import only_reads
from harness.fixes.shell.commands.splitting import single_commands
from harness.fixes.shell.interpreter.environment import ShellEnvironment
from harness.fixes.shell.interpreter.parameters import POSITIONAL, lookup
from harness.fixes.shell.interpreter.wrappers import Invocation
from harness.fixes.shell.values import Stream, unknown

_PLAIN_LINE = re.compile(r"[\t -\[\]-~]*\n")  # One line of ASCII, without a backslash.


def run_utility(environment: ShellEnvironment, invocation: Invocation, stdin: Stream) -> Stream:
    """Follow a builtin or a program, and return its output."""
    variables = environment.variables
    match invocation.name, invocation.arguments:
        case "printf", ["-v", name, *arguments]:
            output = run_utility(environment, replace(invocation, arguments=arguments), stdin)
            variables[name] = (output.text,)
        case ("cd" | "pushd", [*_, directory]) if directory != "-":
            environment.change_directory((environment.resolve(directory),))
        case "cd", []:
            environment.change_directory(lookup(variables, "HOME"))
        case "cd" | "popd", _:
            # We keep no directory stack, so `popd` is `cd -`.
            environment.change_directory(lookup(variables, "OLDPWD"))
        case "read" | "readarray" | "mapfile", _:
            _read(environment, invocation, stdin.text)
        case "shift", arguments:
            count = 2 if arguments == ["2"] else 1
            variables[POSITIONAL] = lookup(variables, POSITIONAL)[count:]
        case "set", ["--", *arguments]:
            variables[POSITIONAL] = tuple(arguments)
        case "umask", arguments:
            environment.set_umask("".join(arguments))
        case "let", arguments:
            environment.evaluate_arithmetic(" ".join(arguments))
        case "mktemp", _:
            # No builtin, but the name that it prints has to differ from call to call.
            return Stream(environment.new_temporary_path() + "\n")
        case _:
            return _run_program(environment, invocation, stdin)
    return Stream()


def _read(environment: ShellEnvironment, invocation: Invocation, text: str) -> None:
    # The three builtins take much the same options, but the `-t` of `mapfile` has no value.
    arguments = [argument for argument in invocation.arguments if argument != "-t"]
    command = command_of("read", arguments, environment.resolve)
    names = command.operands or (command.option("a") or "REPLY",)

    is_customized = command.options or invocation.context or "IFS" in environment.variables
    if invocation.name == "read" and not is_customized and _PLAIN_LINE.fullmatch(text):
        environment.budget.spend(len(text))
        fields = text.strip().split(maxsplit=len(names) - 1)  # The last name takes the rest of the line.
        for name, field in zip_longest(names, fields, fillvalue=""):
            environment.variables[name] = (field,)
        return

    takes_everything = len(names) == 1 and command.option("d") == ""  # `read -d '' text <<EOF`
    for index, name in enumerate(names):
        environment.budget.spend(len(text))
        if takes_everything:
            environment.variables[name] = (text.strip(),)
        else:
            environment.variables[name] = (unknown("field", str(index), text),)


def _run_program(environment: ShellEnvironment, invocation: Invocation, stdin: Stream) -> Stream:
    command = command_of(invocation.name, invocation.arguments, environment.resolve)
    stdin_copies = 1 + invocation.arguments.count("-")  # We take `cat - - -` to print its input each time.
    environment.budget.spend(len(stdin.text) * stdin_copies + len(command.options) * NODE_COST)

    if command.name == "tee":
        _tee(environment, command, stdin)
    elif not only_reads(command):
        for single in single_commands(command):
            environment.record(single.with_options(*invocation.context), stdin)

    output = output_of(command, invocation.arguments, stdin)
    environment.budget.spend(len(output.text))
    return output


def _tee(environment: ShellEnvironment, command: SimpleCommand, stdin: Stream) -> None:
    """It is a redirection to each of its files, which bears its name."""
    operator = APPEND if command.has("a") else OVERWRITE
    stream = replace(stdin, programs=stdin.programs | {"tee"})
    for path in command.operands:
        environment.write(operator, path, stream)
