"""The exports of a real run, on the lab as it was before that run."""

import shlex
from pathlib import Path

import pytest

from harness.config.target import CheckSettings, HealthSettings, ScanSettings
from harness.target.checkpoints import open_checkpoints
from harness.target.target import open_target
from tests import nights
from tests.command import configure
from tests.export.fixes import accept, play
from tests.labs import PRISTINE
from tests.live import LiveHost
from tests.samples import ROOT

pytestmark = pytest.mark.vm

OLDEST_ANSIBLE = str(ROOT / ".venv/ansible-2.14/bin/ansible-playbook")
RULES = (
    nights.switch("first"),
    nights.switch("second", fix=f"test -e /etc/first.conf && {nights.enable('second')}exit 3"),
    nights.switch("harmful", fix=f"{nights.enable('harmful')}systemctl stop nginx"),
)


def by_script(host, *arguments):
    host.connection.require(
        host.connection.shell("cat >/root/rollout.sh", stdin=Path("rollout.sh").read_bytes()), "copy"
    )
    return host.connection.run(["bash", "/root/rollout.sh", *arguments], timeout=600, root=True, once=True)


def by_playbook(lab, names=("lab",), **options):
    ssh = shlex.join(["-F", str(lab.ssh_config)])
    python = "/usr/bin/python3"
    hosts = {name: {"ansible_host": "lab", "ansible_ssh_common_args": ssh} for name in names}
    return play(hosts, ansible_pipelining=True, ansible_python_interpreter=python, **options)


def restore(lab, host):
    host.disconnect()
    open_checkpoints(lab.target).restore(PRISTINE)
    assert host.reconnect()


def boot_id(host):
    return host.connection.run(["cat", "/proc/sys/kernel/random/boot_id"], timeout=30, fresh=True).text


@pytest.mark.slow
def test_each_export_brings_a_fresh_vm_to_where_the_run_ended(lab, cli):
    nights.content(*RULES)
    nights.configure(nights.target(lab), workers=("vendor",))
    outcomes = nights.outcomes(nights.run_up_to_closing())
    assert list(outcomes.values()) == ["fixed", "fixed", "unfixed"]
    assert (
        cli("export", "script", out="rollout.sh").code
        == cli("export", "ansible", out="rollout.yml").code
        == 0
    )

    def script():
        first_boot = boot_id(host)
        by_script(host, "--reboot")
        nights.wait_until(lambda: host.reconnect() and boot_id(host) not in ("", first_boot))
        # The guard confirms the boot by itself.
        nights.wait_until(lambda: host.connection.shell("! test -L /.remediation-harness/current").ok)
        assert by_script(host).ok

    def playbook():
        played = by_playbook(lab)
        assert played.returncode == 0, played.stdout

    health = HealthSettings(check=(CheckSettings(unit="nginx"),))
    with open_target(lab.target, health, ScanSettings(content=Path("content.xml"))) as opened:
        host = opened.host
        for roll_out in (script, playbook):
            restore(lab, host)
            baseline, first_boot = host.baseline(), boot_id(host)
            roll_out()
            assert host.reconnect() and boot_id(host) != first_boot
            assert [check for check in host.check_health(baseline) if not check.ok] == []
            assert list(opened.scanner.scan().by_rule.values()) == ["pass", "pass", "fail"]


def test_a_fix_that_makes_a_unit_fail_is_taken_back(host, cli):
    assert not host.connection.shell("systemd-run --wait --unit=failed-anyway false").ok
    accept("a", "touch /etc/made; systemd-run --wait --unit=failed-now false; true")
    assert cli("export", "script", out="rollout.sh").code == 0
    stopped = by_script(host, "--reboot")
    assert (stopped.code, b"newly failed: failed-now.service\n" in stopped.stderr) == (1, True)
    assert host.connection.shell("test ! -e /etc/made").ok
    assert host.failed_units() == ("failed-anyway.service",)


@pytest.mark.slow
@pytest.mark.parametrize("program", [OLDEST_ANSIBLE, "ansible-playbook"], ids=["2.14", "newest"])
def test_a_lock_out_stops_the_playbook_and_the_host_goes_back_alone(lab, cli, program):
    configure("apply.confirm_timeout = 30")
    accept("a", "echo 'DenyUsers lab' >/etc/ssh/sshd_config.d/deny.conf")
    assert cli("export", "ansible", out="rollout.yml", batches="1").code == 0
    played = by_playbook(lab, ("first", "second"), program=program, harness_reboot=False)
    assert (played.returncode != 0, "Permission denied" in played.stdout) == (True, True), played.stdout
    # The two names are one machine, so it is the first that has to be found locked.
    assert "changed: [first]" in played.stdout and "fatal: [first]" in played.stdout
    assert "ok: [second]" not in played.stdout
    LiveHost(lab).wait_for("test ! -e /etc/ssh/sshd_config.d/deny.conf")
