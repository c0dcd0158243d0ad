"""Where a command's input comes from and its output goes."""

from collections.abc import Sequence

from msgspec import Struct
from tree_sitter import Node

from harness.fixes.shell.commands.command import APPEND, OVERWRITE
from harness.fixes.shell.commands.output import contents_of
from harness.fixes.shell.interpreter.environment import Shell
from harness.fixes.shell.interpreter.expansion import expand_word
from harness.fixes.shell.syntax.lexer import EMPTY_INPUT, INLINE_INPUT
from harness.fixes.shell.syntax.tree import field_text, text_of
from harness.fixes.shell.values import Stream

_STDOUT = "1"
_STDERR = "2"
_OUTPUT_OPERATORS = {
    **dict.fromkeys([">", ">|", "&>", ">&"], OVERWRITE),
    **dict.fromkeys([">>", "&>>"], APPEND),
}


class _OutputFile(Struct, frozen=True):
    operator: str
    path: str


class Redirections:
    """The redirections of one command. What goes to standard error is taken to be a message."""

    def __init__(self, shell: Shell, nodes: Sequence[Node]) -> None:
        self.stdin: Stream | None = None
        self.arguments: list[Node] = []
        """The command's words that follow a redirection, as `b` does in `echo a > f b`."""
        self._shell = shell
        self._environment = shell.environment
        self._files: dict[str, _OutputFile] = {}  # By descriptor.
        self._receiver: Node | None = None  # The commands of `> >(...)`.
        for node in nodes:
            self._add(node)

    def deliver(self, output: Stream) -> Stream:
        """Write the output where it was sent, and return what is left for a pipe."""
        if self._receiver:
            return self._shell.subshell(self._receiver, output)
        file = self._files.get(_STDOUT)
        if file is None or file.path == "/dev/stdout":
            return output
        self._environment.write(file.operator, file.path, output)
        return Stream()

    def keep_open(self) -> None:
        """`exec 3>file`, for a later `>&3`."""
        for descriptor, file in self._files.items():
            if descriptor in (_STDOUT, _STDERR):  # `exec >log` only moves the script's messages.
                continue
            if file.operator == OVERWRITE:  # The file is emptied now, and each later write adds to it.
                self._environment.write(OVERWRITE, file.path, Stream())
            self._environment.open_descriptor(descriptor, file.path)

    def _add(self, node: Node) -> None:
        destinations = node.children_by_field_name("destination")
        if not destinations:  # `3>&-`
            return
        target, arguments = _split_first_word(destinations)
        self.arguments += arguments
        descriptor = field_text(node, "descriptor")
        operator = _operator_of(node)

        if target[0].type == "process_substitution":
            if operator == "<":
                self.stdin = self._shell.subshell(target[0], Stream())
            elif descriptor in ("", _STDOUT):
                self._receiver = target[0]
            return

        word = "".join(expand_word(self._shell, part) for part in target)
        if descriptor + operator == INLINE_INPUT and text_of(target[0]) != EMPTY_INPUT:
            self.stdin = Stream(word + "\n")
        elif operator == "<":
            self.stdin = contents_of(self._environment.resolve(word))
        elif operator in _OUTPUT_OPERATORS:
            self._files[descriptor or _STDOUT] = self._output_file(operator, word)

    def _output_file(self, operator: str, word: str) -> _OutputFile:
        duplicates_descriptor = operator == ">&" and word.isdigit()
        if not duplicates_descriptor:
            return _OutputFile(_OUTPUT_OPERATORS[operator], self._environment.resolve(word))
        path = self._environment.file_of(word)
        if path is None:
            return _OutputFile(OVERWRITE, "/dev/stderr")
        return _OutputFile(APPEND, path)


def _split_first_word(nodes: list[Node]) -> tuple[list[Node], list[Node]]:
    """The grammar takes all the words after the operator for its target. Only the parts that touch are."""
    end = 1
    while end < len(nodes) and nodes[end].start_byte == nodes[end - 1].end_byte:
        end += 1
    return nodes[:end], nodes[end:]


def _operator_of(node: Node) -> str:
    operators = [child.type for child in node.children if not child.is_named]
    return operators[0]
