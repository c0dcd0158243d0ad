"""What is collected from a host that is not healthy."""

from types import SimpleNamespace

from harness import process
from harness.target import health


def test_the_log_of_sshd_is_asked_for_under_both_of_its_names(tmp_path):
    # In place of `timeout`, which starts every command, so that none of them runs on this machine.
    (tmp_path / "timeout").write_text("#!/bin/sh\n")
    (tmp_path / "timeout").chmod(0o700)

    def run(argv, **_):
        return process.run(argv, timeout=30, env={"PATH": f"{tmp_path}:/usr/bin:/bin"})

    assert "--identifier=sshd --identifier=sshd-session" in health.diagnostics(SimpleNamespace(run=run))
