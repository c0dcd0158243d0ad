"""CKLB, the checklist of STIG Viewer 3, which is JSON."""

import uuid

import msgspec
from msgspec import Struct

from harness.core.masking import masked
from harness.core.text import escape_controls, to_json
from harness.scap.checklist import (
    DEFAULT_WEIGHT,
    RULE_ID,
    Answer,
    Checklist,
    ChecklistEntry,
    ChecklistStatus,
    Stig,
    StigRelease,
    StigRequirement,
    status_named,
)

_STATUSES = {
    ChecklistStatus.OPEN: "open",
    ChecklistStatus.NOT_REVIEWED: "not_reviewed",
    ChecklistStatus.NOT_A_FINDING: "not_a_finding",
    ChecklistStatus.NOT_APPLICABLE: "not_applicable",
}
_FILL_IN_MODE = 2  # STIG Viewer opens a checklist of mode 1 for picking its STIGs.


class _CklbSeverity(Struct):
    severity: str | None = None
    reason: str | None = None


class _CklbOverrides(Struct):
    severity: _CklbSeverity | None = None


class _CklbRule(Struct):
    """A rule in a CKLB file. Tools differ on whether an empty field is "", null or left out."""

    group_id: str
    rule_id: str
    rule_version: str | None = None
    legacy_ids: tuple[str, ...] | None = None
    rule_title: str | None = None
    severity: str | None = None
    weight: str | float | None = None
    group_title: str | None = None
    discussion: str | None = None
    check_content: str | None = None
    fix_text: str | None = None
    ccis: tuple[str, ...] | None = None
    status: str | None = None
    finding_details: str | None = None
    comments: str | None = None
    overrides: _CklbOverrides | None = None


class _CklbStig(Struct):
    stig_id: str
    rules: list[_CklbRule]
    stig_name: str | None = None
    version: str | int | None = None
    release_info: str | None = None


class _CklbTarget(Struct):
    host_name: str | None = None


class _Cklb(Struct):
    stigs: list[_CklbStig]
    target_data: _CklbTarget | None = None


def read_cklb(text: str) -> list[Stig]:
    """Return the STIGs in a checklist, or raise msgspec's DecodeError or a ValueError."""
    checklist = msgspec.json.decode(text, type=_Cklb)
    host = checklist.target_data.host_name if checklist.target_data else None
    return [_read_stig(stig, host or "") for stig in checklist.stigs]


def as_cklb(checklist: Checklist) -> bytes:
    checklist = masked(checklist)
    release = checklist.stig
    # The ids follow from the content, so that one scan always gives the same file.
    checklist_id = uuid.uuid5(uuid.NAMESPACE_OID, to_json(checklist))
    stig_uuid = uuid.uuid5(checklist_id, "stig")
    stig = {
        "stig_name": release.title,
        "display_name": release.title.removesuffix(" Security Technical Implementation Guide"),
        "stig_id": release.benchmark,
        "release_info": release.release,
        "version": release.version,
        "uuid": stig_uuid,
        "reference_identifier": "",
        "size": len(checklist.entries),
        "rules": [_rule(entry, stig_uuid) for entry in checklist.entries],
    }
    document = {
        "title": f"{checklist.host} {release.benchmark}",
        "id": checklist_id,
        "cklb_version": "1.0",
        "active": False,
        "mode": _FILL_IN_MODE,
        "has_path": True,
        "target_data": _target_data(checklist),
        "stigs": [stig],
    }
    return to_json(_escape_controls(document), indent=2).encode() + b"\n"


def _read_stig(stig: _CklbStig, host: str) -> Stig:
    release = StigRelease(
        benchmark=stig.stig_id,
        title=stig.stig_name or "",
        version=str(stig.version or ""),
        release=stig.release_info or "",
    )
    answers = {_read_rule(rule): _read_answer(rule) for rule in stig.rules}
    return Stig(release, list(answers), answers, host)


def _read_rule(rule: _CklbRule) -> StigRequirement:
    rule_id = rule.rule_id
    if RULE_ID.fullmatch(f"{rule_id}_rule"):  # STIG Viewer 3 drops the suffix.
        rule_id += "_rule"
    return StigRequirement(
        number=rule.group_id,
        rule_id=rule_id,
        stig_id=rule.rule_version or "",
        legacy_ids=rule.legacy_ids or (),
        title=rule.rule_title or "",
        severity=rule.severity or "",
        weight=str(rule.weight or ""),
        group_title=rule.group_title or "",
        discussion=rule.discussion or "",
        check_text=rule.check_content or "",
        fix_text=rule.fix_text or "",
        ccis=rule.ccis or (),
    )


def _read_answer(rule: _CklbRule) -> Answer:
    override = (rule.overrides and rule.overrides.severity) or _CklbSeverity()
    return Answer(
        status=status_named(rule.status or ""),
        details=(rule.finding_details or "").strip(),
        comments=(rule.comments or "").strip(),
        severity=override.severity or "",
        severity_reason=override.reason or "",
    )


def _overrides(answer: Answer) -> dict[str, object]:
    if not answer.severity:
        return {}
    return {"severity": {"severity": answer.severity, "reason": answer.severity_reason}}


def _target_data(checklist: Checklist) -> dict[str, object]:
    return {
        "target_type": "Computing",
        "host_name": checklist.host,
        "ip_address": "",
        "mac_address": "",
        "fqdn": "",
        "comments": checklist.comment,
        "role": "None",
        "is_web_database": False,
        "technology_area": "",
        "web_db_site": "",
        "web_db_instance": "",
    }


def _rule(entry: ChecklistEntry, stig_uuid: uuid.UUID) -> dict[str, object]:
    requirement = entry.requirement
    short_id = requirement.rule_id
    if RULE_ID.fullmatch(short_id):  # Other content has rules whose own names end so.
        short_id = short_id.removesuffix("_rule")
    return {
        "uuid": uuid.uuid5(stig_uuid, to_json(requirement.ids)),
        "stig_uuid": stig_uuid,
        "group_id": requirement.number,
        "group_id_src": requirement.number,
        "rule_id": short_id,
        "rule_id_src": requirement.rule_id,
        "rule_version": requirement.stig_id,
        "legacy_ids": list(requirement.legacy_ids),
        "rule_title": requirement.title,
        "severity": requirement.severity,
        "weight": requirement.weight or DEFAULT_WEIGHT,
        "classification": "Unclassified",
        "group_title": requirement.group_title,
        "group_tree": [{"id": requirement.number, "title": requirement.group_title, "description": ""}],
        "discussion": requirement.discussion,
        "check_content": requirement.check_text,
        "check_content_ref": {"href": "", "name": ""},
        "fix_text": requirement.fix_text,
        "ccis": list(requirement.ccis),
        "false_positives": "",
        "false_negatives": "",
        "documentable": "false",
        "mitigations": "",
        "potential_impacts": "",
        "third_party_tools": "",
        "mitigation_control": "",
        "responsibility": "",
        "security_override_guidance": "",
        "ia_controls": "",
        "status": _STATUSES[entry.answer.status],
        "finding_details": entry.answer.details,
        "comments": entry.answer.comments,
        "overrides": _overrides(entry.answer),
    }


def _escape_controls(value: object) -> object:
    """Escape control characters in every string, or a viewer would obey a mark that reorders a line."""
    match value:
        case str():
            return escape_controls(value)
        case list():
            return [_escape_controls(item) for item in value]
        case dict():
            return {key: _escape_controls(item) for key, item in value.items()}
    return value
