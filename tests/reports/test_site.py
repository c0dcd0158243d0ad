"""The waivers and attestations of site.toml, in every command that reads waivers."""

from datetime import date, timedelta
from pathlib import Path

import pytest

from tests.command import configure
from tests.export.checklists import STIG, column, items
from tests.reports.nights import HOSTILE, usual_night
from tests.reports.test_waivers import every_report
from tests.samples import OPENSCAP, RULE, results, tried, with_result
from tests.scans.scanning import ANY_AGE, Site, deselect
from tests.site_file import attestation, decide, waiver

YESTERDAY = str(date.today() - timedelta(days=1))
CONTENT = f"scan.content = '{OPENSCAP / 'content/benchmark.xml'}'"


def gated(cli, **options):
    (target,) = cli("gate", "--json", **options).json["targets"]
    return {rule["rule"].rpartition("_rule_")[2]: rule["status"] for rule in target["rules"]}


def listed(cli, **options):
    found = cli("waive", "--list", "--json", **options).json["waivers"]
    return [(each["target"], each["status"], each["source"]) for each in found]


@pytest.mark.parametrize("name", [RULE, "CCE-90001-1", "demo-01-000010", "5.1.20", "ssh_no_*"])
def test_a_waiver_counts_with_an_empty_history_by_any_name(cli, name):
    site = Site()
    site.sshd_config.write_text("PermitRootLogin yes\n")
    decide(waiver(name))
    statuses = gated(cli, results=site.scan(1))
    assert (statuses[RULE], statuses["shell_timeout"]) == ("waived", "failed")


def test_targets_are_patterns(cli):
    decide(waiver(RULE, targets=["web*", "db"]))
    statuses = [gated(cli, results=results("before"), target=name)[RULE] for name in ("web7", "db", "db2")]
    assert statuses == ["waived", "waived", "failed"]
    assert [target for target, _, _ in listed(cli)] == ["web*", "db"]
    assert (len(listed(cli, target="web7")), listed(cli, target="db2")) == (1, [])


def test_a_target_may_have_a_file_of_its_own(cli):
    configure(f"{ANY_AGE}\n[[target]]\nname = 'a'\nscan.site = 'a.toml'\n[[target]]\nname = 'b'")
    Path("a.toml").write_text(waiver(RULE))
    assert [gated(cli, results=results("before"), target=name)[RULE] for name in "ab"] == ["waived", "failed"]
    assert listed(cli) == [("a", "in_force", "a.toml")]


def test_every_report_shows_it_and_where_it_comes_from(cli):
    usual_night()
    decide(waiver(RULE, "the bastion", approved_by="ISSM", until="2099-01-31"))
    for ran in every_report(cli):
        assert (
            "Waived until 2099-01-31: the bastion" in ran.out and "approved by ISSM, in site.toml" in ran.out
        )
    cli("export", "evidence", out="evidence")
    assert "the bastion,site.toml" in Path("evidence/waivers.csv").read_text()


def test_drift_and_rollouts_know_it_by_a_cis_number(cli):
    site = Site()
    cli("import", site.scan(1))
    site.sshd_config.write_text("PermitRootLogin yes\n")
    cli("import", site.scan(2))
    cli("evaluate", **tried("plain", target="web01", health="ok"))
    decide(waiver("CIS 5.1.20"))
    assert "by design (in site.toml)" in cli("report", "drift").out
    assert "its rule is waived" in cli("export", "script").err


def test_a_cis_number_waives_only_the_rule_that_has_it_in_that_targets_content(cli):
    numbered, other = Site("one"), Site("two")
    other.edit_content("5.1.20", "9.9")
    for site in (numbered, other):
        site.sshd_config.write_text("PermitRootLogin yes\n")
        cli("import", site.scan(1))
    decide(waiver("CIS 5.1.20"))
    assert [gated(cli, target=name)[RULE] for name in ("one", "two")] == ["waived", "failed"]


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize(
    ("day", "status"), [(YESTERDAY, "expired"), (date.today(), "in_force"), ("9999-12-31", "in_force")]
)
def test_it_holds_through_its_last_day(cli, quote, day, status):
    decide(f"{waiver(RULE)}until = {quote}{day}{quote}")
    assert listed(cli) == [(None, status, "site.toml")]


def test_a_lift_ends_only_the_stored_waiver(cli):
    decide(waiver(RULE))
    cli("waive", rule=RULE, reason="stored")
    assert [source for _, _, source in listed(cli, rule=RULE)] == ["history", "site.toml"]
    lifted = cli("waive", "--lift", rule=RULE)
    assert (lifted.code, "waiver_in_site" in lifted.err) == (0, True)
    assert gated(cli, results=results("before"))[RULE] == "waived"
    assert cli("waive", "--lift", "--json", rule=RULE).json["error"]["code"] == "waiver_in_site"


@pytest.mark.parametrize(("until", "shown"), [(YESTERDAY, "stored"), ("2099-01-01", "by design")])
def test_the_waiver_that_lasts_longest_counts(cli, until, shown):
    decide(waiver(RULE, until=until))
    cli("waive", rule=RULE, reason="stored", until=date.today())
    assert f"WAIVED {RULE}" in (out := cli("gate", results=results("before")).out)
    assert f": {shown} (" in out


