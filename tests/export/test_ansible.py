"""The playbook under the real ansible-playbook. Each host is a folder of the test's, and no fix leaves it."""

import sys
from pathlib import Path

import pytest
import yaml

from tests.command import configure
from tests.export.fixes import BREAKOUTS, accept, files_in, hostile, play

# Stands in for ssh: it runs the command here, unless the host has been locked.
SSH = """#!/bin/sh
[ ! -e {folder}/locked ] || {{ echo Permission denied >&2; exit 255; }}
for command; do :; done
case " $* " in *" -O "*) exit 0 ;; esac
exec sh -c "$command"
"""


@pytest.fixture
def roll(cli, tmp_path):
    """Export, and play on the named hosts. In a fix or a check, $HARNESS_STATE is the host's folder."""

    def host(name):
        folder = tmp_path / name
        folder.mkdir(exist_ok=True)
        ssh = folder / "ssh"
        ssh.write_text(SSH.format(folder=folder))
        ssh.chmod(0o755)
        return {"harness_state": str(folder), "ansible_ssh_executable": str(ssh)}

    def export_and_play(names, batches="1"):
        assert cli("export", "ansible", out="rollout.yml", batches=batches).code == 0
        return play(
            {name: host(name) for name in names},
            harness_reboot=False,
            ansible_become=False,
            ansible_pipelining=True,
            ansible_python_interpreter=sys.executable,
        )

    return export_and_play


def logs():
    return {path.parent.name: path.read_text() for path in Path().glob("*/log")}


def test_it_stops_at_the_first_unhealthy_host_and_goes_on_once_that_is_mended(roll):
    configure("health.check = [{name = 'app', command = 'test ! -e $HARNESS_STATE/broken'}]")
    accept(
        "a",
        "cd $HARNESS_STATE; printf a >> log; [ $HARNESS_HOST != two ] || touch broken; exit 3",
        exit_code=3,
    )
    hosts = ["one", "two", "three", "four"]
    stopped = roll(hosts, batches="1,2")
    assert (stopped.returncode, "The check app failed" in stopped.stdout) == (2, True), stopped.stdout
    assert logs() == dict.fromkeys(hosts[:3], "a")
    Path("two/broken").unlink()
    assert (roll(hosts, batches="100%").returncode, logs()) == (0, dict.fromkeys(hosts, "a"))


@pytest.mark.parametrize(
    ("script", "said"), [("touch locked", "Permission denied"), ("exit 1", "(attempt id-a) exited 1")]
)
def test_a_lock_out_or_a_failed_fix_stops_it_too(roll, script, said):
    accept("a", f"cd $HARNESS_STATE; printf a >> log; {script}")
    stopped = roll(["one", "two", "three"])
    assert (stopped.returncode != 0, said in stopped.stdout, logs()) == (True, True, {"one": "a"})


def test_text_stays_text_and_an_advisory_check_stops_nothing(roll, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    scripts, text = hostile(out), BREAKOUTS.format(out / "broke-out")
    configure(
        f"""[[health.check]]
        name = '''{text}'''
        command = ['sh', '-c', 'printf %s "$HARNESS_HOST$0" > {out}/check; false', '''{text}''']
        on = 'local'
        required = false"""
    )
    played = roll(["one"])
    assert played.returncode == 0, played.stdout
    assert files_in(out) == {**scripts, "check": f"one{text}".encode()}


def test_reboots_stand_where_the_run_had_them_and_only_builtin_modules_are_used(cli):
    for name in "abc":
        accept(name, "true", rebooted=name != "b")
    [played] = yaml.load(cli("export", "ansible").out, yaml.BaseLoader)
    reboot = ["Check health", "See whether a reboot is due", "Reboot", "Check health"]
    a, b, c = (f"Fix {name} (attempt id-{name})" for name in "abc")
    assert [task["name"] for task in played["tasks"][2:-1]] == [a, *reboot, b, c, *reboot]
    tasks = [inner for task in played["tasks"] for inner in task.get("block", [task])]
    assert all(any(key.startswith("ansible.builtin.") for key in task) for task in tasks)


@pytest.mark.parametrize("batches", ["0", "1,", "101%", "{{ 1 }}"])
def test_a_batch_must_be_a_number_or_a_share(cli, batches):
    accept("a", "true")
    ran = cli("export", "ansible", batches=batches)
    assert (ran.code, ran.out, "--batches" in ran.err) == (2, "", True)
