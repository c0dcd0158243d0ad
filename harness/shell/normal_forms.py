"""Normalize fixes that are not shell, so that rewording one makes no new approach.

The code is never run. What is removed depends on the language:

    Python            Comments, layout, messages, checks, variable names and the order of branches.
    YAML (Ansible)    Comments, layout, task names, messages and checks.
    Perl, Ruby, ...   Comments and layout, for any language that Pygments has a lexer for.
"""

import ast
import json
import logging
import re
import shlex
import warnings
from collections.abc import Callable

import yaml
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, String, is_token_subtype

from harness.shell.languages import family_of, significant_lines

logger = logging.getLogger(__name__)

_MAX_CODE_LENGTH = 200_000
# What code ends with, where a comment follows it on the same line.
_STATEMENT_ENDS = tuple(";,{})'\"")

# Ansible.
_TASK_LISTS = ("tasks", "pre_tasks", "post_tasks", "handlers", "block", "rescue", "always")
_LABEL_KEYS = ("name", "tags")
_READ_ONLY_MODULES = {"debug", "assert", "stat", "slurp", "setup", "package_facts", "service_facts"}

# Python.
_LOG_LEVELS = ("debug", "info", "warning", "warn", "error", "critical", "exception", "basicConfig")
_LOGGERS = ("logging", "logger", "log", "LOG", "LOGGER")
_REDIRECTS_PRINT = re.compile(r"fileinput|redirect_stdout|dup2|sys\.stdout *=")
_SUCCESSFUL_EXITS = ("sys.exit(0)", "sys.exit()", "exit(0)", "exit()")
_STREAMS = ("sys.stdout", "sys.stderr")
_SUBPROCESS_FUNCTIONS = (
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
_POSITIVE_OPERATORS: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.NotIn: ast.In,
    ast.NotEq: ast.Eq,
    ast.IsNot: ast.Is,
}

_ReadOnlyTest = Callable[[str], bool]
"""Returns whether a shell command line leaves the host unchanged."""


def normalize(code: str, language: str, only_reads: _ReadOnlyTest) -> str:
    """Return the code's normal form, or its significant lines if it is too long or cannot be parsed."""
    family = family_of(language)
    if len(code) <= _MAX_CODE_LENGTH:
        try:
            if family == "python":
                return _normalize_python(code, only_reads)
            if family == "yaml":
                return _normalize_playbook(code, only_reads)
            return _normalize_lexed(code, family)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            logger.debug("%s code is compared line by line: %s", family, type(error).__name__)
    return "\n".join(significant_lines(code))


def _normalize_lexed(code: str, language: str) -> str:
    """Strip comments and layout with Pygments. Raises ValueError if it has no lexer for the language."""
    pieces: list[str] = []
    starts_line = True
    for kind, text in get_lexer_by_name(language).get_tokens(code):
        # A lexer only guesses, and may take the `#` of a pattern such as `s|[ #]x||` for a comment's.
        may_be_comment = starts_line or pieces[-1].endswith(_STATEMENT_ENDS)
        if is_token_subtype(kind, String):
            pieces.append(text)
        elif not (is_token_subtype(kind, Comment) and may_be_comment):
            pieces += text.split()
        starts_line = not pieces or text.rstrip(" \t").endswith("\n") or (starts_line and not text.strip())
    return "\0".join(pieces)


def _normalize_playbook(code: str, only_reads: _ReadOnlyTest) -> str:
    """Return the tasks that may change the host, as JSON. Raises ValueError for invalid YAML."""
    try:
        # An alias could make a short text stand for a huge one.
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(code, yaml.BaseLoader)):
            raise ValueError("it has an alias")
        # This loader makes nothing but text, lists and dicts, whatever the tags say.
        documents = list(yaml.load_all(code, yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise ValueError(error) from None
    return json.dumps([_normalize_tasks(document, only_reads) for document in documents], sort_keys=True)


def _normalize_tasks(tasks: object, only_reads: _ReadOnlyTest) -> object:
    """Drop the tasks that only read, from a list of tasks or of plays."""
    if not isinstance(tasks, list):
        return tasks
    kept = []
    for task in tasks:
        if isinstance(task, dict):
            task = _normalize_task(task, only_reads)
            command = task.get("command") or task.get("shell")
            if _READ_ONLY_MODULES & task.keys() or (isinstance(command, str) and only_reads(command)):
                continue
        kept.append(task)
    return kept


def _normalize_task(task: dict[str, object], only_reads: _ReadOnlyTest) -> dict[str, object]:
    kept = {}
    for key, value in task.items():
        if key in _TASK_LISTS:
            value = _normalize_tasks(value, only_reads)
        if key not in _LABEL_KEYS:
            kept[key.removeprefix("ansible.builtin.")] = value
    return kept


def _normalize_python(code: str, only_reads: _ReadOnlyTest) -> str:
    """Return the code simplified and formatted anew. Raises SyntaxError."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About the fix's own escapes, such as "\s".
        tree = ast.parse(code)
    _Simplifier(only_reads, prints_into_files=_REDIRECTS_PRINT.search(code) is not None).visit(tree)
    if tree.body and ast.unparse(tree.body[-1]) in _SUCCESSFUL_EXITS:
        tree.body.pop()
    _number_variables(tree)
    return ast.unparse(tree)


class _Simplifier(ast.NodeTransformer):
    """Removes the statements that change nothing, and turns negated conditions around."""

    def __init__(self, only_reads: _ReadOnlyTest, *, prints_into_files: bool) -> None:
        self._only_reads = only_reads
        self._prints_into_files = prints_into_files

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        value = node.value
        if isinstance(value, ast.Constant):  # A docstring.
            return None
        if isinstance(value, ast.Call) and (self._is_message(value) or self._is_read_only_command(value)):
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
        owner, _, function = _function_name(call).rpartition(".")
        if owner in _LOGGERS:
            return function in _LOG_LEVELS
        if self._prints_into_files:
            return False
        if owner:
            return owner in _STREAMS
        files = [ast.unparse(keyword.value) for keyword in call.keywords if keyword.arg == "file"]
        return function == "print" and set(files) <= set(_STREAMS)

    def _is_read_only_command(self, call: ast.Call) -> bool:
        if _function_name(call) not in _SUBPROCESS_FUNCTIONS or not call.args:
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
    return _function_name(call).rpartition(".")[2] in _HARMLESS_IN_MESSAGE


def _without_negation(test: ast.expr) -> ast.expr | None:
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return operand
        case ast.Compare(left, [operator], right) if type(operator) in _POSITIVE_OPERATORS:
            return ast.Compare(left, [_POSITIVE_OPERATORS[type(operator)]()], right)
    return None


def _number_variables(tree: ast.AST) -> None:
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    assigned = dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store))
    numbered = {name: f"_{number}" for number, name in enumerate(assigned)}
    for name in names:
        name.id = numbered.get(name.id, name.id)


def _calls_within(node: ast.AST) -> list[ast.Call]:
    """Return every call in the node, starting with the node itself if it is a call."""
    return [inner for inner in ast.walk(node) if isinstance(inner, ast.Call)]


def _function_name(call: ast.Call) -> str:
    return ast.unparse(call.func)
