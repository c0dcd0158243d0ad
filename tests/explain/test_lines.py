import pytest

from harness.core.explanation import Cause, Subject
from harness.explain import explain
from tests.explain.content import Content, all_of, any_of, field, matching, negated, number, tag

CONF = "/etc/gate.conf"
DROP_INS = r"^/etc/gate\.d/.*\.conf$"
GUESTS = r"^[ \t]*(?i)AllowGuests(?-i)[ \t]+(.+?)[ \t]*$"
TRIES = r"^\s*tries\s*=\s*(.*)$"
NO = matching("subexpression", "^no$")


def test_a_missing_line_names_the_file_and_an_example(content):
    scan = content.scan(content.line_test(CONF, GUESTS, NO), {CONF: "Port 1\n"})
    finding = scan.finding()
    assert (finding.cause, finding.subject) == (Cause.NO_MATCHING_LINE, Subject.LINE)
    assert (finding.path, finding.pattern, finding.example) == (CONF, GUESTS, "AllowGuests no")
    assert (finding.test_id, finding.object_id) == ("oval:own:tst:1", "oval:own:obj:1")
    assert scan.explained().text.startswith(f"The scanner reads only {CONF} and found no matching line.")


def test_a_missing_file_is_not_claimed_since_the_results_do_not_prove_it(content):
    assert "no matching line" in content.scan(content.line_test(CONF, GUESTS, NO), {}).explained().text


@pytest.mark.parametrize(
    ("path", "pattern", "state"),
    [
        (CONF, GUESTS, [NO]),
        (DROP_INS, TRIES, [number("subexpression", 3, "less than")]),
        (r"^/etc/gate(\.d/.*)?$", r"^\[main\]\s*\n(?:.*\n)*?lock=(on|yes)$", []),
        (CONF, r'^ARGS="(.*)"$', [matching("subexpression", r"^(.*\s)?safe=1(\s.*)?$")]),
        (CONF, r"^auth(?=.*\bstrict\b)[[:space:]]+gate\.so.*\bdeny=(\d+)", [number("subexpression", 4)]),
    ],
)
def test_writing_the_example_to_the_path_makes_the_real_scanner_pass(path, pattern, state):
    def scan(files):
        content = Content()
        return content.scan(content.line_test(path, pattern, *state), files)

    finding = scan({}).finding()
    assert scan({finding.path: finding.example + "\n"}).rule.result == "pass"


def test_no_example_is_shown_where_none_can_be_verified(content):
    scan = content.scan(content.line_test(CONF, r"^level (\d+)$", field("subexpression", "high")), {})
    assert scan.finding().example is None
    assert "`high`" in scan.explained().text


def test_an_example_with_an_open_part_says_so(content):
    finding = content.scan(content.line_test(CONF, r"^server\s+\S+$"), {}).finding()
    assert (finding.example, finding.example_has_placeholder) == ("server VALUE", True)


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ('AllowGuests "no"', "quotes count"),
        ("AllowGuests No", "case"),
        ("AllowGuests no # x", "comment counts"),
    ],
)
def test_the_right_value_in_the_wrong_spelling_is_pointed_out(content, line, hint):
    scan = content.scan(content.line_test(CONF, GUESTS, NO), {CONF: line + "\n"})
    assert (scan.finding().cause, scan.finding().line) == (Cause.WRONG_VALUE, line)
    assert hint in scan.explained().text
    assert "`^no$`" in scan.explained().text


def test_a_value_read_from_the_next_line_is_blamed_on_the_line_that_lacks_one(content):
    test = content.line_test(CONF, r"^peer\s+\S+\s+(.*)", matching("subexpression", "strict"))
    scan = content.scan(test, {CONF: "peer alpha\nport 123\n"})
    assert (scan.finding().line, scan.finding().found) == ("peer alpha", "`peer alpha`, read as `port 123`")
    assert "ends before the value" in scan.explained().text


def test_an_error_shows_the_whitespace_that_caused_it(content):
    scan = content.scan(content.line_test(CONF, TRIES, number("subexpression", 3)), {CONF: "tries = 3\t\n"})
    assert scan.rule.result == "error"
    assert r"read as `3\t`" in scan.explained().text
    assert "cannot read as a number" in scan.explained().text


