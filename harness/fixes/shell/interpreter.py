"""Follow a script's syntax tree, through every branch, and collect the steps that may change the host."""

import re
from collections.abc import Sequence
from itertools import takewhile

from tree_sitter import Node

from harness.fixes.shell import words
from harness.fixes.shell.command import Step, program_name
from harness.fixes.shell.invocation import found_commands, inner_script, reruns_script, unwrapped
from harness.fixes.shell.machine import Machine
from harness.fixes.shell.redirection import Redirections
from harness.fixes.shell.scope import Variables, computed, either
from harness.fixes.shell.syntax import parse, text_of
from harness.fixes.shell.values import Stream, is_known, joined, unknown

_EFFORT_OF_A_PARSED_CHARACTER = 4
_CHECK = re.compile(r"(! *)?(\[\[|'\['|\(\(|test |\S*grep )")


def steps_of(script: str) -> list[Step]:
    """Raises Unreadable."""
    shell = _Interpreter()
    shell.run_text(script, Stream())
    for handler in shell.on_exit[-1:]:
        shell.run_text(handler, Stream())
    return shell.steps


def _is_exit(node: Node) -> bool:
    return node.type == "command" and text_of(node.child_by_field_name("name")) == "exit"


class _Interpreter(Machine):
    def __init__(self) -> None:
        super().__init__()
        self.on_exit: list[str] = []
        self._functions: dict[str, Node] = {}
        self._shadowed: list[dict[str, tuple[str, ...] | None]] = []

    def run_text(self, script: str, stdin: Stream) -> Stream:
        self.spend(len(script) * _EFFORT_OF_A_PARSED_CHARACTER)
        statements = takewhile(lambda node: not _is_exit(node), parse(script).named_children)
        return self._run_all(list(statements), stdin)

    def subshell(self, node: Node, stdin: Stream) -> Stream:
        outer = self.copy_of_variables()
        output = self._run_all(node.named_children, stdin)
        self.variables = outer
        return output

    def _run_all(self, nodes: Sequence[Node], stdin: Stream) -> Stream:
        return joined([self._run(node, stdin) for node in nodes])

    def _run(self, node: Node, stdin: Stream, redirects: Sequence[Node] = ()) -> Stream:
        """The grammar hangs the redirections of `a && b | c > f` on the whole, so they are handed down."""
        with self.deeper():
            if node.type == "list":
                return self._list(node, stdin, redirects)
            if node.type in ("pipeline", "negated_command"):
                *first, last = node.named_children
                for stage in first:
                    stdin = self._run(stage, stdin)
                return self._run(last, stdin, redirects)
            if node.type == "function_definition":
                self._functions[text_of(node.child_by_field_name("name"))] = node
                return Stream()
            redirects = [*(n for n in node.named_children if n.type == "file_redirect"), *redirects]
            if node.type == "redirected_statement" and (body := node.child_by_field_name("body")):
                return self._run(body, stdin, redirects)
            return self._redirected(node, stdin, Redirections(self, redirects))

    def _redirected(self, node: Node, stdin: Stream, redirections: Redirections) -> Stream:
        stdin = redirections.stdin or stdin
        if node.type != "command":
            return redirections.deliver(self._statement(node, stdin))
        arguments = []
        for child in node.named_children:
            if child.type == "variable_assignment":
                value = words.word(self, child.child_by_field_name("value"))
                arguments.append(f"{text_of(child.child_by_field_name('name'))}={value}")
        spelled = [n for n in node.children if n.type not in ("variable_assignment", "file_redirect")]
        arguments += words.fields(self, [*spelled, *redirections.arguments])
        if arguments == ["exec"]:
            redirections.keep_open()
            return Stream()
        return redirections.deliver(self._command(arguments, stdin))

    def _statement(self, node: Node, stdin: Stream) -> Stream:
        match node.type:
            case "variable_assignment":
                self._assign(node)
            case "declaration_command":
                self._declare(node)
            case "subshell" | "command_substitution":
                return self.subshell(node, stdin)
            case "if_statement":
                return self._if(node, stdin)
            case "case_statement":
                items = [item for item in node.named_children if item.type == "case_item"]
                return self._branches([*(item.named_children for item in items), []], stdin)
            case "for_statement":
                return self._for(node, stdin)
            case "while_statement":
                return self._branches([node.named_children, []], stdin)
            case "c_style_for_statement":
                self.calculate(text_of(node).partition("))")[0])
                return self._run(node.named_children[-1], stdin)
            case "compound_statement" if node.children[0].type == "((":
                self.calculate(text_of(node))
            case "unset_command":
                for name in node.named_children:
                    self.variables.pop(text_of(name), None)
            case _:
                return self._run_all([n for n in node.named_children if n.type != "file_redirect"], stdin)
        return Stream()

    def _list(self, node: Node, stdin: Stream, redirects: Sequence[Node]) -> Stream:
        """Unrolled, since the tree of a long `a && b && ...` is as deep as the list is long."""
        links = []
        while node.type == "list":
            left, operator, right = node.children[0], node.children[1], node.children[-1]
            links.append((left, operator.type, right, redirects))
            node, redirects = left, ()
            if node.type == "redirected_statement" and node.children[0].type == "list":
                node, redirects = node.children[0], node.children[1:]
        outputs = [self._run(node, stdin)]
        for left, joint, right, its_redirects in reversed(links):
            tested = left.children[-1] if left.type == "list" else left
            if joint == "&&" and not _CHECK.match(text_of(tested)):
                outputs.append(self._run(right, stdin, its_redirects))
            else:
                outputs.append(self._branches([[right], []], stdin, its_redirects))
        return joined(outputs)

    def _if(self, node: Node, stdin: Stream) -> Stream:
        then = next(place for place, child in enumerate(node.children) if child.type == "then")
        self._run_all([child for child in node.children[:then] if child.is_named], stdin)
        rest = [child for child in node.children[then:] if child.is_named]
        clauses = [child for child in rest if child.type in ("elif_clause", "else_clause")]
        branches = [rest[: len(rest) - len(clauses)], *(clause.named_children for clause in clauses)]
        exhaustive = clauses and clauses[-1].type == "else_clause"
        return self._branches(branches if exhaustive else [*branches, []], stdin)

    def _branches(self, branches: list[list[Node]], stdin: Stream, redirects: Sequence[Node] = ()) -> Stream:
        before, was_conditional = self.variables, self.conditional
        self.conditional = True
        outcomes: list[Variables] = []
        outputs = []
        for branch in branches:
            self.variables = before
            self.variables = self.copy_of_variables()
            output = joined([self._run(node, stdin, redirects) for node in branch])
            outputs += [output] if output.text else []
            outcomes.append(self.variables)
        self.variables, self.conditional = either(outcomes), was_conditional
        if len(outputs) > 1:
            return Stream(unknown("either", *(output.text for output in outputs)) + "\n")
        return joined(outputs)

    def _for(self, node: Node, stdin: Stream) -> Stream:
        listed = node.children_by_field_name("value")
        items = words.fields(self, listed) if listed else self.variables.get("@", ())
        outputs = []
        for item in items:
            self.variables[text_of(node.child_by_field_name("variable"))] = (item,)
            outputs.append(self._run(node.named_children[-1], stdin))
        return joined(outputs)

    def _assign(self, node: Node) -> None:
        name, _, index = text_of(node.child_by_field_name("name")).partition("[")
        value = node.child_by_field_name("value")
        held = self.variables.get(name, ())
        self.spend(sum(map(len, held)) + len(held))
        adds = node.children[1].type == "+="
        if value and value.type == "array":
            items = words.fields(self, value.named_children)
            keyed = any(item.startswith("[") and "]=" in item for item in items)
            self.variables[name] = (*(held if adds else ()), *([unknown(*items)] if keyed else items))
        elif index:
            self.variables[name] = (unknown(*held, computed(self.variables, index), words.word(self, value)),)
        else:
            self.variables[name] = ("".join(held[:1] if adds else ()) + words.word(self, value),)

    def _declare(self, node: Node) -> None:
        is_local = self._shadowed and node.children[0].type in ("local", "declare", "typeset")
        for child in node.named_children:
            if is_local:
                name = text_of(child.child_by_field_name("name") or child)
                self._shadowed[-1].setdefault(name, self.variables.get(name))
            if child.type == "variable_assignment":
                self._assign(child)

    def _command(self, spelled: list[str], stdin: Stream) -> Stream:
        if spelled and spelled[0] in self._functions:
            return self._function(self._functions[spelled[0]], spelled[1:], stdin)
        command, settings = unwrapped(spelled, stdin)
        self.spend(sum(map(len, command)))
        if not any(command[:1]) or reruns_script(command):
            return Stream()
        name, arguments = program_name(command[0]), command[1:]
        if name == "eval" and is_known("".join(arguments)[:1]):
            return self.run_text(" ".join(arguments), stdin)
        if name == "trap":
            self.on_exit += arguments[:1] if {"EXIT", "0"} & {*arguments[1:]} and arguments[0] != "-" else []
            return Stream()
        if (inner := inner_script(name, arguments, stdin)) and all(key != "user" for key, _ in settings):
            return self._inner_shell(*inner, dict(value.split("=", 1) for _, value in settings), stdin)
        if name == "find":
            arguments, commands = found_commands(arguments)
            if commands:
                with self.deeper():
                    return joined([self._command(each, Stream()) for each in commands])
        return self.call(name, arguments, settings, stdin)

    def _inner_shell(self, script: str, arguments: list[str], given: dict[str, str], stdin: Stream) -> Stream:
        outer = self.copy_of_variables()
        self.variables |= {"@": tuple(arguments), **{name: (value,) for name, value in given.items()}}
        output = self.run_text(script, Stream() if stdin.text == script else stdin)
        self.variables = outer
        return output

    def _function(self, definition: Node, arguments: list[str], stdin: Stream) -> Stream:
        self._shadowed.append({"@": self.variables.get("@")})
        self.variables["@"] = tuple(arguments)
        _, body, *redirects = definition.named_children
        output = self._run(body, stdin, redirects)
        for name, value in self._shadowed.pop().items():
            self.variables.pop(name, None)
            if value is not None:
                self.variables[name] = value
        return output
