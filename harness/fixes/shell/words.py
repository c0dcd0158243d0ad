"""Expand a word of the syntax tree as the shell would: quotes, variables, braces and splitting."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from tree_sitter import Node

from harness.fixes.shell.scope import Variables, computed, lookup, operated
from harness.fixes.shell.syntax import text_of
from harness.fixes.shell.values import Stream, Unreadable, is_known, unknown

_MOST_FIELDS = 4096
_EFFORT_OF_AN_OPERATOR = 2000
_SUBSTITUTIONS = frozenset(["simple_expansion", "expansion", "command_substitution", "arithmetic_expansion"])
_WHOLE_ARRAY = re.compile(r'"\$(@|\{@\}|\{\w+\[@\]\})"')
_PARAMETER = re.compile(r"\$\{?([#!]?(?=[\w@*]))?(\w+|.)(?:\[([^\]]*)\])?(:?[-=?+]|##?|%%?|//?|\^\^|,,)?")


# While a word is put together, these stand for what the shell acts on: they cannot come from quoted text.
_BREAK, _QUOTED, _LEFT, _COMMA, _RIGHT = "\ufdd4", "\ufdd5", "\ufdd6", "\ufdd7", "\ufdd8"
_BRACES = str.maketrans("{,}", _LEFT + _COMMA + _RIGHT)
_LITERAL = str.maketrans(_LEFT + _COMMA + _RIGHT + _BREAK, "{,} ", _QUOTED)
_ALTERNATIVES = re.compile(f"{_LEFT}([^{_LEFT}{_RIGHT}{_COMMA}]*{_COMMA}[^{_LEFT}{_RIGHT}]*){_RIGHT}")


class Shell(Protocol):
    """What expansion needs from the interpreter, which in turn needs expansion."""

    variables: Variables

    def subshell(self, node: Node, stdin: Stream) -> Stream: ...
    def spend(self, effort: int) -> None: ...
    def deeper(self) -> AbstractContextManager[None]: ...


def fields(shell: Shell, nodes: Sequence[Node]) -> list[str]:
    """The arguments that these words become."""
    words: list[str] = []
    end = -1
    for node in nodes:
        # The grammar now and then cuts one word in two.
        words.append((words.pop() if node.start_byte == end else "") + _expand(shell, node, split=True))
        end = node.end_byte
    return [
        field.translate(_LITERAL)
        for word in words
        for alternative in _alternatives(shell, word)
        for field in alternative.split(_BREAK)
        if field
    ]


def word(shell: Shell, node: Node | None) -> str:
    """The value of a word that is not split, as in an assignment."""
    return _expand(shell, node, split=False).translate(_LITERAL) if node else ""


def _expand(shell: Shell, node: Node, *, split: bool) -> str:
    with shell.deeper():
        text = _expansion(shell, node, split=split)
    shell.spend(len(text))
    return text


def _expansion(shell: Shell, node: Node, *, split: bool) -> str:
    match node.type:
        case "raw_string":
            return _QUOTED + text_of(node)[1:-1]
        case "string":
            text = "".join(_quoted_pieces(shell, node))
            return text if not text and _WHOLE_ARRAY.fullmatch(text_of(node)) else _QUOTED + text
        case "concatenation" | "command_name":
            return "".join(_expand(shell, part, split=split) for part in node.children)
        case "process_substitution":
            return unknown("file of", shell.subshell(node, Stream()).text)
        case kind if kind in _SUBSTITUTIONS:
            text = _substituted(shell, node)
            return text.translate(dict.fromkeys(map(ord, _separators(shell)), _BREAK)) if split else text
    return text_of(node).replace("\\'", "'").translate(_BRACES)


def _separators(shell: Shell) -> str:
    separators = "".join(lookup(shell.variables, "IFS"))
    return separators if is_known(separators) else " \t\n"


def _quoted_pieces(shell: Shell, node: Node) -> Iterator[str]:
    """The grammar leaves white space out of a string's content, so the text comes from between the nodes."""
    source = node.text or b""
    at = source.index(b'"') + 1
    for child in node.children:
        if child.type in _SUBSTITUTIONS:
            start = source.index(b"$", child.start_byte - node.start_byte)
            yield _unquoted(source[at:start])
            yield _expand(shell, child, split=False)
            at = child.end_byte - node.start_byte
    yield _unquoted(source[at:-1])


def _unquoted(source: bytes) -> str:
    return re.sub(r'\\([$`"\\])', r"\1", source.decode(errors="replace"))


def _substituted(shell: Shell, node: Node) -> str:
    if node.type == "command_substitution":
        return shell.subshell(node, Stream()).text.rstrip("\n")
    source = text_of(node).lstrip()
    parameter = _PARAMETER.match(source)
    if node.type == "arithmetic_expansion" or not parameter:
        return computed(shell.variables, source)
    prefix, name, index, operator = parameter.groups("")
    items = _selected(shell, name, index)
    if prefix:
        return unknown(prefix, *items)
    if node.type == "simple_expansion" or (source[parameter.end() :] == "}" and not operator):
        return (" " if "*" in (name, index) else _BREAK).join(items)
    operand = _operand(shell, node, node.end_byte - len(source[parameter.end() :].encode()))
    if operator in (":-", "-", ":=", "=") and _is_input(shell, name):
        items = ()
    shell.spend(len(items) * _EFFORT_OF_AN_OPERATOR)
    values = tuple(operated(item, operator, operand) for item in items or ("",))
    if operator in (":=", "="):
        shell.variables[name] = values
    return _BREAK.join(values)


def _is_input(shell: Shell, name: str) -> bool:
    """A fix gets no arguments and no settings from its environment, so their defaults apply."""
    return name not in shell.variables and lookup(shell.variables, name) == (unknown("$", name),)


def _selected(shell: Shell, name: str, index: str) -> tuple[str, ...]:
    items = lookup(shell.variables, name)
    if {name, index} & {"@", "*"}:
        return items
    if re.fullmatch(r"[0-9]{0,4}", index) and (not index or all(map(is_known, items))):
        return items[int(index or 0) :][:1]
    return (unknown("item", computed(shell.variables, index), *items),)


def _operand(shell: Shell, node: Node, start: int) -> str:
    """What follows the operator in `${...}`."""
    pieces = []
    for child in node.children[:-1]:
        if child.start_byte >= start:
            source = (node.text or b"")[start - node.start_byte : child.start_byte - node.start_byte]
            pieces += [source.decode(errors="replace"), word(shell, child)]
            start = child.end_byte
    pieces.append((node.text or b"")[start - node.start_byte : -1].decode(errors="replace"))
    return "".join(pieces)


def _alternatives(shell: Shell, text: str) -> list[str]:
    """Brace expansion."""
    done: list[str] = []
    waiting = [text]
    while waiting:
        text = waiting.pop()
        if braces := _ALTERNATIVES.search(text):
            choices = braces[1].split(_COMMA)
            shell.spend(len(text) * len(choices))
            waiting += [text[: braces.start()] + choice + text[braces.end() :] for choice in choices[::-1]]
        else:
            done.append(text)
        if len(done) > _MOST_FIELDS:
            raise Unreadable
    return done
