import re
from pathlib import Path

import pytest
from lxml import etree

from harness.core.evidence import Notice
from harness.core.names import short_name
from tests.command import configure
from tests.corpus import CORPUS, needs_corpus
from tests.reports.nights import HOSTILE, Night, hostile_night, usual_night, waive_until_yesterday
from tests.samples import RULE, from_host, results, tried, with_result
from tests.scans.scanning import ANY_AGE, Site, deselect


@pytest.fixture(autouse=True)
def any_age():
    configure(ANY_AGE)


def having(ran, status):
    rules = [rule for target in ran.json["targets"] for rule in target["rules"]]
    return [short_name(rule["rule"]) for rule in rules if rule["status"] == status]


def saved(data):
    Path("scan.xml").write_bytes(data)
    return "scan.xml"


def test_it_fails_on_what_fails_and_says_why(cli):
    ran = cli("gate", results=results("before"))
    assert ran.code == 1
    assert f"\nFAILED {RULE} (SV-900001r1_rule" in ran.out and "`PermitRootLogin no`" in ran.out
    assert not Path(".harness").exists()


@pytest.mark.parametrize(("scan", "code"), [("before", 1), ("plain", 0)])
def test_only_rules_at_the_severity_count(cli, scan, code):
    ran = cli("gate", "--json", results=results(scan), severity="high")
    assert (ran.code, ran.json["passed"]) == (code, code == 0)
    assert "shell_timeout" in having(ran, "below_severity") and "severity_unknown" in ran.err


def test_a_rule_with_no_severity_counts_as_medium(cli):
    assert "shell_timeout" in having(
        cli("gate", "--json", results=results("plain"), severity="medium"), "failed"
    )


@pytest.mark.parametrize(
    ("result", "code", "strict_code"), [("error", 1, 1), ("unknown", 1, 1), ("fixed", 0, 0), ("maybe", 2, 2)]
)
def test_each_result(cli, result, code, strict_code):
    options = {"results": saved(with_result(result)), "severity": "high"}
    assert (cli("gate", **options).code, cli("gate", "--strict", **options).code) == (code, strict_code)


def test_a_waiver_counts_while_it_holds_and_only_for_its_target(cli):
    def gate(scan, **options):
        return cli("gate", results=scan, severity="high", **options).code

    waive_until_yesterday(RULE, "once")
    assert gate(results("before")) == 1
    cli("import", results("before"), target="web")
    cli("waive", rule="CCE-90001-1", reason="bastion", target="web")
    assert (gate(results("before")), cli("gate", severity="high").code) == (0, 0)
    other = saved(from_host("before", "db01"))
    assert (gate(other), gate(other, target="web")) == (1, 0)


def test_a_doubted_pass_fails_on_request(cli):
    Night().attempt("plain", warnings=[Notice("hollow_pass", "sshd is gone")]).finish("plain")
    lenient, strict = cli("gate", severity="high"), cli("gate", "--strict", rule=RULE)
    assert (cli("gate", rule=RULE).code, strict.code) == (0, 1)
    assert "sshd is gone" in strict.out
    assert (lenient.code, "no rule has a severity" in lenient.err) == (2, True)


@pytest.mark.parametrize("value", ["pass", "notapplicable"])
def test_an_overridden_result_is_doubted_in_the_history_as_in_the_file(cli, value):
    override = (
        f'<override time="2030-01-01T00:00:00" authority="the owner"><old-result>fail</old-result>'
        f"<new-result>{value}</new-result><remark>accepted risk</remark></override>"
    )
    scan = saved(with_result(value, override))
    cli("import", scan)
    for source in ({"results": scan}, {}):
        strict = cli("gate", "--strict", rule=RULE, **source)
        assert (strict.code, "accepted risk" in strict.out) == (1, True)


def test_attempts_since_the_run_count(cli):
    Night().attempt("plain").finish("plain")
    assert cli("gate", rule=RULE).code == 0
    cli("evaluate", **tried("quoted", target="web"))
    assert cli("gate", rule=RULE).code == 1
    cli("evaluate", **tried("plain", target="web"))
    assert cli("gate", rule=RULE).code == 0


def test_every_target_is_judged(cli):
    cli("import", results("plain"), saved(from_host("before", "db01")))
    assert (cli("gate", severity="high").code, cli("gate", severity="high", target="web01").code) == (1, 0)


