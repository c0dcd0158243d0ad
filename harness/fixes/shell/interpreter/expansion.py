"""Expand a word as the shell would: parameters, substitutions, braces, field splitting and quote removal."""

import re
from collections.abc import Sequence

from tree_sitter import Node

from harness.fixes.shell.budget import Budget, Unreadable
from harness.fixes.shell.interpreter.environment import Shell, ShellEnvironment
from harness.fixes.shell.interpreter.parameters import (
    DEFAULT_OPERATORS,
    Variables,
    apply_operator,
    arithmetic_result,
    is_unset,
    lookup,
)
from harness.fixes.shell.syntax.tree import text_of
from harness.fixes.shell.values import Stream, is_known, unknown

# Whether a space ends a field, or a brace starts a list, depends on where it came from: in quotes it is just
# text. That is known as each part of a word is expanded, but it is acted on only when the word is whole. In
# between, the characters that are to be acted on are replaced by these marks, which no script can hold.
# Pathname expansion needs the host, so a glob stays as it is written.
_FIELD_BREAK = "\ufdd4"
_QUOTED = "\ufdd5"  # Keeps an empty field from being dropped: `""` is an argument, and `$empty` is none.
_OPEN = "\ufdd6"
_COMMA = "\ufdd7"
_CLOSE = "\ufdd8"
_MARK_BRACES = str.maketrans({"{": _OPEN, ",": _COMMA, "}": _CLOSE})
_REMOVE_MARKS = str.maketrans({_OPEN: "{", _COMMA: ",", _CLOSE: "}", _FIELD_BREAK: " ", _QUOTED: None})
_INNERMOST_BRACES = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}{_COMMA}]*{_COMMA}[^{_OPEN}{_CLOSE}]*){_CLOSE}")

_MAX_FIELDS = 4096
_OPERATOR_COST = 2000
_DEFAULT_IFS = " \t\n"

_DOLLAR_NODES = frozenset(["simple_expansion", "expansion", "command_substitution", "arithmetic_expansion"])
_QUOTED_ARRAY = re.compile(r'"\$(@|\{@\}|\{\w+\[@\]\})"')
_ESCAPE_IN_DOUBLE_QUOTES = re.compile(r'\\([$`"\\])')
_PARAMETER = re.compile(
    r"\$\{?"
    r"(?P<prefix>[#!]?(?=[\w@*]))?"  # `${#name}` and `${!name}`, but not `$#` and `$!`.
    r"(?P<name>\w+|.)"
    r"(?:\[(?P<subscript>[^\]]*)\])?"
    r"(?P<operator>:?[-=?+]|##?|%%?|//?|\^\^|,,)?"
)
_LITERAL_SUBSCRIPT = re.compile(r"[0-9]{1,4}")


def expand_fields(shell: Shell, nodes: Sequence[Node]) -> list[str]:
    """The arguments that these words become."""
    words: list[str] = []
    previous_end = None
    for node in nodes:
        text = _expand(shell, node, split=True)
        if node.start_byte == previous_end:  # The grammar now and then cuts one word in two.
            words[-1] += text
        else:
            words.append(text)
        previous_end = node.end_byte

    fields = []
    for word in words:
        for alternative in _expand_braces(shell.environment.budget, word):
            fields += [field.translate(_REMOVE_MARKS) for field in alternative.split(_FIELD_BREAK) if field]
    return fields


def expand_word(shell: Shell, node: Node | None) -> str:
    """The value of a word that is not split, as in an assignment."""
    if node is None:
        return ""
    return _expand(shell, node, split=False).translate(_REMOVE_MARKS)


def _expand(shell: Shell, node: Node, *, split: bool) -> str:
    """A word or a part of one, with its marks."""
    budget = shell.environment.budget
    with budget.nested():
        text = _expand_by_type(shell, node, split=split)
    budget.spend(len(text))
    return text


def _expand_by_type(shell: Shell, node: Node, *, split: bool) -> str:
    match node.type:
        case "raw_string":
            return _QUOTED + text_of(node)[1:-1]
        case "string":
            return _expand_double_quotes(shell, node)
        case "concatenation" | "command_name":
            return "".join(_expand(shell, part, split=split) for part in node.children)
        case "process_substitution":
            return unknown("file of", shell.subshell(node, Stream()).text)
        case kind if kind in _DOLLAR_NODES:
            text = _expand_dollar(shell, node)
            if split:
                return _mark_field_breaks(shell.environment.variables, text)
            return text
    # The lexer has turned every other backslash into quotes.
    return text_of(node).replace("\\'", "'").translate(_MARK_BRACES)


