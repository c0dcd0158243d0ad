"""A scenario: what a replay changes. It is read from a file or a preset, and from `--set`.

A scenario may change settings of the policy. It may also have an intervention, whose targets override a part
of every judgement with a fixed value, whatever was recorded.
"""

import hashlib
import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, Self, get_args

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from harness.config import JournalSettings, describe_error
from harness.config.types import Count
from harness.core.evidence import HealthStatus, JournalStatus, Result
from harness.core.policy import Policy
from harness.core.text import to_json
from harness.core.verdict import TABLE, Mode, Verdict
from harness.errors import HarnessError
from harness.readers.source import MIB, read_text

Order = Literal["rule-first", "journal-first"]
OnRegression = Literal["revert", "warn"]
InterventionMode = Literal["observational", "hard_interventional"]

SETTABLE_KEYS = (
    "gap.threshold",
    "architect.every",
    "journal.priority",
    "journal.ignore",
    "policy.order",
    "policy.on_regression",
)

_PRESETS = Path(__file__).with_name("presets")


class OverrideKind(StrEnum):
    """Where an override acts, in the chain from the evidence to the verdict."""

    FEATURE = "feature_node"
    """On the evidence."""
    LATENT = "latent_node"
    """On something that is worked out from the evidence."""
    TARGET = "target"
    """On the verdict itself."""


_ANY_TEXT = None
# For each kind, the names that it takes, and for each name the values.
_OVERRIDE_CHOICES: dict[OverrideKind, dict[str | None, Sequence[str | bool] | None]] = {
    OverrideKind.FEATURE: {
        "health": tuple(HealthStatus),
        "rule": tuple(result for result in Result if result is not Result.NOT_SELECTED),
        "journal": tuple(JournalStatus),
    },
    OverrideKind.LATENT: {
        "approach": _ANY_TEXT,
        # Only those that a judgement can give, and so neither `refused` nor `interrupted`.
        "mode": tuple(mode for mode, _ in TABLE),
        "gap": (True, False),
    },
    # There is one verdict, so it takes no name.
    OverrideKind.TARGET: {None: tuple(Verdict)},
}

# msgspec refuses any other value for these keys, and does not say which it would take. Nor does its error
# give the key, other than in the message.
_ENUM_VALUES = {
    "order": get_args(Order),
    "on_regression": get_args(OnRegression),
    "mode": get_args(InterventionMode),
    "target_kind": tuple(OverrideKind),
}
_BAD_ENUM_VALUE = re.compile(r"\S*\.(?P<key>\w+): Invalid enum value")


