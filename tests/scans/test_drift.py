"""Two real scans of one host, and what came between them."""

from pathlib import Path

import pytest

from harness import clock, evaluate
from tests.reports.nights import CRONTAB, TRIES, Night
from tests.samples import FULL_RULE, RULE, fix, results
from tests.scans.scanning import ONE_TRY, Site, dated, deselect


@pytest.fixture
def site(cli):
    """With its first scan imported."""
    site = Site()
    assert cli("import", site.scan(1)).code == 0
    return site


def drift_after(cli, *files):
    assert cli("import", *files).code == 0
    (target,) = cli("report", "drift", "--json").json["targets"]
    return target


def causes(rules):
    return {rule["rule"]: rule["cause"] for rule in rules}


def test_one_scan_has_nothing_to_compare_with(cli, site):
    (target,) = cli("report", "drift", "--json").json["targets"]
    assert (target["target"], target["previous"], target["regressed"], target["improved"]) == (
        "web01",
        None,
        [],
        [],
    )
    assert "no earlier scan" in cli("report", "drift").out
    assert cli("report", "drift", "--json", target="web1").json["error"]["code"] == "target_unknown"


def test_a_change_of_the_host_leads_the_report_until_the_next_scan(cli, site):
    site.crontab.chmod(0o666)
    second = site.scan(2)
    drift = drift_after(cli, second, second.with_suffix(".xccdf"))
    (rule,) = drift["regressed"]
    assert (rule["rule"], rule["before"], rule["after"], rule["cause"]) == (CRONTAB, "pass", "fail", "host")
    assert "0666" in rule["explanation"]
    assert (drift["changed"], drift["improved"], len(drift["trend"])) == ([], [], 2)
    assert cli("report", "run").out.startswith(
        "Drift: passed last time, and failed since (1)\n  crontab_private"
    )

    site.crontab.chmod(0o600)
    drift = drift_after(cli, site.scan(3))
    assert (drift["regressed"], causes(drift["improved"])) == ([], {CRONTAB: "host"})
    assert cli("report", "run").out.startswith("web01: ")


def test_new_content_is_blamed_only_for_the_rules_whose_checks_it_changed(cli, site):
    site.edit_content("<version>1.0", "<version>1.1")
    site.edit_content("LogLevel", "SyslogLevel", "oval.xml")
    site.edit_content('version="1"', 'version="2"', "oval.xml")
    site.crontab.chmod(0o666)
    drift = drift_after(cli, site.scan(2))
    assert drift["changed"] == ["content"]
    assert causes(drift["regressed"]) == {f"{TRIES}_log_failures": "content", CRONTAB: "host"}
    text = cli("report", "drift").out
    assert "The content changed from demo 1.0 to demo 1.1." in text
    assert (
        text.index("crontab_private") < text.index("fails a changed check (1)") < text.index("log_failures")
    )


def test_without_the_checks_in_the_results_the_host_is_not_blamed_across_contents(cli, site):
    site.edit_content("<version>1.0", "<version>1.1")
    site.crontab.chmod(0o666)
    drift = drift_after(cli, site.scan(2).with_suffix(".xccdf"))
    assert causes(drift["regressed"]) == {CRONTAB: "unknown"}


def test_a_tailored_value_is_told_from_a_change_of_the_host(cli, site):
    site.crontab.chmod(0o666)
    drift = drift_after(cli, site.scan(2, tailoring=ONE_TRY))
    assert drift["changed"] == ["tailoring"]
    assert causes(drift["regressed"]) == {TRIES: "tailoring", CRONTAB: "host"}
    assert "max_auth_tries was 4, and is now 1." in cli("report", "drift").out


def test_another_profile_is_told_from_a_change_of_the_host(cli, site):
    site.edit_content("_profile_server", "_profile_bastion")
    site.edit_content('max_auth_tries" selector="strict"', 'max_auth_tries" selector="one"')
    site.profile = "bastion"
    drift = drift_after(cli, site.scan(2))
    assert (drift["changed"], causes(drift["regressed"])) == (["profile"], {TRIES: "profile"})


def test_a_failing_rule_that_is_deselected_has_not_improved(cli, site):
    site.crontab.chmod(0o666)
    drift = drift_after(cli, site.scan(2), site.scan(3, tailoring=deselect("crontab_private")))
    assert (drift["improved"], causes(drift["no_longer_checked"])) == ([], {CRONTAB: "tailoring"})
    for command in ("run", "drift"):
        assert "% (tailored, 1 rule left out)" in cli("report", command).out
    assert "A tailoring of the profile server leaves out 1 rule." in cli("report", "run").out

    drift = drift_after(cli, site.scan(4))
    assert (drift["regressed"], causes(drift["newly_checked"])) == ([], {CRONTAB: "tailoring"})


