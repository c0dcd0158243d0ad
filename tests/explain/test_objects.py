from pathlib import Path

import pytest

from harness.core.explanation import Cause, Subject
from harness.scap import oval
from harness.scap.oval import OvalResult
from tests.explain.content import all_of, bits, field, is_only_not_loaded, matching, number
from tests.installed import installed

KEY = "/etc/gate.key"
NONE_BUT_OWNER = dict.fromkeys(["uexec", "gread", "gwrite", "gexec", "oread", "owrite", "oexec"], False)


def by_state(content):
    return content.file_test(KEY, *bits(**NONE_BUT_OWNER))


def by_excluding_the_right(content):
    links = content.filter("file", "exclude", field("type", "symbolic link"))
    right = content.filter("file", "exclude", *bits(**NONE_BUT_OWNER))
    return content.file_test(KEY, filters=[links, right], exists="none_exist")


def by_including_the_wrong(content):
    wrong = content.filter("file", "include", *bits(**dict.fromkeys(NONE_BUT_OWNER, True)), operator="OR")
    return content.file_test(KEY, filters=[wrong], exists="none_exist")


@pytest.mark.parametrize("test", [by_state, by_excluding_the_right, by_including_the_wrong])
def test_modes_are_octal_however_the_content_asks(content, test):
    scan = content.scan(test(content), {KEY: ("", 0o444)})
    finding = scan.finding()
    assert (finding.cause, finding.path, finding.value) == (Cause.WRONG_MODE, KEY, "0400")
    assert scan.explained().text == f"{KEY} has mode 0444.\n  wanted:  mode 0600 or stricter, such as 0400"


def test_where_one_bit_would_do_a_file_is_not_left_open_to_all(content):
    open_to_all = content.filter("file", "include", *bits(sticky=False, owrite=True))
    scan = content.scan(
        content.file_test(KEY, filters=[open_to_all], exists="none_exist"), {KEY: ("", 0o666)}
    )
    assert (scan.finding().value, scan.finding().wanted) == (
        "0644",
        "a mode with 1000 set or 0002 clear, such as 0644",
    )


@pytest.mark.parametrize(("name", "cause"), [("user_id", Cause.WRONG_OWNER), ("group_id", Cause.WRONG_GROUP)])
def test_an_owner_or_group(content, name, cause):
    finding = content.scan(content.file_test(KEY, number(name, 4242)), {KEY: ""}).finding()
    assert (finding.cause, finding.attribute, finding.value) == (cause, name, "4242")


def test_a_file_that_is_proved_absent(content):
    scan = content.scan(content.file_test(KEY), {})
    assert (scan.finding().cause, scan.explained().text) == (Cause.MISSING, f"{KEY} is absent.")


def test_a_file_that_must_go(content):
    finding = content.scan(content.file_test(KEY, exists="none_exist"), {KEY: ""}).finding()
    assert (finding.cause, finding.path) == (Cause.FORBIDDEN, KEY)


def test_many_items_are_counted_and_not_listed(content):
    files = content.object("file", field("path", "/srv"), matching("filename", ".*"))
    scan = content.scan(
        content.test("file", files, *bits(oread=False)), {f"/srv/{n}": "" for n in range(200)}
    )
    assert "and 196 more" in scan.explained().text
    assert len(scan.explained().findings) == 25


def test_a_package_by_another_name(content):
    installed("dpkg", "run this test on Debian")
    scan = content.scan(content.test("dpkginfo", content.object("dpkginfo", field("name", "own-gate"))))
    assert (scan.finding().subject, scan.finding().name) == (Subject.PACKAGE, "own-gate")
    assert scan.explained().text == "Package own-gate is not installed."
    assert "Your fix installed other-gate" in scan.explained("apt-get install -y other-gate").text


def mount_test(content):
    option = field("mount_options", "ownopt", entity_check="at least one")
    return content.test("partition", content.object("partition", field("mount_point", "/proc")), option)


def test_a_mount_option(content):
    finding = content.scan(mount_test(content)).finding()
    assert (finding.cause, finding.name, finding.value) == (Cause.WRONG_VALUE, "/proc", "ownopt")


