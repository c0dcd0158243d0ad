"""Fixes for checks whose pattern gives no example, judged by the real scanner and the real programs."""

import pytest

from harness.explain import explain
from tests import roots
from tests.explain.content import FAMILIES, all_of, bits, field, matching, number, tag
from tests.programs import rules
from tests.programs.rules import (
    PASSWORD_STACK,
    RSYSLOG,
    TEXT,
    Rule,
    captured,
    like,
    line,
    no_line,
    variable_test,
)
from tests.programs.system import OWN, add, open_system

RULE = r"^-a always,exit -F path=(\S+)(?: -F perm=x)? -F auid>=1000 -k \S+$"
FOR_A = "-a always,exit -F path=/srv/a -F perm=x -F auid>=1000 -k"
PROGRAMS = "for name in a b.c; do install -m 4755 /dev/null /srv/$name; done; touch /srv/plain\n"
NO_TOKEN = "sed -i 's/ use_authtok//' pam.d/common-password\n"


def each(object_, name):
    return tag("object_component", object_ref=object_, item_field=name)


def as_many(content, first, second):
    first, second = (content.computed(tag("count", step), "int") for step in (first, second))
    return variable_test(content, first, number("value", var_ref=second))


def programs_audited(content):
    privileged = content.filter("file", "include", *bits(suid=True))
    programs = content.object("file", field("path", "/srv"), matching("filename", "."), privileged)
    paths = content.computed(each(programs, "filepath"))
    for_others = content.filter(TEXT, "exclude", field("subexpression", "", "not equal", var_ref=paths))
    where = matching("filepath", r"^/etc/audit/rules\.d/.*\.rules$"), matching("pattern", RULE)
    naming = content.object(TEXT, *where, number("instance", 1, "greater than or equal"), for_others)
    known = field("subexpression", var_ref=paths, var_check="at least one")
    counts = as_many(content, each(programs, "filepath"), each(naming, "subexpression"))
    return all_of(content.test(TEXT, naming, known), counts)


def homes_exist(content):
    named = captured(content, "/etc/passwd", r"^[^:\n]+:x:\d{4}:\d+:[^:\n]*:([^:\n]+):.*sh$")
    where = field("path", var_ref=content.computed(named), var_check="at least one")
    nil = {"xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance", "xsi:nil": "true"}
    return as_many(content, each(content.object("file", where, tag("filename", **nil)), "path"), named)


def changed_in_the_past(content):
    days = each(content.object("shadow", matching("username", "^(ann|bob)$")), "chg_lst")
    seconds = tag(
        "arithmetic", days, tag("literal_component", "86400", datatype="int"), arithmetic_operation="multiply"
    )
    age = content.computed(tag("time_difference", seconds, format_2="seconds_since_epoch"), "int")
    states = [
        content.state("variable", number("value", *bound))
        for bound in ((0, "greater than or equal"), (2 * 10**9, "less than"))
    ]
    return content.test("variable", content.object("variable", tag("var_ref", age)), states=states)


KINDS = {
    "programs_audited": Rule(programs_audited),
    "homes_exist": Rule(homes_exist),
    "changed_in_the_past": Rule(changed_in_the_past),
    "uses_token": Rule(
        line(PASSWORD_STACK, r"^password\s+(.*pam_unix.*)$", like(r"^[^#]+pam_unix\.so\s[^#]+use_authtok.*$"))
    ),
    "no_old_listener": Rule(no_line(RSYSLOG, r"^\$(?:(?:InputTCP|UDP)ServerRun|ModLoad +im(?:tcp|udp))")),
    "sudo_asks": rules.RULES["sudo_asks"],
}


@pytest.fixture(scope="module")
def opened_folder(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("kinds")
    with pytest.MonkeyPatch.context() as patch, roots.overlay("trixie", scratch / "image") as root:
        patch.setitem(FAMILIES, "shadow", "unix")
        patch.setattr(rules, "RULES", KINDS)
        with open_system(root, OWN, scratch) as system:
            yield system


@pytest.mark.parametrize(
    ("rule", "script", "named", "asking", "answer"),
    [
        (
            "programs_audited",
            PROGRAMS,
            "none for /srv/a and /srv/b.c",
            "grep -rho 'path=.* -F perm=x' /etc/audit/rules.d",
            "path=/srv/a -F perm=x\npath=/srv/b.c -F perm=x",
        ),
        (
            "programs_audited",
            PROGRAMS + add("audit/rules.d/a.rules", *(f"{FOR_A} {key}" for key in "abc")),
            "several for /srv/a",
            "grep ^- /etc/audit/rules.d/a.rules",
            f"{FOR_A} a",
        ),
        (
            "homes_exist",
            "useradd -m -s /bin/sh ann; chmod 750 ~ann; useradd -s /bin/sh -d '/srv/a b/$bob' bob",
            "Absent: /srv/a b/$bob",
            "stat -c %U:%a ~ann ~bob ~bob/.profile",
            "ann:750\nbob:700\nbob:600",
        ),
        (
            "changed_in_the_past",
            "useradd ann; useradd bob; chage -d 100 ann; chage -d 90000 bob",
            "in the future for bob",
            "grep -c -e ^ann:.:100: -e ^bob:.:$(($(date +%s) / 86400)): /etc/shadow",
            "2",
        ),
        (
            "uses_token",
            NO_TOKEN,
            "use_authtok",
            "grep -c '^[^#]*use_authtok' /etc/pam.d/common-password",
            "1",
        ),
        (
            "uses_token",
            NO_TOKEN + "sed -i '/pam_unix.so/s/$/ # no use_authtok/' pam.d/common-password",
            "use_authtok",
            "grep -oE '# no use_authtok|yescrypt use_authtok$' /etc/pam.d/common-password",
            "# no use_authtok\nyescrypt use_authtok",
        ),
        (
            "no_old_listener",
            add(
                "rsyslog.d/a.conf", "$ModLoad imudp", "$UDPServerRun 514", "$ModLoad imtcp", "$ModLoad immark"
            )
            + add("rsyslog.d/b.conf", "$InputTCPMaxSessions 9", 'input(port="514" type="imtcp")'),
            "$ModLoad",
            "grep -hv ^# /etc/rsyslog.d/[ab].conf",
            "$ModLoad immark",
        ),
        (
            "sudo_asks",
            add("sudoers.d/a", "Defaults insults # never !authenticate"),
            "!authenticate",
            "cat /etc/sudoers.d/a",
            "Defaults insults\n# never !authenticate",
        ),
    ],
)
def test_it_is_explained_and_one_fix_is_enough(after, rule, script, named, asking, answer):
    system = after(script)
    results = system.scanner.scan([system.rule_id(rule)])
    assert named in explain(results, results.rules[system.rule_id(rule)]).text
    system.assert_one_fix_is_enough(rule)
    assert system.run(asking).strip() == answer


@pytest.mark.parametrize(
    ("rule", "script", "question"),
    [
        ("homes_exist", "useradd -s /bin/sh -d /nonexistent ann", "where the home folder of ann"),
        ("homes_exist", "for name in ann bob; do useradd -s /bin/sh -d /srv/both $name; done", "/srv/both"),
        ("programs_audited", "install -m 4755 /dev/null '/srv/a -k b'", "what to do with /srv/a -k b"),
    ],
)
def test_what_no_script_can_know_is_asked(after, rule, script, question):
    assert question in after(script).derive(rule).needs_person
