"""An explanation names every reason why a fix's line misses, in the terms of the program."""

import pytest

from tests.explain.content import number

SSHD = "/etc/ssh/sshd_config"
AUDIT = "/etc/audit/rules.d/a.rules"
UNIT = "has a unit, and the check takes only a bare number"


def test_the_file_the_unit_the_form_and_the_value(content):
    at_most_60 = number("subexpression", 60, "less than or equal")
    scan = content.scan(content.line_test(SSHD, r"^LoginGraceTime +(\d+)$", at_most_60), {SSHD: ""})
    drop_in = f"{SSHD}.d/a.conf"
    for value, path, causes in [
        (" 1m", drop_in, ["does not read", f"`1m` {UNIT}", "means 60 seconds"]),
        (" 90", drop_in, ["does not read", "value is not accepted"]),
        (" 1m30s", SSHD, [UNIT, "means 90 seconds", "value is not accepted"]),
        ("=1m # ours", drop_in, ["does not read", UNIT, "it has `=`", "ends in a comment"]),
    ]:
        text = scan.explained(f"echo 'LoginGraceTime{value}' >>{path}").text
        assert [cause for cause in causes if cause not in text] == [], text
        assert ("not accepted" in text) == ("value is not accepted" in causes), text


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ("-F path=/etc/own -F perm=aw", "the same rule to auditd, in another syntax"),
        ("-F arch=b64 -F path=/etc/own -F perm=wa", "the same rule to auditd for `arch=b64`"),
        ("-F path=/etc/own -F perm=rwa", "all that and more"),
        ("-F path=/etc/own -F perm=w", "lacks the permission `a`"),
        ("-F path=/etc/own -F perm=wa -F auid>=1000", "records less"),
    ],
)
def test_an_audit_rule_in_another_syntax(content, fields, reason):
    scan = content.scan(content.line_test(AUDIT, r"^-w /etc/own -p wa -k \w+$"), {AUDIT: ""})
    text = scan.explained(f"echo '-a always,exit {fields} -k own' >>{AUDIT}").text
    assert reason in text and "would match" not in text
