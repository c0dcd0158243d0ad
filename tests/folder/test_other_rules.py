"""`evaluate --scan` with no `--before` checks the other rules, against whatever is known of them."""

import subprocess
import time
from pathlib import Path

import pytest

from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.target.target import open_target
from tests import nights
from tests.explain.content import Content, bits, field, matching, tag

OWN = "echo 'enabled yes' >>/etc/own.conf\n"
HARM = "chmod 666 /etc/passwd\n"


@pytest.fixture
def image(root):
    """`own` and `old` fail on files of their own. The other rules pass."""
    content = Content()
    anywhere = tag(
        "behaviors", recurse="directories", recurse_direction="down", recurse_file_system="all", max_depth=2
    )
    open_to_all = content.filter("file", "include", field("type", "regular"), *bits(owrite=True))
    sweep = content.object(
        "file", anywhere, field("path", "/"), matching("filename", r"\.swept$"), open_to_all
    )
    others = {
        "passwd": content.file_test("/etc/passwd", *bits(owrite=False)),
        "old": content.line_test("/etc/old.conf", "^enabled yes$"),
        "kept": content.line_test("/etc/kept.d/kept.conf", "^enabled yes$"),
        "neighbour": content.line_test("/etc/own.conf", "^neighbour yes$"),
        "sweep": content.test("file", sweep, exists="none_exist"),
    }
    content._other_rules += [content._rule(name, content.definition(test)) for name, test in others.items()]
    content._write(Path(), content.line_test("/etc/own.conf", "^enabled yes$"), "own", None, "compliance", {})
    subprocess.run(["oscap", "ds", "sds-compose", "xccdf.xml", "content.xml"], check=True)
    nights.configure(nights.folder_target(root))
    (root / "etc/own.conf").write_text("neighbour yes\n")
    (root / "etc/kept.d").mkdir()
    (root / "etc/kept.d/kept.conf").write_text("enabled yes\n")
    return root


def store_scan(root, cli):
    scan = ScanSettings(content=Path("content.xml"))
    with open_target(TargetSettings(root=root), HealthSettings(), scan) as target:
        Path("scan.xml").write_bytes(target.scanner.arf())
    assert cli("import", "scan.xml", target="image").code == 0


def know(baseline, root, cli):
    if "stored" in baseline:
        store_scan(root, cli)
    if "mark" in baseline:
        assert cli("mark", "--json").json["rules"] == 6


def apply(root, script):
    """The script edits only files, and the folder is its root."""
    subprocess.run(["bwrap", "--unshare-all", "--bind", root, "/", "sh", "-ec", script], check=True)


def evaluated(root, cli, script, *, told=True, rule="own", **more):
    apply(root, script)
    Path("fix.sh").write_text(script)
    return cli("evaluate", "--scan", "--json", rule=rule, **({"fix": "fix.sh"} if told else {}), **more)


def names(rules):
    return [rule.removeprefix("xccdf_own_rule_") for rule in rules]


def codes(attempt):
    return [warning["code"] for warning in attempt["warnings"]]


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("baseline", ["mark", "stored", "stored and mark"])
def test_a_fix_that_opens_passwd_is_reverted_for_that_rule_alone(image, cli, baseline, told):
    know(baseline, image, cli)
    ran = evaluated(image, cli, OWN + HARM, told=told)
    assert (ran.code, names(ran.json["regressions"]["broken"])) == (1, ["passwd"])
    assert "0666" in ran.json["regressions"]["explanations"]["xccdf_own_rule_passwd"]


@pytest.mark.parametrize(
    ("harm", "told", "rule"),
    [
        (HARM, True, "passwd"),
        (HARM, False, "passwd"),
        ("rm /etc/kept.d/kept.conf", True, "kept"),
        ("rm /etc/kept.d/kept.conf", False, "kept"),
        ("chmod 666 /etc/link", True, "passwd"),
        ("touch /etc/a.swept; chmod 666 /etc/a.swept", True, "sweep"),
    ],
)
def test_with_nothing_to_compare_with_it_is_neither_accepted_nor_blamed(image, cli, harm, told, rule):
    (image / "etc/link").symlink_to("passwd")
    ran = evaluated(image, cli, OWN + harm, told=told)
    assert (ran.code, ran.json["error"]["code"]) == (2, "baseline_missing")
    assert f"1 other failing rule ({rule})" in ran.json["error"]["message"]
    assert not Path(".harness").exists()


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("baseline", ["", "mark", "stored"])
def test_a_harmless_fix_is_accepted_and_only_a_check_that_was_made_is_listed(image, cli, baseline, told):
    know(baseline, image, cli)
    attempt = evaluated(image, cli, OWN, told=told).json
    is_certain = bool(baseline) or told
    assert (attempt["verdict"], codes(attempt)) == ("ACCEPT", [] if is_certain else ["regressions_unchecked"])
    assert ("regressions" in [check["name"] for check in attempt["health"]["checks"]]) is is_certain
    assert cli("replay", "--json").json["changes"] == []


@pytest.mark.parametrize("baseline", ["", "mark", "stored"])
def test_rules_that_already_failed_on_the_same_file_or_anywhere_are_not_held_against_it(image, cli, baseline):
    apply(image, ": >/etc/own.conf; touch /etc/a.swept; chmod 666 /etc/a.swept")
    know(baseline, image, cli)
    assert evaluated(image, cli, OWN).code == 0


def test_drift_since_the_stored_scan_is_not_the_fixs_doing(image, cli):
    store_scan(image, cli)
    apply(image, HARM)
    time.sleep(4)
    assert evaluated(image, cli, OWN, told=False, duration=1).json["error"]["code"] == "baseline_missing"
    attempt = evaluated(image, cli, OWN).json
    assert (attempt["verdict"], codes(attempt), names(attempt["regressions"]["drifted"])) == (
        "ACCEPT",
        ["drifted"],
        ["passwd"],
    )


@pytest.mark.parametrize(("baseline", "code"), [("", 2), ("stored", 1), ("mark", 1)])
def test_a_scan_that_was_stored_after_the_fix_excuses_nothing(image, cli, baseline, code):
    know(baseline, image, cli)
    apply(image, OWN + HARM)
    store_scan(image, cli)
    assert evaluated(image, cli, OWN + HARM).code == code


@pytest.mark.parametrize("keeps_mark", [True, False])
def test_a_rule_that_was_fixed_since_the_stored_scan_is_guarded(image, cli, monkeypatch, keeps_mark):
    store_scan(image, cli)
    assert evaluated(image, cli, "echo 'enabled yes' >/etc/old.conf", rule="old").code == 0
    if not keeps_mark:
        monkeypatch.setenv("XDG_STATE_HOME", str(Path("elsewhere").absolute()))
    assert names(evaluated(image, cli, OWN + "rm /etc/old.conf").json["regressions"]["broken"]) == ["old"]


def test_a_policy_that_only_warns_needs_no_baseline(image, cli):
    nights.configure(nights.folder_target(image), "policy.on_regression = 'warn'")
    attempt = evaluated(image, cli, OWN + HARM).json
    assert (attempt["verdict"], names(attempt["regressions"]["unattributed"])) == ("ACCEPT", ["passwd"])


def test_a_failed_scan_of_the_other_rules_accepts_nothing(image, cli):
    Path("content.xml").write_text(
        Path("content.xml").read_text().replace("<status>draft", "<status>invalid")
    )
    ran = evaluated(image, cli, OWN)
    assert (ran.code, ran.json["error"]["code"]) == (2, "scan_failed")
