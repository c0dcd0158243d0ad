"""The state of a script under interpretation, and the builtins that change it.

This is what POSIX calls the shell execution environment, plus the steps recorded so far.
"""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest

from msgspec.structs import replace

from harness.shell.commands import Invocation, parse_command, split_command
from harness.shell.programs import is_read_only
from harness.shell.text_tools import output_of
from harness.shell.values import (
    APPEND,
    NODE_COST,
    OVERWRITE,
    VOLATILE,
    Budget,
    SimpleCommand,
    Step,
    Stream,
    is_known,
    unknown,
    unset_parameter,
)

Variables = dict[str, tuple[str, ...]]
"""As in bash, every variable is an array, and `$name` is its first element."""

POSITIONAL = "@"
"""The variable that holds the arguments of the running function."""

_INHERITED = {"$": VOLATILE, "RANDOM": VOLATILE, "BASHPID": VOLATILE, "TMPDIR": "/tmp", "HOME": "~"}
_POSITION = re.compile(r"[1-9]\d?")
_NAME_IN_ARITHMETIC = re.compile(r"\$?\{?\b([A-Za-z_]\w*)\}?")
_SUDO_OR_NOTHING = re.compile(r"(((/usr)?/bin/)?(sudo|doas)( -\w+)*)? *")

_VARIABLE_COPY_COST = 5
_STEP_COST = 5 * NODE_COST
_WORD_COST = 10

# The umask and the open files are scoped as variables are: a subshell or a branch has its own. So they are
# kept among the variables, under names that no script can spell.
_UMASK = "(umask)"
_DESCRIPTOR_PREFIX = "&"

_NOT_A_FILE = re.compile(r"/dev/(null|std(out|err)|tty|console|kmsg|fd/\d)|/proc/self/fd/\d|-|")
_LEADING_SLASHES = re.compile("^/+")
_ARITHMETIC_ASSIGNMENT = re.compile(
    r"\b(?P<before>\w++) *+(?:\+\+|--|[-+*/%]?=(?!=))"  # `i++`, `i = 1`, `i += 1`
    r"|(?:\+\+|--)(?P<after>\w+)"  # `++i`
)

_PLAIN_LINE = re.compile(r"[\t -\[\]-~]*\n")  # One line of ASCII, without a backslash.


class Environment:
    """Variables, working directory and open files. A command that may change the host is only recorded."""

    def __init__(self) -> None:
        self.budget = Budget()
        self.variables: Variables = {}
        self.steps: list[Step] = []
        self.in_branch = False
        # For each running function, the values that its local variables hide. None is for one that was unset.
        self._shadowed: list[dict[str, tuple[str, ...] | None]] = []
        self._temporary_files = 0

    @contextmanager
    def copied_variables(self) -> Iterator[None]:
        """Work on a copy of the variables, as a subshell does."""
        outer = self.variables
        self.budget.spend(len(outer) * _VARIABLE_COPY_COST)
        self.variables = dict(outer)
        yield
        self.variables = outer

    @contextmanager
    def function_scope(self, arguments: list[str]) -> Iterator[None]:
        self._shadowed.append({})
        self.make_local(POSITIONAL)
        self.variables[POSITIONAL] = tuple(arguments)
        yield
        for name, value in self._shadowed.pop().items():
            if value is None:
                self.variables.pop(name, None)
            else:
                self.variables[name] = value

    def make_local(self, name: str) -> None:
        """Have the variable restored when the running function returns, if one is running."""
        if self._shadowed:
            self._shadowed[-1].setdefault(name, self.variables.get(name))

    def evaluate_arithmetic(self, expression: str) -> None:
        """Mark each variable that the expression assigns as unknown. No arithmetic is done."""
        self.budget.spend(len(expression))
        result = arithmetic_result(self.variables, expression)
        for assignment in _ARITHMETIC_ASSIGNMENT.finditer(expression):
            name = assignment["before"] or assignment["after"]
            self.variables[name] = (result,)

    def change_directory(self, directory: tuple[str, ...]) -> None:
        self.variables["OLDPWD"] = self.variables.get("PWD", (".",))
        self.variables["PWD"] = directory

    def resolve(self, path: str) -> str:
        """Return the path as seen from the directory that the script has changed to."""
        if not path:
            return path
        # A path that starts with an unknown piece is most likely absolute.
        if "PWD" in self.variables and is_known(path[0]) and path[0] != "~":
            path = posixpath.join("".join(self.variables["PWD"]), path)
        path = posixpath.normpath(_LEADING_SLASHES.sub("/", path))  # normpath would keep a leading `//`.
        self.budget.spend(len(path))
        return path

    def new_temporary_path(self) -> str:
        self._temporary_files += 1
        return f"/tmp/{VOLATILE}{self._temporary_files}"

    def set_umask(self, mask: str) -> None:
        self.variables[_UMASK] = (mask.lstrip("0"),)

    def open_descriptor(self, descriptor: str, path: str) -> None:
        """Treat `>&descriptor` as `>> path` from here on."""
        self.variables[_DESCRIPTOR_PREFIX + descriptor] = (APPEND, path)

    def file_of(self, descriptor: str) -> str | None:
        """Return the file that `exec` has opened for writing on this descriptor, if any."""
        opened = self.variables.get(_DESCRIPTOR_PREFIX + descriptor)
        if opened is None:
            return None
        return opened[-1]  # After branches that opened different files, one unknown value is all there is.

    def write(self, operator: str, path: str, stream: Stream) -> None:
        if not _NOT_A_FILE.fullmatch(path):
            self.record(SimpleCommand(operator, operands=(path,)), stream)

    def record(self, command: SimpleCommand, stdin: Stream) -> None:
        words_cost = sum(len(word) + _WORD_COST for word in command.words())
        self.budget.spend(_STEP_COST + words_cost + len(stdin.text))
        if command.name in (OVERWRITE, "touch", "mkdir") and _UMASK in self.variables:
            # It decides the mode of what the command creates.
            command = command.with_options(("umask", self.variables[_UMASK][0]))
        self.steps.append(Step(command, stdin, conditional=self.in_branch))


