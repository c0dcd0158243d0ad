"""CKL, the checklist of STIG Viewer 2, which is XML."""

from collections import defaultdict

from lxml import etree

from harness.core.masking import masked
from harness.scap.checklist import (
    DEFAULT_WEIGHT,
    Answer,
    Checklist,
    ChecklistEntry,
    Stig,
    StigRelease,
    StigRequirement,
    status_named,
)
from harness.scap.xml import Element, block_text_of, text_of, xml_safe


def read_ckl(root: Element) -> list[Stig]:
    """Return the STIGs in a checklist, or raise ValueError."""
    host = text_of(root.find("ASSET/HOST_NAME"))
    return [_read_stig(stig, host) for stig in root.iterfind("STIGS/iSTIG")]


def as_ckl(checklist: Checklist) -> bytes:
    """Return the checklist as CKL, in the order that version 2.5 of DISA's schema requires."""
    checklist = masked(checklist)
    root = etree.Element("CHECKLIST")
    _add_asset(root, checklist)
    stigs = _add(root, "STIGS")
    stig = _add(stigs, "iSTIG")
    release = checklist.stig
    _add_stig_info(stig, release)
    stig_reference = f"{release.title} :: Version {release.version}, {release.release}".rstrip(", ")
    for entry in checklist.entries:
        _add_vuln(stig, entry, stig_reference)
    etree.indent(root, "\t")
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True) + b"\n"


def _read_stig(stig: Element, host: str) -> Stig:
    info: defaultdict[str, str] = defaultdict(str)
    for datum in stig.iterfind("STIG_INFO/SI_DATA"):
        info[text_of(datum.find("SID_NAME"))] = text_of(datum.find("SID_DATA"))
    release = StigRelease(
        benchmark=info["stigid"], title=info["title"], version=info["version"], release=info["releaseinfo"]
    )
    answers = {_read_vuln(vuln): _read_answer(vuln) for vuln in stig.iterfind("VULN")}
    return Stig(release, list(answers), answers, host)


def _read_answer(vuln: Element) -> Answer:
    return Answer(
        status=status_named(text_of(vuln.find("STATUS"))),
        details=block_text_of(vuln.find("FINDING_DETAILS")),
        comments=block_text_of(vuln.find("COMMENTS")),
        severity=text_of(vuln.find("SEVERITY_OVERRIDE")),
        severity_reason=block_text_of(vuln.find("SEVERITY_JUSTIFICATION")),
    )


def _read_vuln(vuln: Element) -> StigRequirement:
    values: defaultdict[str, list[str]] = defaultdict(list)
    for datum in vuln.iterfind("STIG_DATA"):
        if value := block_text_of(datum.find("ATTRIBUTE_DATA")):
            values[text_of(datum.find("VULN_ATTRIBUTE"))].append(value)

    def text(attribute: str) -> str:
        return "\n".join(values[attribute])

    return StigRequirement(
        number=text("Vuln_Num"),
        rule_id=text("Rule_ID"),
        stig_id=text("Rule_Ver"),
        legacy_ids=tuple(values["LEGACY_ID"]),
        title=text("Rule_Title"),
        severity=text("Severity"),
        weight=text("Weight"),
        group_title=text("Group_Title"),
        discussion=text("Vuln_Discuss"),
        check_text=text("Check_Content"),
        fix_text=text("Fix_Text"),
        ccis=tuple(values["CCI_REF"]),
    )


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


def _add_stig_info(stig: Element, release: StigRelease) -> None:
    info = _add(stig, "STIG_INFO")
    _add(info, "SI_DATA", SID_NAME="version", SID_DATA=release.version)
    _add(info, "SI_DATA", SID_NAME="stigid", SID_DATA=release.benchmark)
    _add(info, "SI_DATA", SID_NAME="releaseinfo", SID_DATA=release.release)
    _add(info, "SI_DATA", SID_NAME="title", SID_DATA=release.title)


def _add_vuln(stig: Element, entry: ChecklistEntry, stig_reference: str) -> None:
    vuln = _add(stig, "VULN")
    for name, value in _attributes(entry.requirement, stig_reference).items():
        _add(vuln, "STIG_DATA", VULN_ATTRIBUTE=name, ATTRIBUTE_DATA=value)
    for legacy_id in entry.requirement.legacy_ids:
        _add(vuln, "STIG_DATA", VULN_ATTRIBUTE="LEGACY_ID", ATTRIBUTE_DATA=legacy_id)
    for cci in entry.requirement.ccis:
        _add(vuln, "STIG_DATA", VULN_ATTRIBUTE="CCI_REF", ATTRIBUTE_DATA=cci)
    _add_children(
        vuln,
        STATUS=entry.answer.status,
        FINDING_DETAILS=entry.answer.details,
        COMMENTS=entry.answer.comments,
        SEVERITY_OVERRIDE=entry.answer.severity,
        SEVERITY_JUSTIFICATION=entry.answer.severity_reason,
    )


def _attributes(requirement: StigRequirement, stig_reference: str) -> dict[str, str]:
    # STIG Viewer writes all of these, in this order, and some readers go by position.
    return {
        "Vuln_Num": requirement.number,
        "Severity": requirement.severity,
        "Group_Title": requirement.group_title,
        "Rule_ID": requirement.rule_id,
        "Rule_Ver": requirement.stig_id,
        "Rule_Title": requirement.title,
        "Vuln_Discuss": requirement.discussion,
        "IA_Controls": "",
        "Check_Content": requirement.check_text,
        "Fix_Text": requirement.fix_text,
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
        "Weight": requirement.weight or DEFAULT_WEIGHT,
        "Class": "",
        "STIGRef": stig_reference,
        "TargetKey": "",
        "STIG_UUID": "",
    }


def _add(parent: Element, tag: str, **children: str) -> Element:
    element = etree.SubElement(parent, tag)
    _add_children(element, **children)
    return element


def _add_children(element: Element, **children: str) -> None:
    for tag, text in children.items():
        child = etree.SubElement(element, tag)
        child.text = xml_safe(text)
