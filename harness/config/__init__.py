"""`harness.toml`: its tables as Structs, and how it is found and read. The file itself explains each key."""

from harness.config.loading import Location, choose_targets, find_file, load, load_fallback
from harness.config.settings import DEFAULT_TARGET, Config, JournalSettings, RunSettings, Settings
from harness.config.toml import describe_error

__all__ = [
    "DEFAULT_TARGET",
    "Config",
    "JournalSettings",
    "Location",
    "RunSettings",
    "Settings",
    "choose_targets",
    "describe_error",
    "find_file",
    "load",
    "load_fallback",
]
