"""Mask the secrets in whole values: in our own structs, and in the items that a scanner collected.

The history keeps scripts whole, since they have to be run again, and may hold secrets that were not
recognised when it was written. So `masked` is applied to whatever is printed, written to a report or sent.
Elsewhere, `mask` is called only before a text is cut or escaped, after which a secret may not look like one.

Many secrets in a scanner's items are known only by the file or field that they are in: see `masked_field`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from harness.core import paths
from harness.core.attempt import Attempt
from harness.core.secrets import MASK, mask, mask_value, mask_values, secrets_in
from harness.core.text import escape_raw_bytes

T = TypeVar("T")

# Fields that hold ids, which a secret's spelling must not change.
_IDS = ("id", "target", "host", "rule", "run", "time", "fingerprint", "code", "test_id", "sha256", "digest")
_CONTENT_TEXTS = ("benchmark", "benchmark_version", "profile", "scanner", "title", "pattern")
_UNMASKED_TEXTS = frozenset([*_IDS, *_CONTENT_TEXTS])
# Fields that hold nothing but the content's ids and texts, or the policy's patterns.
_RULE_IDS = ("broken", "unchecked", "undecided", "newly_applicable")
_UNMASKED_PARTS = frozenset([*_RULE_IDS, "titles", "requirement", "policy"])
# Fields that hold a profile's values by id.
_NAMED_VALUES = ("values", "profile_values")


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
_SUBSTRING_LENGTH = 8


class UnmaskedScript(str):
    """A script that is exported to be run. It is the only text that `masked` leaves whole."""

    __slots__ = ()


class KnownSecrets:
    """Finds a scan's secrets again where they stand bare: in a variable, a message or a script's output.

    A variable may hold any part of one, so it is enough that a word shares a few characters with a secret.
    """

    def __init__(self) -> None:
        self._whole: set[str] = set()
        self._phrases: set[str] = set()
        self._substrings: set[str] = set()

    def learn(self, value: str, shown: str) -> None:
        """Remember what masking took out of `value`."""
        if value == shown:
            return
        if shown == MASK:
            self._whole.add(value)
            if len(value) >= _SUBSTRING_LENGTH and not _WORD.fullmatch(value):
                self._phrases.add(value)
        for word in (*_WORD.findall(value), *secrets_in(value)):
            # A hash's parameters, as in `$6$rounds=5000$`, are also ordinary settings.
            for part in re.split(r"\$(?:\w+=[\w=,]+\$)?", word):
                self._substrings.update(
                    substring for substring in _substrings_of(part) if substring not in shown
                )
        self._whole.update(secrets_in(value))

    def masked(self, text: str) -> str:
        if text in self._whole:
            return MASK
        if not (self._whole or self._substrings):
            return text
        for phrase in sorted(self._phrases, key=len, reverse=True):
            text = text.replace(phrase, MASK)
        return _WORD.sub(self._masked_word, text)

    def _masked_word(self, found: re.Match[str]) -> str:
        word = found[0].replace("\\", "")  # As `escape_regex` leaves it.
        if self._substrings.isdisjoint(_substrings_of(word)) and not (
            word in self._whole and not word.isalpha()
        ):
            return found[0]
        return MASK


def masked(value: T) -> T:
    """Return the value with every text in it masked, however deep."""
    safe: T = _Masker().of(value)
    return safe


def masked_for_storage(attempt: Attempt) -> Attempt:
    """Return the attempt as it is stored: masked, except for the script and the scan that a reuse needs."""
    safe = masked(attempt)
    return replace(safe, fix=replace(safe.fix, script=attempt.fix.script), scan=attempt.scan)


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


class _Masker:
    """Walks a value, and masks each text in it."""

    def __init__(self, known: tuple[str, ...] = ()) -> None:
        self._known = known
        self._done: dict[str, str] = {}  # A fleet's report has the same few texts for every host.

    def of(self, value: Any) -> Any:
        if type(value) is str:  # Not an enum's member.
            if value not in self._done:
                self._done[value] = escape_raw_bytes(mask(value, self._known))
            return self._done[value]
        if isinstance(value, Struct):
            return self._for_script_of(value)._of_struct(value)
        if type(value) in (tuple, list):
            return type(value)(map(self.of, value))
        if isinstance(value, UnmaskedScript):
            return str(value)
        if isinstance(value, Mapping):
            return {key: self._of_field(key, item) for key, item in value.items()}
        return value

    def _for_script_of(self, value: Struct) -> "_Masker":
        """Return a masker that also finds an attempt's secrets where they stand bare, as in its output."""
        script = value.fix.script if isinstance(value, Attempt) else None
        if script and (known := secrets_in(script)):
            return _Masker((*self._known, *known))
        return self

    def _of_struct(self, value: Struct) -> Struct:
        fields = zip(value.__struct_fields__, astuple(value), strict=True)
        safe = {name: self._of_field(name, item) for name, item in fields if item is not None}
        for name in _NAMED_VALUES:
            if isinstance(safe.get(name), Mapping):
                safe[name] = mask_values(safe[name])
        return replace(value, **safe)

    def _of_field(self, name: object, value: Any) -> Any:
        if name in _UNMASKED_PARTS or (name in _UNMASKED_TEXTS and isinstance(value, str)):
            return value
        return self.of(value)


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
    """Mask the text that a pattern matched. It may hold only a part of a secret, which looks like none."""
    if paths.is_key(file):
        return MASK if text.strip() else text
    if paths.is_shadow(file):
        text = _SECOND_FIELD.sub(lambda found: found[1] + _masked_hash(found[2]), text)
        return _FIELD.sub(
            lambda found: found[0] if _NAME.fullmatch(found[0]) else _masked_hash(found[0]), text
        )
    if _ACCOUNTS.search(file):
        text = _HASH_OF_ACCOUNT.sub(lambda found: _masked_hash(found[0]), text)
    return mask(text)


def _masked_capture(value: str, item: Item) -> str:
    """Mask a captured group. It has lost the key that marks a secret, so its whole line decides."""
    file = _file_of(item)
    text = _masked_match(_first(item, "text") or value, file)
    for shown in (value, _masked_match(value, file)):
        if shown in text:
            return shown
    return MASK


def _substrings_of(word: str) -> Iterator[str]:
    """Yield a word's substrings of a fixed length, except plain ones like `password`, found everywhere."""
    for start in range(len(word) - _SUBSTRING_LENGTH + 1):
        substring = word[start : start + _SUBSTRING_LENGTH]
        if not (substring.isalpha() and substring[1:].islower()):
            yield substring
