import pytest

from harness.core.explanation import Cause
from tests.explain.content import Content, all_of, any_of, field, negated, tag

A, B, C = "/etc/a", "/etc/b", "/etc/c"


def has_line(content, path):
    return content.line_test(path, "^on$")


def blamed(scan):
    return [(finding.path, finding.cause) for finding in scan.explained().findings if finding.option == 0]


def test_false_tests_under_a_true_choice_are_harmless(content):
    criteria = all_of(any_of(has_line(content, A), has_line(content, B)), has_line(content, C))
    assert blamed(content.scan(criteria, {B: "on\n"})) == [(C, Cause.NO_MATCHING_LINE)]


@pytest.mark.parametrize("wrap", [lambda _, test: test, lambda _, test: all_of(test), Content.extend])
def test_under_a_negation_the_culprit_is_a_true_test(content, wrap):
    criteria = negated(wrap(content, has_line(content, A)))
    assert blamed(content.scan(all_of(criteria), {A: "on\n"})) == [(A, Cause.FORBIDDEN_LINE)]


@pytest.mark.parametrize("options", [{"negate": "true"}, {"purpose": "vulnerability"}])
def test_a_check_that_must_be_false(content, options):
    assert blamed(content.scan(has_line(content, A), {A: "on\n"}, **options)) == [(A, Cause.FORBIDDEN_LINE)]


def test_exactly_one_of_two_that_both_hold(content):
    criteria = tag("criteria", has_line(content, A), has_line(content, B), operator="ONE")
    assert blamed(content.scan(criteria, {A: "on\n", B: "on\n"})) == [(B, Cause.FORBIDDEN_LINE)]


def test_removing_the_thing_is_not_advice(content):
    criteria = any_of(
        content.file_test("/bin/gate", exists="none_exist"), all_of(*(has_line(content, p) for p in (A, B)))
    )
    assert "/bin/gate" not in content.scan(criteria, {"/bin/gate": ""}).explained().text


def test_another_system_is_not_advice(content):
    windows = content.extend(content.test("family", content.object("family"), field("family", "windows")))
    scan = content.scan(any_of(windows, has_line(content, A)), {})
    assert [finding.path for finding in scan.explained().findings] == [A]


def test_another_system_is_named_where_it_is_the_cause(content):
    certified = content.extend(has_line(content, B), title="A certified system", purpose="inventory")
    scan = content.scan(all_of(has_line(content, A), certified), {A: "on\n"})
    assert scan.finding().cause is Cause.UNMET_CONDITION
    assert "A certified system" in scan.explained().text
    assert B not in scan.explained().text


def guarded(content):
    """Two ways to load rules, of which a line in A selects one."""
    branches = [
        (content.extend(content.line_test(A, f"^use {path}$")), has_line(content, path)) for path in (B, C)
    ]
    return any_of(*(all_of(*branch) for branch in branches))


def test_only_the_branch_that_its_guard_selects_is_explained(content):
    scan = content.scan(guarded(content), {A: f"use {C}\n", B: "on\n"})
    assert [finding.path for finding in scan.explained().findings] == [C]


def test_the_guard_is_the_cause_when_none_holds(content):
    assert content.scan(guarded(content), {C: "on\n"}).finding().example == f"use {C}"


def test_another_rules_setting_is_called_that(content):
    criteria = all_of(has_line(content, A), content.extend(has_line(content, B), rule="neighbour"))
    scan = content.scan(criteria, {A: "on\n"})
    assert scan.finding().other_rule == "neighbour"
    assert "another rule, neighbour" in scan.explained().text


def test_an_equal_way_is_offered_too(content):
    text = content.scan(any_of(has_line(content, A), has_line(content, B)), {}).explained().text
    assert text.endswith(f"Also accepted: the same line in {B}.")
