"""The same small night on the lab, under faults that no fix caused."""

import contextlib
import os
import re
import shutil
import signal
import socket
import socketserver
import threading
import time
from pathlib import Path

import pytest

from tests import nights
from tests.nights import enable, switch

pytestmark = pytest.mark.vm

OUTCOMES = {"first": "fixed", "harmful": "unfixed", "last": "fixed"}
MODES = {"first": ["passed"], "harmful": ["health_failure"], "last": ["passed"]}
# Every tenth call fails, by turns: before it connects, after its work is done, and in the middle.
FLAKY_SSH = """#!/bin/sh
echo >>{folder}/calls
case $(($(wc -l <{folder}/calls) % 30)) in
10) echo 'ssh: connect to host lab: Connection refused' >&2 ;;
20) {ssh} "$@" >/dev/null 2>&1 ;;
0) timeout 0.2 {ssh} "$@" | head -c 20 ;;
*) exec {ssh} "$@" ;;
esac
exit 255
"""


@pytest.fixture(autouse=True)
def three_rules(lab):
    counted = "echo >>/etc/runs\n"
    nights.content(
        switch("first", fix=counted + enable("first")),
        switch("harmful", fix=enable("harmful") + "systemctl stop nginx"),
        switch("last", fix=counted + enable("last")),
    )
    nights.configure(nights.target(lab))


def assert_same_as_a_calm_night(events, host):
    assert nights.outcomes(events) == OUTCOMES
    judged = {name: [mode for mode in nights.modes(name) if mode != "interrupted"] for name in OUTCOMES}
    assert judged == MODES
    host.disconnect()
    assert host.apply("systemctl is-active nginx; wc -l </etc/runs", 60).text.split() == ["active", "2"]


def test_one_ssh_call_in_ten_fails(host, tmp_path, monkeypatch):
    Path("bin").mkdir()
    Path("bin/ssh").write_text(FLAKY_SSH.format(folder=tmp_path, ssh=shutil.which("ssh")))
    Path("bin/ssh").chmod(0o700)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
        events = nights.run()
    assert Path("calls").read_text().count("\n") > 30
    assert_same_as_a_calm_night(events, host)


class Limiter(socketserver.ThreadingTCPServer):
    """A relay that, as `ufw limit` does, rejects the sixth new connection in 30 s. Rejected ones count."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port = port
        self.knocks = []
        self.rejected = 0

    def verify_request(self, *_):
        # Somebody has just logged in four times, so that even a slow night meets the limit.
        self.knocks += [time.monotonic()] * (1 if self.knocks else 5)
        is_allowed = len(self.knocks) < 6 or self.knocks[-1] - self.knocks[-6] > 30
        self.rejected += not is_allowed
        return is_allowed

    def finish_request(self, client, _address):
        with socket.create_connection(("127.0.0.1", self.port)) as server:
            threading.Thread(target=relay, args=(client, server), daemon=True).start()
            relay(server, client)


def relay(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def test_new_connections_are_limited(lab, host):
    port = int(re.search(r"Port (\d+)", lab.ssh_config.read_text())[1])
    with Limiter(port) as limiter:
        threading.Thread(target=limiter.serve_forever, daemon=True).start()
        nights.configure(nights.target(lab, table=f"[target]\nport = {limiter.server_address[1]}"))
        try:
            events = nights.run()
        finally:
            limiter.shutdown()
    assert limiter.rejected > 0
    assert_same_as_a_calm_night(events, host)


def test_nginx_is_down_for_a_minute(lab, host):
    def keep_nginx_down():
        end = time.monotonic() + 60
        while time.monotonic() < end:
            host.connection.run(["systemctl", "stop", "nginx"], timeout=5, root=True, fresh=True, once=True)
        host.connection.run(["systemctl", "start", "nginx"], timeout=30, root=True, fresh=True)

    nights.configure(nights.target(lab), "run.group = 1")
    with nights.running() as process:
        events = nights.wait_for(process, event="attempt_begun", rule=nights.full("first"))
        keep_nginx_down()
        events += nights.wait_for(process, event="finished")
        assert process.wait() == 0
    assert "trying_again" in [event.get("code") for event in events]
    assert_same_as_a_calm_night(events, host)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_signal_ends_the_scan_in_the_guest(lab, host, jobs):
    def is_scanning():
        return host.connection.run(["pgrep", "-f", "^sleep 987"], timeout=30).ok

    slow = "printf '#!/bin/sh\\nsleep 987\\n' >/usr/local/bin/oscap; chmod 755 /usr/local/bin/oscap"
    assert host.apply(slow, 60).ok
    unreachable = "[[target]]\nname = 'gone'\n"
    nights.configure(nights.target(lab, table="[[target]]") + unreachable)
    with nights.running("--dry-run", "--jobs", str(jobs)) as process:
        nights.wait_until(is_scanning)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 130
    assert not is_scanning()
    assert "harness" not in host.apply("ls /var/tmp", 60).text
