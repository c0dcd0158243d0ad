"""`harness.toml`: where it is found, and what it may say."""

import contextlib
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field
from msgspec.structs import replace

from harness.config.target import HealthSettings, ScanSettings, Seconds, Section, TargetSettings
from harness.config.workers import DEFAULT_LADDER, ArchitectSettings, Count, WorkerSettings
from harness.core.intervention import Thresholds
from harness.core.noise import PRIORITIES
from harness.core.policy import Policy
from harness.errors import HarnessError
from harness.readers.source import MIB, expand, read_text

DEFAULT_TARGET = "default"
Location = str | os.PathLike[str]


class HistorySettings(Section, frozen=True):
    db: str | None = None
    timeout: Seconds = 15.0


class GapSettings(Section, frozen=True):
    threshold: Count = 3


class JournalSettings(Section, frozen=True):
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
        return PRIORITIES.index(self.priority) if isinstance(self.priority, str) else self.priority


class PolicySettings(Section, frozen=True):
    on_regression: Literal["revert", "warn"] = "revert"


class RunSettings(Section, frozen=True):
    rule_attempts: Count = 10
    rule_seconds: Seconds = 1800.0
    attempts: Count | None = None
    seconds: Seconds | None = None
    fix_timeout: Seconds = 300.0
    reboot: bool = True
    rescan_sweeps: bool = False
    hold: tuple[str, ...] = ()
    last: tuple[str, ...] = ("audit_rules_immutable",)


class Settings(Section, frozen=True):
    """The tables of the file."""

    history: HistorySettings = field(default_factory=HistorySettings)
    target: TargetSettings | tuple[TargetSettings, ...] = field(default_factory=TargetSettings)
    scan: ScanSettings = field(default_factory=ScanSettings)
    health: HealthSettings = field(default_factory=HealthSettings)
    journal: JournalSettings = field(default_factory=JournalSettings)
    gap: GapSettings = field(default_factory=GapSettings)
    policy: PolicySettings = field(default_factory=PolicySettings)
    architect: ArchitectSettings = field(default_factory=ArchitectSettings)
    advise: Thresholds = field(default_factory=Thresholds)
    run: RunSettings = field(default_factory=RunSettings)
    worker: tuple[WorkerSettings, ...] = DEFAULT_LADDER

    def __post_init__(self) -> None:
        names = [target.name for target in self.targets]
        if not names or (len(names) > 1 and (None in names or len(set(names)) < len(names))):
            raise ValueError("each [[target]] needs a `name` of its own")
        if len({worker.label for worker in self.worker}) < len(self.worker):
            raise ValueError("each [[worker]] of one kind needs a `name` of its own")

    @property
    def targets(self) -> tuple[TargetSettings, ...]:
        return self.target if isinstance(self.target, tuple) else (self.target,)


class Config(Settings, frozen=True, kw_only=True):
    """The settings in force. Paths in them are absolute."""

    db: str
    """The history to use: a path or a URL."""

    def target_named(self, name: str | None) -> TargetSettings:
        """The target that `--target` picks. A lone one answers to any name, and takes it."""
        if len(self.targets) == 1:
            return replace(self.targets[0], name=name or self.targets[0].name)
        return self.configured_target(name)

    def configured_target(self, name: str | None) -> TargetSettings:
        """The target of just this name. A command that changes a host must not take another for it."""
        for target in self.targets:
            if (target.name or DEFAULT_TARGET) == name:
                return target
        known = ", ".join(target.name or DEFAULT_TARGET for target in self.targets)
        problem = f"has no target {name}" if name else "has several targets"
        raise HarnessError("target_unknown", f"the config {problem}; pick one with --target: {known}")

    @property
    def decision_policy(self) -> Policy:
        return Policy(
            gap_threshold=self.gap.threshold,
            architect_every=self.architect.every,
            max_pivots=self.architect.max_pivots,
            journal_priority=self.journal.level,
            journal_ignore=self.journal.ignore,
            on_regression=self.policy.on_regression,
            health_required=self.health.required,
            advise=self.advise,
        )


def load(path: Location | None = None, db: Location | None = None) -> Config:
    """Read `path`, else `$HARNESS_CONFIG`, else `./harness.toml`, else take the defaults."""
    file = file_of(path)
    folder = file.absolute().parent if file else Path.cwd()

    def as_path(kind: type, value: object) -> Path:
        if kind is not Path or not isinstance(value, str):
            raise TypeError("Expected a path")
        return folder / expand(value)

    try:
        settings = msgspec.convert(_tables(file), Settings, dec_hook=as_path)
    except msgspec.ValidationError as error:
        raise HarnessError("config_invalid", f"{file}: {in_toml_words(str(error))}") from None
    return _located(settings, folder, db)


def salvage(path: Location | None, db: Location | None) -> Config:
    """The defaults, with the history and the target's name from a bad config where it still gives them."""
    settings, file = Settings(), file_of(path)
    with contextlib.suppress(HarnessError):
        tables = _tables(file)
        match tables.get("history"):
            case {"db": str(location)}:
                settings = replace(settings, history=HistorySettings(db=location))
        match tables.get("target"):
            case {"name": str(name)}:
                settings = replace(settings, target=TargetSettings(name=name))
    return _located(settings, file.absolute().parent if file else Path.cwd(), db)


def file_of(path: Location | None) -> Path | None:
    """The file that `load` reads, if any."""
    if named := path or os.environ.get("HARNESS_CONFIG"):
        return expand(named)
    return Path("harness.toml") if os.path.lexists("harness.toml") else None


def _tables(file: Path | None) -> dict[str, Any]:
    if file is None:
        return {}
    try:
        return tomllib.loads(read_text(file, limit=MIB, code="config_invalid"))
    except (ValueError, RecursionError) as error:
        raise HarnessError("config_invalid", f"{file} is not valid TOML: {error}") from None


def _located(settings: Settings, folder: Path, db: Location | None) -> Config:
    location = os.fspath(db) if db else os.environ.get("HARNESS_DB")
    if not location and (named := settings.history.db):
        location = named if "://" in named else str(folder / expand(named))
    return Config(**msgspec.structs.asdict(settings), db=location or ".harness/history.db")


def in_toml_words(message: str) -> str:
    """Turn msgspec's "Object contains unknown field `b` - at `$.a`" into "unknown key a.b"."""
    problem, _, place = message.partition(" - at `$.")
    place = place.rstrip("`")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        return f"unknown key {'.'.join(filter(None, (place, unknown[1])))}"
    return f"{place}: {problem}" if place else problem
