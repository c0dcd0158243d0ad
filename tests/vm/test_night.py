"""One night with every kind of trouble in it, looked at from several sides."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.config.target import CheckSettings, HealthSettings
from harness.core.evidence import Health
from harness.target.checkpoints import open_checkpoints
from harness.target.target import open_target
from tests.command import program, spawn
from tests.samples import REJECTED, fix
from tests.vm import nights
from tests.vm.nights import enable, switch

pytestmark = pytest.mark.vm

ARCHITECT = """
import json, sys
payload = json.load(sys.stdin)
print(json.dumps(payload), file=open("received", "a"))
print("VERDICT: ESCALATE" if payload["scanner_gap_detected"] else "VERDICT: CONTINUE")
"""
RULES = (
    switch("immutable"),
    {"name": "guarded", "file": "/etc/login.defs", "pattern": r"^UMASK\s+022$"},
    switch("dormant", needs="noisy"),
    switch("lockout"),
    switch("noisy"),
    switch("cured", fix=None),
    {"name": "root_login", "file": "/etc/ssh/sshd_config", "pattern": "^PermitRootLogin no$"},
    switch("undoing", fix=None),
    switch("hanging", fix=None),
    switch("held"),
    switch("waived"),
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
    snapshots = open_checkpoints(booted_lab.target.snapshots)
    snapshots.restore("pristine")
    before = snapshots.names()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("night"))
        nights.content(*RULES)
        nights.configure(
            nights.target(booted_lab),
            "run = {fix_timeout = 15, hold = ['he*'], last = ['immutable']}\n"
            f"architect.command = {program('architect.py', ARCHITECT)}",
        )
        nights.scripts(
            "lockout",
            enable("lockout") + "echo 'DenyUsers lab' >> /etc/ssh/sshd_config\nsystemctl reload ssh",
        )
        nights.scripts(
            "noisy", enable("noisy") + enable("cured") + "logger -p daemon.err -t app 'cannot reopen log'"
        )
        never_tried = "echo 'PermitRootLogin no' >> /etc/ssh/sshd_config"
        nights.scripts("root_login", *(fix(name).read_text() for name in REJECTED), never_tried)
        undoing = enable("undoing") + "sed -i 's/^UMASK.*/UMASK 000/' /etc/login.defs"
        nights.scripts("undoing", undoing, f"# Once more.\n{undoing}", "if then")
        nights.scripts("hanging", "touch /etc/half-done; sleep 3600")
        assert spawn("waive", rule="waived", reason="by agreement").code == 0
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
    assert nights.outcomes(night.events) == {
        "lockout": "fixed",
        "noisy": "fixed",
        "cured": "cured",
        "dormant": "fixed",
        "root_login": "escalated",
        "undoing": "unfixed",
        "hanging": "unfixed",
        "held": "held",
        "waived": "waived",
        "swappiness": "fixed",
        "immutable": "fixed",
    }
    assert (night.events[-1]["event"], nights.attempts()[-1]["rule"]) == ("dropped", nights.full("immutable"))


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


def test_three_scripts_become_a_gap_that_reaches_the_architect_who_is_obeyed(night):
    assert len(nights.attempts("root_login")) == 3
    payloads = [json.loads(line) for line in Path("received").read_text().splitlines()]
    (gap,) = [payload for payload in payloads if payload["scanner_gap_detected"]]
    assert (gap["rule"], gap["trigger"]) == (nights.full("root_login"), "scanner_gap")
    assert "/etc/ssh/sshd_config" in gap["explanation"]["text"]


def test_a_fix_that_undoes_another_rule_is_reverted_and_its_repeat_and_bad_syntax_are_refused():
    first, *_ = attempts = nights.attempts("undoing")
    assert [attempt["mode"] for attempt in attempts] == ["health_failure", "refused", "refused"]
    assert (first["scan"]["result"], first["regressions"]["broken"]) == ("pass", [nights.full("guarded")])


def test_a_fix_that_hangs_is_ended_and_reverted():
    (attempt,) = nights.attempts("hanging")
    assert (attempt["mode"], "timed out" in attempt["fix"]["output"]) == ("fix_failed", True)


def test_a_setting_that_is_only_not_loaded_gets_a_reboot_within_its_attempt():
    assert [
        (attempt["rule"], attempt["verdict"]) for attempt in nights.attempts() if attempt["fix"]["rebooted"]
    ] == [(nights.full("swappiness"), "ACCEPT")]


def test_the_host_is_left_healthy_with_the_kept_fixes_and_nothing_else(night):
    assert Health.of(night.host.check_health(None)).status == "ok"
    kept = night.host.apply(
        "cd /etc; grep -lx 'enabled yes' *.conf; ls half-done ssh/sshd_config.d; grep ^UMASK login.defs", 60
    )
    assert kept.text.split() == [
        *(f"{name}.conf" for name in ("cured", "dormant", "immutable", "lockout", "noisy")),
        *("ssh/sshd_config.d:", "UMASK", "022"),
    ]
    assert (night.host.read_token(), night.left) == (None, set())


def test_evaluate_can_gather_its_own_evidence(night):
    night.host.apply("logger -p daemon.err -t app just now", 60)
    passed = spawn("evaluate", "--scan", "--json", "--dry-run", rule="noisy", duration=30).json
    assert (passed["verdict"], passed["target"], passed["health"]["status"]) == ("ACCEPT", "lab", "ok")
    assert "just now" in [entry["message"] for entry in passed["journal"]["noise"]]
    assert spawn("evaluate", "--scan", "--json", "--dry-run", rule="held").json["explanation"]["findings"]