def test_a_mount_option_that_is_only_in_fstab(content):
    fix = "echo 'proc /proc proc defaults,ownopt 0 0' >> /etc/fstab"
    assert is_only_not_loaded(content.scan(mount_test(content)).explained(fix))


@pytest.mark.parametrize(("stored", "lags"), [("Other", True), ("Linux", False)])
def test_a_running_value_lags_only_if_the_file_is_right(content, stored, lags):
    Path("sysctl.conf").write_text(f"kernel.ostype = {stored}\n")
    path = str(Path.cwd() / "sysctl.conf")
    on_disk = content.line_test(path, r"^kernel.ostype = (\w+)", field("subexpression", "Other"))
    running = content.test(
        "sysctl", content.object("sysctl", field("name", "kernel.ostype")), field("value", "Other")
    )
    explanation = content.scan(all_of(on_disk, running)).explained()
    assert is_only_not_loaded(explanation) is lags
    assert (explanation.findings[-1].name, explanation.findings[-1].value) == ("kernel.ostype", "Other")


@pytest.mark.parametrize(
    ("state", "enabled", "lags"),
    [("inactive", True, True), ("failed", True, False), ("inactive", False, False)],
)
def test_a_unit_lags_only_if_it_is_enabled_and_was_never_tried(content, monkeypatch, state, enabled, lags):
    """Made by hand, since systemd's probes need a booted machine."""
    unit = oval.Object("", "systemdunitproperty", {"property": oval.Entity("property", "ActiveState")})
    active = oval.State("", (oval.Entity("value", "active"),))
    item = oval.OvalItem({"unit": ("gate.service",), "value": (state,)}, OvalResult.FALSE)
    runs = oval.Test("runs", "", unit, (active,), "any_exist", "all", "AND", OvalResult.FALSE, (item,))
    target = oval.OvalItem({"dependency": ("gate.service",) if enabled else ()})
    wants = oval.Test("wants", "", unit, (), "any_exist", "all", "AND", OvalResult.TRUE, (target,))
    criteria = tuple(oval.Node(test.result, test=test) for test in (wants, runs))
    root = oval.Node(OvalResult.FALSE, children=criteria, definition=oval.Definition("", "", "compliance"))
    scan = content.scan(content.file_test(KEY), {})
    monkeypatch.setattr("harness.scap.oval_report.OvalReport.trees", lambda *_: [root])
    assert scan.explained().text.splitlines()[0] == f"Unit gate.service has ActiveState `{state}`."
    assert (scan.finding().cause is Cause.NOT_LOADED) is lags


def test_an_account(content):
    root = content.object("password", field("username", "root"))
    scan = content.scan(content.test("password", root, field("login_shell", "/own/shell")))
    assert (scan.finding().subject, scan.finding().name) == (Subject.ACCOUNT, "root")
    assert "wanted:  login shell `/own/shell`" in scan.explained().text


def test_any_other_type_of_test(content):
    query = content.object(
        "xmlfilecontent", field("filepath", "/etc/gate.xml"), field("xpath", "/gate/@open")
    )
    scan = content.scan(
        content.test("xmlfilecontent", query, field("value_of", "no")),
        {"/etc/gate.xml": '<gate open="yes"/>'},
    )
    assert scan.explained().text.splitlines() == [
        "/etc/gate.xml has value `yes`.",
        "  wanted:  value `no`",
        "  The scanner looked for xpath `/gate/@open`.",
    ]


def test_a_masked_field_is_not_taken_for_an_empty_one(content):
    bob = content.object("password", field("username", "bob"))
    test = content.test("password", bob, field("password", "x", mask="true"))
    scan = content.scan(test, {"/etc/passwd": "bob:hunter22:1:1::/:/bin/sh\n"})
    assert scan.finding().found == "password [masked]"


def test_the_other_end_of_a_range_is_named(content):
    tests = [
        content.file_test(KEY, number("size", bound, operation))
        for bound, operation in ((9, "less than or equal"), (1, "greater than or equal"))
    ]
    text = content.scan(all_of(*tests), {KEY: ""}).explained().text
    assert "size at least 1\n  Another test of the check asks for size at most 9." in text
