"""The SCAP content that a lab is scanned with, and the packages that its fixes install."""

import re
from pathlib import Path

from msgspec import Struct

from harness import shell
from harness.core.fix import Action
from harness.core.text import join_items, pluralize
from harness.errors import HarnessError
from harness.scap.outline import Outline, read_outline
from harness.scap.slicing import DataStream, for_any_platform

STAND_IN = Path("/usr/share/xml/scap/ssg/content/ssg-ubuntu2204-ds.xml")
"""Debian 12 and 13 package no content for themselves, so this is the nearest that one command installs."""
DEFAULT_PROFILE = "cis_level1_server"

_STAND_IN_PACKAGE = "ssg-debderived"
_PACKAGE_NAME = re.compile(r"[a-z0-9][a-z0-9.+-]+")


class LabContent(Struct, frozen=True):
    xml: bytes
    packages: tuple[str, ...]
    """The packages that the fixes of any of its profiles install."""


def read(file: Path | None, profile: str) -> LabContent:
    """Read a data stream. Without one, use `STAND_IN` with its platform test removed."""
    if file is None:
        if not STAND_IN.exists():
            message = f"the lab needs content: give --content, or apt-get install {_STAND_IN_PACKAGE}"
            raise HarnessError("lab_unavailable", message)
        xml = for_any_platform(STAND_IN)
    else:
        xml = DataStream(file).whole.content
    outline = read_outline(xml)
    matching = outline.profiles_named(profile)
    if len(matching) != 1:
        raise HarnessError(
            "profile_unknown",
            f"{profile} names {pluralize(len(matching), 'profile')} of {file or STAND_IN}; "
            "give --profile with "
            f"one of: {join_items(outline.profile_names, most=30) or 'none'}",
        )
    return LabContent(xml, _packages_installed_by_fixes(outline))


def _packages_installed_by_fixes(outline: Outline) -> tuple[str, ...]:
    rules: set[str] = set()
    for profile in outline.profiles:
        rules.update(rule.id for rule in outline.selected_by(profile))
    packages = set()
    for rule in rules:
        script = outline.content.fix_script(rule, {}) or ""
        if not re.search(r"\binstall\s", script):  # Reading every script would take several seconds.
            continue
        for change in shell.changes_of(script):
            is_install = change.action is Action.PACKAGE and change.value == "install"
            if is_install and change.subject and _PACKAGE_NAME.fullmatch(change.subject):
                packages.add(change.subject)
    return tuple(sorted(packages))