def test_the_wanted_value_comes_from_the_profile(content):
    state = number("subexpression", "", "greater than or equal", var_ref=content.setting(14))
    finding = content.scan(content.line_test(CONF, TRIES, state), {CONF: "tries=8\n"}).finding()
    assert (finding.example, finding.value, finding.profile_value) == ("tries=14", "14", "xccdf_own_value_0")
    assert "at least 14" in finding.wanted


def test_of_two_evaluations_the_one_with_this_rules_value_is_explained(content):
    content.twin(5)
    test = content.line_test(CONF, TRIES, number("subexpression", var_ref=content.setting(3)))
    scan = content.scan(test, {CONF: "tries=8\n"})
    twin = explain(scan.results, scan.results.find("twin"))
    assert (scan.finding().example, twin.findings[0].example) == ("tries=3", "tries=5")


def test_a_pattern_that_cannot_match_the_first_line_is_pointed_out(content):
    scan = content.scan(content.line_test(CONF, r".*\n(HASH strong)\n"), {CONF: "HASH strong\n"})
    assert "does not match on the first line" in scan.explained().text


def test_an_option_is_added_to_those_that_are_there(content):
    test = content.line_test(CONF, r'^ARGS="(.*)"$', matching("subexpression", r"^(.*\s)?safe=1(\s.*)?$"))
    assert content.scan(test, {CONF: 'ARGS="quiet"\n'}).finding().example == 'ARGS="quiet safe=1"'


def test_a_conflict_names_both_files(content):
    files = {"/etc/gate.d/10.conf": "tries = 9\n", "/etc/gate.d/90.conf": "tries=3\n"}
    scan = content.scan(content.line_test(DROP_INS, TRIES, number("subexpression", 3)), files)
    assert (scan.finding().cause, scan.finding().path) == (Cause.CONFLICT, "/etc/gate.d/10.conf")
    assert "/etc/gate.d/90.conf is right" in scan.explained().text


def test_a_record_gets_no_other_records_value_as_its_example(content):
    test = content.line_test(CONF, r"^(\w+):", matching("subexpression", "^(root|bin)$"))
    finding = content.scan(test, {CONF: "root:0\nguest:5\n"}).finding()
    assert (finding.cause, finding.line, finding.example) == (Cause.WRONG_VALUE, "guest:", None)


def test_a_forbidden_line_in_a_backup_copy(content):
    test = content.line_test(r"^/etc/gate\.d/.*$", r"^.*OPEN.*$", exists="none_exist")
    scan = content.scan(test, {"/etc/gate.d/a": "shut\n", "/etc/gate.d/a.bak": "all OPEN\n"})
    finding = scan.finding()
    assert (finding.cause, finding.path, finding.line) == (
        Cause.FORBIDDEN_LINE,
        "/etc/gate.d/a.bak",
        "all OPEN",
    )
    assert "backup copy" in scan.explained().text


def test_a_setting_that_must_stand_once(content):
    scan = content.scan(
        content.line_test(CONF, TRIES, exists="only_one_exists"), {CONF: "tries=1\ntries=2\n"}
    )
    assert scan.finding().cause is Cause.WRONG_COUNT
    assert "2 matching lines" in scan.explained().text


def test_a_negated_search_of_a_set_takes_its_value_from_the_sibling_test(content):
    main, drop_ins = content.lines(CONF, TRIES), content.lines(DROP_INS, TRIES)
    value = content.test("textfilecontent54", main, number("subexpression", 3), exists="any_exist")
    unset = content.test(
        "textfilecontent54", content.union("textfilecontent54", main, drop_ins), exists="none_exist"
    )
    finding = content.scan(all_of(value, negated(unset)), {}).finding()
    assert (finding.place, finding.example) == (f"{CONF} and /etc/gate.d/*.conf", "tries = 3")


def captured(content, pattern):
    return tag("object_component", object_ref=content.lines(CONF, pattern), item_field="subexpression")


def variable_test(content, variable, state):
    return content.test("variable", content.object("variable", tag("var_ref", variable)), state)


@pytest.mark.parametrize("found", ["0027", "7"])
def test_a_computed_value_is_traced_to_its_line(content, found):
    def last_digit(source):
        return content.computed(tag("substring", source, substring_start=3, substring_length=1), "int")

    wanted = last_digit(tag("variable_component", var_ref=content.setting("027", "string")))
    test = variable_test(
        content, last_digit(captured(content, r"^MASK (\d+)")), number("value", var_ref=wanted)
    )
    scan = content.scan(test, {CONF: f"MASK {found}\n"})
    assert (scan.finding().line, scan.finding().example) == (f"MASK {found}", "MASK 027")
    assert "3 characters long" in scan.explained().text


