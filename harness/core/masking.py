"""Any value without its secrets.

The history keeps a script whole, since it has to be run again. It also keeps what an earlier release did not
know for a secret. So `masked` is applied to whatever is printed, written to a report or sent.

Elsewhere, `mask` is called only before a text is cut or escaped, after which a secret may not look like one.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from harness.core.attempt import Attempt
from harness.core.secrets import mask, mask_value, secrets_in
from harness.core.text import with_bytes_spelled

T = TypeVar("T")

# Fields that hold ids, which a secret's spelling must not change.
_IDS = ("id", "target", "host", "rule", "run", "time", "fingerprint", "code", "test_id", "sha256", "digest")
_OF_CONTENT = ("benchmark", "benchmark_version", "profile", "scanner", "title", "pattern")
_AS_THEY_ARE = frozenset([*_IDS, *_OF_CONTENT])
# Fields that hold nothing but the content's ids and texts, or the policy's patterns.
_RULE_IDS = ("broken", "unchecked", "undecided", "newly_applicable")
_WHOLE_PARTS = frozenset([*_RULE_IDS, "titles", "requirement", "policy"])
# Fields that hold a profile's values by id.
_NAMED_VALUES = ("values", "profile_values")


class Runnable(str):
    """A script that is exported to be run. It is the only text that `masked` leaves whole."""

    __slots__ = ()


def masked(value: T) -> T:
    """Return the value with every text in it masked, however deep."""
    safe: T = _Masker().of(value)
    return safe


def masked_but_for_script(attempt: Attempt) -> Attempt:
    """Return the attempt as it is stored. To use its script again takes the values that it was for."""
    safe = masked(attempt)
    return replace(safe, fix=replace(safe.fix, script=attempt.fix.script), scan=attempt.scan)


class _Masker:
    def __init__(self, known: tuple[str, ...] = ()) -> None:
        self._known = known
        self._done: dict[str, str] = {}  # A fleet's report has the same few texts for every host.

    def of(self, value: Any) -> Any:
        if type(value) is str:  # Not an enum's member.
            if value not in self._done:
                self._done[value] = with_bytes_spelled(mask(value, self._known))
            return self._done[value]
        if isinstance(value, Struct):
            return self._for_script_of(value)._of_struct(value)
        if type(value) in (tuple, list):
            return type(value)(map(self.of, value))
        if isinstance(value, Runnable):
            return str(value)
        if isinstance(value, Mapping):
            return {key: self._of_field(key, item) for key, item in value.items()}
        return value

    def _for_script_of(self, value: Struct) -> "_Masker":
        """A script's secrets are masked also where they stand bare, as in its output or in the journal."""
        script = value.fix.script if isinstance(value, Attempt) else None
        if script and (known := secrets_in(script)):
            return _Masker((*self._known, *known))
        return self

    def _of_struct(self, value: Struct) -> Struct:
        fields = zip(value.__struct_fields__, astuple(value), strict=True)
        safe = {name: self._of_field(name, item) for name, item in fields if item is not None}
        for name in _NAMED_VALUES:
            if isinstance(safe.get(name), Mapping):
                safe[name] = {id_: mask_value(id_, text) for id_, text in safe[name].items()}
        return replace(value, **safe)

    def _of_field(self, name: object, value: Any) -> Any:
        if name in _WHOLE_PARTS or (name in _AS_THEY_ARE and isinstance(value, str)):
            return value
        return self.of(value)
