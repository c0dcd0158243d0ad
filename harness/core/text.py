"""Small operations on text that came from outside."""

import re

# C0 and C1 controls but for tab and newline, and the marks that reorder or break a line on display.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Spell out control characters, so that the text can neither drive a terminal nor upset a database."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return inert(" ".join(text.split()))


def clip(text: str, limit: int) -> str:
    """At most `limit` characters, from the start."""
    if len(text) <= limit:
        return text
    return text[: limit - 1] + "…"


def clip_middle(text: str, limit: int) -> str:
    """About `limit` characters from both ends, since a program's last words matter as much as its first."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit:,} characters left out]\n{text[-(limit // 2) :]}"


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """`1 attempt`, `2 attempts`."""
    if count == 1:
        return f"1 {singular}"
    return f"{count:,} {plural or singular + 's'}"


def listed(items: list[str], most: int = 5) -> str:
    """`a, b, c and 4 more`."""
    shown = ", ".join(items[:most])
    if len(items) > most:
        return f"{shown} and {len(items) - most} more"
    return shown
