"""Follow a script's syntax tree, through every branch, and collect the steps that may change the host."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise

from tree_sitter import Node

from harness.fixes.shell.commands.arguments import program_name
from harness.fixes.shell.commands.command import ScriptStep
from harness.fixes.shell.interpreter import wrappers
from harness.fixes.shell.interpreter.assignment import assign, declare
from harness.fixes.shell.interpreter.builtins import run_utility
from harness.fixes.shell.interpreter.environment import ShellEnvironment
from harness.fixes.shell.interpreter.expansion import expand_fields, expand_word
from harness.fixes.shell.interpreter.parameters import POSITIONAL, merge_branches
from harness.fixes.shell.interpreter.redirection import Redirections
from harness.fixes.shell.interpreter.wrappers import InlineScript, Invocation
from harness.fixes.shell.syntax.tree import (
    AndOrLink,
    children_of_type,
    field_text,
    parse,
    split_if,
    text_of,
    unroll_and_or,
)
from harness.fixes.shell.values import Stream, concatenate, is_known, unknown

_PARSING_COST = 4  # For each character.
# Commands that are run for their exit status. The lexer has put `[` in quotes.
_TEST_COMMAND = re.compile(r"(! *)?(\[\[|'\['|\(\(|test |\S*grep )")


def steps_of(script: str) -> list[ScriptStep]:
    """Raises Unreadable."""
    interpreter = _Interpreter()
    interpreter.run_script(script, Stream())
    if interpreter.exit_trap is not None:
        interpreter.run_script(interpreter.exit_trap, Stream())
    return interpreter.environment.steps


def _place_among_branches(steps: list[ScriptStep]) -> list[tuple[bool, list[str], str]]:
    # An edit before a write, as in the usual "change the line, or else add it".
    return [(step.command.is_redirection, step.command.words(), step.stdin.text) for step in steps[::-1]]


# The interpreter works as a shell does, but for one thing: with no host, it has no exit statuses. So it never
# chooses. It follows every branch of an `if` or `case`, each from the same variables, and then merges what
# they leave. It follows the body of a `while` once, and that of a `for` once for each word.
#
# Each method takes the standard input of its node and returns its standard output. That is how text gets from
# an `echo` through pipes, functions and substitutions to the file that it ends up in.
class _Interpreter:
    def __init__(self) -> None:
        self.environment = ShellEnvironment()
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
        with self.environment.own_variables():
            return self._run_all(node.named_children, stdin)

    def _run_all(self, nodes: Sequence[Node], stdin: Stream, redirects: Sequence[Node] = ()) -> Stream:
        return concatenate([self._run(node, stdin, redirects) for node in nodes])

    def _run(self, node: Node, stdin: Stream, redirects: Sequence[Node] = ()) -> Stream:
        """The grammar hangs the redirections of `a && b | c > f` on the whole, so they are handed down."""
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

            redirections = Redirections(self, redirects)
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
            return concatenate([*outputs, self._either(links[0], links[1], stdin)])
        for link in links:
            # `mkdir d && cd d` is a sequence that is meant to run to its end. `[ -d d ] && cd d` is a choice.
            if link.operator == "&&" and not _TEST_COMMAND.match(text_of(link.previous)):
                outputs.append(self._run(link.command, stdin, link.redirects))
            else:
                outputs.append(self._branches([[link.command], []], stdin, link.redirects))
        return concatenate(outputs)

    def _either(self, one: AndOrLink, other: AndOrLink, stdin: Stream) -> Stream:
        with self._in_any_order() as next_branch:
            outputs = []
            for link in (one, other):
                next_branch()
                outputs.append(self._branches([[link.command], []], stdin, link.redirects))
        return concatenate(outputs)

    @contextmanager
    def _in_any_order(self) -> Iterator[Callable[[], None]]:
        """Sort the steps by branch, since their order says only which way the condition was put.

        Yields what to call as each branch begins.
        """
        steps = self.environment.steps
        starts: list[int] = []
        yield lambda: starts.append(len(steps))
        branches = [steps[start:end] for start, end in pairwise([*starts, len(steps)])]
        steps[starts[0] :] = chain.from_iterable(sorted(branches, key=_place_among_branches))

    def _statement(self, node: Node, stdin: Stream) -> Stream:
        """A compound command, or one of the builtins that the grammar has its own nodes for."""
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
        with self._in_any_order() as next_branch:
            for branch in branches:
                next_branch()
                with environment.own_variables():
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

    def _simple_command(self, node: Node, stdin: Stream, redirections: Redirections) -> Stream:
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
        """Command search: a function, a command that runs further shell code, or a builtin or program."""
        if fields and fields[0] in self._functions:
            return self._call_function(fields[0], fields[1:], stdin)

        words, context = wrappers.unwrap(fields, stdin.text)
        self.environment.budget.spend(sum(len(word) for word in words))
        if not words or not words[0] or wrappers.reruns_script(words):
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
                if commands := wrappers.find_commands(arguments):
                    with self.environment.budget.nested():
                        return concatenate([self._execute(command, Stream()) for command in commands])
        if script := wrappers.inline_script(invocation, stdin.text):
            return self._run_inline_script(script, stdin)
        return run_utility(self.environment, invocation, stdin)

    def _call_function(self, name: str, arguments: list[str], stdin: Stream) -> Stream:
        _, body, *redirects = self._functions[name].named_children
        with self.environment.function_scope(arguments):
            return self._run(body, stdin, redirects)

    def _trap(self, arguments: list[str]) -> None:
        """Only the trap on exit is sure to run."""
        conditions = arguments[1:]
        if ("EXIT" in conditions or "0" in conditions) and arguments[0] != "-":
            self.exit_trap = arguments[0]

    def _run_inline_script(self, script: InlineScript, stdin: Stream) -> Stream:
        if stdin.text == script.text:  # The shell has read its input as the script, and none is left.
            stdin = Stream()
        # We do not track `export`, so the other shell sees every variable.
        with self.environment.own_variables():
            self.environment.variables[POSITIONAL] = tuple(script.arguments)
            for name, value in script.variables.items():
                self.environment.variables[name] = (value,)
            return self.run_script(script.text, stdin)
