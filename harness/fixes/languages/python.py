"""Python without its comments, layout, messages, checks, and choice of names and of branch order."""

import ast
import re
import shlex
import warnings
from collections.abc import Callable

_LOG_LEVELS = ("debug", "info", "warning", "warn", "error", "critical", "exception", "basicConfig")
_LOGGERS = ("logging", "logger", "log", "LOG", "LOGGER")
_REDIRECTS_PRINT = re.compile(r"fileinput|redirect_stdout|dup2|sys\.stdout *=")
_EXITS_WELL = ("sys.exit(0)", "sys.exit()", "exit(0)", "exit()")
_STREAMS = ("sys.stdout", "sys.stderr")
_RUNS_COMMAND = (
    "os.system",
    "subprocess.run",
    "subprocess.call",
    "subprocess.check_call",
    "subprocess.check_output",
)
# In a message, any other call may be the fix itself, as in `print(path.write_text(line))`.
_HARMLESS_IN_MESSAGE = (
    "str",
    "repr",
    "len",
    "format",
    "join",
    "strip",
    "read",
    "read_text",
    "open",
    "exists",
    "isfile",
)
_POSITIVES: dict[type[ast.cmpop], type[ast.cmpop]] = {ast.NotIn: ast.In, ast.NotEq: ast.Eq, ast.IsNot: ast.Is}


def essence_of(code: str, only_reads: Callable[[str], bool]) -> str:
    """Raises SyntaxError."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About the fix's own escapes, such as "\s".
        tree = ast.parse(code)
    _Simplifier(only_reads, prints_into_files=_REDIRECTS_PRINT.search(code) is not None).visit(tree)
    if tree.body and ast.unparse(tree.body[-1]) in _EXITS_WELL:
        tree.body.pop()
    _number_variables(tree)
    return ast.unparse(tree)


class _Simplifier(ast.NodeTransformer):
    def __init__(self, only_reads: Callable[[str], bool], *, prints_into_files: bool) -> None:
        self._only_reads = only_reads
        self._prints_into_files = prints_into_files

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        value = node.value
        if isinstance(value, ast.Constant):  # A docstring.
            return None
        if isinstance(value, ast.Call) and (self._is_message(value) or self._is_check(value)):
            return None
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST | None:
        if all(map(_is_harmless, _calls_within(node))):
            return None
        return node

    def visit_If(self, node: ast.If) -> ast.AST | None:
        self.generic_visit(node)
        if not node.body and not node.orelse and not _calls_within(node.test):
            return None
        if positive := _without_negation(node.test):
            return ast.If(positive, node.orelse, node.body)
        return node

    def visit_Import(self, node: ast.Import) -> ast.AST | None:
        if any(alias.asname for alias in node.names):
            return node
        return None  # The code names the module wherever it uses it.

    def visit_Pass(self, _node: ast.Pass) -> None:
        return None

    def _is_message(self, call: ast.Call) -> bool:
        if not all(map(_is_harmless, _calls_within(call)[1:])):
            return False
        owner, _, function = _name(call).rpartition(".")
        if owner in _LOGGERS:
            return function in _LOG_LEVELS
        if self._prints_into_files:
            return False
        if owner:
            return owner in _STREAMS
        files = [ast.unparse(keyword.value) for keyword in call.keywords if keyword.arg == "file"]
        return function == "print" and set(files) <= set(_STREAMS)

    def _is_check(self, call: ast.Call) -> bool:
        if _name(call) not in _RUNS_COMMAND or not call.args:
            return False
        if any(keyword.arg == "stdout" for keyword in call.keywords):
            return False
        try:
            command = ast.literal_eval(call.args[0])
            if not isinstance(command, str):
                command = shlex.join(command)
        except (ValueError, TypeError):
            return False
        return self._only_reads(command)


def _is_harmless(call: ast.Call) -> bool:
    return _name(call).rpartition(".")[2] in _HARMLESS_IN_MESSAGE


def _without_negation(test: ast.expr) -> ast.expr | None:
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return operand
        case ast.Compare(left, [operator], right) if type(operator) in _POSITIVES:
            return ast.Compare(left, [_POSITIVES[type(operator)]()], right)
    return None


def _number_variables(tree: ast.AST) -> None:
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    assigned = dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store))
    numbered = {name: f"_{number}" for number, name in enumerate(assigned)}
    for name in names:
        name.id = numbered.get(name.id, name.id)


def _calls_within(node: ast.AST) -> list[ast.Call]:
    """The node itself first, if it is one."""
    return [inner for inner in ast.walk(node) if isinstance(inner, ast.Call)]


def _name(call: ast.Call) -> str:
    return ast.unparse(call.func)
