"""`--rule` with the benchmark's references, and with patterns."""

from pathlib import Path

import pytest

from harness.core.names import short_name
from tests.corpus import CORPUS, needs_corpus
from tests.nights import CIS
from tests.samples import RULE, results, tried

TRIES = ["ssh_password_tries", "ssh_password_tries_log_failures"]


@pytest.fixture(autouse=True)
def scan_with_cis_numbers():
    scan = results("before").read_text()
    for title, number in (("Disable SSH root login", "5.1.20"), ("Limit SSH authentication tries", "5.1.2")):
        scan = scan.replace(
            f">{title}</title>", f'>{title}</title><reference href="{CIS}">{number}</reference>'
        )
    Path("scan.xml").write_text(scan)


def rules_in(listed):
    return [short_name(each["rule"]) for each in listed]


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("CIS 5.1.20", [RULE]),
        ("cis-5.1.20", [RULE]),
        ("5.1.2", TRIES[:1]),
        ("CIS 5.1.*", [RULE, TRIES[0]]),
        ("DEMO-01-000099", [RULE, TRIES[0]]),
        ("SSH_PASS*", TRIES),
        ("ssh_password_tries", TRIES[:1]),
        ("d*_lock*", ["door_locked"]),
    ],
)
def test_a_name_stands_for_every_scanned_rule_that_fits(cli, name, rules):
    assert rules_in(cli("explain", "--json", results="scan.xml", rule=name).json["rules"]) == rules
    assert rules_in(cli("fix", "--json", results="scan.xml", rule=name).json["fixes"]) == rules


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("CIS 5.1", "rule_not_found"),
        ("none_*", "rule_not_found"),
        ("[", "rule_not_found"),
        ("desk*", "rule_not_selected"),
    ],
)
def test_a_name_that_fits_nothing_is_refused(cli, name, code):
    assert cli("explain", "--json", results="scan.xml", rule=name).json["error"]["code"] == code


def test_one_attempt_is_of_one_rule(cli):
    assert "names 2 rules" in cli("evaluate", **tried("plain", results="scan.xml", rule="CIS 5.*")).err
    ran = cli("evaluate", "--json", **tried("plain", results="scan.xml", rule="CIS 5.1.20"))
    assert short_name(ran.json["rule"]) == RULE


def test_the_history_is_searched_by_reference_and_pattern(cli):
    cli("import", "scan.xml")
    for rule in (RULE, TRIES[0], "crontab_private"):
        cli("evaluate", **tried("plain", results="scan.xml", rule=rule))
    for name, rules in (("ssh_*", [RULE, TRIES[0]]), ("CIS 5.1.2", TRIES[:1]), ("none_*", [])):
        assert rules_in(cli("history", "--json", rule=name).json["attempts"]) == rules


def test_a_pattern_waives_each_rule_that_it_fits_today(cli):
    def waived(**options):
        return sorted(rules_in(cli("waive", "--list", "--json", **options).json["waivers"]))

    cli("import", "scan.xml")
    cli("waive", rule="CIS 5.1.20", reason="x")
    assert sorted(rules_in(cli("waive", "--json", rule="ssh_pass*", reason="x").json["waivers"])) == TRIES
    assert (waived(), waived(rule="*tries*"), waived(rule="5.1.20")) == ([RULE, *TRIES], TRIES, [RULE])
    assert cli("waive", rule="none_*", reason="x").code == 2
    assert len(cli("waive", "--lift", "--json", rule="*").json["waivers"]) == 3
    assert waived() == []


@needs_corpus
def test_a_cis_number_of_current_content(cli):
    ran = cli("explain", "--json", results=CORPUS / "whole/debian12-cis.xml.xz", rule="CIS 5.1.20")
    assert rules_in(ran.json["rules"]) == ["sshd_disable_root_login"]
