"""Put values into words. All text from a host or from the content passes through `visible`."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from harness.core.secrets import mask
from harness.core.text import clip, listed
from harness.oval.paths import Files

# Widths in characters, by how much of a sentence the value may take up.
TINY = 60
SHORT = 80
MEDIUM = 100
USUAL = 200
LONG = 300
_PATH_WIDTH = 120
_MOST_PATHS = 6
# A secret may start before the cut and be known for one only by what follows, so more is masked than shown.
_MASKED_BEYOND = 4000
_FIELD_NAMES = {
    "subexpression": "value",
    "text": "line",
    "user_id": "uid",
    "group_id": "gid",
    "chg_allow": "minimum password age",
    "chg_req": "maximum password age",
    "chg_lst": "day of last password change",
    "exp_warn": "days of warning before expiry",
    "exp_inact": "days of inactivity allowed",
    "encrypt_method": "password hash",
    "evr": "version",
    "canonical_path": "link target",
    "value_of": "value",
}


@lru_cache(maxsize=256)
def visible(text: str, width: int = USUAL) -> str:
    """One line of bounded length, with secrets masked and control characters spelled out."""
    masked = mask(text[: width + _MASKED_BEYOND])
    return shorten("".join(_printable(character) for character in masked), width)


def _printable(character: str) -> str:
    if character.isprintable():
        return character
    return ascii(character).strip("'")


def quote(text: str, width: int = USUAL) -> str:
    return f"`{visible(text, width)}`"


def shorten(text: str, width: int) -> str:
    """Explanations mark a cut with three dots."""
    return clip(text, width, mark="...")


def series(phrases: Iterable[str], most: int = 3, last: str = "and", total: int | None = None) -> str:
    """Each phrase once, as prose: `a, b and c`. `total` counts those that were not even passed in."""
    return listed(list(dict.fromkeys(phrases)), most, last=last, total=total)


def files_in_words(files: Files) -> str:
    globs = files.globs()
    shown = [visible(glob, _PATH_WIDTH) for glob in globs[:_MOST_PATHS]]
    return series(shown, _MOST_PATHS, total=len(globs))


def field_name(name: str) -> str:
    return _FIELD_NAMES.get(name, name.replace("_", " "))


def sentence(text: str) -> str:
    """With one full stop, though the text may bring its own."""
    return text.removesuffix(".") + "."


def scanner_said(message: str) -> str:
    return sentence(f"The scanner said: {visible(message)}")


def on_undecodable(paths: Sequence[str]) -> str | None:
    if not paths:
        return None
    return (
        f"A byte in {series([visible(path) for path in paths])} is not UTF-8, as in a Latin-1 comment, and "
        "the scanner cannot search such a file. Rewrite the lines that "
        "`LC_ALL=C.UTF-8 grep -naxv '.*' FILE` shows."
    )


def content_said(comment: str) -> str | None:
    if not comment:
        return None
    return sentence(f"In the content's words: {visible(comment)}")


def error_in_words(error: Exception) -> str:
    return visible(f"{type(error).__name__}: {error}")
