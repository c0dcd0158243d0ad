"""Variable assignments, and the builtins that declare a variable."""

from tree_sitter import Node

from harness.fixes.shell.interpreter.environment import Shell
from harness.fixes.shell.interpreter.expansion import expand_fields, expand_word
from harness.fixes.shell.interpreter.parameters import arithmetic_result
from harness.fixes.shell.syntax.tree import field_text, text_of
from harness.fixes.shell.values import unknown


def assign(shell: Shell, node: Node) -> None:
    """`name=word`, `name=(words)` or `name[subscript]=word`, or the same with `+=`."""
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


def _array_elements(shell: Shell, array: Node) -> tuple[str, ...]:
    elements = expand_fields(shell, array.named_children)
    if any(element.startswith("[") and "]=" in element for element in elements):  # `([key]=value)`
        return (unknown(*elements),)
    return tuple(elements)


def declare(shell: Shell, node: Node) -> None:
    """`local`, `declare`, `typeset`, `export` or `readonly`."""
    makes_local = node.children[0].type in ("local", "declare", "typeset")
    for child in node.named_children:
        if makes_local:
            shell.environment.make_local(text_of(child.child_by_field_name("name") or child))
        if child.type == "variable_assignment":
            assign(shell, child)
