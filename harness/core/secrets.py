"""Keep passwords, hashes and keys out of everything that is shown or sent."""

import re
from collections.abc import Collection
from itertools import chain

from harness.core.secret_kinds import KINDS

MASK = "[masked]"

_HINTS = frozenset(chain.from_iterable(kind.hints for kind in KINDS))
_MOST_FOLLOWED = 50
_SHORTEST_KNOWN = 6
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w{0,63})")
_ASSIGNED = r"""(\b{name}=)(?!\[masked\])(?:"[^"\n]+"|'[^'\n]+'|[^\s;"']+)"""
_NOT_IN_QUOTES = re.compile(r"['\n]")
_START_OF_VALUE = 100
_QUOTES = "\"'\\"
_BETWEEN_WORDS = re.compile(r"""\\n|[\s"':;]""")


def mask(text: str, known: Collection[str] = ()) -> str:
    """Replace each secret with `[masked]`, and leave the rest. `known` are secrets from another text."""
    text, found = _mask_by_kind(text)
    for secret in sorted({*known, *found}, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def mask_value(name: str, value: str) -> str:
    """Mask a value that is kept apart from its name, as a variable's is. The name may mark it as secret."""
    quoted = _NOT_IN_QUOTES.sub("_", value[:_START_OF_VALUE])
    if mask(f"{name}='{quoted}'").endswith(f"={MASK}"):
        return MASK
    return mask(value)


def secrets_in(text: str) -> list[str]:
    """Those that can be told again where they stand bare, as in the output of the script that has them."""
    _, found = _mask_by_kind(text)
    return found


def _mask_by_kind(text: str) -> tuple[str, list[str]]:
    taken: list[str] = []

    def take(found: re.Match[str]) -> str:
        taken.append(found[0][len(found[1]) :])
        return found[1] + MASK

    lower = text.lower()
    # Many kinds share their hints, and every text of every attempt comes through here.
    hints = {hint for hint in _HINTS if hint in lower}
    for kind in KINDS:
        if not hints.isdisjoint(kind.hints):
            text = re.sub(kind.pattern, take, text)
    # What stood in a secret's place may have been a variable, under any name.
    for name in list(dict.fromkeys(_VARIABLE.findall(" ".join(taken))))[:_MOST_FOLLOWED]:
        text = re.sub(_ASSIGNED.format(name=name), take, text)
    return text, _distinctive(taken[:_MOST_FOLLOWED])


def _distinctive(taken: list[str]) -> list[str]:
    """A plain word, such as the password `password`, would be found everywhere."""
    words = []
    for secret in taken:
        for word in {secret.strip(_QUOTES), *_BETWEEN_WORDS.split(secret, _MOST_FOLLOWED)}:
            is_plain = word.isalpha() and word[1:].islower()
            is_syntax = word.startswith(("$", "%", "-", "/")) or MASK in word
            if len(word) >= _SHORTEST_KNOWN and not is_plain and not is_syntax:
                words.append(word)
    return words
