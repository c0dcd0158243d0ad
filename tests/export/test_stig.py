"""One entry for each of DISA's requirements, in DISA's words, and in either format."""

import json
import re
from pathlib import Path

import pytest

from harness.scap.results import read_results
from tests.command import spawn
from tests.corpus import CORPUS, needs_corpus
from tests.export.checklists import STIG, column, items
from tests.reports.nights import hostile_night
from tests.samples import OPENSCAP, RULE, results
from tests.scans.scanning import Site, deselect


def citing(root_login, tries):
    """A scan in which the first rule passes and the second fails, each citing other ids."""
    scan = re.sub(r"<reference href=[^>]*stig[^>]*>[^<]*</reference>", "", results("plain").read_text())
    for title, ids in (("Disable SSH root login", root_login), ("Limit SSH authentication tries", tries)):
        references = "".join(f'<reference href="https://example.org/stigs">{id_}</reference>' for id_ in ids)
        scan = scan.replace(f">{title}</title>", f">{title}</title>{references}", 1)
    Path("scan.xml").write_text(scan)
    return "scan.xml"


def changed_stig(old, new):
    assert old in STIG.read_text()
    Path("stig.xml").write_text(STIG.read_text().replace(old, new))
    return "stig.xml"


def cited(ran):
    """The ids and status of each entry that is one of DISA's."""
    fields = ("Vuln_Num", "Rule_ID", "Rule_Ver", "STATUS")
    found = [item for item in items(ran).values() if item["Rule_Ver"].startswith("DEMO")]
    return [tuple(item[field] for field in fields) for item in found]


def test_a_rule_that_cites_two_requirements_answers_both(cli):
    both = ["DEMO-01-000010", "DEMO-01-000020", "SV-1r1_rule", "SV-2r1_rule", "V-1", "V-2"]
    assert cited(cli("export", "checklist", results=citing(both, []))) == [
        ("V-1", "SV-1r1_rule", "DEMO-01-000010", "NotAFinding"),
        ("V-2", "SV-2r1_rule", "DEMO-01-000020", "NotAFinding"),
    ]


def test_a_rule_that_cites_one_shows_which_ids_belong_together(cli):
    both = ["DEMO-01-000010", "DEMO-01-000020", "SV-1r1_rule", "SV-2r1_rule"]
    assert cited(cli("export", "checklist", results=citing(both, ["SV-2r1_rule", "DEMO-01-000010"]))) == [
        ("SV-1r1_rule", "SV-1r1_rule", "DEMO-01-000020", "NotAFinding"),
        ("SV-2r1_rule", "SV-2r1_rule", "DEMO-01-000010", "Open"),
    ]


def test_rules_that_cite_only_stig_ids_share_an_entry_too(cli):
    scan = citing(["DEMO-01-000010", "DEMO-01-000020"], ["DEMO-01-000020"])
    assert cited(cli("export", "checklist", results=scan)) == [
        ("DEMO-01-000010", "DEMO-01-000010", "DEMO-01-000010", "NotAFinding"),
        ("DEMO-01-000020", "DEMO-01-000020", "DEMO-01-000020", "Open"),
    ]


def test_a_stig_id_that_came_with_no_sv_id_is_a_legacy_id(cli):
    scan = citing(["DEMO-01-000010", "DEMO-01-000020", "SV-1r1_rule"], [])
    assert items(cli("export", "checklist", results=scan))["SV-1r1_rule"]["LEGACY_ID"] == "DEMO-01-000020"


def test_a_waiver_of_one_rule_among_several_names_it(cli):
    cli("waive", rule="ssh_password_tries", reason="keys only")
    comments = column(cli("export", "checklist", results=results("plain")), "COMMENTS")
    assert comments["SV-900002r1_rule"].startswith("ssh_password_tries: Waived")


def test_a_requirement_is_not_met_if_a_tailoring_left_out_a_part(cli):
    site = Site()
    assert (
        column(cli("export", "checklist", results=site.scan(1)), "STATUS")["SV-900002r1_rule"]
        == "NotAFinding"
    )
    item = items(cli("export", "checklist", results=site.scan(2, tailoring=deselect(RULE))))[
        "SV-900002r1_rule"
    ]
    assert item["STATUS"] == "Not_Reviewed" and f"{RULE}: notselected" in item["FINDING_DETAILS"]


def test_missing_texts_are_warned_of(cli):
    ran = cli("export", "checklist", results=results("plain"))
    assert "(texts_missing): of 10 entries, a CCI is missing in 10 and a fix text in 10" in ran.err


def test_the_stig_gives_the_requirements_and_their_texts(cli):
    ran = cli("export", "checklist", results=results("plain"), stig=STIG)
    assert column(ran, "STATUS") == {
        "V-900001": "NotAFinding",
        "V-900002": "Open",
        "V-900003": "Not_Reviewed",
    }
    item = items(ran)["V-900001"]
    assert (item["Severity"], item["CCI_REF"], item["LEGACY_ID"]) == (
        "medium",
        "CCI-000770 CCI-000366",
        "V-70001",
    )
    assert item["Fix_Text"].endswith(":\n\nPermitRootLogin no")
    assert item["Check_Content"].startswith('Run "sshd -T"')
    assert item["Vuln_Discuss"] == "A shared account hides who acted."
    assert "<SID_DATA>Demo_Linux_STIG<" in ran.out
    assert re.findall(r"\((\w+)\):", ran.err) == ["not_in_stig"] and "crontab_private (fail)" in ran.err


