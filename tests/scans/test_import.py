import gzip
import hashlib
import lzma
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from harness.reports import scans
from harness.store.database import Database
from tests.command import HARNESS, spawn
from tests.nights import wait_until
from tests.samples import FULL_RULE, appended, from_host, results
from tests.scans.scanning import ONE_TRY, PREFIX, Site, dated, deselect

DB = ".harness/history.db"


def latest(target="web01"):
    with Database(DB) as database, database.read() as history:
        return scans.latest(history, target)


def test_a_scan_is_stored_with_its_file_and_an_explanation_of_each_failure(cli):
    Path("scan.gz").write_bytes(gzip.compress(results("before").read_bytes()))
    ran = cli("import", "scan.gz")
    assert (ran.code, ran.err) == (0, "")
    assert ran.out.endswith("Stored 1 scan of 1 target.\n")

    scan = latest()
    explained = {rule["rule"]: rule for rule in cli("explain", "--json", results="scan.gz").json["rules"]}
    stored = {id_: rule.explanation for id_, rule in scan.rules.items() if rule.explanation}
    assert stored == {id_: rule["explanation"]["text"] for id_, rule in explained.items()}
    assert f"{PREFIX}_rule_desktop_lock" not in scan.rules
    with Database(DB) as database, database.read() as history:
        unpacked = lzma.decompress(history.scans.packed_file(scan.summary))
    assert unpacked == results("before").read_bytes()
    assert scan.summary.digest == hashlib.sha256(unpacked).hexdigest()


def test_severity_is_the_profiles_and_references_are_the_benchmarks_own(cli):
    site = Site()
    cli("import", site.scan(1))
    rule = latest().rules[FULL_RULE]
    assert rule.severity == "high"
    assert rule.references == ("CIS 5.1.20", "SV-900001r1_rule", "DEMO-01-000010", "DEMO-01-000099")
    assert rule.aliases == ("CCE-90001-1", "SV-900001r1_rule", "DEMO-01-000010")

    site.edit_content("benchmark/debian_linux/", "cis-benchmarks/")  # As the content for Debian 13 has it.
    cli("import", site.scan(2, tailoring=f'<refine-rule idref="{FULL_RULE}" severity="low"/>'))
    assert (latest().rules[FULL_RULE].severity, latest().rules[FULL_RULE].references[0]) == (
        "low",
        "CIS 5.1.20",
    )
    assert latest().summary.tailoring.refined == (FULL_RULE,)


def test_in_a_folder_a_bad_file_is_named_and_the_rest_go_in():
    Path("scans/deep/.git").mkdir(parents=True)
    Path("scans/a.xml").write_bytes(from_host("before", "a"))
    Path("scans/again.xml.xz").write_bytes(lzma.compress(from_host("before", "a")))
    Path("scans/cut.xml").write_bytes(from_host("before", "c")[:9000])
    Path("scans/deep/B.XML").write_bytes(from_host("plain", "b"))
    Path("scans/deep/.git/hidden.xml").touch()
    Path("scans/report.html").touch()
    os.mkfifo("scans/pipe.xml")

    ran = spawn("import", "scans", "absent.xml", "--json")
    assert ran.code == 2
    assert [scan["target"] for scan in ran.json["scans"]] == ["a", "b"]
    assert ran.json["already_stored"] == ["scans/again.xml.xz"]
    assert [file["file"] for file in ran.json["failed"]] == ["scans/cut.xml", "absent.xml"]
    assert ran.json["error"]["code"] == "results_unreadable"
    assert "scans/cut.xml: the XML is truncated" in ran.err
    assert "compressed file: scans/pipe.xml, scans/report.html" in ran.err
    assert spawn("import", "scans").out == "Stored 0 scans; 3 files stored already; 1 file not read.\n"


def test_a_file_is_stored_once_for_a_target(cli):
    assert len(cli("import", results("before"), "--json", target="web").json["scans"]) == 1
    assert cli("import", results("before"), "--json", target="web").json["scans"] == []
    assert cli("import", results("before"), "--json").json["scans"] == []
    assert len(cli("import", results("before"), "--json", target="db").json["scans"]) == 1


def test_standard_input_and_several_hosts(cli):
    two = appended(("a", "pass"), ("b", "fail"))
    assert "holds several hosts (a, b)" in spawn("import", "-", stdin=two, target="one").err
    assert spawn("import", "-", stdin=two).code == 0
    assert [latest(host).rules[FULL_RULE].result for host in "ab"] == ["pass", "fail"]


