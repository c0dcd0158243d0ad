"""The steps of a derived fix, and the bash script that they make.

A step may call the shell functions in `edits.sh`, and any that it brings along in `Edit.functions`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from functools import cache
from importlib.resources import files
from itertools import chain
from shlex import quote

from msgspec import Struct

from harness.core.preambles import with_edits_in_place, with_package_lists
from harness.core.secrets import mask
from harness.core.text import clip, one_line

WITH_NEXT_LINES = r':more; /\\$/ { /^\s*#|\s#[^"]*$/! { $! { N; b more } } }'
"""A sed command that reads the lines which continue this one. A comment does not go on."""
_LONGEST_COMMENT = 200
_SED_SPECIALS = re.compile(r"[][\\.*+?^$(){}|/]")


class NeedsPerson(Exception):
    """No script can be derived. The message says what somebody has to decide or do."""


class Glob(str):
    """An argument whose `*` the shell is to expand. Any other is only text."""


class Stage(IntEnum):
    """A script's steps are sorted by this."""

    INSTALL = 0
    EDIT = 1
    LOAD = 2


class Edit(Struct, frozen=True):
    purpose: str
    commands: tuple[str, ...]
    stage: Stage = Stage.EDIT
    functions: tuple[str, ...] = ()
    """Definitions of shell functions that the commands may call. A script gets only those that are used."""


def command(*words: str) -> str:
    return " ".join(map(_quoted, words))


def grep(*words: str) -> str:
    """Return a call of grep that reads bytes, as those in `edits.sh` do, whatever the locale."""
    return f"LC_ALL=C {command('grep', *words)}"


def if_booted(*words: str) -> str:
    return f"! booted || {command(*words)}"


def reload_edit(services: Sequence[str]) -> Edit:
    """`services` are the names that one service has on different systems."""
    purpose = f"Have {services[0].removesuffix('.service')} read its files again."
    return Edit(purpose, (command("reload", *services),), Stage.LOAD)


def write_file(path: str, text: str) -> tuple[str, ...]:
    """Return the commands that make the text all of a file."""
    return command("make_file", path), command("printf", r"%s\n", text) + f" >{command(path)}"


def require_file(path: str) -> str:
    return f"{command('test', '-f', path)} || {command('stop', f'{path} is absent')}"


def literal(text: str) -> str:
    """Escape text for a sed pattern that ends at `/` or `%`. Any run of spaces matches any other."""
    escaped = _SED_SPECIALS.sub(r"\\\g<0>", text).replace("%", r"\x25")
    return re.sub(r"\s+", r"\\s+", escaped, flags=re.ASCII)


def replacement(text: str) -> str:
    """Escape text for the right side of sed's `s///`."""
    return re.sub(r"[\\&/]", r"\\\g<0>", text).replace("\n", r"\n")


def script_of(edits: Sequence[Edit]) -> str:
    steps = _steps(edits)
    return _joined("#!/bin/bash\nset -e", *_functions_used(steps, edits), steps)


def script_of_several(edits_by_rule: Mapping[str, Sequence[Edit]]) -> str:
    """Return one script for several rules. If one fails, the others still run, and it exits 1."""
    blocks = []
    for rule, edits in edits_by_rule.items():
        failed = command("echo", f"failed: {one_line(rule)}")
        # `set -e` would not hold in a subshell that has `||` after it.
        blocks.append(
            f"{_comment(rule)}\n(\nset -e\n{_steps(edits)}\n)\n[ $? = 0 ] || {{ {failed} >&2; code=1; }}"
        )
    steps = "\n\n".join(blocks)
    functions = _functions_used(steps, chain.from_iterable(edits_by_rule.values()))
    return _joined("#!/bin/bash\ncode=0", *functions, steps, "exit $code")


def _joined(*paragraphs: str) -> str:
    return with_package_lists(with_edits_in_place("\n\n".join(paragraphs) + "\n"))


def _steps(edits: Iterable[Edit]) -> str:
    in_order = sorted(dict.fromkeys(edits), key=lambda edit: edit.stage)
    return "\n\n".join("\n".join([_comment(edit.purpose), *edit.commands]) for edit in in_order)


def _comment(text: str) -> str:
    return f"# {clip(one_line(mask(text)), _LONGEST_COMMENT)}"


def _quoted(word: str) -> str:
    if isinstance(word, Glob):
        return "*".join(part and quote(part) for part in word.split("*"))
    return quote(word)


def _functions_used(steps: str, edits: Iterable[Edit]) -> list[str]:
    definitions = dict.fromkeys(_shared_functions())
    for edit in edits:
        definitions |= dict.fromkeys(edit.functions)
    used: list[str] = []
    callers = steps
    for definition in reversed(definitions):  # Each calls only those above it.
        name = re.findall(r"^(\w+)\(\)", definition, re.MULTILINE)[0]
        if re.search(rf"^(?!#).*\b{name}(?![\w-])", callers, re.MULTILINE):
            used.insert(0, definition)
            callers += f"\n{definition}"
    return used


@cache
def _shared_functions() -> list[str]:
    text = (files("harness.programs") / "edits.sh").read_text(encoding="utf-8")
    return text.strip().split("\n\n")
