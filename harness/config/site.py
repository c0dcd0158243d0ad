"""`site.toml`: what people have decided. It is meant for version control, and holds no secret."""

import hashlib
import json
import os
import re
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import field

from harness.config import toml
from harness.config.answers import KEYS, Answers
from harness.config.types import Section, Text
from harness.core.annotations import AttestedStatus
from harness.core.names import is_pattern
from harness.errors import HarnessError

DEFAULT_FILE = "site.toml"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


class Entry(Section, frozen=True, kw_only=True):
    """One `[[...]]` table."""

    targets: tuple[Text, ...] | None = None
    """Names or patterns. Without this key, it holds for every target."""

    def holds_for(self, target: str) -> bool:
        return self.targets is None or any(fnmatchcase(target, pattern) for pattern in self.targets)


class Allowance(Entry, frozen=True, kw_only=True):
    """`[[allow]]`: consent to what a rule's fix takes away or loosens."""

    rule: Text
    reason: Text


class SiteWaiver(Entry, frozen=True, kw_only=True):
    """`[[waiver]]`: a rule that may fail."""

    rule: Text
    reason: Text
    until: date | None = None
    approved_by: Text | None = None

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("a waiver needs a `reason` that an assessor can read")


class Attestation(Entry, frozen=True, kw_only=True):
    """`[[attestation]]`: the result of a check that a person made."""

    requirement: Text
    status: Text
    evidence: Text
    by: Text
    until: date | None = None

    def __post_init__(self) -> None:
        if self.status not in list(AttestedStatus):
            raise ValueError(f"`status` is {self.status!r}, not one of {', '.join(AttestedStatus)}")
        if is_pattern(self.requirement):
            raise ValueError(f"`requirement` is the pattern {self.requirement!r}; attest each by its own id")
        if not (self.evidence.strip() and self.by.strip()):
            raise ValueError("an attestation needs `evidence` and `by` that an assessor can read")


class Site(Section, frozen=True):
    values: dict[str, Any] = {}  # noqa: RUF012
    answers: Answers = field(default_factory=Answers)
    allow: tuple[Allowance, ...] = ()
    waiver: tuple[SiteWaiver, ...] = ()
    attestation: tuple[Attestation, ...] = ()

    def __post_init__(self) -> None:
        for name, value in self.values.items():
            if not isinstance(value, str | int | float):
                raise ValueError(f"values.{name} must be text, a number, true or false")
            if _NOT_IN_XML.search(str(value)):
                raise ValueError(f"values.{name} has a control character")

    @property
    def values_as_text(self) -> dict[str, str]:
        return {
            name: str(each).lower() if isinstance(each, bool) else str(each)
            for name, each in self.values.items()
        }

    @property
    def digest(self) -> str:
        """Stands for the values and answers, which decide what a scan looks for."""
        answers = {key: getattr(self.answers, key) for key in self.answers.given}
        return hashlib.sha256(
            json.dumps([self.values_as_text, answers], sort_keys=True).encode()
        ).hexdigest()[:16]

    def allowed_rules(self, target: str) -> list[str]:
        return [each.rule for each in self.allow if each.holds_for(target)]


NO_DECISIONS = Site()


def load_site(named: Path | None, config_file: Path | None) -> Site:
    """Read the file that the config names, or else any beside it. With no config, that is `./site.toml`."""
    file = named or (config_file or Path(DEFAULT_FILE)).absolute().with_name(DEFAULT_FILE)
    if not (named or os.path.lexists(file)):
        return NO_DECISIONS
    tables = toml.read(file)
    _require_answers_in_their_table(tables, file)
    return toml.convert(tables, Site, file)


def _require_answers_in_their_table(tables: toml.Table, file: Path) -> None:
    """Name the cause if an answer was filled in and its heading was left as a comment."""
    others = [each for name, each in tables.items() if name != "answers"]
    entries = [entry for each in others if isinstance(each, list) for entry in each]
    for table in (tables, *others, *entries):
        for key in table.keys() & KEYS.keys() if isinstance(table, dict) else ():
            raise HarnessError("config_invalid", f"{file}: {key} must stand under the heading [answers]")
