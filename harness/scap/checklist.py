"""STIGs and checklists as values, whatever their file format, and the rule details that they need."""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from harness.core.names import key_of
from harness.readers.source import Source
from harness.scap import xml
from harness.scap.content import aliases_of, read_rule
from harness.scap.xml import Element, ancestor, block_text_of, local_name, text_of, xccdf_tags

DEFAULT_WEIGHT = "10.0"  # What DISA gives every rule.

# DISA gives a requirement three ids, such as SV-230221r743913_rule, V-230221 and RHEL-08-010000.
RULE_ID = re.compile(r"SV-(\d+)(r\d+_rule)?")
VULN_NUMBER = re.compile(r"V-\d+")
STIG_ID = re.compile(r"(?!CCE-)[A-Z][A-Z0-9]+-[A-Z0-9]{2}-\d{6}")

_CCI = re.compile(r"CCI-\d{6}")
# DISA keeps several fields in one description, as escaped markup.
_DISCUSSION = re.compile(r"<VulnDiscussion>(.*?)</VulnDiscussion>", re.DOTALL)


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
    """The name and version of a STIG."""

    benchmark: str
    """A checklist's `stigid`, such as RHEL_9_STIG. STIG Manager files the checklist by it."""
    title: str
    version: str
    release: str


class ChecklistStatus(StrEnum):
    """The status of a requirement, ordered from worst to best."""

    OPEN = "Open"
    NOT_REVIEWED = "Not_Reviewed"
    NOT_A_FINDING = "NotAFinding"
    NOT_APPLICABLE = "Not_Applicable"


class Answer(Struct, frozen=True, kw_only=True):
    """The fields of an entry that are filled in."""

    status: ChecklistStatus = ChecklistStatus.NOT_REVIEWED
    details: str = ""
    comments: str = ""
    severity: str = ""
    """A severity that overrides the requirement's."""
    severity_reason: str = ""


class Stig(Struct, frozen=True):
    release: StigRelease
    requirements: Sequence[StigRequirement]
    answers: Mapping[StigRequirement, Answer] = {}
    host: str = ""
    """The answers and the host of the checklist that it was read from, if it was."""


class ChecklistEntry(Struct, frozen=True, kw_only=True):
    requirement: StigRequirement
    answer: Answer


class Checklist(Struct, frozen=True, kw_only=True):
    host: str
    comment: str
    stig: StigRelease
    entries: Sequence[ChecklistEntry]


class RuleDetails(Struct, frozen=True, kw_only=True):
    """A rule as its benchmark describes it."""

    aliases: tuple[str, ...] = ()
    ccis: tuple[str, ...] = ()
    severity: str = "unknown"
    weight: str = ""
    group: str = ""
    """The id of the group around it, which in DISA's content ends in the V- number."""
    group_title: str = ""
    discussion: str = ""
    fix_text: str = ""


class Catalogue(Struct, frozen=True):
    """What a benchmark says that only a checklist needs: CCIs, weights, discussion and fix text."""

    title: str = ""
    release: str = ""
    rules: Mapping[str, RuleDetails] = {}


def status_named(text: str) -> ChecklistStatus:
    """Return the status that CKL or CKLB spells so, or raise ValueError. An empty one is Not_Reviewed."""
    for status in ChecklistStatus:
        if status.replace("_", "").lower() == text.replace("_", "").lower():
            return status
    if text:
        raise ValueError(f"the status {text!r} is not one of {', '.join(ChecklistStatus)}")
    return ChecklistStatus.NOT_REVIEWED


def is_disa_id(name: str) -> bool:
    """Return whether a name has the form of one of a requirement's three ids, in upper or lower case."""
    return any(form.fullmatch(key_of(name).upper()) for form in (RULE_ID, VULN_NUMBER, STIG_ID))


def benchmark_name(benchmark_id: str) -> str:
    """Return the name in an XCCDF 1.2 id, `xccdf_<namespace>_benchmark_<name>`.

    An older id is just the name.
    """
    _, _, name = benchmark_id.rpartition("_benchmark_")
    return name


def read_catalogue(source: Source) -> Catalogue:
    """Read content, or results. Results without their benchmark still give ids and severities."""
    rules: dict[str, RuleDetails] = {}
    benchmarks: list[Element] = []

    def collect(element: Element) -> None:
        match local_name(element):
            case "Rule":
                rules[element.get("id", "")] = read_rule_details(element)
                element.clear()
            case "rule-result":
                rules.setdefault(element.get("idref", ""), _common_details(element))
            case "Benchmark":
                benchmarks.append(element)

    tags = xccdf_tags("Rule", "rule-result", "Benchmark")
    xml.parse(source, code="content_unreadable", tags=tags, on_end=collect, repair=True)
    if not benchmarks:
        return Catalogue(rules=rules)
    return Catalogue(
        title=text_of(benchmarks[0].find("{*}title")),
        release=text_of(benchmarks[0].find("{*}plain-text[@id='release-info']")),
        rules=rules,
    )


def read_rule_details(element: Element) -> RuleDetails:
    rule = read_rule(element)
    details = replace(
        _common_details(element),
        aliases=rule.aliases,
        discussion=_discussion(rule.description),
        fix_text=block_text_of(element.find("{*}fixtext")),
    )
    group = ancestor(element, "{*}Group")
    if group is None:
        return details
    return replace(details, group=group.get("id", ""), group_title=text_of(group.find("{*}title")))


def _common_details(element: Element) -> RuleDetails:
    """Read the details that a Rule and a rule-result both have."""
    cited = [text_of(child) for child in element.iterchildren("{*}ident", "{*}reference")]
    ccis = [name for name in cited if _CCI.fullmatch(name)]
    return RuleDetails(
        aliases=tuple(aliases_of(element)),
        ccis=tuple(dict.fromkeys(ccis)),
        severity=element.get("severity", "unknown"),
        weight=element.get("weight", ""),
    )


def _discussion(description: str) -> str:
    if discussion := _DISCUSSION.search(description):
        return discussion[1]
    return description