def _mark_field_breaks(variables: Variables, text: str) -> str:
    separators = "".join(lookup(variables, "IFS"))
    if not is_known(separators):
        separators = _DEFAULT_IFS
    return text.translate({ord(separator): _FIELD_BREAK for separator in separators})


def _expand_double_quotes(shell: Shell, node: Node) -> str:
    # The grammar leaves white space out of a string's content, or counts it to the `$` that follows. So the
    # literal text is cut from the source, between the expansions.
    source = node.text or b""
    position = source.index(b'"') + 1
    pieces = []
    for child in node.children:
        if child.type in _DOLLAR_NODES:
            dollar = source.index(b"$", child.start_byte - node.start_byte)
            pieces.append(_remove_escapes(source[position:dollar]))
            pieces.append(_expand(shell, child, split=False))
            position = child.end_byte - node.start_byte
    pieces.append(_remove_escapes(source[position:-1]))

    text = "".join(pieces)
    if not text and _QUOTED_ARRAY.fullmatch(text_of(node)):
        return ""  # With no elements, `"$@"` is no field at all, despite its quotes.
    return _QUOTED + text


def _remove_escapes(source: bytes) -> str:
    return _ESCAPE_IN_DOUBLE_QUOTES.sub(r"\1", source.decode(errors="replace"))


def _expand_dollar(shell: Shell, node: Node) -> str:
    """A command substitution, an arithmetic expansion or a parameter expansion."""
    if node.type == "command_substitution":
        return shell.subshell(node, Stream()).text.rstrip("\n")
    source = text_of(node).lstrip()
    parameter = _PARAMETER.match(source)
    if node.type == "arithmetic_expansion" or not parameter:
        return arithmetic_result(shell.environment.variables, source)

    prefix, name, subscript, operator = parameter.groups(default="")
    elements = _elements(shell.environment.variables, name, subscript)
    if prefix:
        return unknown(prefix, *elements)
    rest = source[parameter.end() :]
    if node.type == "simple_expansion" or (rest == "}" and not operator):
        if "*" in (name, subscript):
            return " ".join(elements)
        return _FIELD_BREAK.join(elements)  # Those of `$@` are separate fields, even in quotes.

    word = _operator_word(shell, node, start_byte=node.end_byte - len(rest.encode()))
    return _expand_operator(shell.environment, name, elements, operator, word)


def _elements(variables: Variables, name: str, subscript: str) -> tuple[str, ...]:
    """What `${name[subscript]}` selects."""
    elements = lookup(variables, name)
    if name in ("@", "*") or subscript in ("@", "*"):
        return elements
    if not subscript:
        return elements[:1]
    # An unknown element may stand for any number of them, and then there is no counting.
    if _LITERAL_SUBSCRIPT.fullmatch(subscript) and is_known("".join(elements)):
        index = int(subscript)
        return elements[index : index + 1]
    return (unknown("item", arithmetic_result(variables, subscript), *elements),)


def _operator_word(shell: Shell, node: Node, start_byte: int) -> str:
    """What follows the operator in `${...}`. The grammar has nodes for only some of it."""
    source = node.text or b""
    position = start_byte - node.start_byte
    pieces = []
    for child in node.children[:-1]:
        child_start = child.start_byte - node.start_byte
        if child_start >= position:
            pieces.append(source[position:child_start].decode(errors="replace"))
            pieces.append(expand_word(shell, child))
            position = child.end_byte - node.start_byte
    pieces.append(source[position:-1].decode(errors="replace"))
    return "".join(pieces)


def _expand_operator(
    environment: ShellEnvironment, name: str, elements: tuple[str, ...], operator: str, word: str
) -> str:
    if operator in DEFAULT_OPERATORS and is_unset(environment.variables, name):
        # A fix gets no arguments and no settings from its environment, so the default applies.
        elements = ()
    environment.budget.spend(len(elements) * _OPERATOR_COST)
    values = tuple(apply_operator(element, operator, word) for element in elements or ("",))
    if operator in (":=", "="):
        environment.variables[name] = values
    return _FIELD_BREAK.join(values)


def _expand_braces(budget: Budget, word: str) -> list[str]:
    """`a{b,c}` gives `ab` and `ac`."""
    expanded: list[str] = []
    stack = [word]
    while stack:
        word = stack.pop()
        braces = _INNERMOST_BRACES.search(word)
        if not braces:
            expanded.append(word)
            if len(expanded) > _MAX_FIELDS:
                raise Unreadable("a brace expansion in it is too large")
            continue
        choices = braces[1].split(_COMMA)
        budget.spend(len(word) * len(choices))
        for choice in reversed(choices):  # So that the first is taken off the stack first.
            stack.append(word[: braces.start()] + choice + word[braces.end() :])
    return expanded
