"""`harness.toml`: where it is found, and what it may say."""

from harness.config.loading import Location, file_of, in_toml_words, load, salvage
from harness.config.settings import DEFAULT_TARGET, Config, JournalSettings, RunSettings, Settings

__all__ = [
    "DEFAULT_TARGET",
    "Config",
    "JournalSettings",
    "Location",
    "RunSettings",
    "Settings",
    "file_of",
    "in_toml_words",
    "load",
    "salvage",
]
