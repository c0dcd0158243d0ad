"""The steps of a derived fix, and the script that they make. `functions.sh` has what they may call."""

import re
from collections.abc import Iterable, Mapping
from enum import IntEnum
from functools import cache
from importlib.resources import files
from shlex import quote

from msgspec import Struct

from harness.core.secrets import mask
from harness.core.text import clip, one_line

WITH_NEXT_LINES = r":more; /\\$/ { $! { N; b more } }"
"""For sed: take in the lines that continue this one."""
_LONGEST_COMMENT = 200
_SED_SPECIALS = re.compile(r"[][\\.*+?^$(){}|/]")


class NeedsPerson(Exception):
    """No script can be derived. The message says what somebody has to decide or do."""


class Glob(str):
    """An argument whose `*` the shell is to expand. Any other is only text."""


class Stage(IntEnum):
    INSTALL = 0
    EDIT = 1
    LOAD = 2


class Edit(Struct, frozen=True):
    purpose: str
    commands: tuple[str, ...]
    stage: Stage = Stage.EDIT


def command(*words: str) -> str:
    return " ".join(map(_quoted, words))


def grep(*words: str) -> str:
    """Return a call of grep that reads bytes, as those of `functions.sh` do, whatever the locale."""
    return f"LC_ALL=C {command('grep', *words)}"


def if_booted(*words: str) -> str:
    return f"! booted || {command(*words)}"


def literal(text: str) -> str:
    """As a pattern for sed, whichever of `/` and `%` ends that. Any run of spaces matches another."""
    escaped = _SED_SPECIALS.sub(r"\\\g<0>", text).replace("%", r"\x25")
    return re.sub(r"\s+", r"\\s+", escaped, flags=re.ASCII)


def replacement(text: str) -> str:
    """As the right side of sed's `s///`."""
    return re.sub(r"[\\&/]", r"\\\g<0>", text).replace("\n", r"\n")


def script_of(edits: Iterable[Edit]) -> str:
    steps = _steps(edits)
    return "\n\n".join(["#!/bin/bash\nset -e", *_functions_for(steps), steps]) + "\n"


def script_of_several(edits_by_rule: Mapping[str, Iterable[Edit]]) -> str:
    """A rule whose step fails stops there. The others go on, and the exit code tells."""
    blocks = []
    for rule, edits in edits_by_rule.items():
        failed = command("echo", f"failed: {one_line(rule)}")
        # `set -e` would not hold in a subshell that has `||` after it.
        blocks.append(
            f"{_comment(rule)}\n(\nset -e\n{_steps(edits)}\n)\n[ $? = 0 ] || {{ {failed} >&2; code=1; }}"
        )
    steps = "\n\n".join(blocks)
    return "\n\n".join(["#!/bin/bash\ncode=0", *_functions_for(steps), steps, "exit $code"]) + "\n"


def _steps(edits: Iterable[Edit]) -> str:
    in_order = sorted(dict.fromkeys(edits), key=lambda edit: edit.stage)
    return "\n\n".join("\n".join([_comment(edit.purpose), *edit.commands]) for edit in in_order)


def _comment(text: str) -> str:
    return f"# {clip(one_line(mask(text)), _LONGEST_COMMENT)}"


def _quoted(word: str) -> str:
    if isinstance(word, Glob):
        return "*".join(part and quote(part) for part in word.split("*"))
    return quote(word)


def _functions_for(steps: str) -> list[str]:
    needed: list[str] = []
    callers = steps
    for name, function in reversed(_functions().items()):  # Each calls only those above it.
        if re.search(rf"^(?!#).*\b{name}(?![\w-])", callers, re.MULTILINE):
            needed.insert(0, function)
            callers += f"\n{function}"
    return needed


@cache
def _functions() -> dict[str, str]:
    text = (files("harness.fixes") / "functions.sh").read_text(encoding="utf-8")
    blocks = text.strip().split("\n\n")
    return {re.findall(r"^(\w+)\(\)", block, re.MULTILINE)[0]: block for block in blocks}
