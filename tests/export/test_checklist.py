from collections import Counter
from pathlib import Path

import pytest
from lxml import etree

from harness.core.evidence import Notice
from tests.command import configure, spawn
from tests.corpus import CORPUS, needs_corpus
from tests.export.checklists import items
from tests.reports.nights import CRONTAB, Night, hostile_night, usual_night
from tests.samples import OPENSCAP, RULE, results, tried, with_result

ROOT_LOGIN = "SV-900001r1_rule"


@pytest.fixture
def content():
    configure(f"[scan]\ncontent = '{OPENSCAP / 'content/benchmark.xml'}'")


def test_each_result_has_its_status(cli):
    found = items(cli("export", "checklist", results=results("plain")))
    assert {number: item["STATUS"] for number, item in found.items()} == {
        ROOT_LOGIN: "NotAFinding",
        "SV-900002r1_rule": "Open",
        "ssh_password_tries_log_failures": "NotAFinding",
        "crontab_private": "Open",
        "shell_timeout": "Open",
        "firmware_current": "Open",
        "mail_relay": "Not_Applicable",
        "door_locked": "Not_Reviewed",
        "crontab_note": "Not_Reviewed",
        "required_files": "Open",
    }
    assert "MaxAuthTries" in found["SV-900002r1_rule"]["FINDING_DETAILS"]
    assert "No severity is known" in found["door_locked"]["COMMENTS"]


def test_elements_stand_in_the_order_of_disas_schema(cli):
    root = etree.fromstring(cli("export", "checklist", results=results("plain")).out.encode())
    assert " ".join(child.tag for child in root.find("ASSET")) == (
        "ROLE ASSET_TYPE HOST_NAME HOST_IP HOST_MAC HOST_FQDN TARGET_COMMENT TECH_AREA TARGET_KEY "
        "WEB_OR_DATABASE WEB_DB_SITE WEB_DB_INSTANCE"
    )
    assert " ".join(dict.fromkeys(child.tag for child in root.find("STIGS/iSTIG/VULN"))) == (
        "STIG_DATA STATUS FINDING_DETAILS COMMENTS SEVERITY_OVERRIDE SEVERITY_JUSTIFICATION"
    )
    assert root.findtext("ASSET/HOST_NAME") == "web01"


def test_a_run_gives_the_grounds_and_the_content_gives_the_ids(cli, content):
    usual_night()
    ran = cli("export", "checklist")
    item = items(ran)[ROOT_LOGIN]
    assert (item["STATUS"], item["Severity"], item["Rule_Ver"]) == ("Open", "high", "DEMO-01-000010")
    assert "content_missing" not in ran.err
    for ground in ("Scanner gap", "Outcome: escalated", "a line like `PermitRootLogin no`", "Attempt 3"):
        assert ground in item["FINDING_DETAILS"]


def test_without_content_the_ids_that_the_history_learnt_are_used(cli):
    usual_night()
    ran = cli("export", "checklist")
    assert items(ran)["SV-900001"]["Rule_Ver"] == "DEMO-01-000010"
    assert "content_missing" in ran.err


def test_results_decide_and_the_history_adds_attempts(cli):
    usual_night()
    item = items(cli("export", "checklist", results=results("plain")))[ROOT_LOGIN]
    assert item["STATUS"] == "NotAFinding"
    assert "Attempt 3" in item["FINDING_DETAILS"] and "escalated" not in item["FINDING_DETAILS"]


def test_a_waived_rule_stays_open(cli):
    cli("waive", rule="CCE-90001-1", reason="the bastion needs it", by="ops")
    item = items(cli("export", "checklist", results=results("before")))[ROOT_LOGIN]
    assert item["STATUS"] == "Open"
    assert item["COMMENTS"] == "Waived with no end date: the bastion needs it (by ops)"


