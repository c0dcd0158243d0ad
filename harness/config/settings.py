"""The top level of `harness.toml`, and the tables that are not about a target or a worker."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from harness.config.site import Site, load_site
from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.config.types import Count, Seconds, Section, parse_age
from harness.config.workers import DEFAULT_LADDER, ArchitectSettings, WorkerSettings
from harness.core.evidence import PRIORITIES
from harness.core.policy import Policy, Thresholds
from harness.errors import HarnessError

DEFAULT_TARGET = "default"
"""What a target with no `name` is called."""


class HistorySettings(Section, frozen=True):
    """`[history]`"""

    db: str | None = None
    timeout: Seconds = 15.0


class GapSettings(Section, frozen=True):
    """`[gap]`"""

    threshold: Count = 3


class JournalSettings(Section, frozen=True):
    """`[journal]`"""

    priority: str | Annotated[int, Meta(ge=0, le=7)] = "warning"
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.priority, str) and self.priority not in PRIORITIES:
            raise ValueError(f"`priority` is {self.priority!r}, not 0 to 7 or one of {', '.join(PRIORITIES)}")
        for pattern in self.ignore:
            try:
                re.compile(pattern)
            except (re.error, OverflowError, RecursionError) as error:
                raise ValueError(f"`ignore` has the bad pattern {pattern!r} ({error})") from None

    @property
    def level(self) -> int:
        """The priority as syslog's number, where lower is worse."""
        if isinstance(self.priority, str):
            return PRIORITIES.index(self.priority)
        return self.priority


class PolicySettings(Section, frozen=True):
    """`[policy]`"""

    on_regression: Literal["revert", "warn"] = "revert"
    on_ineffective: Literal["revert", "warn"] = "revert"


class GateSettings(Section, frozen=True):
    """`[gate]`"""

    max_age: str = "30d"

    def __post_init__(self) -> None:
        parse_age(self.max_age)


class RunSettings(Section, frozen=True):
    """`[run]`"""

    rule_attempts: Count = 10
    rule_seconds: Seconds = 1800.0
    attempts: Count | None = None
    seconds: Seconds | None = None
    fix_timeout: Seconds = 300.0
    retry_timeout: Seconds = 90.0
    outage_timeout: Seconds = 300.0
    group: Count = 12
    reboot: bool = True
    rescan_sweeps: bool = False
    hold: tuple[str, ...] = ()
    # Once the audit rules are immutable, no later fix can load one of its own until a reboot.
    last: tuple[str, ...] = ("audit_rules_immutable",)


class ApplySettings(Section, frozen=True):
    """`[apply]`"""

    confirm_timeout: Annotated[int, Meta(ge=10, le=3600)] = 120


class Settings(Section, frozen=True):
    """The tables of the file."""

    history: HistorySettings = field(default_factory=HistorySettings)
    target: TargetSettings | tuple[TargetSettings, ...] = field(default_factory=TargetSettings)
    scan: ScanSettings = field(default_factory=ScanSettings)
    health: HealthSettings = field(default_factory=HealthSettings)
    journal: JournalSettings = field(default_factory=JournalSettings)
    gap: GapSettings = field(default_factory=GapSettings)
    policy: PolicySettings = field(default_factory=PolicySettings)
    gate: GateSettings = field(default_factory=GateSettings)
    architect: ArchitectSettings = field(default_factory=ArchitectSettings)
    advise: Thresholds = field(default_factory=Thresholds)
    run: RunSettings = field(default_factory=RunSettings)
    apply: ApplySettings = field(default_factory=ApplySettings)
    worker: tuple[WorkerSettings, ...] = DEFAULT_LADDER

    def __post_init__(self) -> None:
        if not _have_distinct_names(self.targets):
            raise ValueError("each [[target]] needs a different `name`")
        labels = {worker.label for worker in self.worker}
        if len(labels) < len(self.worker):
            raise ValueError("each [[worker]] of the same kind needs a different `name`")

    @property
    def targets(self) -> tuple[TargetSettings, ...]:
        """All targets, whether the file has one `[target]` or several `[[target]]`."""
        if isinstance(self.target, tuple):
            return self.target
        return (self.target,)


def _have_distinct_names(targets: tuple[TargetSettings, ...]) -> bool:
    if len(targets) == 1:
        return True
    names = {target.name for target in targets}
    return bool(names) and None not in names and len(names) == len(targets)


class Config(Settings, frozen=True, kw_only=True):
    """The settings in force. Paths in them are absolute."""

    db: str
    """The history to use: a path or a URL."""
    file: Path | None = None
    """The file that they were read from."""

    def site_of(self, target: TargetSettings) -> Site:
        """Read the site's decisions that hold for a target."""
        return load_site((target.scan or self.scan).site, self.file)

    def settings_for(self, name: str) -> TargetSettings:
        """Return the settings for a target of the history. One that the config lacks has the shared ones."""
        return next((target for target in self.targets if target.name in (None, name)), TargetSettings())

    def target_named(self, name: str | None) -> TargetSettings:
        """Return the target that `--target` selects. A lone target takes whatever name is given."""
        if len(self.targets) == 1:
            return replace(self.targets[0], name=name or self.targets[0].name)
        return self.configured_target(name)

    def configured_target(self, name: str | None) -> TargetSettings:
        """Return the target with exactly this name. A command that changes a host must use this."""
        names = [target.name or DEFAULT_TARGET for target in self.targets]
        if name in names:
            return self.targets[names.index(name)]
        known = ", ".join(names)
        problem = f"has no target {name}" if name else "has several targets"
        raise HarnessError("target_unknown", f"the config {problem}; pick one with --target: {known}")

    def is_container(self, name: str) -> bool:
        """Return whether the target is meant to have no kernel. An unnamed target matches any name."""
        return any(target.container and target.name in (None, name) for target in self.targets)

    def policy_for(self, target: TargetSettings) -> Policy:
        # Either table can require health evidence, and neither can overrule the other.
        if target.health and target.health.required:
            return replace(self.decision_policy, health_required=True)
        return self.decision_policy

    @property
    def decision_policy(self) -> Policy:
        """The settings that the core decides by, which are stored with each attempt."""
        return Policy(
            gap_threshold=self.gap.threshold,
            architect_every=self.architect.every,
            max_pivots=self.architect.max_pivots,
            journal_priority=self.journal.level,
            journal_ignore=self.journal.ignore,
            on_regression=self.policy.on_regression,
            on_ineffective=self.policy.on_ineffective,
            health_required=self.health.required,
            advise=self.advise,
        )
