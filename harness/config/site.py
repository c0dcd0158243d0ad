"""`site.toml`: what people have decided. It is meant for version control, and holds no secret."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

from harness.config import toml
from harness.config.types import Section, Text

DEFAULT_FILE = "site.toml"


class Allowance(Section, frozen=True):
    """`[[allow]]`: consent to what a rule's fix takes away or loosens."""

    rule: Text
    reason: Text
    targets: tuple[Text, ...] | None = None
    """Names or patterns. Without this key, it holds for every target."""

    def holds_for(self, target: str) -> bool:
        return self.targets is None or any(fnmatchcase(target, pattern) for pattern in self.targets)


class Site(Section, frozen=True):
    allow: tuple[Allowance, ...] = ()

    def allowed_rules(self, target: str) -> list[str]:
        return [each.rule for each in self.allow if each.holds_for(target)]


def load_site(named: Path | None, config_file: Path | None) -> Site:
    """Read the file that the config names, or else the one beside it, if there is one."""
    file = named or (config_file and config_file.absolute().with_name(DEFAULT_FILE))
    if file is None or not (named or os.path.lexists(file)):
        return Site()
    return toml.convert(toml.read(file), Site, file)