def test_stig_ids_alone_find_their_requirements(cli):
    ran = cli("export", "checklist", results=citing(["DEMO-01-000300"], ["DEMO-01-000010"]), stig=STIG)
    assert column(ran, "STATUS") == {
        "V-900001": "Open",
        "V-900002": "Not_Reviewed",
        "V-900003": "NotAFinding",
    }


def test_another_revision_is_answered_with_a_warning(cli):
    ran = cli(
        "export", "checklist", results=results("plain"), stig=changed_stig("SV-900002r1", "SV-900002r7")
    )
    assert items(ran)["V-900002"]["Rule_ID"] == "SV-900002r7_rule"
    assert re.search(r"\(stig_revised\).* 1 requirement .*: DEMO-01-000099", ran.err)


@pytest.mark.parametrize("form", ["ckl", "cklb"])
def test_a_checklist_serves_as_the_stig_and_our_old_results_do_not(cli, form):
    cli("export", "checklist", results=results("before"), stig=STIG, out=f"old.{form}")
    ran = cli("export", "checklist", results=results("plain"), stig=f"old.{form}")
    assert ran.out == cli("export", "checklist", results=results("plain"), stig=STIG).out
    assert "answers_" not in ran.err


def test_of_several_stigs_the_one_that_was_scanned_is_used(cli):
    blank = {"group_id": "V-900001", "rule_id": "SV-900001r1", "status": "not_reviewed", "ccis": None}
    other = {"group_id": "V-5", "rule_id": "SV-5r1"}
    stigs = [{"stig_id": "Other", "rules": [other]}, {"stig_id": "Demo", "version": 2, "rules": [blank]}]
    Path("blank.cklb").write_text(json.dumps({"stigs": stigs}), encoding="utf-16")
    ran = cli("export", "checklist", results=results("plain"), stig="blank.cklb")
    assert column(ran, "Rule_ID") == {"V-900001": "SV-900001r1_rule"}
    assert "answers_" not in ran.err


def test_the_stig_may_come_through_a_pipe():
    ran = spawn("export", "checklist", results=results("plain"), stig="-", stdin=STIG.read_bytes())
    assert len(items(ran)) == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "it is empty"),
        (b"PK\x03\x04", "unpack it first"),
        (b'{"stigs": 3}', "not a CKLB checklist"),
        pytest.param(b'{"a":' * 100_000, "not a CKLB checklist", id="deep"),
        pytest.param(STIG.read_bytes()[:900], "truncated", id="cut"),
        pytest.param(
            (OPENSCAP / "content/benchmark.xml").read_bytes(), "no rule with an SV- id", id="content"
        ),
        pytest.param(
            STIG.read_bytes().replace(b"V-9", b"V-8").replace(b"DEMO", b"ELSE"),
            "no scanned rule cites",
            id="other",
        ),
    ],
)
def test_a_file_that_is_not_the_stig_is_refused(cli, text, cause):
    Path("stig").write_bytes(text)
    ran = cli("export", "checklist", results=results("plain"), stig="stig", out="x.ckl")
    assert (ran.code, cause in ran.err, Path("x.ckl").exists()) == (2, True, False)


def test_the_stig_is_never_written_over(cli):
    stig = changed_stig("Demo Linux", "Demo")
    assert "is an input" in cli("export", "checklist", results=results("plain"), stig=stig, out=stig).err


def test_cklb_says_what_ckl_says(cli):
    options = {"results": results("plain"), "stig": STIG}
    ran = cli("export", "checklist", format="cklb", **options)
    (stig,) = ran.json["stigs"]
    assert (ran.json["target_data"]["host_name"], stig["stig_id"], stig["size"]) == (
        "web01",
        "Demo_Linux_STIG",
        3,
    )
    assert [rule["status"] for rule in stig["rules"]] == ["not_a_finding", "open", "not_reviewed"]
    details = {rule["group_id"]: rule["finding_details"] for rule in stig["rules"]}
    assert details == column(cli("export", "checklist", **options), "FINDING_DETAILS")
    assert len({rule["uuid"] for rule in stig["rules"]}) == 3


def test_hostile_text_stays_text_in_cklb(cli):
    hostile_night()
    ran = cli("export", "checklist", format="cklb")
    shown = json.dumps(ran.json, ensure_ascii=False)
    assert "<img src=x" in shown and "\u202e" not in shown and "\\u001b" not in shown
    assert ran.out.isascii()


@needs_corpus
@pytest.mark.parametrize(
    ("name", "form", "field"), [("rhel9", "SV-", "Rule_ID"), ("ubuntu2404", "UBTU-", "Rule_Ver")]
)
def test_current_content_gives_each_requirement_once(cli, name, form, field):
    scan = CORPUS / f"whole/{name}-stig.xml.xz"
    is_open = {}
    for rule in read_results(scan).rules.values():
        for id_ in rule.aliases:
            if id_.startswith(form) and rule.result != "notselected":
                is_open[id_] = is_open.get(id_) or rule.result.failing
    found = [item for item in items(cli("export", "checklist", results=scan)).values() if form in item[field]]
    assert sorted((item[field], item["STATUS"] == "Open") for item in found) == sorted(is_open.items())


@needs_corpus
def test_disas_own_benchmark_serves_as_the_stig(cli):
    scan, stig = CORPUS / "public/openscap-rhel8.xml.xz", CORPUS / "public/scc-rhel8.xml.xz"
    ran = cli("export", "checklist", results=scan, stig=stig)
    assert all(item["CCI_REF"] and item["Fix_Text"] for item in items(ran).values())
    assert list(column(ran, "STATUS").values()).count("Open") == 166 + 21
