"""Where a command's input comes from and its output goes."""

from collections.abc import Sequence
from typing import Protocol

from tree_sitter import Node

from harness.fixes.shell import words
from harness.fixes.shell.output import contents
from harness.fixes.shell.syntax import text_of
from harness.fixes.shell.tokens import TEXT_INPUT
from harness.fixes.shell.values import Stream

_OUTPUT_OPERATORS = {">": ">", ">|": ">", "&>": ">", ">&": ">", ">>": ">>", "&>>": ">>"}


class Writer(words.Shell, Protocol):
    def path(self, path: str) -> str: ...
    def write(self, operator: str, path: str, stream: Stream) -> None: ...


class Redirections:
    """The redirections of one command. What goes to standard error is taken to be a message."""

    def __init__(self, shell: Writer, nodes: Sequence[Node]) -> None:
        self.stdin: Stream | None = None
        self.arguments: list[Node] = []
        """The grammar takes the words that follow a redirection for more of its targets."""
        self._shell = shell
        self._outputs: dict[str, tuple[str, ...]] = {}
        self._reader: Node | None = None
        for node in nodes:
            self._add(node)

    def deliver(self, output: Stream) -> Stream:
        """Write the output where it was sent, and return what is left for a pipe."""
        if self._reader:
            return self._shell.subshell(self._reader, output)
        if "1" not in self._outputs:
            return output
        operator, path = self._outputs["1"]
        if path == "/dev/stdout":
            return output
        self._shell.write(operator, path, output)
        return Stream()

    def keep_open(self) -> None:
        """`exec 3>file`, for a later `>&3`."""
        for descriptor, (operator, path) in self._outputs.items():
            if descriptor not in ("1", "2"):
                if operator == ">":
                    self._shell.write(operator, path, Stream())
                self._shell.variables["&" + descriptor] = (">>", path)

    def _add(self, node: Node) -> None:
        targets = node.children_by_field_name("destination")
        if not targets:
            return
        size = 1
        while size < len(targets) and targets[size].start_byte == targets[size - 1].end_byte:
            size += 1
        self.arguments += targets[size:]
        descriptor = text_of(node.child_by_field_name("descriptor"))
        operator = next(child.type for child in node.children if not child.is_named)
        if targets[0].type == "process_substitution":
            if operator == "<":
                self.stdin = self._shell.subshell(targets[0], Stream())
            elif descriptor in ("", "1"):
                self._reader = targets[0]
            return
        target = "".join(words.word(self._shell, part) for part in targets[:size])
        if operator == "<":
            is_text = descriptor + operator == TEXT_INPUT and text_of(targets[0]) != "/dev/null"
            self.stdin = Stream(target + "\n") if is_text else contents(self._shell.path(target))
        elif operator == ">&" and target.isdigit():
            opened = self._shell.variables.get("&" + target, (">", "/dev/stderr"))
            self._outputs[descriptor or "1"] = opened if len(opened) == 2 else (">>", opened[0])
        elif operator in _OUTPUT_OPERATORS:
            self._outputs[descriptor or "1"] = (_OUTPUT_OPERATORS[operator], self._shell.path(target))
