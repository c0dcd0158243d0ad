"""Find `harness.toml` and read it."""

import logging
import os
import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from harness.config.settings import Config, HistorySettings, Settings
from harness.config.target import TargetSettings
from harness.errors import HarnessError
from harness.readers.source import MIB, expand, read_text

logger = logging.getLogger(__name__)

Location = str | os.PathLike[str]
Table = dict[str, Any]

_DEFAULT_FILE = "harness.toml"
_DEFAULT_HISTORY = ".harness/history.db"
_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)


def load(path: Location | None = None, db: Location | None = None) -> Config:
    """Read `path`, else `$HARNESS_CONFIG`, else `./harness.toml`, else take the defaults."""
    file = file_of(path)
    logger.info("config: %s", file or "no file, so the defaults")
    folder = _folder_of(file)

    def as_path(kind: type, value: object) -> Path:
        if kind is not Path or not isinstance(value, str):
            raise TypeError("Expected a path")
        return folder / expand(value)

    tables = _read_tables(file)
    try:
        # The shared tables go first, so that a fault in one is not reported as a target's.
        msgspec.convert({**tables, "target": {}}, Settings, dec_hook=as_path)
        settings = msgspec.convert(_with_shared_settings(tables), Settings, dec_hook=as_path)
    except msgspec.ValidationError as error:
        raise HarnessError("config_invalid", f"{file}: {in_toml_words(str(error))}") from None
    return Config(**asdict(settings), db=_history_location(db, settings.history, folder))


def salvage(path: Location | None, db: Location | None) -> Config:
    """The defaults, with the history and the target's name from a bad config where it still gives them."""
    file = file_of(path)
    try:
        tables = _read_tables(file)
    except HarnessError:
        logger.info("config: nothing can be salvaged from %s", file)
        tables = {}

    settings = Settings()
    match tables.get("history"):
        case {"db": str(location)}:
            settings = replace(settings, history=HistorySettings(db=location))
    match tables.get("target"):
        case {"name": str(name)}:
            settings = replace(settings, target=TargetSettings(name=name))
    return Config(**asdict(settings), db=_history_location(db, settings.history, _folder_of(file)))


def file_of(path: Location | None) -> Path | None:
    """The file that `load` reads, if any."""
    named = path or os.environ.get("HARNESS_CONFIG")
    if named:
        return expand(named)
    # A dangling link counts, so that it is an error and not a quiet return to the defaults.
    if os.path.lexists(_DEFAULT_FILE):
        return Path(_DEFAULT_FILE)
    return None


def in_toml_words(message: str) -> str:
    """Turn msgspec's "Object contains unknown field `b` - at `$.a`" into "unknown key a.b"."""
    problem, _, place = message.partition(" - at `$.")
    place = place.rstrip("`")
    unknown = _UNKNOWN_FIELD.fullmatch(problem)
    if unknown:
        key = ".".join(part for part in (place, unknown[1]) if part)
        return f"unknown key {key}"
    if place:
        return f"{place}: {problem}"
    return problem


def _read_tables(file: Path | None) -> Table:
    if file is None:
        return {}
    try:
        return tomllib.loads(read_text(file, limit=MIB, code="config_invalid"))
    except (ValueError, RecursionError) as error:
        raise HarnessError("config_invalid", f"{file} is not valid TOML: {error}") from None


def _with_shared_settings(tables: Table) -> Table:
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
    """A target adds to the shared checks, and cannot waive the need for evidence."""
    health = shared | own
    if own.get("required") is False:
        health["required"] = shared.get("required", False)
    if isinstance(checks := own.get("check"), list):
        # Its own come first, so that an error gives their places in its own list.
        health["check"] = checks + [check for check in shared.get("check", []) if check not in checks]
    return health


def _merge_scan(shared: Table, own: Table) -> Table:
    """TOML has no null, so an empty text is how a target does without the shared profile or tailoring."""
    dropped = [key for key in ("profile", "tailoring") if own.get(key) == ""]
    return {key: value for key, value in (shared | own).items() if key not in dropped}


def _folder_of(file: Path | None) -> Path:
    """What the paths in the config are relative to, so that they mean the same from any folder."""
    if file is None:
        return Path.cwd()
    return file.absolute().parent


def _history_location(db: Location | None, history: HistorySettings, folder: Path) -> str:
    """`--db`, else `$HARNESS_DB`, else the config's, else the default."""
    given = db or os.environ.get("HARNESS_DB")
    if given:
        return os.fspath(given)
    if not history.db:
        return _DEFAULT_HISTORY
    if "://" in history.db:
        return history.db
    return str(folder / expand(history.db))
