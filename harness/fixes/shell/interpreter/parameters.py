"""A script's parameters: their values, in one branch or after several, and the operators of `${...}`."""

import fnmatch
import re

from harness.fixes.shell.values import VOLATILE, is_known, unknown

Variables = dict[str, tuple[str, ...]]
"""As in bash, every variable is an array, and `$name` is its first element."""

POSITIONAL = "@"
"""The variable that holds the arguments of the running function."""

DEFAULT_OPERATORS = (":-", "-", ":=", "=")

_INHERITED = {"$": VOLATILE, "RANDOM": VOLATILE, "BASHPID": VOLATILE, "TMPDIR": "/tmp", "HOME": "~"}
_POSITION = re.compile(r"[1-9]\d?")
_NAME_IN_ARITHMETIC = re.compile(r"\$?\{?\b([A-Za-z_]\w*)\}?")
_SUDO_OR_NOTHING = re.compile(r"(((/usr)?/bin/)?(sudo|doas)( -\w+)*)? *")
# `old/new` with no wildcard, anchor or `&`, so that `str.replace` does what bash would.
_LITERAL_SUBSTITUTION = re.compile(r"[^*?\[#%/][^*?\[&]*")
_MAX_OPERATION_LENGTH = 500  # Removing a prefix tries the pattern at every length.


def lookup(variables: Variables, name: str) -> tuple[str, ...]:
    if name in variables:
        return variables[name]
    if POSITIONAL in variables:
        arguments = variables[POSITIONAL]
        if name == "*":
            return arguments
        if name == "#":
            return (str(len(arguments)),)
        if _POSITION.fullmatch(name):
            position = int(name)
            return arguments[position - 1 : position]
    if name in _INHERITED:
        return (_INHERITED[name],)
    return (from_outside(name),)


def from_outside(name: str) -> str:
    """The value of a parameter that the script has not set."""
    return unknown("$", name)


def is_unset(variables: Variables, name: str) -> bool:
    return name not in variables and lookup(variables, name) == (from_outside(name),)


def merge_branches(branches: list[Variables]) -> Variables:
    """The variables after one of several branches has run, and nobody knows which.

    A branch that lacks a variable has no say in it: a script that goes on to use it counts on the others.
    """
    candidates: dict[str, set[tuple[str, ...]]] = {}
    for variables in branches:
        for name, value in variables.items():
            candidates.setdefault(name, set()).add(value)
    return {name: _one_of(values) for name, values in candidates.items()}


def _one_of(candidates: set[tuple[str, ...]]) -> tuple[str, ...]:
    values = sorted(candidates)
    if len(values) == 1:
        return values[0]
    # A command is still that command if a branch puts `sudo` before it, or adds an option to it.
    if all(_SUDO_OR_NOTHING.fullmatch(" ".join(value)) for value in values):
        return values[-1]
    if len(values) == 2 and _only_adds_options(values[0], values[1]):
        return values[1]

    elements: list[str] = []
    for value in values:
        elements += value
    return (unknown("either", *elements),)


def _only_adds_options(shorter: tuple[str, ...], longer: tuple[str, ...]) -> bool:
    if not shorter or longer[: len(shorter)] != shorter:
        return False
    return all(word.startswith("-") for word in longer[len(shorter) :])


def arithmetic_result(variables: Variables, expression: str) -> str:
    """It is unknown, but told apart by its operands' values and not by their names."""
    # The pattern has one group, so every second term is a name.
    terms = _NAME_IN_ARITHMETIC.split("".join(expression.split()))
    values: dict[str, str] = {}
    for index in range(1, len(terms), 2):
        name = terms[index]
        if name not in values:
            values[name] = unknown(*lookup(variables, name)[:1])
        terms[index] = values[name]
    return unknown("arithmetic", *terms)


def apply_operator(value: str, operator: str, word: str) -> str:
    """`${name<operator><word>}`, where the parameter holds `value`."""
    if operator in (":?", "?"):  # Either the script ends here, or the value stands.
        return value
    if operator in DEFAULT_OPERATORS and value and is_known(value):
        return value

    inputs = value + word
    if is_known(inputs) and len(inputs) < _MAX_OPERATION_LENGTH and "\\" not in word:
        result = _apply_to_known(value, operator, word)
        if result is not None:
            return result
    return unknown(value, operator, word)


def _apply_to_known(value: str, operator: str, word: str) -> str | None:
    """None for an operator that we do not reproduce."""
    if operator in DEFAULT_OPERATORS:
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