def lookup(variables: Variables, name: str) -> tuple[str, ...]:
    """Return the elements of a variable, or of a positional or special parameter."""
    if name in variables:
        return variables[name]
    if POSITIONAL in variables:
        arguments = variables[POSITIONAL]
        if name == "*":
            return arguments
        if name == "#":
            return (str(len(arguments)),)
        if _POSITION.fullmatch(name):
            position = int(name)
            return arguments[position - 1 : position]
    if name in _INHERITED:
        return (_INHERITED[name],)
    return (unset_parameter(name),)


def is_unset(variables: Variables, name: str) -> bool:
    return name not in variables and lookup(variables, name) == (unset_parameter(name),)


def arithmetic_result(variables: Variables, expression: str) -> str:
    """Return a symbolic result, which depends on the values of the operands and not on their names."""
    # The pattern has one group, so every second term is a name.
    terms = _NAME_IN_ARITHMETIC.split("".join(expression.split()))
    values: dict[str, str] = {}
    for index in range(1, len(terms), 2):
        name = terms[index]
        if name not in values:
            values[name] = unknown(*lookup(variables, name)[:1])
        terms[index] = values[name]
    return unknown("arithmetic", *terms)


def merge_branches(branches: list[Variables]) -> Variables:
    """Return the variables after one of several branches has run, when it is not known which.

    A branch that lacks a variable has no say in it: a script that goes on to use it counts on the others.
    """
    candidates: dict[str, set[tuple[str, ...]]] = {}
    for variables in branches:
        for name, value in variables.items():
            candidates.setdefault(name, set()).add(value)
    return {name: _merge_values(values) for name, values in candidates.items()}


def run_utility(environment: Environment, invocation: Invocation, stdin: Stream) -> Stream:
    """Interpret a builtin or a program, and return its output."""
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


def _merge_values(candidates: set[tuple[str, ...]]) -> tuple[str, ...]:
    values = sorted(candidates)
    if len(values) == 1:
        return values[0]
    # A command is still that command if a branch puts `sudo` before it, or adds an option to it.
    if all(_SUDO_OR_NOTHING.fullmatch(" ".join(value)) for value in values):
        return values[-1]
    if len(values) == 2 and _only_adds_options(values[0], values[1]):
        return values[1]

    elements: list[str] = []
    for value in values:
        elements += value
    return (unknown("either", *elements),)


def _only_adds_options(shorter: tuple[str, ...], longer: tuple[str, ...]) -> bool:
    if not shorter or longer[: len(shorter)] != shorter:
        return False
    return all(word.startswith("-") for word in longer[len(shorter) :])


def _read(environment: Environment, invocation: Invocation, text: str) -> None:
    # The three builtins take much the same options, but the `-t` of `mapfile` has no value.
    arguments = [argument for argument in invocation.arguments if argument != "-t"]
    command = parse_command("read", arguments, environment.resolve)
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


def _run_program(environment: Environment, invocation: Invocation, stdin: Stream) -> Stream:
    command = parse_command(invocation.name, invocation.arguments, environment.resolve)
    stdin_copies = 1 + invocation.arguments.count("-")  # We take `cat - - -` to print its input each time.
    environment.budget.spend(len(stdin.text) * stdin_copies + len(command.options) * NODE_COST)

    if command.name == "tee":
        _tee(environment, command, stdin)
    elif not is_read_only(command):
        for single in split_command(command):
            environment.record(single.with_options(*invocation.context), stdin)

    output = output_of(command, invocation.arguments, stdin)
    environment.budget.spend(len(output.text))
    return output


def _tee(environment: Environment, command: SimpleCommand, stdin: Stream) -> None:
    """Record `tee` as a redirection to each of its files, with `tee` as the writer."""
    operator = APPEND if command.has("a") else OVERWRITE
    stream = replace(stdin, programs=stdin.programs | {"tee"})
    for path in command.operands:
        environment.write(operator, path, stream)
