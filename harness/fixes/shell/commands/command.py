"""A simple command, and a step of a script."""

from collections.abc import Callable, Container

from msgspec import Struct
from msgspec.structs import replace

from harness.fixes.shell.values import Stream

Option = tuple[str, str]
"""A name without its dashes, and a value, which is empty for a flag."""

# An output redirection is recorded as a command too, whose name is the operator and operand the file.
OVERWRITE = ">"
APPEND = ">>"


class SimpleCommand(Struct, frozen=True):
    """One run of a program, in the one spelling that all its spellings share."""

    name: str
    options: tuple[Option, ...] = ()
    operands: tuple[str, ...] = ()

    @property
    def is_redirection(self) -> bool:
        return self.name in (OVERWRITE, APPEND)

    @property
    def first_operand(self) -> str:
        """Empty if there is none."""
        if not self.operands:
            return ""
        return self.operands[0]

    def words(self) -> list[str]:
        """The whole command as a flat list, which is how it enters a fingerprint."""
        words = [self.name]
        for option in self.options:
            words += option
        return [*words, "--", *self.operands]

    def dashed_options(self) -> list[str]:
        """The names of the options as they are typed: `-l`, `--list`."""
        dashed = []
        for name, _ in self.options:
            if len(name) == 1:
                dashed.append(f"-{name}")
            else:
                dashed.append(f"--{name}")
        return dashed

    def has(self, *names: str) -> bool:
        """Whether any of these options is given."""
        return any(name in names for name, _ in self.options)

    def option(self, wanted: str) -> str | None:
        """The first value of the option. None if it is not given."""
        for name, value in self.options:
            if name == wanted:
                return value
        return None

    def values(self, wanted: str) -> list[str]:
        return [value for name, value in self.options if name == wanted]

    def with_options(self, *options: Option) -> "SimpleCommand":
        return replace(self, options=self.options + options)

    def without_options(self, names: Container[str]) -> "SimpleCommand":
        kept = [(name, value) for name, value in self.options if name not in names]
        return replace(self, options=tuple(kept))

    def with_converted_option(self, wanted: str, convert: Callable[[str], str]) -> "SimpleCommand":
        """Each value of the option is converted, and keeps its place."""
        options = []
        for name, value in self.options:
            if name == wanted:
                value = convert(value)
            options.append((name, value))
        return replace(self, options=tuple(options))

    def with_operands(self, *operands: str) -> "SimpleCommand":
        return replace(self, operands=operands)


class ScriptStep(Struct, frozen=True):
    """A command that may change the host, with its standard input."""

    command: SimpleCommand
    stdin: Stream = Stream()
    conditional: bool = False
    """Whether it stands in a branch, and so may not run."""
