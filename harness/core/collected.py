"""Mask the secrets in what a scanner collected. Many are known only by the file or field that they are in."""

import re
from collections.abc import Iterator, Mapping, Sequence

from harness.core import private_files
from harness.core.secrets import MASK, mask, mask_value, secrets_in

Item = Mapping[str, Sequence[str]]
"""An OVAL item's values, by field."""

# What says where an item is from, or repeats the content's question.
_NOT_COLLECTED = ("filepath", "path", "filename", "pattern", "line", "xpath", "yamlpath", "var_ref")
_NAMED_BY = {"value": ("name", "yamlpath", "key"), "value_of": ("xpath",)}
_LAST_NAME = re.compile(r"(\w+)(?:/text\(\))?\W*$")

_ACCOUNTS = re.compile(r"/(?:passwd|group)-?$")
_HASH_OF_ACCOUNT = re.compile(r"(?m)(?<=[:!])(?:\$[^:\n]+|(?!/)(?=[\w./]*[A-Z])[\w./]{13})(?=:\d|:?$)")
_SECOND_FIELD = re.compile(r"(?m)^([^:\n]*:)([^:\n]+)")
_FIELD = re.compile(r"[^:,\s]+")
_NAME = re.compile(r"[a-z_][a-z0-9_.-]{0,31}\$?")
_NO_HASH = re.compile(r"-?\d{0,10}|[x*!]{1,3}|\*LK\*|NP")
# A hash's lock marks and its scheme stay, since rules ask about them.
_MARKS = re.compile(r"!*(?:\$\w{1,9}\$)?")

_WORD = re.compile(r"""[^\s:'"`]+""")
_PIECE = 8


def masked_field(item: Item, field: str, value: str) -> str:
    """Return one value of an item without its secrets."""
    if field in _NOT_COLLECTED:
        return value
    if field == "password":
        return _masked_hash(value)
    if field == "text":
        return _masked_match(value, _file_of(item))
    if field == "subexpression":
        return _masked_capture(value, item)
    for naming in _NAMED_BY.get(field, ()):
        if name := _LAST_NAME.search(_first(item, naming)):
            return mask_value(name[1], value)
    return mask(value)


def _first(item: Item, field: str) -> str:
    return next(iter(item.get(field, ())), "")


def _file_of(item: Item) -> str:
    return _first(item, "filepath") or f"{_first(item, 'path')}/{_first(item, 'filename')}"


def _masked_hash(value: str) -> str:
    marks = _MARKS.match(value)
    assert marks  # They may be empty.
    if _NO_HASH.fullmatch(value) or value in (marks[0], marks[0] + MASK):
        return value
    return marks[0] + MASK


def _masked_match(text: str, file: str) -> str:
    """A pattern may start or stop inside a secret, which then no longer looks like one."""
    if private_files.is_key(file):
        return MASK if text.strip() else text
    if private_files.is_shadow(file):
        text = _SECOND_FIELD.sub(lambda found: found[1] + _masked_hash(found[2]), text)
        return _FIELD.sub(
            lambda found: found[0] if _NAME.fullmatch(found[0]) else _masked_hash(found[0]), text
        )
    if _ACCOUNTS.search(file):
        text = _HASH_OF_ACCOUNT.sub(lambda found: _masked_hash(found[0]), text)
    return mask(text)


def _masked_capture(value: str, item: Item) -> str:
    """Cut from its line, a secret has lost the key that marks it. Masking the line shows if it was one."""
    file = _file_of(item)
    text = _masked_match(_first(item, "text") or value, file)
    for shown in (value, _masked_match(value, file)):
        if shown in text:
            return shown
    return MASK


class Echoes:
    """Finds a scan's secrets again where they stand bare: in a variable, a message or a script's output.

    A variable may hold any part of one, so it is enough that a word shares a few characters with a secret.
    """

    def __init__(self) -> None:
        self._whole: set[str] = set()
        self._phrases: set[str] = set()
        self._pieces: set[str] = set()

    def learn(self, value: str, shown: str) -> None:
        """Remember what masking took out of `value`."""
        if value == shown:
            return
        if shown == MASK:
            self._whole.add(value)
            if len(value) >= _PIECE and not _WORD.fullmatch(value):
                self._phrases.add(value)
        for word in (*_WORD.findall(value), *secrets_in(value)):
            # A hash's parameters, as in `$6$rounds=5000$`, are also ordinary settings.
            for part in re.split(r"\$(?:\w+=[\w=,]+\$)?", word):
                self._pieces.update(piece for piece in _pieces_of(part) if piece not in shown)
        self._whole.update(secrets_in(value))

    def masked(self, text: str) -> str:
        if text in self._whole:
            return MASK
        if not (self._whole or self._pieces):
            return text
        for phrase in sorted(self._phrases, key=len, reverse=True):
            text = text.replace(phrase, MASK)
        return _WORD.sub(self._masked_word, text)

    def _masked_word(self, found: re.Match[str]) -> str:
        word = found[0].replace("\\", "")  # As `escape_regex` leaves it.
        if self._pieces.isdisjoint(_pieces_of(word)) and not (word in self._whole and not word.isalpha()):
            return found[0]
        return MASK


def _pieces_of(word: str) -> Iterator[str]:
    """Not those of plain letters, such as `password`, which would be found everywhere."""
    for start in range(len(word) - _PIECE + 1):
        piece = word[start : start + _PIECE]
        if not (piece.isalpha() and piece[1:].islower()):
            yield piece