@pytest.mark.parametrize("table", [waiver, attestation])
@pytest.mark.parametrize("known_by", ["results", "history", "content"])
def test_an_unknown_rule_is_an_error_with_the_nearest_match(cli, table, known_by):
    options = {}
    if known_by == "results":
        options = {"results": results("before")}
    elif known_by == "history":
        cli("import", results("before"))
    else:
        configure(CONTENT)
        usual_night()
    decide(table("desktop_lock"))  # The content has it, and the profile does not.
    assert cli("export", "poam", **options).code == 0
    decide(table("desktop_lok"))
    ran = cli("export", "poam", **options)
    assert ran.code == 2
    assert "site.toml" in ran.err and "no rule desktop_lok in the content; closest: desktop_lock" in ran.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (waiver(RULE, " "), "needs a `reason`"),
        (waiver(RULE, until="soon"), "waiver[0].until"),
        (waiver(RULE, aproved_by="x"), "closest: approved_by"),
        (attestation("door_locked", "pass"), "not one of open, not_a_finding, not_applicable"),
        (attestation("*"), "is the pattern"),
        (attestation("door_locked", evidence=" "), "needs `evidence`"),
    ],
)
def test_a_bad_entry_is_refused(cli, text, cause):
    decide(text)
    ran = cli("gate", results=results("before"))
    assert (ran.code, cause in ran.err) == (2, True)


def test_no_export_writes_over_the_file(cli):
    decide(waiver(RULE))
    assert "is an input" in cli("export", "poam", results=results("before"), out="site.toml").err


@pytest.mark.parametrize(
    ("status", "more", "in_gate", "in_checklist"),
    [
        ("not_a_finding", {}, "attested", "NotAFinding"),
        ("not_applicable", {}, "attested", "Not_Applicable"),
        ("open", {}, "failed", "Open"),
        ("not_a_finding", {"until": YESTERDAY}, "not_checked", "Not_Reviewed"),
    ],
)
@pytest.mark.parametrize(
    ("name", "stig"), [("door_locked", {}), ("V-900003", {"stig": STIG}), ("CIS 9.1", {})]
)
def test_an_attestation_settles_a_manual_check(cli, name, stig, status, more, in_gate, in_checklist):
    cli("import", results("before"))
    decide(attestation(name, status, **more))
    assert gated(cli)[name] == in_gate
    item = items(cli("export", "checklist", **stig))[name]
    assert item["STATUS"] == in_checklist
    for text in (item["COMMENTS"], cli("report", "run").out, cli("report", "html", out="-").out):
        assert "ticket 12 (by ISSM, in site.toml)" in text
    assert ("no longer count: " in cli("gate").out) == bool(more)


@pytest.mark.parametrize("status", ["not_a_finding", "not_applicable"])
@pytest.mark.parametrize("name", [RULE, "DEMO-01-000010", "V-900001", "V-70001"])
def test_an_attestation_clears_no_failure(cli, name, status):
    decide(attestation(name, status))
    assert gated(cli, results=results("before"))[RULE] == "failed"
    item = items(cli("export", "checklist", results=results("before"), stig=STIG))["V-900001"]
    assert item["STATUS"] == "Open" and "does not overrule the scanner" in item["COMMENTS"]


def test_an_attestation_clears_no_failure_that_a_later_scan_left_out(cli):
    site = Site()
    site.crontab.chmod(0o666)
    cli("import", site.scan(1))
    later = site.scan(2, tailoring=deselect("crontab_private"))
    decide(attestation("crontab_private"))
    assert column(cli("export", "checklist", results=later), "STATUS")["crontab_private"] == "Not_Reviewed"
    cli("import", later)
    assert gated(cli)["crontab_private"] == "failed"


def test_an_attestation_by_another_id_reaches_the_manual_rule(cli):
    Path("scan.xml").write_bytes(with_result("notchecked"))
    decide(attestation("V-900001"))
    assert (
        column(cli("export", "checklist", results="scan.xml", stig=STIG), "STATUS")["V-900001"]
        == "NotAFinding"
    )


def test_an_attestation_settles_only_its_own_requirement_of_a_rule(cli):
    site = Site()
    cited = "".join(f'<reference href="stigs">DEMO-01-00070{last}</reference>' for last in "12")
    site.edit_content("a person has to look</title>", f"a person has to look</title>{cited}")
    decide(attestation("DEMO-01-000701"))
    statuses = column(cli("export", "checklist", results=site.scan(1)), "STATUS")
    assert (statuses["DEMO-01-000701"], statuses["DEMO-01-000702"]) == ("NotAFinding", "Not_Reviewed")


@pytest.mark.parametrize("name", [RULE, "DEMO-01-000300"])
def test_a_persons_finding_fails_the_gate_until_it_is_waived(cli, name):
    tables = [attestation(name), attestation(name, "open")]
    decide(*tables)
    assert cli("gate", results=results("plain"), rule=name).code == 1
    decide(*tables, waiver(name))
    assert gated(cli, results=results("plain"), rule=name) == {name: "waived"}


def test_the_stig_shows_a_mistyped_requirement(cli):
    decide(attestation("DEMO-01-000301"))
    ran = cli("export", "checklist", results=results("plain"), stig=STIG)
    assert (ran.code, "no requirement DEMO-01-000301 in --stig; closest: DEMO-01-000300" in ran.err) == (
        2,
        True,
    )


def test_hostile_text_stays_text(cli):
    usual_night()
    decide(waiver(RULE, HOSTILE, approved_by=HOSTILE), attestation("V-1", "open", HOSTILE, HOSTILE))
    for ran in [*every_report(cli), cli("export", "poam"), cli("gate"), cli("waive", "--list")]:
        assert "onerror" in ran.out and "\x1b" not in ran.out and "\u202e" not in ran.out
    assert "<img" not in cli("report", "html", out="-").out
