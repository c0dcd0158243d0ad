"""What a replay is to change: settings of the policy, and perhaps an intervention."""

import json
import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from harness.config import JournalSettings, in_toml_words
from harness.config.types import Count
from harness.core.policy import Policy
from harness.errors import HarnessError
from harness.readers.source import MIB, read_text
from harness.tuning.clamps import Clamp, Kind, Value, canonical, signature_of

PRESETS = Path(__file__).with_name("presets")
KEYS = (
    *("gap.threshold", "architect.every", "journal.priority", "journal.ignore"),
    *("policy.order", "policy.on_regression"),
)

_Order = Literal["rule-first", "journal-first"]
_OnRegression = Literal["revert", "warn"]
_Mode = Literal["observational", "hard_interventional"]
_CHOICES = {
    "order": get_args(_Order),
    "on_regression": get_args(_OnRegression),
    "mode": get_args(_Mode),
    "target_kind": tuple(Kind),
}
"""msgspec refuses any other value for these keys, and does not say which it would take."""


class _Table(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A key that is left out keeps the value that each attempt was recorded with."""


class _Gap(_Table, frozen=True):
    threshold: Count | None = None


class _Architect(_Table, frozen=True):
    every: Count | None = None


class _Journal(_Table, frozen=True):
    priority: str | int | None = None
    ignore: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        msgspec.convert(msgspec.to_builtins(self), JournalSettings)


class _Policy(_Table, frozen=True):
    order: _Order | None = None
    on_regression: _OnRegression | None = None


class Intervention(_Table, frozen=True):
    mode: _Mode = "observational"
    targets: tuple[Clamp, ...] = ()
    signature: str | None = None
    """An effective config has one, and is a scenario too."""

    def __post_init__(self) -> None:
        if bool(self.targets) != (self.mode == "hard_interventional"):
            raise ValueError('`targets` and `mode = "hard_interventional"` need each other')
        if self.signature not in (None, signature_of(self.targets)):
            raise ValueError("`signature` is not that of these targets; remove it")


class Scenario(_Table, frozen=True):
    gap: _Gap = field(default_factory=_Gap)
    architect: _Architect = field(default_factory=_Architect)
    journal: _Journal = field(default_factory=_Journal)
    policy: _Policy = field(default_factory=_Policy)
    intervention: Intervention | None = None
    """None in an observational replay."""

    @property
    def settings(self) -> dict[str, object]:
        """The keys that are set, as `--set` spells them."""
        tables = msgspec.to_builtins(replace(self, intervention=None))
        return {f"{table}.{key}": value for table, keys in tables.items() for key, value in keys.items()}

    @property
    def clamps(self) -> dict[str, Value]:
        return {clamp.node: clamp.value for clamp in self.intervention.targets} if self.intervention else {}

    def over(self, recorded: Policy) -> Policy:
        """An attempt's own policy, with the scenario's changes."""
        priority = self.journal.priority
        changes = {
            "gap_threshold": self.gap.threshold,
            "architect_every": self.architect.every,
            "journal_priority": None if priority is None else JournalSettings(priority=priority).level,
            "journal_ignore": self.journal.ignore,
            "on_regression": self.policy.on_regression,
        }
        return replace(recorded, **{name: value for name, value in changes.items() if value is not None})


def presets() -> list[str]:
    return sorted(file.stem for file in PRESETS.glob("*.toml"))


def load(source: str | None, assignments: Sequence[str] = ()) -> Scenario:
    """`source` is a file or a preset's name. Each assignment is `KEY=VALUE`, and outranks it."""
    tables = {} if source is None else _read(source)
    _convert(tables, source)
    for assignment in assignments:
        _assign(tables, assignment)
    scenario = _convert(tables, "--set")
    given = scenario.intervention
    if given is None or not given.targets:
        return replace(scenario, intervention=None)
    signed = Intervention(given.mode, canonical(given.targets), signature_of(given.targets))
    return replace(scenario, intervention=signed)


def _read(source: str) -> dict[str, Any]:
    if source != "-" and not os.path.lexists(source):
        if source not in presets():
            raise _invalid(f"{source} is neither a file nor one of the presets {', '.join(presets())}")
        source = str(PRESETS / f"{source}.toml")
    text = read_text(source, limit=MIB, code="scenario_invalid")
    try:
        tables = dict(json.loads(text)) if text.lstrip().startswith("{") else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise _invalid(f"{source} is not valid TOML or JSON: {error}") from None
    # JSON has no dotted keys of its own, and `gap.threshold` is how the docs and the manifest spell one.
    for key in [key for key in tables if "." in key]:
        table, _, name = key.partition(".")
        keys = tables.setdefault(table, {})
        if not isinstance(keys, dict) or name in keys:
            raise _invalid(f"{source}: {key} collides with what is given under {table}; keep one")
        keys[name] = tables.pop(key)
    return tables


def _assign(tables: dict[str, Any], assignment: str) -> None:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals or key not in KEYS:
        raise _invalid(f"--set {assignment}: give KEY=VALUE, with one of the keys {', '.join(KEYS)}")
    table, name = key.split(".")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):  # A bare word needs no quotes.
        value = text
    tables.setdefault(table, {})[name] = value


def _convert(tables: dict[str, Any], origin: str | None) -> Scenario:
    try:
        return msgspec.convert(tables, Scenario)
    except UnicodeEncodeError as error:
        raise _invalid(f"{origin}: {error.object!r} is not UTF-8") from None
    except msgspec.ValidationError as error:
        problem = in_toml_words(str(error))
        if (key := re.match(r"\S*\.(\w+): Invalid enum value", problem)) and key[1] in _CHOICES:
            problem += f"; give one of {', '.join(_CHOICES[key[1]])}"
        raise _invalid(f"{origin}: {problem}") from None


def _invalid(message: str) -> HarnessError:
    return HarnessError("scenario_invalid", message)
