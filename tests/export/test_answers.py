"""A checklist that a person has filled in, given as --stig; CIS numbers; and whose checklist it is."""

import json
from pathlib import Path

import pytest
from lxml import etree

from tests.export.checklists import STIG, column, items
from tests.reports.nights import usual_night
from tests.samples import results
from tests.scans.scanning import Site
from tests.site_file import attestation, decide, waiver

PASSING, FAILING, MANUAL = "V-900001", "V-900002", "V-900003"


def export(cli, stig=STIG, scan="plain", **options):
    return cli("export", "checklist", results=results(scan), stig=stig, **options)


def filled_in(ran, number, note="", **fields):
    """Save a checklist in which a person has set fields of one entry, and added a note to its details."""
    root = etree.fromstring(ran.out.encode())
    (vuln,) = root.xpath("//VULN[STIG_DATA/ATTRIBUTE_DATA=$number]", number=number)
    for tag, text in fields.items():
        vuln.find(tag).text = text
    vuln.find("FINDING_DETAILS").text += note
    Path("filled.ckl").write_bytes(etree.tostring(root))
    return "filled.ckl"


@pytest.mark.parametrize("form", ["ckl", "cklb"])
def test_answers_are_kept_through_any_number_of_exports(cli, form):
    fields = {
        "STATUS": "NotAFinding",
        "COMMENTS": "Seen by Zoë.\n\n  <Twice> & more",
        "SEVERITY_OVERRIDE": "low",
        "SEVERITY_JUSTIFICATION": "A guard is there.",
    }
    first = export(cli, filled_in(export(cli), MANUAL, "\r\nThe door\r\nis locked.", **fields))
    item = items(first)[MANUAL]
    assert fields.items() <= item.items() and item["FINDING_DETAILS"].endswith("\n\nThe door\nis locked.")
    export(cli, "filled.ckl", out=f"second.{form}")
    assert export(cli, f"second.{form}").out == first.out
    assert "answers_" not in first.err


def test_a_checklist_of_another_tool_is_read(cli):
    rules = [
        {"group_id": number, "rule_id": f"S{number}r1", "status": status, "finding_details": "looked"}
        for number, status in ((PASSING, "open"), (FAILING, "not_a_finding"), (MANUAL, "not_applicable"))
    ]
    document = {"stigs": [{"stig_id": "Demo", "rules": rules}], "target_data": {"host_name": "db01"}}
    Path("other.cklb").write_text(json.dumps(document))
    ran = export(cli, "other.cklb")
    assert column(ran, "STATUS") == {PASSING: "NotAFinding", FAILING: "Open", MANUAL: "Not_Applicable"}
    assert all(details.endswith("looked") for details in column(ran, "FINDING_DETAILS").values())
    assert "overrules 2 statuses" in ran.err and "given for db01" in ran.err


def test_a_person_may_overrule_a_pass_and_never_a_failure(cli):
    assert items(export(cli, filled_in(export(cli), PASSING, STATUS="Open")))[PASSING]["STATUS"] == "Open"
    ran = export(cli, filled_in(export(cli), FAILING, STATUS="Not_Applicable", COMMENTS="no ssh"))
    assert (items(ran)[FAILING]["STATUS"], items(ran)[FAILING]["COMMENTS"]) == ("Open", "no ssh")
    assert f"{FAILING} (Not_Applicable, now Open)" in ran.err


def test_what_an_attestation_or_a_waiver_said_ends_with_it(cli):
    decide(attestation(MANUAL), waiver("ssh_password_tries"))
    earlier = filled_in(export(cli), MANUAL, "a note")
    decide()
    ran = export(cli, earlier)
    assert items(ran)[MANUAL]["STATUS"] == "Not_Reviewed"
    assert "a note" in ran.out and "site.toml" not in ran.out


def test_an_unknown_status_is_refused(cli):
    ran = export(cli, filled_in(export(cli), MANUAL, STATUS="Fine"))
    assert (ran.code, "the status 'Fine'" in ran.err) == (2, True)


@pytest.mark.parametrize(("profile", "shown"), [("server", "DEMO-01-000010"), ("cis_level1", "CIS 5.1.20")])
def test_a_cis_checklist_carries_its_numbers(cli, profile, shown):
    site = Site()
    site.edit_content("_profile_server", f"_profile_{profile}")
    site.profile = profile
    item = items(cli("export", "checklist", results=site.scan(1)))["SV-900001r1_rule"]
    assert item["Rule_Ver"] == shown and "CIS 5.1.20" in item["FINDING_DETAILS"]


def test_a_checklist_with_no_stig_ids_keeps_its_answers_too(cli):
    site = Site()
    site.edit_content("stigs", "other")
    site.edit_content("stig-tools", "other")
    site.edit_content("door_locked", "door_rule")
    scan = site.scan(1)
    blank = cli("export", "checklist", results=scan)
    assert items(blank)["ssh_no_root_login"]["Rule_Ver"] == "CIS 5.1.20"
    cli("export", "checklist", results=scan, stig=filled_in(blank, "door_rule", STATUS="Open"), out="a.cklb")
    ran = cli("export", "checklist", results=scan, stig="a.cklb")
    assert column(ran, "STATUS") == column(blank, "STATUS") | {"door_rule": "Open"}
    assert column(ran, "Rule_ID") == column(blank, "Rule_ID")


def test_results_may_be_of_a_target_that_the_history_lacks(cli):
    usual_night()
    decide(waiver("ssh_password_tries", targets=["image-*"]))
    ran = export(cli, target="image-7")
    assert "<HOST_NAME>image-7<" in ran.out and "Attempt" not in ran.out
    assert "Waived" in items(ran)[FAILING]["COMMENTS"]
