"""The settings that decisions depend on. Each attempt stores the ones then in force."""

from typing import Literal

from msgspec import Struct, field

from harness.core.intervention import Thresholds


class Policy(Struct, frozen=True):
    gap_threshold: int = 3
    architect_every: int = 3
    max_pivots: int = 2
    journal_priority: int = 4
    journal_ignore: tuple[str, ...] = ()
    on_regression: Literal["revert", "warn"] = "revert"
    on_ineffective: Literal["revert", "warn"] = "warn"
    health_required: bool = False
    advise: Thresholds = field(default_factory=Thresholds)
