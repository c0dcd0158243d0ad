"""Examples and advice that would do harm if they followed the pattern alone."""

import pytest

from harness.explain import hollow_pass_warning
from harness.oval.patterns import matches
from tests.explain.content import all_of, any_of, field, matching, number, tag

SSHD = "/etc/ssh/sshd_config"
PASSWD = "root:x:0:0::/root:/bin/sh\ntoor:x:0:0::/root:/bin/sh\nann:x:1000:1000::/home/ann:/bin/sh\n"


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"^auth\N+x", "auth a x", True),
        (r"^auth\N+x", "auth\nx", False),
        (r"a\\N", r"a\N", True),
        (r"a\Z", "a\n", True),
        (r"a\z", "a\n", False),
        (r"^\Qa.b\E\h\H$", "a.b\tc", True),
        (r"^\Qa.b\E$", "axb", False),
    ],
)
def test_patterns_are_read_as_pcre_does(pattern, text, expected):
    assert matches(pattern, text) is expected


@pytest.mark.parametrize("text", ["", "MaxStartups 10:10:100\n"])
def test_tests_on_parts_of_one_line_get_one_example(content, text):
    parts = [
        (r"(\d+):\d+:\d+", 10, "less"),
        (r"\d+:(\d+):\d+", 30, "greater"),
        (r"\d+:\d+:(\d+)", 60, "less"),
    ]
    tests = [
        content.line_test(
            SSHD, rf"^MaxStartups {part}$", number("subexpression", bound, f"{way} than or equal")
        )
        for part, bound, way in parts
    ]
    explained = content.scan(all_of(*tests), {SSHD: text}).explained()
    assert {(each.example, each.example_has_placeholder) for each in explained.findings} == {
        ("MaxStartups 10:30:60", False)
    }
    assert explained.text.count("wanted:") == 1 and "part 2: at least 30" in explained.text


@pytest.mark.parametrize(
    ("path", "pattern", "form"),
    [
        ("/etc/default/grub", r'^GRUB_CMDLINE_LINUX="(?:.*\s)?audit=1', 'GRUB_CMDLINE_LINUX="... audit=1"'),
        ("/boot/grub/grub.cfg", r"^.*/vmlinuz.*\saudit=1", "... audit=1"),
        ("/etc/pam.d/common-auth", r"^auth\N+pam_unix\.so", "auth ... pam_unix.so"),
        ("/etc/resolv.conf", r"^nameserver\s+([0-9.]+)$", "nameserver VALUE"),
        ("/etc/app.conf", r"^@@define\sDIR\s+(/.*)$", "@@define DIR /VALUE"),
        ("/etc/crontab", r'^.*mail\s*-s\s*".*"\s*.+@.+$', '... mail -s"VALUE" VALUE@VALUE'),
    ],
)
def test_what_is_not_a_whole_line_is_shown_as_a_form(content, path, pattern, form):
    finding = content.scan(content.line_test(path, pattern), {}).finding()
    assert (finding.wanted, finding.example_has_placeholder) == (f"a line of the form `{form}`", True)


@pytest.mark.parametrize(
    ("path", "pattern", "example"),
    [
        ("/etc/csh.cshrc", r"^\s*(?i)UMASK\s+027", "umask 027"),
        ("/etc/profile", r"^IDLE=9\s*readonly IDLE\s*export IDLE$", "IDLE=9\nreadonly IDLE\nexport IDLE"),
        ("/etc/fapolicyd/compiled.rules", r"^deny\s*perm=any\s*all\s*:\s*all", "deny perm=any all : all"),
        ("/etc/pam_pkcs11/pam_pkcs11.conf", r"^cert_policy =.*ocsp_on.*$", "cert_policy = ocsp_on;"),
    ],
)
def test_a_line_is_spelt_as_its_program_needs(content, path, pattern, example):
    assert content.scan(content.line_test(path, pattern), {}).finding().example == example


def test_no_name_is_made_up_for_a_file_outside_a_folder_of_drop_ins(content):
    test = content.line_test(r"^/etc/app.*\.conf$", "^level 1$")
    assert content.scan(test, {"/etc/other": ""}).finding().path == "/etc/app.conf"


def test_an_alternative_names_its_line_where_there_are_several_and_never_a_packages_file(content):
    first, second = content.line_test("/etc/a", "^one 1$"), content.line_test("/etc/b", "^two 2$")
    others = [content.line_test(path, "^one 1$") for path in ("/usr/lib/a", "/etc/c")]
    text = content.scan(all_of(any_of(first, *others), second), {}).explained().text
    assert text.endswith("a line like `one 1` in /etc/c.") and "/usr/lib/a" not in text


def test_a_second_line_is_asked_for_as_that(content):
    fields = (
        field("filepath", "/etc/app"),
        matching("pattern", "^server"),
        number("instance", 1, "greater than"),
    )
    test = content.test("textfilecontent54", content.object("textfilecontent54", *fields))
    assert "wants 2 matching lines" in content.scan(test, {"/etc/app": "server a\n"}).explained().text


def test_a_list_of_choices_is_given_whole(content):
    test = content.line_test(SSHD, r"^Ciphers (\S+)$", matching("subexpression", r"^((a-1|b\.2|c),?)+$"))
    assert content.scan(test, {}).finding().example == "Ciphers a-1,b.2,c"


def test_no_cipher_is_offered_that_sshd_has_dropped(content):
    allowed = matching("subexpression", r"^((aes128-ctr|rijndael-cbc@lysator\.liu\.se),?)+$")
    test = content.line_test(SSHD, r"^Ciphers (\S+)$", allowed)
    assert content.scan(test, {}).finding().example == "Ciphers aes128-ctr"


def test_a_mask_of_bits_is_given_in_octal(content):
    test = content.line_test("/etc/app", r"^mode (\d+)$", number("subexpression", 416, "bitwise or"))
    assert "no bit outside 0640" in content.scan(test, {}).explained().text


def test_at_most_one_is_not_none(content):
    path = "/etc/pam.d/common-auth"
    fields = (
        field("filepath", path),
        matching("pattern", r"^auth\N+pam_unix\.so"),
        number("instance", 1, "greater than"),
    )
    test = content.test(
        "textfilecontent54", content.object("textfilecontent54", *fields), exists="none_exist"
    )
    finding = content.scan(test, {path: "auth required pam_unix.so\n" * 2}).finding()
    assert (finding.cause, finding.line) == ("wrong_count", None)
    assert finding.wanted.startswith("at most one")


def test_those_who_share_an_id_are_named(content):
    uids = tag(
        "object_component",
        object_ref=content.lines("/etc/passwd", r"^[^:]+:x:(\d+):"),
        item_field="subexpression",
    )
    all_, distinct = (content.computed(tag("count", each), "int") for each in (uids, tag("unique", uids)))
    test = content.test(
        "variable", content.object("variable", tag("var_ref", all_)), number("value", var_ref=distinct)
    )
    assert content.scan(test, {"/etc/passwd": PASSWD}).finding().found == "`0` for root and toor"


def test_a_pass_on_an_empty_list_of_files_is_hollow(content):
    logs = tag(
        "object_component", object_ref=content.lines("/etc/app", r"^log (\S+)$"), item_field="subexpression"
    )
    files = content.object(
        "file", field("filepath", var_ref=content.computed(logs), var_check="at least one")
    )
    scan = content.scan(
        content.test("file", files, number("user_id", 0), exists="any_exist"), {"/etc/app": ""}
    )
    assert "its list of files, from /etc/app, is empty" in hollow_pass_warning(scan.results, scan.rule)
