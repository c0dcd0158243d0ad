"""Backslash escapes, as `$'...'`, `printf` and `echo -e` read them."""

import re

_ANSI_C_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|[0-7]{1,3}|.)", re.DOTALL)
# For `echo`, an octal number starts with 0, and a backslash before a quote stays.
_ECHO_ESCAPE = re.compile(r"""\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|0[0-7]{0,3}|[^0-7'"])""")
_CHARACTERS = {
    "a": "\a",
    "b": "\b",
    "e": "\x1b",
    "E": "\x1b",
    "f": "\f",
    "n": "\n",
    "r": "\r",
    "t": "\t",
    "v": "\v",
    "\\": "\\",
    "'": "'",
    '"': '"',
}


def unescape_ansi_c(text: str) -> str:
    """As in `$'...'` and in the format of `printf`."""
    return _ANSI_C_ESCAPE.sub(_character, text)


def unescape_echo(text: str) -> str:
    """As in `echo -e` and in `printf %b`."""
    return _ECHO_ESCAPE.sub(_character, text)


def _character(escape: re.Match[str]) -> str:
    code = escape[1]
    if code[0] in "01234567":
        return chr(int(code, 8) & 0xFF)  # Three octal digits can exceed a byte, and bash keeps the low bits.
    if len(code) > 1:
        return chr(int(code[1:], 16))
    return _CHARACTERS.get(code, escape[0])
