"""A script's variables, and what `${...}` makes of them."""

import fnmatch
import posixpath
import re

from harness.fixes.shell.values import VOLATILE, is_known, unknown

Variables = dict[str, tuple[str, ...]]
"""Every variable is an array. The arguments of the running function are under `@`."""

_PRESET = {"$": VOLATILE, "RANDOM": VOLATILE, "BASHPID": VOLATILE, "TMPDIR": "/tmp", "HOME": "~"}
_NAME = re.compile(r"\$?\{?\b([A-Za-z_]\w*)\}?")
_AS_ROOT = re.compile(r"(((/usr)?/bin/)?(sudo|doas)( -\w+)*)? *")
_LONGEST_TRIMMED = 500


def lookup(variables: Variables, name: str) -> tuple[str, ...]:
    if name in variables:
        return variables[name]
    if "@" in variables and re.fullmatch(r"[1-9]\d?|[*#]", name):
        arguments = variables["@"]
        if name.isdigit():
            return arguments[int(name) - 1 : int(name)]
        return arguments if name == "*" else (str(len(arguments)),)
    return (_PRESET.get(name) or unknown("$", name),)


def either(outcomes: list[Variables]) -> Variables:
    """The variables after one of several branches has run, and nobody knows which."""
    merged: Variables = {}
    for name in {name for outcome in outcomes for name in outcome}:
        values = {outcome[name] for outcome in outcomes if name in outcome}
        merged[name] = values.pop() if len(values) == 1 else _one_of(sorted(values))
    return merged


def _one_of(values: list[tuple[str, ...]]) -> tuple[str, ...]:
    """A command is still that command if a branch adds an option to it, or puts `sudo` before it."""
    if all(_AS_ROOT.fullmatch(" ".join(value)) for value in values):
        return values[-1]
    shorter, longer = values[0], values[-1]
    extends = len(values) == 2 and shorter and longer[: len(shorter)] == shorter
    if extends and all(word.startswith("-") for word in longer[len(shorter) :]):
        return longer
    return (unknown("either", *(item for value in values for item in value)),)


def resolved(variables: Variables, path: str) -> str:
    """The path as seen from the folder that the script has changed to."""
    if not path:
        return path
    if "PWD" in variables and is_known(path[0]) and path[0] != "~":
        path = posixpath.join("".join(variables["PWD"]), path)
    return posixpath.normpath(re.sub("^/+", "/", path))


def computed(variables: Variables, expression: str) -> str:
    """The result of arithmetic, told apart by its operands' values and not by their names."""
    terms = _NAME.split("".join(expression.split()))
    values = {name: unknown(*lookup(variables, name)[:1]) for name in set(terms[1::2])}
    terms[1::2] = [values[name] for name in terms[1::2]]
    return unknown("arithmetic", *terms)


def operated(value: str, operator: str, operand: str) -> str:
    """`${name<operator><operand>}`, where the variable holds `value`."""
    if operator in (":?", "?") or (operator in (":-", ":=", "-", "=") and value and is_known(value)):
        return value
    if is_known(value + operand) and len(value + operand) < _LONGEST_TRIMMED and "\\" not in operand:
        match operator:
            case ":-" | ":=" | "-" | "=":
                return operand
            case "#" | "##" | "%" | "%%":
                return _trimmed(value, operator, operand)
            case "^^" | ",," if not operand:
                return value.upper() if operator == "^^" else value.lower()
            case "/" | "//" if re.match(r"[^*?\[#%/][^*?\[&]*\Z", operand):
                old, _, new = operand.partition("/")
                return value.replace(old, new, 1 if operator == "/" else -1)
    return unknown(value, operator, operand)


def _trimmed(value: str, operator: str, pattern: str) -> str:
    cuts = range(len(value) + 1)
    for cut in cuts if operator in ("#", "%%") else reversed(cuts):
        head, tail = value[:cut], value[cut:]
        removed, kept = (head, tail) if operator[0] == "#" else (tail, head)
        if fnmatch.fnmatchcase(removed, pattern):
            return kept
    return value
