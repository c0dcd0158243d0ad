"""The syntax tree from tree-sitter-bash, and the ways in which its shape differs from the shell's grammar."""

import functools
from collections.abc import Sequence

import tree_sitter_bash
from msgspec import Struct
from tree_sitter import Language, Node, Parser

from harness.fixes.shell.budget import Unreadable
from harness.fixes.shell.syntax.lexer import tokenize

# The grammar reads these as operators wherever they stand. To the shell they are plain words outside [[ ]].
_FALSE_OPERATORS = frozenset(["[", "]", "==", "=~"])


class AndOrLink(Struct, frozen=True):
    """One `&& command` or `|| command` of an AND-OR list."""

    previous: Node
    operator: str
    command: Node
    redirects: Sequence[Node]


def parse(script: str) -> Node:
    """Raises Unreadable if the grammar finds an error, which it now and then does in a valid script."""
    source = _source_for_grammar(tokenize(script))
    root = Parser(_bash()).parse(source.encode(errors="replace")).root_node
    if root.has_error:
        raise Unreadable("the grammar finds an error in it")
    return root


@functools.cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def _source_for_grammar(tokens: list[str]) -> str:
    pieces = []
    in_conditional = False
    for token in tokens:
        if token == "[[":
            in_conditional = True
        elif token == "]]":
            in_conditional = False
        elif token in _FALSE_OPERATORS and not in_conditional:
            token = f"'{token}'"
        pieces.append(token)
    return "".join(pieces) + "\n"


def text_of(node: Node | None) -> str:
    if node is None or node.text is None:
        return ""
    return node.text.decode(errors="replace")


def field_text(node: Node, field: str) -> str:
    """Empty if the node has no such field."""
    return text_of(node.child_by_field_name(field))


def children_of_type(node: Node, kind: str) -> list[Node]:
    return [child for child in node.named_children if child.type == kind]


def unroll_and_or(node: Node, redirects: Sequence[Node]) -> tuple[Node, list[AndOrLink]]:
    """The first command of an AND-OR list, and the links that follow it.

    The grammar reads `a && b && c` as `(a && b) && c`, so a long list is a tree too deep to recurse into.
    It also hangs the redirections of `a && b > f` on the whole list, though they are those of `b`.
    """
    links = []
    while node.type == "list":
        left = node.children[0]
        previous = left
        if left.type == "list":
            previous = left.children[-1]
        links.append(AndOrLink(previous, node.children[1].type, node.children[-1], redirects))

        if left.type == "redirected_statement" and left.children[0].type == "list":
            node = left.children[0]
            redirects = left.children[1:]
        else:
            node = left
            redirects = ()
    links.reverse()
    return node, links


def split_if(node: Node) -> tuple[list[Node], list[list[Node]]]:
    """The condition of an `if`, and its branches. Without an `else`, the last branch is empty."""
    condition: list[Node] = []
    branches: list[list[Node]] = []
    # The condition and the first branch have no nodes of their own. Only the `then` parts them.
    current = condition
    for child in node.children:
        if child.type == "then":
            current = []
            branches.append(current)
        elif child.type in ("elif_clause", "else_clause"):
            branches.append(child.named_children)
        elif child.is_named:
            current.append(child)
    if not children_of_type(node, "else_clause"):
        branches.append([])
    return condition, branches
