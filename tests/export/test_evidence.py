import csv
import json
import subprocess
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from lxml import etree, html

from harness.scap.results import read_results
from tests.export.checklists import STIG, column
from tests.reports.nights import CRONTAB, Night, hostile_night, usual_night
from tests.samples import RULE, from_host, results
from tests.scans.scanning import Site, deselect


def files_in(folder="out"):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def score_in(folder):
    return html.parse(f"{folder}/report.html").getroot().find_class("score")[0].text_content().split()[:3]


def checked(folder="out"):
    """The files that sha256sum finds whole."""
    done = subprocess.run(
        ["sha256sum", "--strict", "-c", "SHA256SUMS"], cwd=folder, capture_output=True, text=True
    )
    return sorted(line.removesuffix(": OK") for line in done.stdout.splitlines() if line.endswith(": OK"))


def test_an_imported_scan_gives_the_whole_folder(cli):
    site = Site()
    scan = site.scan(1, tailoring=deselect("crontab_private"))
    cli("import", scan)
    cli("waive", rule="shell_timeout", reason="=1+1", approved_by="the ISSM")
    ran = cli("export", "evidence", "--json", out="out", stig=STIG)
    of_target = [
        "changes.md",
        "checklist.ckl",
        "checklist.cklb",
        "scans/20200101T030000Z-imported.xml",
        "scans/ORIGINALS.txt",
        "tailoring.xml",
    ]
    wanted = ["report.html", *(f"targets/web01/{name}" for name in of_target), "waivers.csv", "waivers.json"]
    assert files_in() == sorted(ran.json["files"]) == ["SHA256SUMS", *wanted]
    assert checked() == wanted

    target = Path("out/targets/web01")
    assert read_results(target / of_target[3]).rules == read_results(scan).rules
    subprocess.run(["oscap", "info", target / "tailoring.xml"], check=True)
    assert etree.parse(target / "tailoring.xml").find(".//{*}select").get("idref") == CRONTAB
    checklist = (target / "checklist.ckl").read_text()
    assert "CCI-000770" in checklist and "leaves out 1 rule" in checklist
    (waiver,) = csv.DictReader(Path("out/waivers.csv").read_text().splitlines())
    assert (waiver["Reason"], waiver["Approved by"]) == ("'=1+1", "the ISSM")
    assert Path("out").stat().st_mode & 0o077 == 0

    Path("out/report.html").write_text("changed")
    assert checked() == wanted[1:]


def test_the_checklist_of_an_imported_scan_is_that_of_its_file(cli):
    from_file = cli("export", "checklist", results=results("before"))
    cli("import", results("before"))
    assert cli("export", "checklist") == from_file
    assert column(from_file, "STATUS")["SV-900001r1_rule"] == "Open"


def test_gaps_and_the_fixes_of_earlier_runs_are_in_it(cli):
    usual_night()
    last = Night(first="max-tries").finish("max-tries")
    ran = cli("export", "evidence", out="out")
    assert Path(f"out/targets/web/gaps/{RULE}.md").read_text() == cli("export", "gap", rule=RULE).out
    assert "ssh_password_tries" in Path("out/targets/web/changes.md").read_text()
    assert "scans_missing" in ran.err
    cli("export", "evidence", out="last", run=last.id)
    assert "ssh_password_tries" not in Path("last/targets/web/changes.md").read_text()


def test_runs_that_have_no_scan_files_are_covered_from_the_first(cli):
    usual_night()
    Night(first="max-tries").finish("max-tries")
    cli("export", "evidence", out="out")
    assert score_in("out") == ["14%", "→", "28%"]


def test_imported_scans_are_covered_from_the_first_and_another_tailoring_is_named(cli):
    site = Site()
    site.crontab.chmod(0o644)
    cli("import", site.scan(1))
    cli("import", site.scan(3, tailoring=deselect("shell_timeout")))
    site.crontab.chmod(0o600)
    cli("import", site.scan(3, "--rule", CRONTAB))
    assert cli("export", "evidence", out="out").err.count("tailoring_missing") == 0
    first, *of_one_second = sorted(Path("out/targets/web01/scans").glob("*.xml"))
    assert (first.name, len(of_one_second)) == ("20200101T030000Z-imported.xml", 2)
    assert "shell_timeout" in Path("out/targets/web01/tailoring.xml").read_text()
    page = Path("out/report.html").read_text()
    assert "first scan, of 2020-01-01 03:00 UTC, which had another tailoring." in page


def test_another_targets_waivers_stay_out(cli):
    usual_night("one")
    usual_night("two")
    cli("waive", rule=RULE, reason="only for two", target="two")
    cli("export", "evidence", out="out", target="one")
    assert json.loads(Path("out/waivers.json").read_text()) == []


def test_a_hosts_name_leads_nowhere(cli):
    names = ["../../escaped", "..", "a/b", "a_b", "a\\b", "-rf", "x" * 250]
    for number, name in enumerate(names):
        Path(f"{number}.xml").write_bytes(from_host("xccdf", escape(name)))
        cli("import", f"{number}.xml")
    hostile_night()
    assert cli("export", "evidence", out="deep/er/out").code == 0
    assert len(list(Path("deep/er/out/targets").iterdir())) == len(names) + 1
    assert [f"er/out/{name}" for name in ["SHA256SUMS", *checked("deep/er/out")]] == files_in("deep")
    for name in checked("deep/er/out"):
        text = Path("deep/er/out", name).read_text()
        assert "\x1b" not in text and "\u202e" not in text
        if name.endswith((".html", ".ckl")):
            assert "<img" not in text


@pytest.mark.parametrize("out", [".", "mine.txt", "mine.txt/below", "", "-"])
def test_nothing_is_written_over(cli, out):
    usual_night()
    Path("mine.txt").write_text("mine")
    assert cli("export", "evidence", out=out).code == 2
    assert (Path("mine.txt").read_text(), Path("report.html").exists()) == ("mine", False)


def test_a_failure_leaves_no_part_of_it(cli):
    assert "history is empty" in cli("export", "evidence", out="out").err
    usual_night()
    Path("stig.xml").write_text(STIG.read_text().replace("V-9", "V-8").replace("DEMO", "ELSE"))
    Path("empty").mkdir()
    assert cli("export", "evidence", out="empty", stig="stig.xml").code == 2
    assert (Path("out").exists(), list(Path("empty").iterdir())) == (False, [])
    assert cli("export", "evidence", out="empty").code == 0