class Override(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """One entry of `[[intervention.targets]]`."""

    # A signature is a digest of these fields as JSON. To rename or reorder them changes every signature.
    target_kind: OverrideKind
    name: str | None = None
    value: str | bool

    def __post_init__(self) -> None:
        self._check_name()
        self._check_value()

    @property
    def node(self) -> str:
        return self.name or "verdict"

    def _check_name(self) -> None:
        names = _OVERRIDE_CHOICES[self.target_kind]
        if self.name in names:
            return
        wanted = "no name"
        if None not in names:
            wanted = "one of the names " + ", ".join(str(name) for name in names)
        given = "none" if self.name is None else to_json(self.name)
        raise ValueError(f"`{self.target_kind}` takes {wanted}, and was given {given}")

    def _check_value(self) -> None:
        values = _OVERRIDE_CHOICES[self.target_kind][self.name]
        if values is _ANY_TEXT:
            if not isinstance(self.value, str) or not self.value.strip():
                raise ValueError(f"the value of {self.node} must be some text")
        elif self.value not in values:
            allowed = ", ".join(to_json(value) for value in values)
            raise ValueError(f"the value of {self.node} is {to_json(self.value)}, not one of {allowed}")


class FixedValues(Struct, frozen=True):
    """The fixed value of each node. None leaves a node as it is."""

    health: HealthStatus | None = None
    rule: Result | None = None
    journal: JournalStatus | None = None
    approach: str | None = None
    mode: Mode | None = None
    gap: bool | None = None
    verdict: Verdict | None = None

    @classmethod
    def of(cls, overrides: Iterable[Override]) -> Self:
        return msgspec.convert({override.node: override.value for override in overrides}, cls)


class _ScenarioTable(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A table of a scenario. A key that is left out keeps the value that each attempt was recorded with."""


class _GapTable(_ScenarioTable, frozen=True):
    threshold: Count | None = None


class _ArchitectTable(_ScenarioTable, frozen=True):
    every: Count | None = None


class _JournalTable(_ScenarioTable, frozen=True):
    priority: str | int | None = None
    ignore: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        # Only to validate: a scenario takes the same values as a config.
        msgspec.convert(msgspec.to_builtins(self), JournalSettings)


class _PolicyTable(_ScenarioTable, frozen=True):
    order: Order | None = None
    on_regression: OnRegression | None = None


class InterventionTable(_ScenarioTable, frozen=True):
    """The `[intervention]` table."""

    mode: InterventionMode = "observational"
    targets: tuple[Override, ...] = ()
    signature: str | None = None
    """The effective config that `--out` writes has one, and can be given as a scenario again."""

    def __post_init__(self) -> None:
        intervenes = self.mode == "hard_interventional"
        if intervenes != bool(self.targets):
            raise ValueError('`targets` and `mode = "hard_interventional"` need each other')
        signature = _signature(self.targets)  # Given one or not, since this refuses targets that collide.
        if self.signature is not None and self.signature != signature:
            raise ValueError("`signature` is not that of these targets; remove it")


class Scenario(_ScenarioTable, frozen=True):
    """A whole scenario. The fields are the tables of its file."""

    gap: _GapTable = field(default_factory=_GapTable)
    architect: _ArchitectTable = field(default_factory=_ArchitectTable)
    journal: _JournalTable = field(default_factory=_JournalTable)
    policy: _PolicyTable = field(default_factory=_PolicyTable)
    intervention: InterventionTable | None = None
    """None if the replay overrides nothing."""

    @property
    def settings(self) -> dict[str, object]:
        """The keys that are set, as `--set` spells them."""
        # With `omit_defaults`, what is not set does not come out.
        tables = msgspec.to_builtins(replace(self, intervention=None))
        settings = {}
        for table, values in tables.items():
            for key, value in values.items():
                settings[f"{table}.{key}"] = value
        return settings

    @property
    def fixed_values(self) -> FixedValues:
        if self.intervention is None:
            return FixedValues()
        return FixedValues.of(self.intervention.targets)

    def applied_to(self, policy: Policy) -> Policy:
        """Return an attempt's own policy with the scenario's changes."""
        if self.gap.threshold is not None:
            policy = replace(policy, gap_threshold=self.gap.threshold)
        if self.architect.every is not None:
            policy = replace(policy, architect_every=self.architect.every)
        if self.journal.priority is not None:
            policy = replace(policy, journal_priority=JournalSettings(priority=self.journal.priority).level)
        if self.journal.ignore is not None:
            policy = replace(policy, journal_ignore=self.journal.ignore)
        if self.policy.on_regression is not None:
            policy = replace(policy, on_regression=self.policy.on_regression)
        return policy


def presets() -> list[str]:
    return sorted(file.stem for file in _PRESETS.glob("*.toml"))


def load(source: str | None, assignments: Sequence[str] = ()) -> Scenario:
    """Load a scenario from a file or a preset's name, and apply each `KEY=VALUE` assignment on top."""
    tables = {}
    if source is not None:
        tables = _read(_path_of(source))
        # Checked by itself first, so that a fault of the file is not blamed on `--set`.
        _convert(tables, origin=source)
    for assignment in assignments:
        _assign(tables, assignment)
    return _with_signature(_convert(tables, origin="--set"))


def _sorted_overrides(overrides: Sequence[Override]) -> tuple[Override, ...]:
    """Sort the overrides. Raises ValueError if two are for the same node."""
    for node, count in Counter(override.node for override in overrides).items():
        if count > 1:
            raise ValueError(f"{count} targets collide on {node}; keep one")
    return tuple(sorted(overrides, key=lambda override: (override.target_kind, override.node)))


def _signature(overrides: Sequence[Override]) -> str:
    """Return a digest that tells whether two replays had the same overrides, without showing them.

    It keeps no secret: a reader could reverse it by trying the few possible values.
    """
    return hashlib.sha256(to_json(_sorted_overrides(overrides)).encode()).hexdigest()


def _path_of(source: str) -> str:
    # Unlike `Path.exists`, `lexists` does not raise for a name that is too long.
    if source == "-" or os.path.lexists(source):
        return source
    if source not in presets():
        raise _invalid(f"{source} is neither a file nor one of the presets {', '.join(presets())}")
    return str(_PRESETS / f"{source}.toml")


def _read(path: str) -> dict[str, Any]:
    text = read_text(path, limit=MIB, code="scenario_invalid")
    try:
        tables = _parse(text)
    except (ValueError, RecursionError) as error:
        raise _invalid(f"{path} is not valid TOML or JSON: {error}") from None
    _nest_dotted_keys(tables, path)
    return tables


def _parse(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):  # No TOML file starts so.
        return dict(json.loads(text))
    return tomllib.loads(text)


def _nest_dotted_keys(tables: dict[str, Any], path: str) -> None:
    # JSON has no dotted keys of its own, and `gap.threshold` is how the docs and the manifest spell one.
    dotted_keys = [key for key in tables if "." in key]
    for key in dotted_keys:
        table_name, _, name = key.partition(".")
        table = tables.setdefault(table_name, {})
        if not isinstance(table, dict) or name in table:
            raise _invalid(f"{path}: {key} collides with what is given under {table_name}; keep one")
        table[name] = tables.pop(key)


def _assign(tables: dict[str, Any], assignment: str) -> None:
    key, equals, text = assignment.partition("=")
    key = key.strip()
    if not equals or key not in SETTABLE_KEYS:
        raise _invalid(f"--set {assignment}: give KEY=VALUE, with one of the keys {', '.join(SETTABLE_KEYS)}")
    table_name, name = key.split(".")
    tables.setdefault(table_name, {})[name] = _toml_value(text.strip())


def _toml_value(text: str) -> object:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text  # A bare word needs no quotes.


def _convert(tables: dict[str, Any], origin: str) -> Scenario:
    try:
        return msgspec.convert(tables, Scenario)
    except UnicodeEncodeError as error:
        raise _invalid(f"{origin}: {error.object!r} is not UTF-8") from None
    except msgspec.ValidationError as error:
        problem = describe_error(str(error))
        bad_value = _BAD_ENUM_VALUE.match(problem)
        if bad_value and bad_value["key"] in _ENUM_VALUES:
            problem += f"; give one of {', '.join(_ENUM_VALUES[bad_value['key']])}"
        raise _invalid(f"{origin}: {problem}") from None


def _with_signature(scenario: Scenario) -> Scenario:
    """Sort and sign the scenario's intervention, or remove it if it has no targets."""
    intervention = scenario.intervention
    if intervention is None or not intervention.targets:
        return replace(scenario, intervention=None)
    targets = _sorted_overrides(intervention.targets)
    return replace(
        scenario, intervention=replace(intervention, targets=targets, signature=_signature(targets))
    )


def _invalid(message: str) -> HarnessError:
    return HarnessError("scenario_invalid", message)
