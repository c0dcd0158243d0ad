"""A scenario: what a replay is to change. That is settings of the policy, and perhaps an intervention."""

from typing import Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from harness.config import JournalSettings
from harness.config.types import Count
from harness.core.policy import Policy
from harness.tuning.replay.clamps import Clamp, ClampedValues, signature_of

Order = Literal["rule-first", "journal-first"]
OnRegression = Literal["revert", "warn"]
InterventionMode = Literal["observational", "hard_interventional"]


class _ScenarioTable(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A key that is left out keeps the value that each attempt was recorded with."""


class _GapTable(_ScenarioTable, frozen=True):
    threshold: Count | None = None


class _ArchitectTable(_ScenarioTable, frozen=True):
    every: Count | None = None


class _JournalTable(_ScenarioTable, frozen=True):
    priority: str | int | None = None
    ignore: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        # For its checks alone: a scenario takes just the values that a config does.
        msgspec.convert(msgspec.to_builtins(self), JournalSettings)


class _PolicyTable(_ScenarioTable, frozen=True):
    order: Order | None = None
    on_regression: OnRegression | None = None


class InterventionTable(_ScenarioTable, frozen=True):
    """`[intervention]`"""

    mode: InterventionMode = "observational"
    targets: tuple[Clamp, ...] = ()
    signature: str | None = None
    """The effective config that `--out` writes has one, and can be given as a scenario again."""

    def __post_init__(self) -> None:
        intervenes = self.mode == "hard_interventional"
        if intervenes != bool(self.targets):
            raise ValueError('`targets` and `mode = "hard_interventional"` need each other')
        signature = signature_of(self.targets)  # Given one or not, since this refuses targets that collide.
        if self.signature is not None and self.signature != signature:
            raise ValueError("`signature` is not that of these targets; remove it")


class Scenario(_ScenarioTable, frozen=True):
    """The fields are the tables of a scenario's file."""

    gap: _GapTable = field(default_factory=_GapTable)
    architect: _ArchitectTable = field(default_factory=_ArchitectTable)
    journal: _JournalTable = field(default_factory=_JournalTable)
    policy: _PolicyTable = field(default_factory=_PolicyTable)
    intervention: InterventionTable | None = None
    """None in an observational replay."""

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
    def clamped(self) -> ClampedValues:
        if self.intervention is None:
            return ClampedValues()
        return ClampedValues.of(self.intervention.targets)

    def applied_to(self, policy: Policy) -> Policy:
        """An attempt's own policy, with the scenario's changes."""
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
