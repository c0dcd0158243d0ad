import csv
import io
from pathlib import Path

import pytest

from tests.corpus import CORPUS, needs_corpus
from tests.export.checklists import STIG
from tests.export.test_answers import MANUAL, export, filled_in
from tests.reports.nights import usual_night
from tests.samples import RULE, results, tried
from tests.scans.scanning import Site, deselect
from tests.site_file import attestation, decide, waiver

NIST = '<reference href="https://nvlpubs.nist.gov/NIST.SP.800-53r4.pdf">AC-6(2)</reference>'


def rows(cli, **options):
    ran = cli("export", "poam", out="poam.csv", **options)
    assert ran.code == 0, ran.err
    data = Path("poam.csv").read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"))))


def cells(found, rule, *columns):
    (row,) = (row for row in found if row["Rule"] == rule)
    return tuple(row[column] for column in columns)


@pytest.fixture
def site(cli):
    """Root login fails on day 1, passes on day 2, fails on day 3, is left out on day 4 and fails on day 5."""
    site = Site()
    site.edit_content("<ident ", f"{NIST}<ident ")
    for day, value in enumerate(["yes", "no", "yes", "yes", "yes"], start=1):
        site.sshd_config.write_text(f"PermitRootLogin {value}\nMaxAuthTries 4\nLogLevel VERBOSE\n")
        cli("import", site.scan(day, tailoring=deselect(RULE) if day == 4 else None))
    return site


def test_it_has_a_row_for_each_rule_that_the_gate_fails_or_waives(cli, site):
    decide(waiver("shell_timeout"), waiver("crontab_private"))  # The second one passes.
    found = rows(cli)
    gated = cli("gate", "--json").json["targets"][0]["rules"]
    expected = [rule["rule"] for rule in gated if rule["status"] in ("failed", "waived")]
    assert sorted(row["Rule"] for row in found) == sorted(rule.rpartition("_rule_")[2] for rule in expected)
    assert found[0]["Rule"] == RULE
    columns = ("Target", "Control", "Severity", "Status", "First seen", "Planned date", "Approver")
    assert cells(found, RULE, *columns) == ("web01", "AC-6(2)", "high", "open", "2020-01-03", "", "")
    assert cells(found, "shell_timeout", "First seen") == ("2020-01-01",)
    assert "sshd_config" in found[0]["Reason"] and "CIS 5.1.20" in found[0]["References"]


@pytest.mark.parametrize(
    ("until", "expected"),
    [("2099-01-31", ("waived", "2099-01-31", "ISSM")), ("2020-06-30", ("waiver expired", "2020-06-30", ""))],
)
def test_a_waiver_gives_the_date_the_approver_and_the_reason(cli, site, until, expected):
    decide(waiver(RULE, "the bastion", until=until, approved_by="ISSM"))
    found = rows(cli, due="high=1d")
    assert cells(found, RULE, "Status", "Planned date", "Approver") == expected
    assert "the bastion" in cells(found, RULE, "Reason")[0]


def test_due_plans_the_open_findings(cli, site):
    found = rows(cli, due="high=30d, medium=2w")
    assert [cells(found, rule, "Planned date") for rule in (RULE, "shell_timeout")] == [
        ("2020-02-02",),
        ("2020-01-15",),
    ]


def test_a_file_is_dated_by_the_history_before_it(cli, site):
    site.crontab.chmod(0o666)
    found = rows(cli, results=site.scan(9))
    assert [cells(found, rule, "First seen") for rule in (RULE, "crontab_private")] == [
        ("2020-01-03",),
        ("2020-01-09",),
    ]


@pytest.mark.parametrize("due", ["", "30d", "high=soon", "urgent=3d"])
def test_bad_terms_are_refused(cli, due):
    assert cli("export", "poam", "--json", due=due).json["error"]["code"] == "usage"


def test_an_empty_history_or_one_rule_is_no_clean_bill(cli):
    assert cli("export", "poam", "--json").json["error"]["code"] == "history_empty"
    cli("evaluate", **tried("plain", health="ok"))
    assert "scan_partial" in cli("export", "poam").err


def test_a_run_says_why_a_rule_is_still_open_on_each_target(cli):
    usual_night("one")
    usual_night("two")
    found = [row for row in rows(cli) if row["Rule"] == RULE]
    assert [row["Target"] for row in found] == ["one", "two"]
    assert all("rejected several different fixes" in row["Reason"] and row["First seen"] for row in found)


def test_a_persons_findings_are_listed(cli):
    decide(attestation("DEMO-01-000300", "open", "No lock."))
    found = rows(cli, results=results("plain"), stig=STIG)
    title, severity, details = cells(found, "DEMO-01-000300", "Title", "Severity", "Details")
    assert title and severity != "unknown" and "No lock." in details
    decide()
    checklist = filled_in(export(cli), MANUAL, STATUS="Open", COMMENTS="A lock is on order.")
    found = rows(cli, results=results("plain"), stig=checklist)
    assert cells(found, MANUAL, "Status", "Reason") == ("open", "A lock is on order.")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "\t=1", '=HYPERLINK("x"),\r\n=2'])
def test_no_cell_is_a_formula(cli, text):
    decide(waiver(RULE, text, approved_by=text))
    found = rows(cli, results=results("before"), target=text)
    assert all(cell[:1] not in tuple("=+-@\t\r") for row in found for cell in row.values())
    assert cells(found, RULE, "Reason") == ("'" + " ".join(text.split()),)


@needs_corpus
def test_disa_content_gives_its_ccis(cli):
    found = rows(cli, results=CORPUS / "public/scc-rhel8.xml.xz")
    assert len(found) == 175 and all(row["Control"].startswith("CCI-") for row in found)