def test_with_nothing_to_judge_it_does_not_pass(cli):
    def error(**options):
        ran = cli("gate", "--json", **options)
        assert ran.code == 2
        return ran.json["error"]["code"]

    assert error() == "history_empty"
    cli("evaluate", **tried("plain"))
    assert error() == "nothing_to_judge"
    assert error(target="wob") == "target_unknown"
    assert error(results="") == error(target="") == error(severity="dire") == "usage"
    assert error(results=results("plain"), rule="none_*") == "rule_not_found"
    other_system = re.sub(rb"<result>\w+<", b"<result>notapplicable<", results("xccdf").read_bytes())
    assert error(results=saved(other_system), junit="gate.xml") == "nothing_to_judge"
    assert etree.parse("gate.xml").getroot().get("errors") == "1"


def test_a_severity_that_no_rule_has_is_warned_of(cli):
    assert "none_at_severity" in cli("gate", results=results("plain"), rule="crontab_*", severity="high").err


def test_a_tailoring_is_not_hidden(cli):
    site = Site()
    site.sshd_config.write_text("")
    ran = cli("gate", results=site.scan(1, tailoring=deselect(RULE)), severity="high", junit="gate.xml")
    assert ran.code == 0
    assert "leaves out 1 rule" in ran.out and "leaves out 1 rule" in Path("gate.xml").read_text()


def test_junit_is_red_for_just_what_fails_the_gate(cli):
    usual_night()
    cli("waive", rule="crontab_private", reason="a ticket")
    ran = cli("gate", "--json", junit="gate.xml")
    suite = etree.parse("gate.xml").find("testsuite")
    red = [case.get("name") for case in suite.xpath("testcase[failure or error]")]
    assert red == having(ran, "failed") and RULE in red
    assert dict(suite.attrib) == {
        "name": "web",
        "tests": "10",
        "failures": "2",
        "errors": "2",
        "skipped": "4",
    }
    assert "a ticket" in suite.findtext("testcase[@name='crontab_private']/skipped")


def test_junit_never_replaces_the_results(cli):
    scan = saved(results("before").read_bytes())
    assert "is an input" in cli("gate", results=scan, junit=scan).err


def test_hostile_text_stays_text(cli):
    hostile_night()
    cli("waive", rule=RULE, reason=HOSTILE, by=HOSTILE)
    ran = cli("gate", junit="gate.xml")
    written = Path("gate.xml").read_text()
    assert (ran.code, "output_failed" in ran.err, "<img" in ran.out, "<img" in written) == (
        1,
        False,
        True,
        False,
    )
    assert any("<img" in case.get("name") for case in etree.parse("gate.xml").iter("testcase"))
    assert not {"\x1b", "\u202e"} & set(ran.out + written)


@needs_corpus
def test_a_pass_by_removal_fails_on_request_from_a_file_and_from_the_history(cli):
    scan = CORPUS / "odd/pass-by-removing-sshd.xml.xz"
    cli("import", scan)
    for options in ({"results": scan}, {}):
        options["rule"] = "sshd_disable_root_login"
        assert (cli("gate", **options).code, cli("gate", "--strict", **options).code) == (0, 1)


@needs_corpus
def test_a_whole_profile(cli):
    assert (
        len(having(cli("gate", "--json", results=CORPUS / "whole/ubuntu2404-stig.xml.xz"), "failed"))
        == 144 + 3
    )


def test_bad_input_leaves_no_earlier_junit_file_standing(cli):
    assert cli("gate", results=results("plain"), severity="high", junit="gate.xml").code == 0
    assert cli("gate", results=saved(b"<cut"), junit="gate.xml").code == 2
    assert [case[0].tag for case in etree.parse("gate.xml").iter("testcase")] == ["error"]


def test_a_waiver_by_reference_from_before_the_first_scan_counts(cli):
    cli("waive", rule="CIS 5.1.20", reason="early")
    site = Site()
    site.sshd_config.write_text("PermitRootLogin yes\n")
    cli("import", site.scan(1))
    assert RULE in having(cli("gate", "--json"), "waived")


def test_one_hosts_waiver_enters_neither_gate_nor_checklist_of_another(cli):
    cli("import", Site("web01").scan(1))
    cli("waive", rule="crontab_private", target="web01", reason="web01 only")
    other = Site("db02")
    other.crontab.chmod(0o666)
    assert cli("gate", results=other.scan(1), rule="crontab_private").code == 1
    checklist = cli("export", "checklist", results=other.scan(1))
    assert (checklist.code, "web01 only" in checklist.out) == (0, False)


@needs_corpus
def test_a_stored_scans_hollow_pass_is_doubted(cli):
    cli("import", CORPUS / "odd/pass-by-removing-sshd.xml.xz")
    assert having(cli("gate", "--json", rule="sshd_disable_root_login"), "doubted")
