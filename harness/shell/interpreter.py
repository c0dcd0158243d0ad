"""An abstract interpreter for shell scripts, which collects the steps that may change the host.

It works as a shell does, but with no host it has no exit statuses, and so it never chooses. It follows every
branch of an `if` or `case`, each from the same variables, and then merges what they leave. It follows the
body of a `while` once, and that of a `for` once for each word.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise

from msgspec import Struct
from tree_sitter import Node

from harness.shell.commands import USER, Invocation, find_commands, program_name, unwrap
from harness.shell.environment import POSITIONAL, Environment, merge_branches, run_utility
from harness.shell.expansion import Shell, assign, declare, expand_fields, expand_word
from harness.shell.programs import SHELLS
from harness.shell.syntax import (
    EMPTY_INPUT,
    INLINE_INPUT,
    AndOrLink,
    children_of_type,
    field_text,
    parse,
    split_if,
    text_of,
    unroll_and_or,
)
from harness.shell.text_tools import contents_of
from harness.shell.values import (
    APPEND,
    OVERWRITE,
    Step,
    Stream,
    concatenate,
    is_known,
    unknown,
    unset_parameter,
)

_PARSING_COST = 4  # For each character.
# Commands that are run for their exit status. The lexer has put `[` in quotes.
_TEST_COMMAND = re.compile(r"(! *)?(\[\[|'\['|\(\(|test |\S*grep )")
_COMMAND_OPTION = re.compile(r"-[a-z]*c[a-z]*")  # `-c`, alone or in a cluster such as `-ec`.

_STDOUT = "1"
_STDERR = "2"
_OUTPUT_OPERATORS = {
    **dict.fromkeys([">", ">|", "&>", ">&"], OVERWRITE),
    **dict.fromkeys([">>", "&>>"], APPEND),
}


class _OutputFile(Struct, frozen=True):
    operator: str
    path: str


class _InlineScript(Struct, frozen=True):
    """A script that another shell is asked to run."""

    text: str
    arguments: list[str]
    variables: dict[str, str]


def interpret(script: str) -> list[Step]:
    """Return the steps of the script that may change the host. Raises AnalysisError."""
    interpreter = _Interpreter()
    interpreter.run_script(script, Stream())
    if interpreter.exit_trap is not None:
        interpreter.run_script(interpreter.exit_trap, Stream())
    return interpreter.environment.steps


class _Interpreter:
    """Walks a syntax tree.

    Each method takes the standard input of its node and returns its standard output. That is how text gets
    from an `echo` through pipes, functions and substitutions to the file that it ends up in.
    """

    def __init__(self) -> None:
        self.environment = Environment()
        self.exit_trap: str | None = None
        self._functions: dict[str, Node] = {}

    def run_script(self, script: str, stdin: Stream) -> Stream:
        self.environment.budget.spend(len(script) * _PARSING_COST)
        outputs = []
        for node in parse(script).named_children:
            # Only at the top level is an `exit` sure to be reached.
            if node.type == "command" and field_text(node, "name") == "exit":
                break
            outputs.append(self._run(node, stdin))
        return concatenate(outputs)

    def subshell(self, node: Node, stdin: Stream) -> Stream:
        with self.environment.copied_variables():
            return self._run_all(node.named_children, stdin)

    def _run_all(self, nodes: Sequence[Node], stdin: Stream, redirects: Sequence[Node] = ()) -> Stream:
        return concatenate([self._run(node, stdin, redirects) for node in nodes])

    def _run(self, node: Node, stdin: Stream, redirects: Sequence[Node] = ()) -> Stream:
        """Interpret one node.

        The grammar hangs the redirections of `a && b | c > f` on the whole, so they are handed down.
        """
        with self.environment.budget.nested():
            match node.type:
                case "list":
                    return self._and_or_list(node, stdin, redirects)
                case "pipeline" | "negated_command":
                    return self._pipeline(node, stdin, redirects)
                case "function_definition":
                    self._functions[field_text(node, "name")] = node
                    return Stream()

            redirects = [*children_of_type(node, "file_redirect"), *redirects]
            body = node.child_by_field_name("body")
            if node.type == "redirected_statement" and body:
                return self._run(body, stdin, redirects)

            redirections = _Redirections(self, redirects)
            stdin = redirections.stdin or stdin
            if node.type == "command":
                return self._simple_command(node, stdin, redirections)
            return redirections.deliver(self._statement(node, stdin))

    def _pipeline(self, node: Node, stdin: Stream, redirects: Sequence[Node]) -> Stream:
        *earlier, last = node.named_children
        for command in earlier:
            stdin = self._run(command, stdin)
        return self._run(last, stdin, redirects)

    def _and_or_list(self, node: Node, stdin: Stream, redirects: Sequence[Node]) -> Stream:
        first, links = unroll_and_or(node, redirects)
        outputs = [self._run(first, stdin)]
        if [link.operator for link in links] == ["&&", "||"] and _TEST_COMMAND.match(text_of(first)):
            # `test && a || b` is an if and its else.
            return concatenate([*outputs, self._if_else(links[0], links[1], stdin)])
        for link in links:
            # `mkdir d && cd d` is a sequence that is meant to run to its end. `[ -d d ] && cd d` is a choice.
            if link.operator == "&&" and not _TEST_COMMAND.match(text_of(link.previous)):
                outputs.append(self._run(link.command, stdin, link.redirects))
            else:
                outputs.append(self._branches([[link.command], []], stdin, link.redirects))
        return concatenate(outputs)

    def _if_else(self, one: AndOrLink, other: AndOrLink, stdin: Stream) -> Stream:
        with self._sorted_branches() as next_branch:
            outputs = []
            for link in (one, other):
                next_branch()
                outputs.append(self._branches([[link.command], []], stdin, link.redirects))
        return concatenate(outputs)

    @contextmanager
    def _sorted_branches(self) -> Iterator[Callable[[], None]]:
        """Sort the steps by branch, since their order says only which way the condition was put.

        Yields a function to call as each branch begins.
        """
        steps = self.environment.steps
        starts: list[int] = []
        yield lambda: starts.append(len(steps))
        branches = [steps[start:end] for start, end in pairwise([*starts, len(steps)])]
        steps[starts[0] :] = chain.from_iterable(sorted(branches, key=_branch_sort_key))

    def _statement(self, node: Node, stdin: Stream) -> Stream:
        """Interpret a compound command, or one of the builtins that the grammar has its own nodes for."""
        match node.type:
            case "subshell" | "command_substitution":
                return self.subshell(node, stdin)
            case "if_statement":
                condition, branches = split_if(node)
                self._run_all(condition, stdin)
                return self._branches(branches, stdin)
            case "case_statement":
                branches = [item.named_children for item in children_of_type(node, "case_item")]
                return self._branches([*branches, []], stdin)
            case "while_statement":
                return self._branches([node.named_children, []], stdin)
            case "for_statement":
                return self._for_loop(node, stdin)
            case "c_style_for_statement":
                header = text_of(node).partition("))")[0]
                self.environment.evaluate_arithmetic(header)
                return self._run(node.named_children[-1], stdin)
            case "compound_statement" if node.children[0].type == "((":
                self.environment.evaluate_arithmetic(text_of(node))
            case "variable_assignment":
                assign(self, node)
            case "declaration_command":
                declare(self, node)
            case "unset_command":
                for name in node.named_children:
                    self.environment.variables.pop(text_of(name), None)
            case _:
                # `{ ...; }`, `do ...; done`, and whatever else may have a command somewhere inside.
                children = [child for child in node.named_children if child.type != "file_redirect"]
                return self._run_all(children, stdin)
        return Stream()

    def _branches(self, branches: list[list[Node]], stdin: Stream, redirects: Sequence[Node] = ()) -> Stream:
        """Follow alternatives of which one will run. An empty one stands for running none of the others."""
        environment = self.environment
        was_in_branch = environment.in_branch
        environment.in_branch = True
        final_variables = []
        outputs = []
        with self._sorted_branches() as next_branch:
            for branch in branches:
                next_branch()
                with environment.copied_variables():
                    output = self._run_all(branch, stdin, redirects)
                    final_variables.append(environment.variables)
                if output.text:
                    outputs.append(output)
        environment.variables = merge_branches(final_variables)
        environment.in_branch = was_in_branch

        if len(outputs) > 1:
            texts = sorted(output.text for output in outputs)
            return Stream(unknown("either", *texts) + "\n")
        return concatenate(outputs)

    def _for_loop(self, node: Node, stdin: Stream) -> Stream:
        if words := node.children_by_field_name("value"):
            values = expand_fields(self, words)
        else:
            values = list(self.environment.variables.get(POSITIONAL, ()))
        name = field_text(node, "variable")
        body = node.named_children[-1]
        outputs = []
        for value in values:
            self.environment.variables[name] = (value,)
            outputs.append(self._run(body, stdin))
        return concatenate(outputs)

    def _simple_command(self, node: Node, stdin: Stream, redirections: "_Redirections") -> Stream:
        assignments = []
        words = []
        for child in node.children:
            if child.type == "variable_assignment":
                value = expand_word(self, child.child_by_field_name("value"))
                assignments.append(f"{field_text(child, 'name')}={value}")
            elif child.type != "file_redirect":
                words.append(child)
        fields = assignments + expand_fields(self, words + redirections.arguments)
        if fields == ["exec"]:
            redirections.keep_open()
            return Stream()
        return redirections.deliver(self._execute(fields, stdin))

    def _execute(self, fields: list[str], stdin: Stream) -> Stream:
        """Dispatch to a function, to a command that runs further shell code, or to a builtin or program."""
        if fields and fields[0] in self._functions:
            return self._call_function(fields[0], fields[1:], stdin)

        words, context = unwrap(fields, stdin.text)
        self.environment.budget.spend(sum(len(word) for word in words))
        if not words or not words[0] or _reruns_script(words):
            return Stream()
        invocation = Invocation(program_name(words[0]), words[1:], context)

        match invocation.name, invocation.arguments:
            case "eval", arguments if is_known("".join(arguments)[:1]):
                # Code that starts with an unknown piece, as in `eval "$(tool)"`, is left as one opaque step.
                return self.run_script(" ".join(arguments), stdin)
            case "trap", arguments:
                self._trap(arguments)
                return Stream()
            case "find", arguments:
                if commands := find_commands(arguments):
                    with self.environment.budget.nested():
                        return concatenate([self._execute(command, Stream()) for command in commands])
        if script := _inline_script(invocation, stdin.text):
            return self._run_inline_script(script, stdin)
        return run_utility(self.environment, invocation, stdin)

    def _call_function(self, name: str, arguments: list[str], stdin: Stream) -> Stream:
        _, body, *redirects = self._functions[name].named_children
        with self.environment.function_scope(arguments):
            return self._run(body, stdin, redirects)

    def _trap(self, arguments: list[str]) -> None:
        """Remember a trap on exit, which is the only kind that is sure to run."""
        conditions = arguments[1:]
        if ("EXIT" in conditions or "0" in conditions) and arguments[0] != "-":
            self.exit_trap = arguments[0]

    def _run_inline_script(self, script: _InlineScript, stdin: Stream) -> Stream:
        if stdin.text == script.text:  # The shell has read its input as the script, and none is left.
            stdin = Stream()
        # We do not track `export`, so the other shell sees every variable.
        with self.environment.copied_variables():
            self.environment.variables[POSITIONAL] = tuple(script.arguments)
            for name, value in script.variables.items():
                self.environment.variables[name] = (value,)
            return self.run_script(script.text, stdin)


class _Redirections:
    """The redirections of one command. What goes to standard error is taken to be a message."""

    def __init__(self, shell: Shell, nodes: Sequence[Node]) -> None:
        self.stdin: Stream | None = None
        self.arguments: list[Node] = []
        """The command's words that follow a redirection, as `b` does in `echo a > f b`."""
        self._shell = shell
        self._environment = shell.environment
        self._files: dict[str, _OutputFile] = {}  # By descriptor.
        self._process_substitution: Node | None = None  # The commands of `> >(...)`.
        for node in nodes:
            self._add(node)

    def deliver(self, output: Stream) -> Stream:
        """Write the output where it was sent, and return what is left for a pipe."""
        if self._process_substitution:
            return self._shell.subshell(self._process_substitution, output)
        file = self._files.get(_STDOUT)
        if file is None or file.path == "/dev/stdout":
            return output
        self._environment.write(file.operator, file.path, output)
        return Stream()

    def keep_open(self) -> None:
        """Keep the files open for a later `>&3`, as `exec 3>file` does."""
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
                self._process_substitution = target[0]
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
    """Split a redirection's target from the arguments after it, which the grammar lumps together."""
    end = 1
    while end < len(nodes) and nodes[end].start_byte == nodes[end - 1].end_byte:
        end += 1
    return nodes[:end], nodes[end:]