def test_the_rejected_members_of_a_list_are_named(content):
    allowed = tag("split", tag("variable_component", var_ref=content.setting("a,b", "string")), delimiter=",")
    state = field("value", var_ref=content.computed(allowed), var_check="at least one")
    listed = content.computed(tag("split", captured(content, r"^Use (\S+)"), delimiter=","))
    scan = content.scan(variable_test(content, listed, state), {CONF: "Use a,weak\n"})
    assert "Not accepted in the list: `weak`." in scan.explained().text
    assert scan.finding().example == "Use a,b"


def test_a_count_names_the_file_that_was_counted(content):
    count = content.computed(tag("count", captured(content, r"^peer (\w+)")), "int")
    scan = content.scan(variable_test(content, count, number("value", 2)), {CONF: "peer a\n"})
    assert (scan.finding().cause, scan.finding().place, scan.finding().found) == (
        Cause.WRONG_COUNT,
        CONF,
        "`1`",
    )


def test_an_empty_variable_blames_the_line_that_should_fill_it(content):
    logs = content.computed(captured(content, r"^log\s\s+(/\S+)"))
    test = content.test("file", content.object("file", field("filepath", var_ref=logs)), exists="all_exist")
    scan = content.scan(test, {CONF: "log /var/log/gate\n", "/var/log/gate": ""})
    assert (scan.finding().cause, scan.finding().path) == (Cause.NO_MATCHING_LINE, CONF)
    assert "two or more are needed" in scan.explained(f"echo 'log /var/log/gate' > {CONF}").text


def test_lines_that_a_rule_is_about_are_mended_and_not_removed(content):
    none = content.line_test(CONF, r"^peer.*", exists="none_exist")
    each = content.line_test(CONF, r"^peer \S+ (.*)", matching("subexpression", r"poll \d+"))
    scan = content.scan(any_of(none, each), {CONF: "peer a fast poll 1\npeer b fast\n"})
    assert (scan.finding().cause, scan.finding().line) == (Cause.WRONG_VALUE, "peer b fast")
    assert r"That line lacks `poll \d+`." in scan.explained().text


def test_a_list_of_accepted_values_is_named_by_its_file(content):
    known = content.computed(captured(content, r"^team (\d+)"))
    state = field("subexpression", var_ref=known, var_check="at least one")
    test = content.line_test("/etc/members", r"^\w+:(\d+)", state)
    finding = content.scan(test, {CONF: "team 0\n", "/etc/members": "bob:7\n"}).finding()
    assert f"among those that the check takes from {CONF}" in finding.wanted
    assert finding.example is None


@pytest.mark.parametrize(
    ("pattern", "form"),
    [
        (r"^boot disk=.* safe$", "boot disk=VALUE safe"),
        (r"^admin\s+.*\s+grub\.pbkdf2\.sha512.*$", "admin VALUE grub.pbkdf2.sha512.VALUE"),
    ],
)
def test_a_part_that_the_pattern_leaves_empty_is_a_placeholder(content, pattern, form):
    finding = content.scan(content.line_test(CONF, pattern), {}).finding()
    assert (finding.wanted, finding.example_has_placeholder) == (f"a line of the form `{form}`", True)


def test_a_comparison_of_times_names_both_files(content):
    def changed(path):
        file = content.object("file", field("filepath", path))
        return content.computed(tag("object_component", object_ref=file, item_field="m_time"), "int")

    test = variable_test(content, changed(CONF), number("value", "", "less than", var_ref=changed("/etc/b")))
    finding = content.scan(test, {"/etc/b": "", CONF: ""}).finding()
    assert finding.wanted == "modification time below that of /etc/b"


def test_a_comparison_with_a_missing_file_blames_that_file(content):
    file = content.object("file", field("filepath", "/etc/b"))
    size = content.computed(tag("object_component", object_ref=file, item_field="size"), "int")
    limit = content.computed(captured(content, r"^limit (\d+)"), "int")
    scan = content.scan(variable_test(content, limit, number("value", var_ref=size)), {CONF: "limit 1\n"})
    assert scan.explained().text == "/etc/b is absent."