def test_the_latest_scan_is_by_its_time_and_not_by_the_order_of_import(cli):
    Path("later.xml").write_bytes(dated(results("plain").read_bytes(), "2020-01-01T23:00:00-05:00"))
    Path("earlier.xml").write_bytes(dated(results("before").read_bytes(), "2020-01-02T01:00:00"))
    assert cli("import", "later.xml").err + cli("import", "earlier.xml").err == ""
    assert (latest().summary.file, latest().summary.time) == ("later.xml", "2020-01-02T04:00:00.000+00:00")


@pytest.mark.parametrize("time", ["", "yesterday", "0001-01-01T00:00:00+09:00", "2999-01-01T00:00:00"])
def test_a_time_that_cannot_be_right_is_warned_of(cli, time):
    Path("scan.xml").write_bytes(dated(results("plain").read_bytes(), time))
    ran = cli("import", "scan.xml")
    assert (ran.code, "warning (scan_time): scan.xml" in ran.err) == (0, True)


def test_nothing_to_import_is_an_error_and_makes_no_history(cli):
    Path("empty").mkdir()
    assert cli("import", "empty", "--json").json["error"]["code"] == "results_empty"
    assert cli("import", "absent.xml").code == 2
    assert not Path(DB).exists()


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    command = [*HARNESS, "import", results("before"), results("plain")]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert (b"2/2" in shown, b"2/2" in done.stdout, done.returncode) == (True, False, 0)


@pytest.mark.parametrize("profile", ["site", "server"])
def test_a_tailoring_is_read_from_the_arf_even_under_the_profiles_own_name(cli, profile):
    cli("import", Site().scan(1, tailoring=deselect("crontab_private") + ONE_TRY, profile=profile))
    tailoring = latest().summary.tailoring
    assert (tailoring.id, tailoring.extends) == (f"{PREFIX}_tailoring_site", f"{PREFIX}_profile_server")
    assert tailoring.deselected == (f"{PREFIX}_rule_crontab_private",)
    assert tailoring.values == {f"{PREFIX}_value_max_auth_tries": "1"}


def test_results_that_lack_the_tailoring_still_show_what_was_left_out(cli):
    site = Site()
    cli("import", site.scan(1))
    assert latest().summary.tailoring is None
    xccdf = site.scan(2, tailoring=deselect("crontab_private")).with_suffix(".xccdf")
    assert "(tailored, 1 rule left out)" in cli("import", xccdf).out
    assert "100% (9 rules left out)" in cli("import", site.scan(3, "--rule", FULL_RULE)).out


def test_a_rule_that_the_scanner_leaves_out_for_a_conflict_is_no_tailoring(cli):
    site = Site()
    title = "<title>Not checked: a person has to look</title>"
    site.edit_content(title, f'{title}<conflicts idref="{FULL_RULE}"/>')
    cli("import", site.scan(1))
    assert f"{PREFIX}_rule_door_locked" not in latest().rules
    assert latest().summary.tailoring is None


def test_a_secret_that_a_tailoring_sets_is_masked(cli):
    site = Site()
    secret = f"{PREFIX}_value_boot_password"
    site.edit_content("</Value>", f'</Value>\n<Value id="{secret}"><value>none</value></Value>')
    ran = cli(
        "import", "--json", site.scan(1, tailoring=f'<set-value idref="{secret}">Leak-me-1</set-value>')
    )
    assert ran.json["scans"][0]["tailoring"]["values"] == {secret: "[masked]"}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_import_that_is_cut_short_leaves_no_process_and_can_be_run_again(cli, ending):
    Path("scans").mkdir()
    for number in range(60):
        Path(f"scans/{number:02}.xml").write_bytes(from_host("before", f"host{number}"))
    cli("import", "scans/00.xml")
    with subprocess.Popen([*HARNESS, "import", "scans"], stdout=subprocess.PIPE) as process:
        wait_until(lambda: latest("host1"))
        process.send_signal(ending)
        process.communicate(timeout=60)  # Its processes hold the pipe open for as long as they live.
    again = spawn("import", "scans", "--json").json
    assert len(again["scans"]) + len(again["already_stored"]) == 60
    assert "scans/01.xml" in again["already_stored"]
