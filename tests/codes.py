"""Find the codes of warnings and errors in the source, by its syntax tree."""

import ast
from functools import cache
from importlib import import_module

from tests.samples import ROOT

# The shell reader raises no coded errors, and there `code` means source text.
SOURCES = [path for path in (ROOT / "harness").rglob("*.py") if "shell" not in path.relative_to(ROOT).parts]


def codes_in_source():
    """Return every string that is passed as an argument named `code`, or set as a class's `CODE`."""
    codes = set()
    for path in SOURCES:
        for scope in _scopes(_tree(path)):
            for expression in _code_expressions(scope):
                codes |= _strings(expression, scope, path)
    return codes


@cache
def _tree(path):
    return ast.parse(path.read_text())


def _scopes(tree):
    """Yield each top-level statement, and each statement of a class's body in place of the class."""
    for statement in tree.body:
        if isinstance(statement, ast.ClassDef):
            yield from _scopes(statement)
        else:
            yield statement


@cache
def _code_positions():
    """Map the name of each function or class that takes `code: str` to that argument's position."""
    positions = {}
    for node in (node for path in SOURCES for node in ast.walk(_tree(path))):
        parameters = _parameters(node)
        if "code: str" in parameters and node.name != "__init__":
            positions[node.name] = parameters.index("code: str")
    return positions


def _parameters(node):
    """Return the positional parameters of a function, a constructor or a struct, as `name: type`."""
    match node:
        case ast.FunctionDef(args=arguments):
            return [ast.unparse(each) for each in arguments.args if each.arg not in ("self", "cls")]
        case ast.ClassDef(body=body):
            for statement in body:
                if isinstance(statement, ast.FunctionDef) and statement.name == "__init__":
                    return _parameters(statement)
            return [ast.unparse(field) for field in body if isinstance(field, ast.AnnAssign)]
    return []


def _code_expressions(scope):
    for node in ast.walk(scope):
        match node:
            case ast.Assign(targets=[ast.Name(id="CODE")], value=value):
                yield value
            case ast.keyword(arg="code", value=value):
                yield value
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=arguments):
                position = _code_positions().get(name)
                if position is not None and position < len(arguments):
                    yield arguments[position]


def _strings(expression, scope, path):
    """Return the strings that an expression can be. One that passes on another's code gives none."""
    match expression:
        case ast.Constant(value=str(code)):
            return {code}
        case ast.IfExp(body=first, orelse=second):
            return _strings(first, scope, path) | _strings(second, scope, path)
        case ast.Name(id=name) if name.isupper():
            module = import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
            return _strings(ast.Constant(getattr(module, name)), scope, path)
        case ast.Name(id=name):
            return {code for value in _values_of(name, scope) for code in _strings(value, scope, path)}
        case ast.JoinedStr():
            raise AssertionError(f"{path}:{expression.lineno}: write the code out, so that it can be found")
    return set()


def _values_of(name, scope):
    """Yield what a local variable is assigned, or takes from the rows of a table that it loops over."""
    for node in ast.walk(scope):
        match node:
            case ast.Assign(targets=[ast.Name(id=target)], value=value) if target == name:
                yield value
            case ast.For(target=ast.Tuple(elts=targets)) | ast.comprehension(target=ast.Tuple(elts=targets)):
                names = [ast.unparse(target) for target in targets]
                if name in names:
                    yield from (row.elts[names.index(name)] for row in _rows(node.iter, scope))


def _rows(table, scope):
    match table:
        case ast.Tuple(elts=rows) | ast.List(elts=rows):
            yield from rows
        case ast.Name(id=name):
            for value in _values_of(name, scope):
                yield from _rows(value, scope)
