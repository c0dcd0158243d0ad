import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from harness import signals
from harness.config.target import CheckSettings, TargetSettings
from harness.target.connections.ssh import Ssh
from harness.target.health import run_checks
from tests.installed import installed

THIRD_TIME_LUCKY = "echo >>tries; [ $(wc -l <tries) -ge 3 ]"


def check(ssh=None, default_timeout=30, **settings):
    (result,) = run_checks([CheckSettings(**settings)], timeout=default_timeout, connection=ssh)
    return result


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_command_is_healthy_on_exit_zero_whatever_it_prints():
    assert check(command="echo UNHEALTHY").ok
    failed = check(command="echo fine; exit 4", name="app", required=False)
    assert (failed.name, failed.ok, failed.detail, failed.required) == ("app", False, "exited 4: fine", False)


def test_an_argument_list_meets_no_shell():
    assert check(command=("echo", "$HOME; false")).output == "$HOME; false"


def test_a_check_that_hangs_or_cannot_start_has_failed():
    assert check(command="sleep 600", default_timeout=0.1).detail == "timed out after 0.1 s"
    assert check(command="sleep 600", timeout=0.2).detail == "timed out after 0.2 s"
    assert check(command=("./missing",)).detail.startswith("could not start")


@pytest.mark.parametrize(("retries", "ok", "tries"), [(0, False, 1), (1, False, 2), (5, True, 3)])
def test_retries_stop_at_the_first_success(retries, ok, tries):
    assert check(command=THIRD_TIME_LUCKY, retries=retries, retry_delay=0.01).ok is ok
    assert Path("tries").read_text().count("\n") == tries


def test_a_url_is_healthy_unless_its_status_is_an_error(site):
    installed("curl", "install curl")
    assert check(url=f"{site}/").ok
    assert "404" in check(url=f"{site}/missing").detail


def test_only_local_checks_work_when_the_target_is_out_of_reach(monkeypatch):
    installed("ssh", "install openssh-client")
    monkeypatch.setattr(signals, "pause", lambda _: None)
    Path("ssh_config").write_text("ProxyCommand false\n")
    with Ssh(TargetSettings(host="unreachable", ssh_config=Path("ssh_config"))) as ssh:
        assert check(ssh, command="true", on="local").ok
        assert check(ssh, command="true").detail.startswith("could not log in")
