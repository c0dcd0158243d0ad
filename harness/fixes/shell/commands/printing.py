"""What `echo` and `printf` make of their arguments."""

import re
from collections import deque
from collections.abc import Sequence

from harness.fixes.shell.budget import Unreadable
from harness.fixes.shell.escapes import unescape_ansi_c, unescape_echo
from harness.fixes.shell.values import is_known

_MAX_OUTPUT_LENGTH = 1 << 22
_ECHO_OPTIONS = re.compile("-[neE]+")
_CONVERSION = re.compile(r"%(?P<width>-?[1-9]?\d?)(?P<specifier>.?)", re.DOTALL)
# `%d` prints these as they stand. It would read `010` as octal.
_PLAIN_DECIMAL = re.compile(r"0|-?[1-9]\d*")


def echo(arguments: Sequence[str]) -> str:
    words = deque(arguments)
    options = ""
    while words and _ECHO_OPTIONS.fullmatch(words[0]):
        options += words.popleft()

    text = " ".join(words)
    if options.rfind("e") > options.rfind("E"):  # Of the two, the later wins.
        text = unescape_echo(text)
    if "n" in options:
        return text
    return text + "\n"


def printf(template: str, arguments: Sequence[str]) -> str | None:
    """None for a conversion that we do not reproduce."""
    if len(template) * len(arguments) > _MAX_OUTPUT_LENGTH:
        raise Unreadable("a printf in it prints too much")
    remaining = deque(arguments)
    pieces = []
    # The format is used again for as long as arguments are left, provided that it takes any.
    while True:
        count_before = len(remaining)
        piece = _format_once(template, remaining)
        if piece is None:
            return None
        pieces.append(piece)
        if not remaining or len(remaining) == count_before:
            return "".join(pieces)


def _format_once(template: str, remaining: deque[str]) -> str | None:
    pieces = []
    position = 0
    for conversion in _CONVERSION.finditer(template):
        pieces.append(unescape_ansi_c(template[position : conversion.start()]))
        position = conversion.end()
        if conversion["specifier"] == "%":
            pieces.append("%")
            continue
        argument = remaining.popleft() if remaining else ""
        text = _convert(argument, conversion["width"], conversion["specifier"])
        if text is None:
            return None
        pieces.append(text)
    pieces.append(unescape_ansi_c(template[position:]))
    return "".join(pieces)


def _convert(argument: str, width: str, specifier: str) -> str | None:
    if width.startswith("0"):  # Padding with zeros.
        return None
    match specifier:
        case "s":
            return _pad(argument, width)
        case "b":
            return _pad(unescape_echo(argument), width)
        case "d" | "i" if _PLAIN_DECIMAL.fullmatch(argument) or not is_known(argument):
            return _pad(argument, width)
    return None


def _pad(text: str, width: str) -> str:
    columns = int(width.removeprefix("-") or 0)
    if width.startswith("-"):
        return text.ljust(columns)
    return text.rjust(columns)
