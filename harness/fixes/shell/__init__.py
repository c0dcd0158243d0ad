"""Read a fix script without running it: its approach, and what it does to a host."""

import json
import re

from harness import process
from harness.core.fix import Approach, Change
from harness.fixes.shell.changes import lasting_changes
from harness.fixes.shell.fingerprint import digest_of
from harness.fixes.shell.interpreter import steps_of
from harness.fixes.shell.language import other_language
from harness.fixes.shell.scratch import Scratch
from harness.fixes.shell.summary import summary_of
from harness.fixes.shell.syntax import parse
from harness.fixes.shell.tokens import tokens_of, without_layout
from harness.fixes.shell.values import Unreadable, digest

__all__ = ["VERSION", "approach_of", "changes_of", "syntax_error", "text_digest"]

VERSION = 2
"""Raise it with any change that gives some script another fingerprint."""

_SYNTAX_CHECK_SECONDS = 10
# Surrogates cannot be encoded, and the noncharacters are our own marks.
_UNUSABLE = re.compile("[\ud800-\udfff\ufdd0-\ufdef]")


def approach_of(script: str) -> Approach | None:
    """None if the script changes nothing."""
    script = _cleaned(script)
    if language := other_language(script):
        return Approach(f"{VERSION}:{text_digest(script)}", f"{language} code, compared as text")
    try:
        steps = steps_of(script)
    except Unreadable:
        return Approach(f"{VERSION}:{text_digest(script)}", "a script that is compared as text")
    scratch = Scratch(steps)
    if not (work := scratch.work()):
        return None
    summary = summary_of(lasting_changes(work, scratch)) or "writes temporary files"
    return Approach(f"{VERSION}:{digest_of(work, scratch)}", summary)


def changes_of(script: str) -> tuple[Change, ...]:
    """What the script may do, in any of its branches. Empty if it is compared as text."""
    script = _cleaned(script)
    try:
        steps = [] if other_language(script) else steps_of(script)
    except Unreadable:
        return ()
    scratch = Scratch(steps)
    return tuple(lasting_changes(scratch.steps, scratch))


def text_digest(script: str) -> str:
    """Equal for the same text, comments and layout aside."""
    script = _cleaned(script)
    try:
        parts = _lines(script) if other_language(script) else without_layout(tokens_of(script))
    except Unreadable:
        parts = _lines(script)
    return digest(json.dumps(parts))


def syntax_error(script: str) -> str | None:
    """One line if this is a shell script and is not valid."""
    if other_language(_cleaned(script)):
        return None
    # With -n bash executes nothing, so it never sees a script's own `shopt -s extglob`.
    checked = process.run(
        ["bash", "-O", "extglob", "-n"],
        stdin=script.removeprefix("\ufeff").encode(errors="replace"),
        timeout=_SYNTAX_CHECK_SECONDS,
        env={"LC_ALL": "C", "BASH_ENV": ""},
    )
    if checked.code is None:
        return _error_without_bash(script)
    complaints = [line for line in checked.output.split("\n") if line and "warning:" not in line]
    if checked.ok and not complaints:  # bash exits 0 after some errors inside [[ ]].
        return None
    complaint = complaints[0].removeprefix("bash: ") if complaints else f"bash {checked.ending}"
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in complaint[:200])


def _error_without_bash(script: str) -> str | None:
    try:
        parse(_cleaned(script))
    except Unreadable:
        return "not readable as a shell script"
    return None


def _cleaned(script: str) -> str:
    script = script.removeprefix("\ufeff").replace("\r\n", "\n").replace("\0", "")
    return _UNUSABLE.sub(lambda match: ascii(match[0]), script)


def _lines(script: str) -> list[str]:
    """Indentation has a meaning in other languages, and a `#` may be content, so little is set aside."""
    lines = [line.rstrip() for line in script.split("\n")]
    return [line for line in lines if line and not line.startswith("#")]