def _operator_of(node: Node) -> str:
    return next(child.type for child in node.children if not child.is_named)


def _branch_sort_key(steps: list[Step]) -> list[tuple[bool, list[str], str]]:
    # An edit before a write, as in the usual "change the line, or else add it".
    return [(step.command.is_redirection, step.command.words(), step.stdin.text) for step in steps[::-1]]


def _inline_script(invocation: Invocation, stdin: str) -> _InlineScript | None:
    """Return the script of `sh -c script` or `sh <<EOF`, unless another user runs it."""
    if invocation.name not in SHELLS and invocation.name != "su":
        return None
    variables = {}
    for kind, setting in invocation.context:
        if kind == USER:
            return None
        name, _, value = setting.partition("=")
        variables[name] = value

    arguments = invocation.arguments
    for index, word in enumerate(arguments[:-1]):
        if not _COMMAND_OPTION.fullmatch(word):
            continue
        if invocation.name == "su" and _first_operand(arguments[:index], other_than="root") is not None:
            return None
        # The word after the script becomes its `$0`, and the rest its arguments.
        return _InlineScript(arguments[index + 1], arguments[index + 3 :], variables)
    if stdin and _first_operand(arguments) is None:
        return _InlineScript(stdin, [], variables)
    return None


def _reruns_script(words: list[str]) -> bool:
    """Return whether this is `"$0"` or `bash "$0"`, with which a script starts over as root."""
    if program_name(words[0]) in SHELLS:
        words = words[1:]
    return _first_operand(words) == unset_parameter("0")


def _first_operand(words: list[str], other_than: str | None = None) -> str | None:
    for word in words:
        if not word.startswith("-") and word != other_than:
            return word
    return None
