"""What `echo`, `printf` and `$'...'` make of their arguments."""

import re
from collections.abc import Sequence

from harness.fixes.shell.values import Unreadable, is_known

_LONGEST = 1 << 22
_LETTERS = dict(zip("abeEfnrtv\\", "\a\b\x1b\x1b\f\n\r\t\v\\", strict=True))
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|[0-7]{1,3}|.)", re.DOTALL)
_ECHO_ESCAPE = re.compile(r"""\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|0[0-7]{0,3}|[^0-7'"])""")
_CONVERSION = re.compile(r"%(-?[1-9]?\d?)(.?)", re.DOTALL)


def unescape(text: str, escapes: re.Pattern[str] = _ESCAPE) -> str:
    return escapes.sub(_unescaped, text)


def echo(arguments: Sequence[str]) -> str:
    words = list(arguments)
    flags = ""
    while words and re.fullmatch("-[neE]+", words[0]):
        flags += words.pop(0)
    text = " ".join(words)
    if flags.rfind("e") > flags.rfind("E"):
        text = unescape(text, _ECHO_ESCAPE)
    return text if "n" in flags else text + "\n"


def printf(template: str, arguments: Sequence[str]) -> str | None:
    """None for a conversion that we do not reproduce."""
    if len(template) * len(arguments) > _LONGEST:
        raise Unreadable
    head, *rest = _CONVERSION.split(template)
    waiting = list(reversed(arguments))
    pieces = []
    while True:
        before = len(waiting)
        pieces.append(unescape(head))
        for width, kind, tail in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            text = "%" if kind == "%" else _converted(waiting.pop() if waiting else "", width, kind)
            if text is None:
                return None
            pieces += [text, unescape(tail)]
        if len(waiting) in (0, before):
            return "".join(pieces)


def _converted(argument: str, width: str, kind: str) -> str | None:
    is_number = kind in ("d", "i") and (re.fullmatch(r"0|-?[1-9]\d*", argument) or not is_known(argument))
    if not (is_number or kind in ("s", "b")) or width.startswith("0"):
        return None
    text = unescape(argument, _ECHO_ESCAPE) if kind == "b" else argument
    pad = text.ljust if width.startswith("-") else text.rjust
    return pad(int(width.lstrip("-") or 0))


def _unescaped(match: re.Match[str]) -> str:
    code = match[1]
    if code[0] in "01234567":
        return chr(int(code, 8) & 0xFF)
    if len(code) > 1:
        return chr(int(code[1:], 16))
    return code if code in "'\"" else _LETTERS.get(code, match[0])
