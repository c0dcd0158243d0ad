"""Find `harness.toml`, and read it into a Config."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import asdict, replace

from harness import process
from harness.config import toml
from harness.config.inventory import with_inventory
from harness.config.settings import Config, HistorySettings, Settings
from harness.config.target import TargetSettings
from harness.config.toml import Table
from harness.errors import HarnessError
from harness.readers.source import expand_user

logger = logging.getLogger(__name__)

Location = str | os.PathLike[str]

_DEFAULT_FILE = "harness.toml"
_DEFAULT_HISTORY = ".harness/history.db"


def load(
    path: Location | None = None, db: Location | None = None, sudo_password: str | None = None
) -> Config:
    """Read `path`, else `$HARNESS_CONFIG`, else `./harness.toml`, else take the defaults.

    `sudo_password` is for every target, in place of its `sudo_password_env`.
    """
    file = find_file(path)
    logger.info("config: %s", file or "no file, so the defaults")
    settings = Settings()
    if file:
        tables = toml.read(file)
        _withhold_passwords(tables)
        # Validate the shared tables first, so that an error in one is not reported as a target's.
        toml.convert({**tables, "target": {}}, Settings, file)
        settings = toml.convert(_merge_shared_tables(tables), Settings, file)
    targets = tuple(target.with_sudo_password(sudo_password) for target in settings.targets)
    settings = replace(settings, target=targets if isinstance(settings.target, tuple) else targets[0])
    return Config(**asdict(settings), db=_history_location(db, settings.history, file), file=file)


def choose_targets(
    config: Config,
    names: Sequence[str],
    inventories: Sequence[str] = (),
    sudo_password: str | None = None,
) -> tuple[Config, Sequence[TargetSettings]]:
    """Return the config, and the targets that `--target` and `-i` choose: with no `names`, all of them.

    An inventory's hosts take the place of the config's own targets.
    """
    if inventories:
        config = with_inventory(config, inventories, names, sudo_password)
        return config, config.targets
    return config, [config.configured_target(name) for name in dict.fromkeys(names)] or config.targets


def load_fallback(path: Location | None, db: Location | None) -> Config:
    """Return the defaults, with the history and the target's name from an invalid config if it has them."""
    file = find_file(path)
    tables: Table = {}
    try:
        if file:
            tables = toml.read(file)
    except HarnessError:
        logger.info("config: nothing can be salvaged from %s", file)

    settings = Settings()
    match tables.get("history"):
        case {"db": str(location)}:
            settings = replace(settings, history=HistorySettings(db=location))
    match tables.get("target"):
        case {"name": str(name)}:
            settings = replace(settings, target=TargetSettings(name=name))
    return Config(**asdict(settings), db=_history_location(db, settings.history, file))


def find_file(path: Location | None) -> Path | None:
    """Return the file that `load` reads, if any."""
    named = path or os.environ.get("HARNESS_CONFIG")
    if named:
        return expand_user(named)
    # A dangling link counts, so that it is an error and not a quiet return to the defaults.
    if os.path.lexists(_DEFAULT_FILE):
        return Path(_DEFAULT_FILE)
    return None


def _withhold_passwords(tables: Table) -> None:
    """Keep the passwords from every child process. `evaluate` starts some even if the config is invalid."""
    targets = tables.get("target")
    for target in targets if isinstance(targets, list) else [targets]:
        match target:
            case {"sudo_password_env": str(variable)}:
                process.withhold(variable)


def _merge_shared_tables(tables: Table) -> Table:
    """Return the tables with `[health]` and `[scan]` merged into each target that has its own."""

    def merged(target: object) -> object:
        if not isinstance(target, dict):
            return target
        own = dict(target)
        for key, merge in (("health", _merge_health), ("scan", _merge_scan)):
            if isinstance(own.get(key), dict):
                own[key] = merge(tables.get(key, {}), own[key])
        return own

    targets = tables.get("target", {})
    if isinstance(targets, list):
        return {**tables, "target": [merged(target) for target in targets]}
    return {**tables, "target": merged(targets)}


def _merge_health(shared: Table, own: Table) -> Table:
    """Add a target's checks to the shared ones. A target cannot turn `required` off."""
    health = shared | own
    if own.get("required") is False:
        health["required"] = shared.get("required", False)
    if isinstance(checks := own.get("check"), list):
        # Its own come first, so that an error gives their index in its own list.
        health["check"] = checks + [check for check in shared.get("check", []) if check not in checks]
    return health


def _merge_scan(shared: Table, own: Table) -> Table:
    """Override the shared keys. TOML has no null, so `""` drops the shared profile or tailoring."""
    dropped = [key for key in ("profile", "tailoring") if own.get(key) == ""]
    return {key: value for key, value in (shared | own).items() if key not in dropped}


def _history_location(db: Location | None, history: HistorySettings, file: Path | None) -> str:
    """Return `--db`, else `$HARNESS_DB`, else the config's `history.db`, else the default."""
    given = db or os.environ.get("HARNESS_DB")
    if given:
        return os.fspath(given)
    if not (file and history.db):
        return _DEFAULT_HISTORY
    if "://" in history.db:
        return history.db
    return str(toml.resolve(history.db, file))