def test_a_pass_by_override_is_doubted_and_no_improvement_of_the_host(cli):
    override = (
        b'<result>pass</result><override time="2020-01-02T00:00:00" authority="audit">'
        b"<old-result>fail</old-result><new-result>pass</new-result><remark>ok</remark></override>"
    )
    before = dated(results("before").read_bytes(), "2020-01-01T00:00:00")
    Path("1.xml").write_bytes(before)
    Path("2.xml").write_bytes(
        dated(before, "2020-01-02T00:00:00").replace(b"<result>fail</result>", override, 1)
    )
    assert causes(drift_after(cli, "1.xml", "2.xml")["improved"]) == {FULL_RULE: "override"}
    assert "Passes to check (1)" in cli("report", "run").out


def test_a_new_revision_of_a_disa_rule_is_the_same_rule(cli):
    for day, name in enumerate(("plain", "before"), start=1):
        disa = results(name).read_bytes().replace(RULE.encode(), f"SV-900001r{day}_rule".encode())
        Path(f"{day}.xml").write_bytes(dated(disa, f"2020-01-0{day}T00:00:00"))
    drift = drift_after(cli, "1.xml", "2.xml")
    assert list(causes(drift["regressed"])) == ["xccdf_org.example_rule_SV-900001r2_rule"]


def test_a_run_that_kept_no_scan_is_still_the_last_time(cli):
    night = Night("web01").attempt("plain").finish("plain")
    Path("later.xml").write_bytes(dated(results("before").read_bytes(), ""))
    drift = drift_after(cli, "later.xml")
    (rule,) = drift["regressed"]
    assert (drift["changed"], rule["rule"], rule["undone_fix"]["run"]) == ([], FULL_RULE, night.id)

    assert cli("report", "run", "--json").json["targets"][0]["progress"] == "scanned"
    assert cli("report", "run", "--json", run="last").json["targets"][0]["progress"] == "finished"
    assert "1 fix kept" in cli("report", "changes").out


def test_a_report_of_a_scan_explains_each_open_rule_and_takes_in_later_attempts(cli):
    Path("scan.xml").write_bytes(dated(results("before").read_bytes(), "2020-01-01T00:00:00"))
    cli("import", "scan.xml")
    cli("waive", rule="crontab_private", reason="by agreement")
    (target,) = cli("report", "run", "--json").json["targets"]
    rules = {rule["rule"]: rule for rule in target["rules"]}
    assert [rules[rule]["standing"] for rule in (FULL_RULE, CRONTAB)] == ["open", "waived"]
    assert all(
        rule["explanation"] for rule in rules.values() if rule["after"] in ("fail", "error", "unknown")
    )
    text = cli("report", "run").out
    assert "Still open (5)\n  ssh_no_root_login [high, DEMO-01-000010, DEMO-01-000099]" in text
    assert "PermitRootLogin no" in text

    evaluate(rule=RULE, results=results("plain"), fix=fix("plain"), health="ok", target="web01")
    (after,) = cli("report", "run", "--json").json["targets"]
    assert (after["after"]["pass"], after["confirmed"]) == (target["after"]["pass"] + 1, False)


def test_a_gap_has_its_severity_and_references(cli, site):
    Night("web01").gap()
    (gap,) = cli("report", "gaps", "--json").json["gaps"]
    assert (gap["severity"], gap["references"][0]) == ("high", "CIS 5.1.20")
    assert "[high, CIS 5.1.20, DEMO-01-000010" in cli("report", "gaps").out


def test_a_rescan_of_one_rule_hides_neither_drift_nor_failures(cli, site):
    site.crontab.chmod(0o666)
    drift = drift_after(cli, site.scan(2, "--rule", FULL_RULE), site.scan(3))
    assert [(rule["rule"], rule["cause"]) for rule in drift["regressed"]] == [(CRONTAB, "host")]
    assert cli("import", site.scan(4, "--rule", FULL_RULE)).code == 0
    assert cli("gate", rule=CRONTAB, max_age="9999w").code == 1
    assert "as of earlier ones" in cli("report", "run").out


def test_a_scan_from_the_future_does_not_hide_later_ones(cli):
    site = Site()
    Path("future.xml").write_bytes(dated(site.scan(1).read_bytes(), "2999-01-01T00:00:00+00:00"))
    assert "scan_time" in cli("import", "future.xml").err
    site.crontab.chmod(0o666)
    Path("now.xml").write_bytes(dated(site.scan(2).read_bytes(), clock.now()))
    cli("import", "now.xml")
    assert cli("gate", rule=CRONTAB).code == 1
