"""Write STIG Viewer's checklist (CKL)."""

import re
from collections.abc import Sequence
from enum import StrEnum

from lxml import etree
from msgspec import Struct

from harness.core.text import inert
from harness.scap.catalogue import RuleDetails
from harness.scap.xml import Element

_DEFAULT_WEIGHT = "10.0"  # What DISA gives every rule.
# Beyond the control characters, XML has no way to hold these two.
_NOT_IN_XML = re.compile("[\ufffe\uffff]")


class ChecklistStatus(StrEnum):
    """From the worst to the best."""

    OPEN = "Open"
    NOT_REVIEWED = "Not_Reviewed"
    NOT_A_FINDING = "NotAFinding"
    NOT_APPLICABLE = "Not_Applicable"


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


def as_ckl(checklist: Checklist) -> bytes:
    """In the order that version 2.5 of DISA's checklist schema asks for."""
    root = etree.Element("CHECKLIST")
    _add_asset(root, checklist)
    stigs = _add(root, "STIGS")
    stig = _add(stigs, "iSTIG")
    _add_stig_info(stig, checklist)
    stig_reference = f"{checklist.title} :: Version {checklist.version}, {checklist.release}".rstrip(", ")
    for entry in checklist.items:
        _add_vuln(stig, entry, stig_reference)
    etree.indent(root, "\t")
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True) + b"\n"


def _add_asset(root: Element, checklist: Checklist) -> None:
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


def _add_stig_info(stig: Element, checklist: Checklist) -> None:
    info = _add(stig, "STIG_INFO")
    _add(info, "SI_DATA", SID_NAME="version", SID_DATA=checklist.version)
    _add(info, "SI_DATA", SID_NAME="stigid", SID_DATA=checklist.benchmark)
    _add(info, "SI_DATA", SID_NAME="releaseinfo", SID_DATA=checklist.release)
    _add(info, "SI_DATA", SID_NAME="title", SID_DATA=checklist.title)


def _add_vuln(stig: Element, entry: ChecklistEntry, stig_reference: str) -> None:
    vuln = _add(stig, "VULN")
    for name, value in _attributes(entry, stig_reference).items():
        _add(vuln, "STIG_DATA", VULN_ATTRIBUTE=name, ATTRIBUTE_DATA=value)
    for legacy_id in entry.legacy_ids:
        _add(vuln, "STIG_DATA", VULN_ATTRIBUTE="LEGACY_ID", ATTRIBUTE_DATA=legacy_id)
    for cci in entry.rule.ccis:
        _add(vuln, "STIG_DATA", VULN_ATTRIBUTE="CCI_REF", ATTRIBUTE_DATA=cci)
    _fill(
        vuln,
        STATUS=entry.status,
        FINDING_DETAILS=entry.details,
        COMMENTS=entry.comments,
        SEVERITY_OVERRIDE="",
        SEVERITY_JUSTIFICATION="",
    )


def _attributes(entry: ChecklistEntry, stig_reference: str) -> dict[str, str]:
    rule = entry.rule
    # STIG Viewer writes all of these, in this order, and some readers go by position.
    return {
        "Vuln_Num": entry.number,
        "Severity": rule.severity,
        "Group_Title": rule.group_title,
        "Rule_ID": entry.rule_id,
        "Rule_Ver": entry.stig_id,
        "Rule_Title": entry.title,
        "Vuln_Discuss": rule.discussion,
        "IA_Controls": "",
        "Check_Content": "",
        "Fix_Text": rule.fix_text,
        "False_Positives": "",
        "False_Negatives": "",
        "Documentable": "false",
        "Mitigations": "",
        "Potential_Impact": "",
        "Third_Party_Tools": "",
        "Mitigation_Control": "",
        "Responsibility": "",
        "Security_Override_Guidance": "",
        "Check_Content_Ref": "",
        "Weight": rule.weight or _DEFAULT_WEIGHT,
        "Class": "",
        "STIGRef": stig_reference,
        "TargetKey": "",
        "STIG_UUID": "",
    }


def _add(parent: Element, tag: str, **children: str) -> Element:
    element = etree.SubElement(parent, tag)
    _fill(element, **children)
    return element


def _fill(element: Element, **children: str) -> None:
    for tag, text in children.items():
        child = etree.SubElement(element, tag)
        child.text = _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", inert(text))
