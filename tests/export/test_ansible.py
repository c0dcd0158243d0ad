"""The playbook under the real ansible-playbook. Each host is a root folder that runs, with no systemd."""

from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests import containers, nights, roots
from tests.command import configure
from tests.export.fixes import BREAKOUTS, accept, files_in, hostile, play


@pytest.fixture
def hosts(tmp_path):
    """Start hosts by name, once each."""
    with ExitStack() as stack:
        started = {}

        def start(name):
            if name not in started:
                root = stack.enter_context(roots.overlay("trixie", tmp_path / name))
                started[name] = stack.enter_context(containers.running(root))
            return started[name]

        yield start


@pytest.fixture
def roll(cli, hosts):
    def export_and_play(names, batches="1"):
        assert cli("export", "ansible", out="rollout.yml", batches=batches).code == 0
        inventory = {
            name: {
                "ansible_ssh_executable": hosts(name).fake_ssh(f"ssh-{name}"),
                "ansible_python_interpreter": "/usr/bin/python3",
            }
            for name in names
        }
        return play(inventory, harness_reboot=False, ansible_become=False, ansible_pipelining=True)

    return export_and_play


def having(name):
    return {path.parts[0]: path.read_text() for path in Path().glob(f"*/etc/{name}")}


def test_an_unhealthy_host_goes_back_and_stops_it_until_that_is_mended(roll, hosts):
    configure("health.check = [{name = 'app', command = 'test ! -e /etc/broken'}]")
    accept("a", "printf a >>/etc/made; [ ! -e /etc/odd ] || touch /etc/broken; exit 3", exit_code=3)
    hosts("two").sh("touch /etc/odd")
    stopped = roll(["one", "two", "three"])
    assert (stopped.returncode != 0, "The check app failed" in stopped.stdout) == (True, True), stopped.stdout
    assert (having("made"), having("broken")) == ({"one": "a"}, {})
    hosts("two").sh("rm /etc/odd")
    assert (roll(["one", "two"], batches="100%").returncode, having("made")) == (0, {"one": "a", "two": "a"})


def test_a_host_that_no_new_login_confirms_goes_back_alone(roll, hosts):
    configure("apply.confirm_timeout = 10")
    accept("a", "touch /etc/locked /var/log/ran")
    stopped = roll(["one", "two"])
    assert (stopped.returncode != 0, "Permission denied" in stopped.stdout) == (True, True), stopped.stdout
    nights.wait_until(lambda: not having("locked"))
    assert list(Path().glob("*/var/log/ran")) == [Path("one/var/log/ran")]


def test_text_stays_text_and_an_advisory_check_stops_nothing(roll, hosts, tmp_path):
    out = hosts("one").root / "out"
    out.mkdir()
    scripts, text = hostile(Path("/out")), BREAKOUTS.format("/out/broke-out")
    local = BREAKOUTS.format(out / "broke-out")
    configure(
        f"""[[health.check]]
        name = '''{local}'''
        command = ['sh', '-c', 'printf %s "$HARNESS_HOST$0" > {out}/local; false', '''{local}''']
        on = 'local'
        required = false
        [[health.check]]
        command = ['sh', '-c', 'printf %s "$0" > /out/check', '''{text}''']"""
    )
    played = roll(["one"])
    assert played.returncode == 0, played.stdout
    assert files_in(out) == {**scripts, "local": f"one{local}".encode(), "check": text.encode()}


def test_reboots_stand_where_the_run_had_them_and_no_module_runs_as_the_user(cli):
    configure("health.check = [{unit = 'nginx'}]")
    for name in "abc":
        accept(name, "true", rebooted=name != "b")
    [played] = yaml.load(cli("export", "ansible").out, yaml.BaseLoader)
    a, b, c = (f"Fix {name} (attempt id-{name})" for name in "abc")
    names = [task["name"] for task in played["tasks"]]
    assert [name for name in names if name.startswith(("Fix", "Reboot"))] == [a, "Reboot", b, c, "Reboot"]
    assert names.count("Confirm the change") == 5

    def leaves(tasks):
        return [leaf for task in tasks for leaf in (leaves(task["block"]) if "block" in task else [task])]

    as_user = [task for task in leaves(played["tasks"]) if task.get("become") == "false"]
    assert as_user and all("ansible.builtin.raw" in task for task in as_user)


@pytest.mark.parametrize("batches", ["0", "1,", "101%", "{{ 1 }}"])
def test_a_batch_must_be_a_number_or_a_share(cli, batches):
    accept("a", "true")
    ran = cli("export", "ansible", batches=batches)
    assert (ran.code, ran.out, "--batches" in ran.err) == (2, "", True)
