"""`report controls`, on real scans of the fixtures' content with references added."""

import csv
from datetime import timedelta
from pathlib import Path

import pytest
from lxml import etree, html

from harness import clock
from harness.core.evidence import Notice, Result
from harness.scans.records import pack, scan_record, store_scan
from harness.scans.retention import plan_pruning, prune_files
from harness.scap.results import read_results
from harness.store.database import Database
from tests.corpus import CORPUS, needs_corpus
from tests.reports.nights import CRONTAB, Night, waive_until_yesterday
from tests.samples import FULL_RULE, RULE, results
from tests.scans.scanning import Site, deselect
from tests.site_file import attestation, decide

CIS = "https://www.cisecurity.org/benchmark/debian_linux/"
CCI_LIST = """<cci_list xmlns="http://iase.disa.mil/cci"><cci_items><cci_item id="CCI-900001"><references>
<reference title="NIST SP 800-53 Revision 5" version="5" index="SC-45 (1) (a)"/>
<reference title="NIST SP 800-53 Revision 4" version="4" index="AU-8 (1) (a)"/>
<reference title="NIST SP 800-53A" version="6" index="AU-9.1 (i)"/>
</references></cci_item></cci_items></cci_list>"""


@pytest.fixture
def site():
    """Two passing rules cite AC-6."""
    site = Site()
    site.cite(RULE, "AC-6(a)")
    site.cite("crontab_private", "AC-6 b")
    return site


def report(cli, framework="nist-800-53", **options):
    (target,) = cli("report", "controls", "--json", framework=framework, **options).json["targets"]
    return target


def statuses(cli, framework="nist-800-53", **options):
    return {each["control"]: each["status"] for each in report(cli, framework, **options)["controls"]}


def without_benchmark(scan):
    """The TestResult alone, as `oscap --stig-viewer` writes it."""
    bare = scan.with_suffix(".bare")
    bare.write_bytes(etree.tostring(etree.parse(scan).find(".//{*}TestResult")))
    return bare


def test_a_control_has_the_worst_status_of_its_rules(cli, site):
    site.cite(RULE, *(f"CM-{number}" for number in range(1, 8)))
    others = (
        "required_files",
        "shell_timeout",
        "firmware_current",
        "door_locked",
        "crontab_note",
        "mail_relay",
    )
    for number, rule in enumerate([*others, "desktop_lock"], start=1):
        site.cite(rule, f"CM-{number}")
    site.cite("mail_relay", "SC-7")
    site.cite("desktop_lock", "AC-11")
    cli("import", site.scan(1))
    assert statuses(cli) == {
        "AC-6": "met",
        **dict.fromkeys(("CM-1", "CM-2", "CM-3"), "not_met"),
        **dict.fromkeys(("CM-4", "CM-5"), "not_checked"),
        **dict.fromkeys(("CM-6", "CM-7"), "met"),
        "SC-7": "not_applicable",
    }
    assert [each["control"] for each in report(cli)["controls"] if each["outside_profile"]] == ["CM-7"]
    lines = cli("report", "controls", framework="nist-800-53").out.splitlines()
    assert lines[0].endswith(": 3 not met, 2 not checked, 3 met, 1 not applicable")
    assert " ".join(lines[4].split()) == "CM-1 not met 1 - - 1 - required_files"


@pytest.mark.parametrize(("mode", "unwaived"), [(0o600, "met"), (0o644, "not_met")])
def test_a_waiver_never_meets_a_control(cli, site, mode, unwaived):
    site.crontab.chmod(mode)
    cli("import", site.scan(1))
    cli("waive", rule="crontab_private", reason="ours")
    assert statuses(cli) == {"AC-6": "waived"}
    waive_until_yesterday("crontab_private", "ours")
    assert statuses(cli) == {"AC-6": unwaived}


@pytest.mark.parametrize(("attested", "status"), [("not_a_finding", "met"), ("open", "not_met")])
def test_an_attestation_settles_only_a_manual_rule(cli, site, attested, status):
    site.cite("door_locked", "PE-3")
    site.cite("shell_timeout", "AC-12")
    cli("import", site.scan(1))
    decide(attestation("door_locked", attested, "Seen <b>locked"), attestation("shell_timeout"))
    assert statuses(cli) == {"AC-6": "met", "AC-12": "not_met", "PE-3": status}
    assert "Seen <b>locked" in html.fromstring(cli("report", "html", out="-").out).text_content()


def test_a_rule_that_a_tailoring_leaves_out_is_not_checked(cli, site):
    cli("import", site.scan(1, tailoring=deselect("crontab_private")))
    (control,) = report(cli)["controls"]
    assert (control["status"], control["rules"]) == (
        "not_checked",
        {"not_checked": [CRONTAB], "met": [FULL_RULE]},
    )


def test_a_scan_of_one_rule_meets_a_control_only_with_a_whole_scan(cli, site):
    cli("import", site.scan(2, "--rule", FULL_RULE))
    assert statuses(cli) == {"AC-6": "not_checked"}
    cli("import", site.scan(1))
    assert statuses(cli) == {"AC-6": "met"}


def test_a_failure_in_results_without_references_still_counts(cli, site):
    whole = site.scan(1)
    site.crontab.chmod(0o644)
    cli("import", without_benchmark(site.scan(2)))
    assert statuses(cli) == {}
    assert "import an ARF" in cli("report", "controls", framework="cis").err
    cli("import", whole)
    assert statuses(cli) == {"AC-6": "not_met"}


