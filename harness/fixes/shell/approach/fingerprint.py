"""The digest of a script's steps."""

import json
from collections.abc import Callable
from posixpath import splitext

from msgspec.structs import replace

from harness.fixes.languages import family_of
from harness.fixes.shell.approach.scratch import ScratchFiles
from harness.fixes.shell.commands.command import APPEND, ScriptStep, SimpleCommand
from harness.fixes.shell.values import concatenate, digest, rewrite_ingredients

_DD_PREFIXES = ("if=", "of=")
_LANGUAGE_BY_SUFFIX = {".py": "python", ".pl": "perl", ".rb": "ruby", ".yml": "yaml", ".yaml": "yaml"}
_CODE_OPTION = {"python": "c", "perl": "e", "ruby": "e"}

EssenceOf = Callable[[str, str], str]
"""Reduces code, given with its language."""


def digest_of_steps(steps: list[ScriptStep], scratch: ScratchFiles, essence_of: EssenceOf) -> str:
    # Histories store this digest. Whatever goes into it is therefore fixed for a VERSION, down to the words
    # in the recipes of unknown values, such as "either" and "file of".
    numbering = _ScratchNumbering(scratch)
    described = []
    programs = {family_of(step.command.name) for step in steps}
    for step in _merge_appends(steps):
        step = _with_code_reduced(step, scratch, programs, essence_of)
        words = [*step.command.words(), step.stdin.text]
        anonymous = [rewrite_ingredients(word, numbering.anonymize) for word in words]
        described.append([anonymous, sorted(step.stdin.programs)])
    return digest(json.dumps(described))


def _with_code_reduced(
    step: ScriptStep, scratch: ScratchFiles, programs: set[str], essence_of: EssenceOf
) -> ScriptStep:
    """For code in another language that the script gives to an interpreter, or puts in a file for one."""
    command = step.command
    language = family_of(command.name)
    if command.is_redirection and scratch.arbitrary_prefix(command.first_operand):
        language = _LANGUAGE_BY_SUFFIX.get(splitext(command.first_operand)[1], "")
    if language not in _LANGUAGE_BY_SUFFIX.values() or language not in programs:
        return step

    option = _CODE_OPTION.get(language, "")
    if command.has(option):
        reduced = command.with_converted_option(option, lambda code: essence_of(code, language))
        return ScriptStep(reduced, step.stdin)
    reads_code = command.is_redirection or command.first_operand in ("", "-", "/dev/stdin")
    if reads_code and step.stdin.text:
        return ScriptStep(command, replace(step.stdin, text=essence_of(step.stdin.text, language)))
    return step


class _ScratchNumbering:
    """Names each scratch file by the order of its first use, since its own name makes no difference."""

    def __init__(self, scratch: ScratchFiles) -> None:
        self._scratch = scratch
        self._numbers: dict[str, int] = {}

    def anonymize(self, word: str) -> str:
        key, path = _split_dd_operand(word)
        arbitrary = self._scratch.arbitrary_prefix(path)
        if not arbitrary:
            return word
        number = self._numbers.setdefault(arbitrary, len(self._numbers))
        return f"{key}\0{number}{path.removeprefix(arbitrary)}"  # No real path holds a NUL.


def _split_dd_operand(word: str) -> tuple[str, str]:
    for prefix in _DD_PREFIXES:
        if word.startswith(prefix):
            return prefix, word.removeprefix(prefix)
    return "", word


def _merge_appends(steps: list[ScriptStep]) -> list[ScriptStep]:
    """Make `echo a > f; echo b >> f` the one write that `{ echo a; echo b; } > f` is."""
    groups: list[list[ScriptStep]] = []
    for step in steps:
        if groups and _continues(groups[-1][0].command, step.command):
            groups[-1].append(step)
        else:
            groups.append([step])

    merged = []
    for group in groups:
        stdin = concatenate([step.stdin for step in group])
        merged.append(ScriptStep(group[0].command, stdin))
    return merged


def _continues(first: SimpleCommand, later: SimpleCommand) -> bool:
    return first.is_redirection and later == SimpleCommand(APPEND, operands=first.operands)
