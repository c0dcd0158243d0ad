"""Rules about running state, of which a folder has none. The scanner finds this machine's kernel."""

import os
from pathlib import Path

import pytest

from harness.core.names import short_name
from tests import nights
from tests.command import spawn
from tests.programs.system import BENCHMARKS, open_system


def sysctl(name, value, **more):
    """It wants `kernel.ostype`, which is `Linux` on every machine, to be `value`: running, and on disk."""
    fix = f"echo 'ostype = {value}' >/etc/{name}.conf"
    rule = {"file": f"/etc/{name}.conf", "pattern": r"^ostype = (\w+)$", "sysctl": "kernel.ostype"}
    return {"name": name, "value": value, "fix": fix, **rule, **more}


def reported():
    (report,) = spawn("report", "run", "--json").json["targets"]
    return {short_name(rule["rule"]): rule for rule in report["rules"]}


@pytest.mark.parametrize("root", ["bookworm", "trixie"], indirect=True)
def test_they_are_never_fixed_and_never_a_gap_whatever_this_machine_runs(root):
    (root / "etc/already.conf").write_text("ostype = Linux\n")
    nights.content(
        sysctl("agrees", "Linux"),
        sysctl("differs", "Other"),
        sysctl("already", "Linux"),
        sysctl("missed", "Other", fix=None),
    )
    nights.configure(nights.folder_target(root))
    nights.scripts("missed", *(f"echo 'ostype = Other' >/etc/elsewhere{number}" for number in range(4)))
    events = nights.run()
    left = dict.fromkeys(("agrees", "differs", "already"), "after_boot")
    assert nights.outcomes(events) == {**left, "missed": "unfixed"}
    assert (root / "etc/differs.conf").read_text() == "ostype = Other\n"

    rules = reported()
    assert {(rules[name]["after"], rules[name]["standing"]) for name in left} == {
        ("notchecked", "after_boot")
    }
    assert (rules["missed"]["after_boot"], rules["missed"]["gap"]) == ("wrong_on_disk", None)
    assert nights.modes("missed") == ["inconclusive"] * 4
    assert "Linux" not in rules["missed"]["explanation"]
    assert "/etc/missed.conf" in rules["missed"]["explanation"]

    (kept,) = nights.attempts("differs")
    assert (kept["verdict"], kept["scan"]["result"], kept["fix"]["rebooted"]) == (
        "ACCEPT",
        "notchecked",
        False,
    )
    assert [warning["code"] for warning in kept["warnings"]] == ["check_after_boot"]
    assert spawn("replay", "--json").code == 0
    assert "check after boot" in spawn("history", rule="differs").out
    assert [worker["fixed"] for worker in spawn("report", "workers", "--json").json["workers"]] == [0]


def test_a_setting_that_is_right_on_disk_is_guarded_like_a_pass(root):
    nights.content(sysctl("first", "Other"), nights.switch("later", fix=None))
    nights.scripts("later", nights.enable("later") + "rm /etc/first.conf")
    nights.configure(nights.folder_target(root))
    assert nights.outcomes(nights.run()) == {"first": "after_boot", "later": "unfixed"}
    assert nights.attempts("later")[0]["regressions"]["broken"] == [nights.full("first")]


def test_outside_a_run_too_it_is_no_fixed_rule(root):
    (root / "etc/first.conf").write_text("ostype = Linux\n")
    nights.content(sysctl("first", "Linux"))
    nights.configure(nights.folder_target(root))
    assert "to check after boot" in spawn("evaluate", "--scan", rule="first").out
    assert (reported()["first"]["outcome"], reported()["first"]["after"]) == ("after_boot", "notchecked")


def test_the_evidence_says_whose_running_state_its_scans_show(root):
    nights.content(sysctl("first", "Linux"))
    nights.configure(nights.folder_target(root))
    nights.run()
    assert "scans_not_booted" in spawn("export", "evidence", out="out").err
    (note,) = Path("out").rglob("README.txt")
    assert "scanned for first; those results do not count" in note.read_text()


def scanned(root, benchmark, names, script=""):
    with open_system(root, benchmark, Path.cwd()) as system:
        system.run(script)
        ids = {name: system.rule_id(name) for name in names}
        rules = system.scanner.scan(list(ids.values())).rules
        assert system.scanner.fallback is None
    return {name: (rules[id_].result, rules[id_].after_boot) for name, id_ in ids.items()}


@pytest.mark.parametrize("benchmark", BENCHMARKS)
@pytest.mark.parametrize("root", ["trixie"], indirect=True)
def test_units_are_judged_by_their_files(root, benchmark):
    units = root / "etc/systemd/system"
    for name in ("cron", "nginx"):
        (units / f"{name}.service").symlink_to("/dev/null")
    (units / "multi-user.target.wants/rsyslog.service").unlink()
    expected = {
        "cron_on": ("fail", "wrong_on_disk"),
        "rsyslog_on": ("fail", "wrong_on_disk"),
        "timesyncd_on": ("fail", "wrong_on_disk"),
        "journald_on": ("notchecked", "right_on_disk"),
        "nginx_off": ("notchecked", "right_on_disk"),
    }
    # The guide's rule for timesyncd does not apply beside chrony.
    assert scanned(root, benchmark, expected, "dpkg --purge chrony") == expected


@pytest.mark.parametrize("benchmark", BENCHMARKS)
@pytest.mark.parametrize("root", ["trixie"], indirect=True)
@pytest.mark.parametrize("is_lent", [False, True])
def test_rules_are_told_apart_by_what_they_read(root, benchmark, is_lent):
    if is_lent:
        (root / "usr/bin/oscap").unlink()
    Path(root, "srv/open").touch()
    Path(root, "srv/open").chmod(0o666)
    os.chown(root / "srv/open", 4321, 4321)
    expected = {
        "ssh_root": ("fail", None),
        "nothing_open_to_all": ("fail", None),
        "known_groups": ("fail", None),
        "bluetooth_off": ("pass", None),
        "random_addresses": ("fail", "wrong_on_disk"),
        "cron_on": ("notchecked", "right_on_disk"),
        "nginx_off": ("fail", None),
        "tmp_apart": ("notchecked", "unseen"),
        "tmp_nodev": ("notchecked", "unseen"),
        "no_open_mail_port": ("notchecked", "unseen"),
        "mainframe_audits": ("notapplicable", None),
        "no_desktop": ("notapplicable", None),
    }
    assert scanned(root, benchmark, expected) == expected
