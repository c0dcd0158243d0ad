"""`harness fix`"""

import pytest

from harness.oval.conflicts import want_different_values
from harness.oval.failing_tests import as_line_test
from harness.oval.line_matcher import LineMatcher
from harness.oval.tree import tests_of as oval_tests_of
from harness.oval.tree import trees_of
from tests.command import spawn
from tests.explain.content import Content, all_of, any_of, field, matching

CONF = "/etc/app.conf"


@pytest.fixture
def content():
    return Content()


def test_it_prints_a_script_and_runs_nothing(content):
    scan = content.scan(
        content.line_test(CONF, r"^Level=(\d)$", field("subexpression", 2)), {CONF: "Level=1\n"}
    )
    (fix,) = spawn("fix", "--json", results=scan.path).json["fixes"]
    assert (fix["rule"], fix["needs_person"]) == ("xccdf_own_rule_subject", None)
    assert f"Level=2 {CONF}" in fix["script"]
    assert f"Level=2 {CONF}" in spawn("fix", results=scan.path, rule="subject").out
    assert (scan.path.parent / "root/etc/app.conf").read_text() == "Level=1\n"


def test_a_question_goes_to_standard_error(content):
    scan = content.scan(content.line_test("/etc/resolv.conf", r"^nameserver (\S+)$"), {})
    ran = spawn("fix", results=scan.path)
    assert (ran.code, ran.out) == (0, "")
    assert "subject: Decide which name servers" in ran.err


def test_it_turns_no_firewall_on(content):
    scan = content.scan(content.line_test("/etc/ufw/ufw.conf", "^ENABLED=yes$"), {})
    ran = spawn("fix", results=scan.path)
    assert (ran.out, "which connections the firewall" in ran.err) == ("", True)


def test_it_never_takes_the_way_out_by_removing_what_is_checked(content):
    gone = content.file_test("/etc/ssh/sshd_config", exists="none_exist")
    criteria = any_of(gone, all_of(content.line_test("/etc/ssh/sshd_config", r"^AllowUsers (\S+)$")))
    scan = content.scan(criteria, {"/etc/ssh/sshd_config": ""})
    (fix,) = spawn("fix", "--json", results=scan.path).json["fixes"]
    assert (fix["script"], "who may log in" in fix["needs_person"]) == (None, True)


def test_results_without_evidence_and_an_unknown_rule_are_named(content):
    scan = content.scan(content.line_test(CONF, "^on$"), {}, "--results")
    assert "--results-arf" in spawn("fix", "--json", results=scan.path).json["fixes"][0]["needs_person"]
    assert spawn("fix", "--json", results=scan.path, rule="absent").json["error"]["code"] == "rule_not_found"


@pytest.mark.parametrize(("wanted", "is_conflict"), [("(^|,){}(,|$)", False), ("^{}$", True)])
def test_two_members_of_one_list_are_no_conflict(content, wanted, is_conflict):
    values = [matching("subexpression", wanted.format(name)) for name in ("one", "two")]
    scan = content.scan(all_of(*(content.line_test("/etc/app", "^list=(.*)$", each) for each in values)), {})
    tests = oval_tests_of(trees_of(scan.results, scan.rule))
    assert want_different_values(*(LineMatcher(as_line_test(test, tests)) for test in tests)) is is_conflict
