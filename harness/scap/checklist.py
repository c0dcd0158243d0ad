"""STIG Viewer's checklist (CKL), and what a benchmark says of its rules that only a checklist needs."""

import re
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum

from lxml import etree
from msgspec import Struct
from msgspec.structs import replace

from harness.core.text import inert
from harness.readers.source import Source
from harness.scap import xml
from harness.scap.content import Content, aliases_of, xccdf_tags
from harness.scap.xml import Element, local_name, text_of

_CCI = re.compile(r"CCI-\d{6}")
# DISA keeps several fields in one description, as escaped markup.
_DISCUSSION = re.compile(r"<VulnDiscussion>(.*?)</VulnDiscussion>", re.DOTALL)
# STIG Viewer writes all of these, in this order, and some readers go by position.
_ATTRIBUTES = (
    *("Vuln_Num", "Severity", "Group_Title", "Rule_ID", "Rule_Ver", "Rule_Title", "Vuln_Discuss"),
    *("IA_Controls", "Check_Content", "Fix_Text", "False_Positives", "False_Negatives", "Documentable"),
    *("Mitigations", "Potential_Impact", "Third_Party_Tools", "Mitigation_Control", "Responsibility"),
    *("Security_Override_Guidance", "Check_Content_Ref", "Weight", "Class", "STIGRef", "TargetKey"),
    "STIG_UUID",
)


class ChecklistStatus(StrEnum):
    """From the worst to the best."""

    OPEN = "Open"
    NOT_REVIEWED = "Not_Reviewed"
    NOT_A_FINDING = "NotAFinding"
    NOT_APPLICABLE = "Not_Applicable"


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
    title: str = ""
    release: str = ""
    rules: Mapping[str, RuleDetails] = {}


class ChecklistEntry(Struct, frozen=True, kw_only=True):
    """One line of the checklist, which CKL calls a VULN."""

    number: str
    rule_id: str
    stig_id: str
    legacy_ids: tuple[str, ...]
    title: str
    rule: RuleDetails
    status: ChecklistStatus
    details: str
    comments: str


class Checklist(Struct, frozen=True, kw_only=True):
    host: str
    comment: str
    benchmark: str
    version: str
    title: str
    release: str
    items: Sequence[ChecklistEntry]


def read_catalogue(source: Source) -> Catalogue:
    """Read content, or results. Results without their benchmark still give ids and severities."""
    rules: dict[str, RuleDetails] = {}
    content, titles = Content(), []

    def take(element: Element) -> None:
        match local_name(element):
            case "Rule":
                requirement, id_ = _requirement(element), element.get("id", "")
                content.take(element)
                rule = content.rules[id_]
                discussion = _DISCUSSION.search(rule.description)
                rules[id_] = replace(
                    requirement,
                    aliases=rule.aliases,
                    group=rule.groups[0] if rule.groups else "",
                    discussion=discussion[1] if discussion else rule.description,
                )
            case "rule-result":
                rules.setdefault(element.get("idref", ""), _requirement(element))
            case _:
                release = element.find("{*}plain-text[@id='release-info']")
                titles.append((text_of(element.find("{*}title")), text_of(release)))

    xml.parse(
        source, code="content_unreadable", tags=xccdf_tags("Rule", "rule-result", "Benchmark"), on_end=take
    )
    title, release = titles[0] if titles else ("", "")
    return Catalogue(title, release, rules)


def _requirement(element: Element) -> RuleDetails:
    cited = map(text_of, element.iterchildren("{*}ident", "{*}reference"))
    group, fix_text = next(element.iterancestors("{*}Group"), None), element.find("{*}fixtext")
    return RuleDetails(
        aliases=tuple(aliases_of(element)),
        ccis=tuple(dict.fromkeys(filter(_CCI.fullmatch, cited))),
        severity=element.get("severity", "unknown"),
        weight=element.get("weight", ""),
        group_title="" if group is None else text_of(group.find("{*}title")),
        fix_text="" if fix_text is None else "".join(fix_text.itertext()).strip(),
    )


def as_ckl(checklist: Checklist) -> bytes:
    """In the order that version 2.5 of DISA's checklist schema asks for."""
    root = etree.Element("CHECKLIST")
    _add(
        root,
        "ASSET",
        ROLE="None",
        ASSET_TYPE="Computing",
        HOST_NAME=checklist.host,
        HOST_IP="",
        HOST_MAC="",
        HOST_FQDN="",
        TARGET_COMMENT=checklist.comment,
        TECH_AREA="",
        TARGET_KEY="",
        WEB_OR_DATABASE="false",
        WEB_DB_SITE="",
        WEB_DB_INSTANCE="",
    )
    stig = _add(_add(root, "STIGS"), "iSTIG")
    info = _add(stig, "STIG_INFO")
    about = {
        "version": checklist.version,
        "stigid": checklist.benchmark,
        "releaseinfo": checklist.release,
        "title": checklist.title,
    }
    for name, value in about.items():
        _add(info, "SI_DATA", SID_NAME=name, SID_DATA=value)
    for item in checklist.items:
        vuln = _add(stig, "VULN")
        for name, value in _attributes(item, checklist):
            _add(vuln, "STIG_DATA", VULN_ATTRIBUTE=name, ATTRIBUTE_DATA=value)
        _fill(
            vuln,
            STATUS=item.status,
            FINDING_DETAILS=item.details,
            COMMENTS=item.comments,
            SEVERITY_OVERRIDE="",
            SEVERITY_JUSTIFICATION="",
        )
    etree.indent(root, "\t")
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True) + b"\n"


def _attributes(item: ChecklistEntry, checklist: Checklist) -> Iterable[tuple[str, str]]:
    requirement = item.rule
    known = {
        "Vuln_Num": item.number,
        "Severity": requirement.severity,
        "Group_Title": requirement.group_title,
        "Rule_ID": item.rule_id,
        "Rule_Ver": item.stig_id,
        "Rule_Title": item.title,
        "Vuln_Discuss": requirement.discussion,
        "Fix_Text": requirement.fix_text,
        "Documentable": "false",
        "Weight": requirement.weight or "10.0",
        "STIGRef": f"{checklist.title} :: Version {checklist.version}, {checklist.release}".rstrip(", "),
    }
    yield from ((name, known.get(name, "")) for name in _ATTRIBUTES)
    yield from (("LEGACY_ID", id_) for id_ in item.legacy_ids)
    yield from (("CCI_REF", cci) for cci in requirement.ccis)


def _add(parent: Element, tag: str, **children: str) -> Element:
    element = etree.SubElement(parent, tag)
    _fill(element, **children)
    return element


def _fill(element: Element, **children: str) -> None:
    for tag, text in children.items():
        # Beyond the control characters, XML has no way to hold these two.
        etree.SubElement(element, tag).text = re.sub("[\ufffe\uffff]", "\ufffd", inert(text))
