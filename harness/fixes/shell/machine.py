"""The state of a script that is being followed, and the simple commands that act on it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest

from msgspec import structs

from harness.fixes.shell.command import Command, Option, Step, command_of, only_reads
from harness.fixes.shell.output import output_of
from harness.fixes.shell.scope import Variables, computed, lookup, resolved
from harness.fixes.shell.splitting import single_commands
from harness.fixes.shell.values import VOLATILE, Stream, Unreadable, unknown

# Effort is counted in characters, so that a script is read or given up on alike on every machine.
_MOST_EFFORT = 12_000_000
_EFFORT_OF_A_NODE = 100
_DEEPEST = 80
_UMASK = "(umask)"  # Kept among the variables, since it is scoped like one.
_CALCULATED = re.compile(r"\b(\w++) *+(?:\+\+|--|[-+*/%]?=(?!=))|(?:\+\+|--)(\w+)")
_PLAIN_LINE = re.compile(r"[\t -\[\]-~]*\n")  # One line of ASCII, without a backslash.
_NOT_A_FILE = re.compile(r"/dev/(null|std(out|err)|tty|console|kmsg|fd/\d)|/proc/self/fd/\d|-|")


class Machine:
    """Nothing is executed: a command that may change the host is only noted, as a step."""

    def __init__(self) -> None:
        self.variables: Variables = {}
        self.steps: list[Step] = []
        self.conditional = False
        self._effort = 0
        self._depth = 0
        self._temporaries = 0

    def spend(self, effort: int) -> None:
        self._effort += effort
        if self._effort > _MOST_EFFORT:
            raise Unreadable

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self.spend(_EFFORT_OF_A_NODE)
        self._depth += 1
        if self._depth > _DEEPEST:
            raise Unreadable
        yield
        self._depth -= 1

    def copy_of_variables(self) -> Variables:
        self.spend(len(self.variables) * 5)
        return dict(self.variables)

    def path(self, path: str) -> str:
        path = resolved(self.variables, path)
        self.spend(len(path))
        return path

    def write(self, operator: str, path: str, stream: Stream) -> None:
        if not _NOT_A_FILE.fullmatch(path):
            self._note(Command(operator, (), (path,)), stream)

    def call(self, name: str, arguments: list[str], settings: list[Option], stdin: Stream) -> Stream:
        """Run a builtin or a program."""
        match name, arguments:
            case "printf", ["-v", variable, *rest]:
                self.variables[variable] = (self.call(name, rest, settings, stdin).text,)
            case ("cd" | "pushd", [*_, folder]) if folder != "-":
                self._change_folder((self.path(folder),))
            case "cd" | "popd", _:
                self._change_folder(
                    lookup(self.variables, "OLDPWD" if arguments or name == "popd" else "HOME")
                )
            case "read" | "readarray" | "mapfile", _:
                command = command_of("read", [a for a in arguments if a != "-t"], self.path)
                self._read(structs.replace(command, name=name), settings, stdin)
            case "shift", _:
                self.variables["@"] = lookup(self.variables, "@")[2 if arguments == ["2"] else 1 :]
            case "set", ["--", *rest]:
                self.variables["@"] = tuple(rest)
            case "mktemp", _:
                self._temporaries += 1
                return Stream(f"/tmp/{VOLATILE}{self._temporaries}\n")
            case "umask", _:
                self.variables[_UMASK] = ("".join(arguments).lstrip("0"),)
            case "let", _:
                self.calculate(" ".join(arguments))
            case _:
                return self._run_program(command_of(name, arguments, self.path), arguments, settings, stdin)
        return Stream()

    def calculate(self, expression: str) -> None:
        """We do no arithmetic, so a variable that it sets is unknown from here on."""
        self.spend(len(expression))
        result = computed(self.variables, expression)
        for before, after in _CALCULATED.findall(expression):
            self.variables[before or after] = (result,)

    def _change_folder(self, folder: tuple[str, ...]) -> None:
        self.variables["OLDPWD"] = self.variables.get("PWD", (".",))
        self.variables["PWD"] = folder

    def _read(self, command: Command, settings: list[Option], stdin: Stream) -> None:
        names = command.operands or (command.option("a") or "REPLY",)
        line = _PLAIN_LINE.fullmatch(stdin.text)
        if line and command.name == "read" and not (command.options or settings or "IFS" in self.variables):
            self.spend(len(stdin.text))
            fields = line[0].strip().split(maxsplit=len(names) - 1)
            self.variables |= {name: (field,) for name, field in zip_longest(names, fields, fillvalue="")}
            return
        for place, name in enumerate(names):
            self.spend(len(stdin.text))
            whole = len(names) == 1 and command.option("d") == ""
            value = stdin.text.strip() if whole else unknown("field", str(place), stdin.text)
            self.variables[name] = (value,)

    def _run_program(
        self, command: Command, arguments: list[str], settings: list[Option], stdin: Stream
    ) -> Stream:
        self.spend(len(stdin.text) * (1 + arguments.count("-")) + len(command.options) * _EFFORT_OF_A_NODE)
        if command.name == "tee":
            for path in command.operands:
                marked = structs.replace(stdin, tools=stdin.tools | {"tee"})
                self.write(">>" if command.has("a") else ">", path, marked)
        elif not only_reads(command):
            for single in single_commands(command):
                self._note(structs.replace(single, options=(*single.options, *settings)), stdin)
        output = output_of(command, arguments, stdin)
        self.spend(len(output.text))
        return output

    def _note(self, command: Command, stdin: Stream) -> None:
        self.spend(_EFFORT_OF_A_NODE * 5 + len(stdin.text) + sum(len(word) + 10 for word in command.words))
        if command.name in (">", "touch", "mkdir") and _UMASK in self.variables:
            command = structs.replace(
                command, options=(*command.options, ("umask", self.variables[_UMASK][0]))
            )
        self.steps.append(Step(command, stdin, self.conditional))