@pytest.mark.parametrize("value", ["pass", "notapplicable"])
def test_an_override_is_left_for_review(cli, value):
    override = (
        f'<override time="2030-01-01T00:00:00" authority="the owner"><old-result>fail</old-result>'
        f"<new-result>{value}</new-result><remark>accepted risk</remark></override>"
    )
    Path("scan.xml").write_bytes(with_result(value, override))
    item = items(cli("export", "checklist", results="scan.xml"))[ROOT_LOGIN]
    assert item["STATUS"] == "Not_Reviewed" and "accepted risk" in item["FINDING_DETAILS"]


@pytest.mark.parametrize("options", [{}, {"results": results("plain")}])
def test_a_hollow_fix_is_left_for_review(cli, content, options):
    Night().attempt("plain", warnings=[Notice("hollow_pass", "sshd is gone")]).finish("plain")
    item = items(cli("export", "checklist", **options))[ROOT_LOGIN]
    assert item["STATUS"] == "Not_Reviewed" and "sshd is gone" in item["FINDING_DETAILS"]


def test_a_pass_that_was_reverted_is_no_pass(cli):
    cli("evaluate", **tried("crontab", rule=CRONTAB, health="failed"))
    assert items(cli("export", "checklist"))["crontab_private"]["STATUS"] == "Not_Reviewed"


def test_a_pass_that_a_later_attempt_contradicts_is_open(cli, content):
    Night().attempt("plain").finish("plain")
    cli("evaluate", **tried("quoted", target="web"))
    assert items(cli("export", "checklist"))[ROOT_LOGIN]["STATUS"] == "Open"
    assert items(cli("export", "checklist", run="last"))[ROOT_LOGIN]["STATUS"] == "Not_Reviewed"


def test_rules_that_share_a_requirement_share_the_worst_status(cli):
    Path("scan.xml").write_bytes(results("plain").read_bytes().replace(b"SV-900002", b"SV-900001"))
    item = items(cli("export", "checklist", results="scan.xml"))[ROOT_LOGIN]
    assert (item["STATUS"], item["Severity"]) == ("Open", "high")
    assert (
        f"{RULE}: pass" in item["FINDING_DETAILS"] and "ssh_password_tries: fail" in item["FINDING_DETAILS"]
    )


def test_results_may_come_through_a_pipe(cli):
    piped = spawn("export", "checklist", results="-", stdin=results("plain").read_bytes())
    assert items(piped) == items(cli("export", "checklist", results=results("plain")))


def test_one_target_must_be_picked(cli):
    usual_night("one")
    Night("two")
    assert "--target: one, two" in cli("export", "checklist", out="x.ckl").err
    assert not Path("x.ckl").exists()
    assert "<HOST_NAME>two<" in cli("export", "checklist", target="two").out


def test_a_target_with_no_name_is_called_as_the_scanner_called_it(cli):
    cli("evaluate", **tried("plain"))
    assert "<HOST_NAME>web01<" in cli("export", "checklist").out


def test_host_is_not_taken_for_a_target(cli):
    usual_night()
    ran = cli("export", "checklist", host="db01")
    assert (ran.code, "--target" in ran.err) == (2, True)


def test_hostile_text_stays_text(cli):
    hostile_night()
    ran = cli("export", "checklist")
    assert any("<img src=x" in item["FINDING_DETAILS"] for item in items(ran).values())
    assert "<img" not in ran.out


@needs_corpus
def test_disa_content_keeps_its_own_ids(cli):
    found = items(cli("export", "checklist", results=CORPUS / "public/scc-rhel8.xml.xz"))
    assert Counter(item["STATUS"] for item in found.values()) == {"NotAFinding": 73, "Open": 175}
    item = found["V-230221"]
    ids = [item[name] for name in ("Rule_ID", "Rule_Ver", "CCI_REF", "Severity")]
    assert ids == ["SV-230221r743913_rule", "RHEL-08-010000", "CCI-000366", "high"]
    assert item["Fix_Text"] and "VulnDiscussion" not in item["Vuln_Discuss"]


@needs_corpus
def test_a_pass_by_removal_is_left_for_review_with_no_history(cli):
    (item,) = items(cli("export", "checklist", results=CORPUS / "odd/pass-by-removing-sshd.xml.xz")).values()
    assert item["STATUS"] == "Not_Reviewed"
