"""The syntax tree, from tree-sitter-bash."""

import functools

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from harness.fixes.shell.tokens import tokens_of
from harness.fixes.shell.values import Unreadable

# The grammar reads these as operators wherever they stand. In quotes they are plain words.
_PLAIN_WORDS = frozenset(["[", "]", "==", "=~"])


def parse(script: str) -> Node:
    """Raises Unreadable if the grammar finds an error, which it now and then does in a valid script."""
    root = Parser(_bash()).parse(_for_grammar(tokens_of(script)).encode(errors="replace")).root_node
    if root.has_error:
        raise Unreadable
    return root


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


@functools.cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def _for_grammar(tokens: list[str]) -> str:
    spelled = []
    in_test = False
    for token in tokens:
        in_test = token == "[[" or (in_test and token != "]]")
        spelled.append(f"'{token}'" if token in _PLAIN_WORDS and not in_test else token)
    return "".join(spelled) + "\n"
