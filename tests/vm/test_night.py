"""One night with the kinds of trouble that need a running system. tests/folder has the others."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.config.target import CheckSettings, HealthSettings
from harness.core.evidence import Health
from harness.target.checkpoints import open_checkpoints
from harness.target.target import open_target
from tests import nights
from tests.command import spawn
from tests.nights import enable, switch

pytestmark = pytest.mark.vm

RULES = (
    switch("lockout"),
    switch("noisy"),
    *(
        switch(name, fix=enable(name) + f"logger -p daemon.err -t {name} {name}; sleep 1")
        for name in ("one", "two")
    ),
    {
        "name": "swappiness",
        "file": "/etc/sysctl.d/90-swap.conf",
        "pattern": r"^vm\.swappiness = (\d+)$",
        "sysctl": "vm.swappiness",
        "value": "7",
        "fix": "echo 'vm.swappiness = 7' > /etc/sysctl.d/90-swap.conf",
    },
)


@pytest.fixture(scope="module")
def night(booted_lab, tmp_path_factory):
    snapshots = open_checkpoints(booted_lab.target)
    snapshots.restore("pristine")
    before = snapshots.names()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("night"))
        nights.content(*RULES)
        nights.configure(nights.target(booted_lab))
        nights.scripts(
            "lockout",
            enable("lockout") + "echo 'DenyUsers lab' >> /etc/ssh/sshd_config\nsystemctl reload ssh",
        )
        nights.scripts("noisy", enable("noisy") + "logger -p daemon.err -t app 'cannot reopen log'")
        events = nights.run()
        with open_target(
            booted_lab.target, HealthSettings(check=(CheckSettings(unit="nginx"),)), booted_lab.scan
        ) as opened:
            host = opened.host
            yield SimpleNamespace(
                folder=folder, events=events, host=host, left=set(snapshots.names()) - set(before)
            )


@pytest.fixture(autouse=True)
def in_its_folder(night, scratch_folder):
    os.chdir(night.folder)


def test_each_rule_ends_as_it_should(night):
    assert nights.outcomes(night.events) == {rule["name"]: "fixed" for rule in RULES}


def test_a_lock_out_is_reverted_with_diagnostics_and_the_next_worker_takes_over():
    locked, second = nights.attempts("lockout")
    assert (locked["mode"], locked["worker"], locked["authorship"]["fallback"]) == (
        "health_failure",
        "scripts",
        "vendor",
    )
    assert "login" in locked["reason"]
    assert "DenyUsers" in locked["diagnostics"]
    assert (second["verdict"], second["worker"]) == ("ACCEPT", "vendor")


def test_a_noisy_pass_is_kept():
    (attempt,) = nights.attempts("noisy")
    assert attempt["verdict"] == "ACCEPT"
    assert [entry["message"] for entry in attempt["journal"]["noise"] if entry["source"] == "app"] == [
        "cannot reopen log"
    ]


def test_fixes_that_share_a_snapshot_keep_their_own_changes_and_journal(night):
    assert [event["fixes"] for event in night.events if event["event"] == "saved"] == [0, 1, 2, 4, 5]
    for name in ("one", "two"):
        (attempt,) = nights.attempts(name)
        assert [change["path"] for change in attempt["changes"]] == [f"/etc/{name}.conf"]
        assert {"one", "two"} & {entry["source"] for entry in attempt["journal"]["noise"]} == {name}


def test_the_time_of_each_phase_is_in_the_report_and_on_the_page():
    phases = {(row["stage"], row["phase"]): row for row in spawn("report", "loop", "--json").json["phases"]}
    assert phases["rules", "apply"]["per_attempt"] > 0 and phases["closing", "reboot"]["seconds"] > 1
    assert "PER ATTEMPT" in spawn("report", "loop").out
    assert spawn("report", "html", out="page.html").code == 0
    assert "Time by phase" in Path("page.html").read_text()


def test_a_setting_that_is_only_not_loaded_gets_a_reboot_within_its_attempt():
    assert [
        (attempt["rule"], attempt["verdict"]) for attempt in nights.attempts() if attempt["fix"]["rebooted"]
    ] == [(nights.full("swappiness"), "ACCEPT")]


def test_the_host_is_left_healthy_with_the_kept_fixes_and_nothing_else(night):
    assert Health.of(night.host.check_health(None)).status == "ok"
    kept = night.host.apply("cd /etc; grep -lx 'enabled yes' *.conf; grep DenyUsers ssh/sshd_config", 60)
    assert kept.text.split() == ["lockout.conf", "noisy.conf", "one.conf", "two.conf"]
    assert (night.host.read_token(), night.left) == (None, set())


def test_evaluate_can_gather_its_own_evidence(night):
    night.host.apply("logger -p daemon.err -t app just now", 60)
    passed = spawn("evaluate", "--scan", "--json", "--dry-run", rule="noisy", duration=30).json
    assert (passed["verdict"], passed["target"], passed["health"]["status"]) == ("ACCEPT", "lab", "ok")
    assert "just now" in [entry["message"] for entry in passed["journal"]["noise"]]
