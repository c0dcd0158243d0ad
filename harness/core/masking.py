"""An attempt without its secrets.

The history keeps a script whole, since it has to be run again. So does an earlier release's history keep what
that release did not know for a secret. Whatever leaves the history is therefore masked on its way out.
"""

from collections.abc import Collection
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from harness.core.attempt import Attempt
from harness.core.secrets import mask, secrets_in

T = TypeVar("T")

# Ids, which a secret's spelling must not change, and the content's own text.
_IDS = (
    "id",
    "target",
    "rule",
    "run",
    "time",
    "scan",
    "policy",
    "regressions",
    "fingerprint",
    "code",
    "test_id",
    "sha256",
)
_AS_THEY_ARE = frozenset([*_IDS, "title", "vendor_fix", "pattern"])


def masked_attempt(attempt: Attempt) -> Attempt:
    """A secret of the script is masked also where it stands bare, as in its output or in the journal."""
    return masked(attempt, secrets_in(attempt.fix.script or ""))


def masked_but_for_script(attempt: Attempt) -> Attempt:
    safe = masked_attempt(attempt)
    return replace(safe, fix=replace(safe.fix, script=attempt.fix.script))


def masked(value: T, known: Collection[str] = ()) -> T:
    """With every text in it masked."""
    masked_value: T = _masked(value, known)
    return masked_value


def _masked(value: Any, known: Collection[str]) -> Any:
    if type(value) is str:  # Not an enum's member.
        return mask(value, known)
    if isinstance(value, tuple):
        return tuple(_masked(item, known) for item in value)
    if not isinstance(value, Struct):
        return value
    fields = {name: _masked(item, known) for name, item in asdict(value).items() if name not in _AS_THEY_ARE}
    return replace(value, **fields)
