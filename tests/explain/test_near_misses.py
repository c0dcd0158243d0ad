import pytest

from harness.core.explanation import Cause
from harness.explain.near_misses import mismatch_reason
from tests.explain.content import Content, all_of, any_of, bits, matching

CONF = "/etc/gate.conf"
STORE = r"^Store=(\w+)$"
DISK = matching("subexpression", "^disk$")


@pytest.fixture(scope="module")
def no_line(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("scan"))
        content = Content()
        return content.scan(content.line_test(CONF, STORE, DISK), {CONF: ""})


def test_the_right_line_in_a_file_that_is_not_read(no_line):
    fix = "echo Store=disk > /etc/gate.conf.d/10.conf"
    finding = no_line.finding(fix)
    assert (finding.cause, finding.path, finding.fix_path) == (
        Cause.WRONG_FILE,
        CONF,
        "/etc/gate.conf.d/10.conf",
    )
    assert "to /etc/gate.conf.d/10.conf, which this check does not read." in no_line.explained(fix).text


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("Store = disk", "spaces round `=`"),
        ("store=disk", "case matters"),
        ('Store="disk"', "it has quotes"),
        ("  Store=disk", "indented"),
        ("Store=disk ", "ends in whitespace"),
        ("#Store=disk", "commented out"),
        ("Store=disk # why", "ends in a comment"),
        ("-Store=disk", "starts with a dash"),
    ],
)
def test_a_line_that_misses_the_pattern_gets_the_reason(no_line, line, reason):
    fix = f"echo '{line}' >> {CONF}"
    assert (no_line.finding(fix).cause, no_line.finding(fix).fix_line) == (Cause.PATTERN_MISSED, line)
    assert reason in no_line.explained(fix).text


def test_the_reason_is_the_change_that_would_pass_and_not_just_match(content):
    scan = content.scan(content.line_test(CONF, r"^Store +(.+)$", DISK), {})
    assert "`=` where whitespace is needed" in scan.explained(f"echo Store=disk > {CONF}").text


def test_a_line_is_held_only_against_the_wanted_line_that_it_is_most_like(content):
    ban, shun = (content.line_test(CONF, line) for line in (r"^ban\s+disk$", r"^load\s+disk\s+/bin/false$"))
    explanation = content.scan(all_of(ban, shun), {}).explained(f"echo 'load disk /usr/bin/false' > {CONF}")
    assert {finding.example: finding.cause for finding in explanation.findings} == {
        "load disk /bin/false": Cause.PATTERN_MISSED,
        "ban disk": Cause.NO_MATCHING_LINE,
    }


def test_an_edit_that_found_nothing_to_change(no_line):
    fix = f"sed -i 's/^Store=.*/Store=disk/' {CONF}"
    assert no_line.finding(fix).cause is Cause.NO_EFFECT
    assert "an edit does nothing" in no_line.explained(fix).text


def test_a_line_about_something_else_is_no_near_miss(no_line):
    explanation = no_line.explained(f"echo Port=1 >> {CONF}")
    assert explanation.findings == no_line.explained().findings
    assert f"Your fix wrote `Port=1` to {CONF}, but no line there matches" in explanation.text


def test_an_insert_is_not_said_to_have_matched_no_line(no_line):
    assert "the scan did not find it there" in no_line.explained(f"sed -i '1i Store=disk' {CONF}").text


def test_an_inserted_line_is_overridden_by_the_last_match(content):
    test = content.line_test(CONF, r"(?:.*\n)*Store=(\w+)", DISK)
    scan = content.scan(test, {CONF: "Store=disk\nStore=ram\n"})
    assert "reads only the last match" in scan.explained(f"sed -i '1i Store=disk' {CONF}").text


def test_the_first_line_is_not_suspected_when_the_cause_is_known(content):
    scan = content.scan(content.line_test(CONF, r"\nStore=(\w+)$", DISK), {})
    assert "first line" in scan.explained().text
    assert "first line" not in scan.explained(f"echo 'Store=disk # why' >> {CONF}").text


def test_a_line_outside_its_section(content):
    scan = content.scan(content.line_test(CONF, r"^\[Gate\]\n(?:.*\n)*Store=(\w+)$", DISK), {})
    assert "does not stand below `[Gate]`" in scan.explained(f"sed -i '1i Store=disk' {CONF}").text


def test_a_fix_that_changed_only_the_file_of_a_test_that_passes(content):
    tests = [content.line_test("/etc/b", "^use gate"), content.line_test(CONF, STORE, DISK)]
    scan = content.scan(all_of(*tests), {"/etc/b": "use gate Store=disk\n"})
    text = scan.explained("sed -i 's/$/ Store=disk/' /etc/b").text
    assert f"Your fix changed /etc/b, but the line is looked for in {CONF}." in text


def test_a_fix_that_changed_only_other_files(no_line):
    assert "Your fix changed /etc/other, which" in no_line.explained("chmod 600 /etc/other").text


def test_an_appended_line_is_hidden_by_the_first_match(content):
    scan = content.scan(
        content.line_test(CONF, STORE, DISK, first_only=True), {CONF: "Store=ram\nStore=disk\n"}
    )
    assert "reads only the first match" in scan.explained(f"echo Store=disk >> {CONF}").text


def test_a_line_that_serves_another_test_is_not_blamed(content):
    tests = [content.line_test(CONF, rf"^watch arch={arch} open$") for arch in ("b32", "b64")]
    scan = content.scan(all_of(*tests), {CONF: "watch arch=b64 open\n"})
    assert scan.finding(f"echo 'watch arch=b64 open' > {CONF}").fix_line is None


def test_of_two_equal_ways_the_one_that_the_fix_took_is_explained(content):
    scan = content.scan(any_of(*(content.line_test(path, STORE, DISK) for path in (CONF, "/etc/b"))), {})
    findings = scan.explained("echo 'Store = disk' > /etc/b").findings
    assert [(finding.path, finding.option) for finding in findings] == [("/etc/b", 0), (CONF, 1)]


def test_the_mode_that_the_fix_set(content):
    scan = content.scan(content.file_test(CONF, *bits(gread=False)), {CONF: ("", 0o640)})
    assert "Your fix set the mode" in scan.explained(f"chmod 640 {CONF}").text


def test_the_one_word_that_differs_is_named():
    reason = mismatch_reason("-F id!=-1 -k mine", "-F id!=unset -k VALUE", lambda line: "id!=unset" in line)
    assert reason == "it has `id!=-1` where `id!=unset` would match"


def test_no_reason_is_given_that_would_not_help():
    assert mismatch_reason("a = b", "c=d", lambda line: False) is None
