"""A STIG and a checklist of it, whatever the format of their files."""

import re
from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

DEFAULT_WEIGHT = "10.0"  # What DISA gives every rule.

# DISA gives a requirement three ids, such as SV-230221r743913_rule, V-230221 and RHEL-08-010000.
RULE_ID = re.compile(r"SV-(\d+)(r\d+_rule)?")
VULN_NUMBER = re.compile(r"V-\d+")
STIG_ID = re.compile(r"(?!CCE-)[A-Z][A-Z0-9]+-[A-Z0-9]{2}-\d{6}")


class StigRequirement(Struct, frozen=True, kw_only=True):
    """One of DISA's rules. To the content that checks it, it may be several rules or a part of one."""

    number: str
    rule_id: str
    stig_id: str
    legacy_ids: tuple[str, ...] = ()
    title: str = ""
    severity: str = ""
    weight: str = ""
    group_title: str = ""
    discussion: str = ""
    check_text: str = ""
    fix_text: str = ""
    ccis: tuple[str, ...] = ()

    @property
    def ids(self) -> tuple[str, str, str]:
        return self.number, self.rule_id, self.stig_id


class StigRelease(Struct, frozen=True, kw_only=True):
    """Which STIG it is."""

    benchmark: str
    """A checklist's `stigid`, such as RHEL_9_STIG. STIG Manager files the checklist by it."""
    title: str
    version: str
    release: str


class Stig(Struct, frozen=True):
    release: StigRelease
    requirements: Sequence[StigRequirement]
    is_answered: bool = False
    """Whether it was read from a checklist that somebody has begun to fill in."""


class ChecklistStatus(StrEnum):
    """From the worst to the best."""

    OPEN = "Open"
    NOT_REVIEWED = "Not_Reviewed"
    NOT_A_FINDING = "NotAFinding"
    NOT_APPLICABLE = "Not_Applicable"


class ChecklistEntry(Struct, frozen=True, kw_only=True):
    requirement: StigRequirement
    status: ChecklistStatus
    details: str
    comments: str = ""


class Checklist(Struct, frozen=True, kw_only=True):
    host: str
    comment: str
    stig: StigRelease
    entries: Sequence[ChecklistEntry]


def benchmark_name(benchmark_id: str) -> str:
    """An XCCDF 1.2 id is `xccdf_<namespace>_benchmark_<name>`. An older one is the bare name."""
    _, _, name = benchmark_id.rpartition("_benchmark_")
    return name
