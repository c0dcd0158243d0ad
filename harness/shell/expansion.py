"""Expand words as the shell would: parameters, substitutions, braces, field splitting and quote removal."""

import fnmatch
import re
from collections.abc import Sequence
from typing import Protocol

from tree_sitter import Node

from harness.shell.environment import Environment, Variables, arithmetic_result, is_unset, lookup
from harness.shell.syntax import field_text, text_of
from harness.shell.values import AnalysisError, Budget, Stream, is_known, unknown

# Whether a space ends a field, or a brace starts a list, depends on where it came from: in quotes it is just
# text. That is known as each part of a word is expanded, but it is acted on only when the word is whole. In
# between, the characters that are to be acted on are replaced by these markers, which no script can hold.
# Pathname expansion needs the host, so a glob stays as it is written.
_FIELD_BREAK = "\ufdd4"
_QUOTED = "\ufdd5"  # Keeps an empty field from being dropped: `""` is an argument, and `$empty` is none.
_OPEN = "\ufdd6"
_COMMA = "\ufdd7"
_CLOSE = "\ufdd8"
_MARK_BRACES = str.maketrans({"{": _OPEN, ",": _COMMA, "}": _CLOSE})
_REMOVE_MARKERS = str.maketrans({_OPEN: "{", _COMMA: ",", _CLOSE: "}", _FIELD_BREAK: " ", _QUOTED: None})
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

_DEFAULT_OPERATORS = (":-", "-", ":=", "=")
# `old/new` with no wildcard, anchor or `&`, so that `str.replace` does what bash would.
_LITERAL_SUBSTITUTION = re.compile(r"[^*?\[#%/][^*?\[&]*")
_MAX_OPERATION_LENGTH = 500  # Removing a prefix tries the pattern at every length.


class Shell(Protocol):
    """The part of the interpreter that expansion needs. The two call each other."""

    environment: Environment

    def subshell(self, node: Node, stdin: Stream) -> Stream:
        """Interpret the commands inside the node, and return their output."""


def expand_fields(shell: Shell, nodes: Sequence[Node]) -> list[str]:
    """Return the arguments that these words expand to."""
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
            fields += [field.translate(_REMOVE_MARKERS) for field in alternative.split(_FIELD_BREAK) if field]
    return fields


def expand_word(shell: Shell, node: Node | None) -> str:
    """Expand a word without splitting it, as in an assignment."""
    if node is None:
        return ""
    return _expand(shell, node, split=False).translate(_REMOVE_MARKERS)


def assign(shell: Shell, node: Node) -> None:
    """Interpret `name=word`, `name=(words)` or `name[subscript]=word`, or the same with `+=`."""
    environment = shell.environment
    name, _, subscript = field_text(node, "name").partition("[")
    value = node.child_by_field_name("value")
    old = environment.variables.get(name, ())
    environment.budget.spend(sum(len(element) + 1 for element in old))
    appends = node.children[1].type == "+="
    kept = old if appends else ()

    if value and value.type == "array":
        new = kept + _array_elements(shell, value)
    elif subscript:
        # Subscripts are not followed, so the whole array becomes one unknown value.
        index = arithmetic_result(environment.variables, subscript)
        new = (unknown(*old, index, expand_word(shell, value)),)
    else:
        new = ("".join(kept[:1]) + expand_word(shell, value),)
    environment.variables[name] = new


def declare(shell: Shell, node: Node) -> None:
    """Interpret `local`, `declare`, `typeset`, `export` or `readonly`."""
    makes_local = node.children[0].type in ("local", "declare", "typeset")
    for child in node.named_children:
        if makes_local:
            shell.environment.make_local(text_of(child.child_by_field_name("name") or child))
        if child.type == "variable_assignment":
            assign(shell, child)


def _array_elements(shell: Shell, array: Node) -> tuple[str, ...]:
    elements = expand_fields(shell, array.named_children)
    if any(element.startswith("[") and "]=" in element for element in elements):  # `([key]=value)`
        return (unknown(*elements),)
    return tuple(elements)


def _expand(shell: Shell, node: Node, *, split: bool) -> str:
    """Expand a word or a part of one, and leave its markers in."""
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
    """Expand a command substitution, an arithmetic expression or a parameter."""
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
    """Return the elements that `${name[subscript]}` selects."""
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
    """Expand what follows the operator in `${...}`. The grammar has nodes for only some of it."""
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
    environment: Environment, name: str, elements: tuple[str, ...], operator: str, word: str
) -> str:
    if operator in _DEFAULT_OPERATORS and is_unset(environment.variables, name):
        # A fix gets no arguments and no settings from its environment, so the default applies.
        elements = ()
    environment.budget.spend(len(elements) * _OPERATOR_COST)
    values = tuple(_apply_operator(element, operator, word) for element in elements or ("",))
    if operator in (":=", "="):
        environment.variables[name] = values
    return _FIELD_BREAK.join(values)


def _apply_operator(value: str, operator: str, word: str) -> str:
    """Evaluate `${name<operator><word>}`, where the parameter holds `value`."""
    if operator in (":?", "?"):  # Either the script ends here, or the value stands.
        return value
    if operator in _DEFAULT_OPERATORS and value and is_known(value):
        return value

    inputs = value + word
    if is_known(inputs) and len(inputs) < _MAX_OPERATION_LENGTH and "\\" not in word:
        result = _apply_to_known(value, operator, word)
        if result is not None:
            return result
    return unknown(value, operator, word)


def _apply_to_known(value: str, operator: str, word: str) -> str | None:
    """Compute the result, or return None if the operator is not supported."""
    if operator in _DEFAULT_OPERATORS:
        return word
    match operator:
        case "#" | "##":
            return _remove_prefix(value, word, longest=operator == "##")
        case "%" | "%%":
            return _remove_suffix(value, word, longest=operator == "%%")
        case "^^" if not word:
            return value.upper()
        case ",," if not word:
            return value.lower()
        case "/" | "//" if _LITERAL_SUBSTITUTION.fullmatch(word):
            old, _, new = word.partition("/")
            if operator == "/":
                return value.replace(old, new, 1)
            return value.replace(old, new)
    return None


def _remove_prefix(value: str, pattern: str, *, longest: bool) -> str:
    for end in sorted(range(len(value) + 1), reverse=longest):
        if fnmatch.fnmatchcase(value[:end], pattern):
            return value[end:]
    return value


def _remove_suffix(value: str, pattern: str, *, longest: bool) -> str:
    for start in sorted(range(len(value) + 1), reverse=not longest):
        if fnmatch.fnmatchcase(value[start:], pattern):
            return value[:start]
    return value


def _expand_braces(budget: Budget, word: str) -> list[str]:
    """Expand `a{b,c}` to `ab` and `ac`."""
    expanded: list[str] = []
    stack = [word]
    while stack:
        word = stack.pop()
        braces = _INNERMOST_BRACES.search(word)
        if not braces:
            expanded.append(word)
            if len(expanded) > _MAX_FIELDS:
                raise AnalysisError("a brace expansion in it is too large")
            continue
        choices = braces[1].split(_COMMA)
        budget.spend(len(word) * len(choices))
        for choice in reversed(choices):  # So that the first is taken off the stack first.
            stack.append(word[: braces.start()] + choice + word[braces.end() :])
    return expanded
