"""Results with little evidence, other results than `fail`, and evidence that is out to do harm."""

import re

import msgspec
import pytest

from harness.core.explanation import Cause, Explanation
from harness.evaluator.evaluate import scan_approach
from harness.explain import explain, hollow_pass_warning, render
from harness.oval.footprint import footprint_of
from harness.scap.results import read_results
from tests.explain.content import all_of, assert_fits, field, matching

CONF = "/etc/gate.conf"
HASH = "$6$abcdefgh$0123456789abcdefghijklmnopqrstuvwxyz"


def guests(content):
    return content.line_test(CONF, r"^Guests (.*)$", field("subexpression", "no"))


def test_a_passing_rule_needs_no_explanation(content):
    scan = content.scan(guests(content), {CONF: "Guests no\n"})
    assert explain(scan.results, scan.rule) is None


@pytest.mark.parametrize("option", ["--thin-results", "--without-syschar"])
def test_reduced_results_tell_what_is_wanted_and_name_the_option(content, option):
    scan = content.scan(guests(content), {CONF: "Guests yes\n"}, option)
    assert (scan.finding().path, scan.finding().example) == (CONF, "Guests no")
    assert f"scan without {option}" in scan.explained().text
    assert "no matching line" not in scan.explained().text


def test_plain_xccdf_names_the_option(content):
    scan = content.scan(guests(content), {}, "--results")
    assert scan.finding().cause is Cause.NO_EVIDENCE
    assert "--results-arf" in scan.explained().text
    assert "Title of subject" in scan.explained().text


def test_not_applicable_names_the_condition(content):
    scan = content.scan(guests(content), {}, applies_if=content.file_test("/bin/widget"))
    assert scan.finding().cause is Cause.NOT_APPLICABLE
    assert "The widget is there" in scan.explained().text


def test_not_checked_says_why(content):
    scan = content.scan(guests(content), {}, role="unchecked")
    assert scan.finding().cause is Cause.NOT_CHECKED
    assert "role `unchecked`" in scan.explained().text


def test_a_probe_that_cannot_run_is_not_blamed_on_the_host(content):
    test = content.test(
        "sysctl", content.object("sysctl", field("name", "kernel.ostype")), field("value", "x")
    )
    assert content.scan(test, {}).finding().cause is Cause.SCANNER_ERROR


def test_an_explanation_survives_json(content):
    explanation = content.scan(guests(content), {CONF: "Guests yes\n"}).explained()
    assert msgspec.json.decode(msgspec.json.encode(explanation), type=Explanation) == explanation


@pytest.mark.parametrize(
    ("line", "pattern", "secret"),
    [
        (f"root:{HASH}:1::::::", r"^root:([^:]*):.*", "0123456789abc"),
        (f"root:{HASH}:1::::::", r"^root:\$6\$\w+\$([^:]*):.*", "0123456789abc"),
        ("password = hunter22", r"^password = (.*)", "hunter22"),
    ],
)
def test_no_secret_gets_out(content, line, pattern, secret):
    scan = content.scan(
        content.line_test(CONF, pattern, matching("subexpression", "^x$")), {CONF: line + "\n"}
    )
    told = scan.explained(f"echo '{line}' > {CONF}"), scan_approach(scan.results, scan.rule)
    assert "[masked]" in told[0].text
    assert secret not in msgspec.json.encode(told).decode()


def test_a_hash_is_known_by_its_place_in_the_shadow_file(content):
    test = content.line_test("/etc/shadow", r"^\w+:([^:]+)", matching("subexpression", "^x$"))
    finding = content.scan(test, {"/etc/shadow": "old:ab0123456789.:1::::::\n"}).finding()
    assert finding.found == "`old:[masked]`, read as `[masked]`"


def test_control_characters_from_the_host_are_spelled_out(content):
    scan = content.scan(guests(content), {CONF: "Guests a\u2028b\u202ec\x9b\n"})
    assert r"a\u2028b\u202ec\x9b" in scan.explained().text


def test_many_long_findings_still_fit(content):
    tests = [content.line_test(f"/etc/{'d' * 90}/{n}", f"^{'key' * 150}{n} (.*)$") for n in range(30)]
    explanation = content.scan(all_of(*tests), {}).explained()
    assert re.search(r"And \d+ more", explanation.text)
    assert len(explanation.findings) == 30


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('object_ref="oval:own:obj:1"', 'object_ref="oval:gone:obj:1"'),
        ('state_ref="oval:own:ste:1"', 'state_ref="oval:gone:ste:1"'),
        ('test_ref="oval:own:tst:1"', 'test_ref="oval:gone:tst:1"'),
        ('item_id="', 'item_id="9'),
        ('<criterion test_ref="oval:own:tst:1"', '<extend_definition definition_ref="oval:own:def:1"'),
        ("^Guests (.*)$", "^Guests (.*"),
    ],
)
def test_dangling_references_and_cycles_are_explained_as_far_as_they_go(content, old, new):
    scan = content.scan(guests(content), {CONF: "Guests yes\n"})
    assert old in scan.path.read_text()
    results = read_results(scan.path.read_text().replace(old, new).encode())
    explanation = render.explanation_of(results, results.find("subject"), ())
    assert_fits(explanation.text)
    assert explanation.findings


def test_a_fault_inside_gives_an_honest_text_and_cautious_answers(content, monkeypatch):
    scan = content.scan(guests(content), {})
    monkeypatch.setattr("harness.scap.oval_report.OvalReport.trees", lambda *_: 1 / 0)
    assert "could not be explained (ZeroDivisionError" in explain(scan.results, scan.rule).text
    assert scan_approach(scan.results, scan.rule) is None
    assert hollow_pass_warning(scan.results, scan.rule) is None
    assert footprint_of(scan.results, scan.rule).reads("/anything")
