"""The state of a script that is being followed: what POSIX calls the shell execution environment."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from tree_sitter import Node

from harness.fixes.shell.budget import NODE_COST, Budget
from harness.fixes.shell.commands.command import APPEND, OVERWRITE, ScriptStep, SimpleCommand
from harness.fixes.shell.interpreter.parameters import POSITIONAL, Variables, arithmetic_result
from harness.fixes.shell.values import VOLATILE, Stream, is_known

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


class ShellEnvironment:
    """Nothing is executed: a command that may change the host is only recorded, as a step."""

    def __init__(self) -> None:
        self.budget = Budget()
        self.variables: Variables = {}
        self.steps: list[ScriptStep] = []
        self.in_branch = False
        # For each running function, the values that its local variables hide. None is for one that was unset.
        self._hidden: list[dict[str, tuple[str, ...] | None]] = []
        self._temporary_files = 0

    @contextmanager
    def own_variables(self) -> Iterator[None]:
        """Work on a copy of the variables, as a subshell does."""
        outer = self.variables
        self.budget.spend(len(outer) * _VARIABLE_COPY_COST)
        self.variables = dict(outer)
        yield
        self.variables = outer

    @contextmanager
    def function_scope(self, arguments: list[str]) -> Iterator[None]:
        self._hidden.append({})
        self.make_local(POSITIONAL)
        self.variables[POSITIONAL] = tuple(arguments)
        yield
        for name, value in self._hidden.pop().items():
            if value is None:
                self.variables.pop(name, None)
            else:
                self.variables[name] = value

    def make_local(self, name: str) -> None:
        """Have the variable restored when the running function returns, if one is running."""
        if self._hidden:
            self._hidden[-1].setdefault(name, self.variables.get(name))

    def evaluate_arithmetic(self, expression: str) -> None:
        """We do no arithmetic, so a variable that it sets is unknown from here on."""
        self.budget.spend(len(expression))
        result = arithmetic_result(self.variables, expression)
        for assignment in _ARITHMETIC_ASSIGNMENT.finditer(expression):
            name = assignment["before"] or assignment["after"]
            self.variables[name] = (result,)

    def change_directory(self, directory: tuple[str, ...]) -> None:
        self.variables["OLDPWD"] = self.variables.get("PWD", (".",))
        self.variables["PWD"] = directory

    def resolve(self, path: str) -> str:
        """The path as seen from the directory that the script has changed to."""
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
        """From here on, `>&descriptor` is `>> path`."""
        self.variables[_DESCRIPTOR_PREFIX + descriptor] = (APPEND, path)

    def file_of(self, descriptor: str) -> str | None:
        """The file that the script has opened for writing with `exec`."""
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
        self.steps.append(ScriptStep(command, stdin, conditional=self.in_branch))


class Shell(Protocol):
    """What expansion needs from the interpreter, which in turn needs expansion."""

    environment: ShellEnvironment

    def subshell(self, node: Node, stdin: Stream) -> Stream:
        """Follow the commands inside the node, and return their output."""