def test_a_failure_since_the_scan_counts(cli, site):
    cli("import", site.scan(1))
    site.crontab.chmod(0o644)
    assert cli("evaluate", rule=CRONTAB, results=site.scan(2), target="web01").code == 1
    assert statuses(cli) == {"AC-6": "not_met"}


def test_a_doubted_pass_meets_nothing(cli, site):
    cli("import", site.scan(1))
    Night("web01").attempt("plain", warnings=[Notice("hollow_pass", "sshd is gone")]).finish(
        "plain", changed={CRONTAB: Result.PASS}
    )
    assert report(cli)["controls"][0]["rules"] == {"not_checked": [CRONTAB, FULL_RULE]}


def test_an_old_run_is_told_of_later_failures_and_of_its_pruned_content(cli, site):
    def run_with(scan):
        """A run of one scan, which fixes nothing and does not finish."""
        night = Night("web01", first="crontab")
        file = pack(scan)
        record = scan_record(read_results(scan), "web01", file.digest, time=clock.now(), run=night.id)
        with Database(night.config.db) as database, database.write() as history:
            store_scan(history, record, file)
        return night.id

    run_with(site.scan(1))
    site.edit_content("<version>1.0", "<version>2.0")
    middle = run_with(site.scan(2))
    assert report(cli, run=middle)["controls"][0]["rules"]["met"] == [CRONTAB]
    site.edit_content("<version>2.0", "<version>3.0")
    run_with(site.scan(3))
    Night("web01", first="before")
    with Database(".harness/history.db") as database:
        with database.read() as history:
            plan = plan_pruning(history, clock.now(), timedelta(0))
        prune_files(database, plan.unneeded)
    old = report(cli, run=middle)
    assert [warning["code"] for warning in old["warnings"]] == ["scan_pruned"]
    assert old["controls"][0]["rules"]["not_checked"] == [CRONTAB]
    assert "has not finished" in old["scope"]


def test_the_many_spellings_of_a_control_are_one(cli):
    site = Site()
    site.cite(
        RULE,
        "AC-17 (2)",
        "ac-17(02)(a)",
        "CM6(a)",
        "IA-5(1).1(v)",
        "AU-12.1(iv)AU-3(c)",
        "AC-2, AC-10",
        "NONE",
    )
    site.cite(RULE, "PR.AC-4", href="https://nvlpubs.nist.gov/nistpubs/CSWP/NIST.CSWP.04162018.pdf")
    site.cite(RULE, "1.10", "1.2", "reload_database", "=1+1", "&lt;img src=x&gt;", href=CIS)
    cli("import", site.scan(1))
    assert list(statuses(cli)) == ["AC-2", "AC-10", "AC-17(2)", "AU-3", "AU-12", "CM-6", "IA-5(1)"]
    rows = csv.DictReader(cli("report", "controls", framework="cis", format="csv").out.splitlines())
    assert [(row["Control"], row["Passing"]) for row in rows] == [
        (f"CIS {number}", RULE) for number in ("1.2", "1.10", "5.1.20")
    ]


def test_ccis_become_controls_with_the_list(cli):
    site = Site()
    site.cite(RULE, "CCI-900001", "CCI-900002", href="http://cyber.mil/cci")
    cli("import", site.scan(1))
    assert "2 CCIs with no known control" in cli("report", "controls", framework="nist-800-53").err
    Path("ccis.xml").write_text(CCI_LIST)
    assert statuses(cli, cci_list="ccis.xml") == {"SC-45(1)": "met"}
    assert "(CCI-900002)" in report(cli, cci_list="ccis.xml")["warnings"][0]["message"]
    assert "SC-45(1)" in cli("report", "html", out="-", cci_list="ccis.xml").out
    refused = cli("report", "controls", framework="nist-800-53", cci_list=results("before"))
    assert (refused.code, "lists no CCI" in refused.err) == (2, True)


def test_no_controls_is_never_good_news(cli):
    assert cli("report", "controls", framework="cis").code == 2
    cli("import", results("before"))
    ran = cli("report", "controls", framework="cis")
    assert "no control is known" in ran.out and "has a CIS Benchmark reference" in ran.err


@pytest.mark.parametrize(("targets", "tables"), [(2, 4), (11, 0)])
def test_each_target_of_a_fleet_has_its_own_statuses_on_the_page(cli, site, targets, tables):
    good = site.scan(1)
    site.crontab.chmod(0o644)
    cli("import", site.scan(2), target="bad")
    for number in range(1, targets):
        cli("import", good, target=f"good{number}")
    page = html.fromstring(cli("report", "html", out="-").out)
    totals = [section.find_class("total")[0].text_content() for section in page.find_class("controls")]
    assert totals == ["1 not met", *["1 met"] * (targets - 1)]
    assert len(page.xpath("//*[@class='controls']//table")) == tables
    assert all(page.get_element_by_id(link[1:]) is not None for link in page.xpath("//td//a/@href"))


@needs_corpus
def test_each_citation_of_a_real_failing_rule_holds_up_a_control(cli):
    file = CORPUS / "whole" / "ubuntu2404-stig.xml.xz"
    cli("import", file)
    failing = [rule for rule in read_results(file).rules.values() if rule.result.is_open]
    cited = {name.removeprefix("CIS ") for rule in failing for name in rule.references if name[:4] == "CIS "}
    assert cited and {name for name, status in statuses(cli, "cis").items() if status == "not_met"} == cited
