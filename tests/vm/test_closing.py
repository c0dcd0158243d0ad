"""What only a boot shows."""

from pathlib import Path

import pytest

from harness.config.target import HealthSettings
from harness.lab import folder
from harness.target.checkpoints import open_checkpoints
from harness.target.target import open_target
from tests import nights
from tests.nights import enable, switch

pytestmark = pytest.mark.vm


def test_a_fix_that_breaks_only_the_next_boot_is_found_taken_out_and_withdrawn(lab, host):
    breaks_boot = enable("first") + "echo 'nonsense;' > /etc/nginx/conf.d/hardening.conf"
    nights.content(switch("first", fix=breaks_boot), switch("second"))
    nights.configure(nights.target(lab))
    assert nights.outcomes(nights.run()) == {"first": "withdrawn", "second": "fixed"}
    assert [bool(attempt["withdrawn"]) for attempt in nights.attempts()] == [True, False]
    left = host.apply(
        "systemctl is-active nginx; cd /etc; grep -lx 'enabled yes' *.conf; ls nginx/conf.d", 60
    )
    assert left.text.split() == ["active", "second.conf"]
    assert open_checkpoints(lab.target).names() == ["pristine"]


def test_debian_13_has_todays_scanner_and_installs_from_its_own_repository(booted_lab, tmp_path, cli):
    nights.content(switch("logs", fix="apt-get install -y logrotate no-such-package"), profile="ours")
    choices = {"dir": tmp_path / "trixie", "release": "trixie", "content": "content.xml", "profile": "ours"}
    try:
        assert cli("lab", "up", **choices).code == 0
        lab = folder.Lab(choices["dir"])
        assert lab.content.read_bytes() == Path("content.xml").read_bytes().partition(b"?>")[2]
        assert "not made with --release bookworm" in cli("lab", "up", dir=lab.folder, release="bookworm").err
        assert cli("doctor", config=lab.config).code == 0
        with open_target(lab.target, HealthSettings(), lab.scan) as target:
            assert " 1.4." in target.scanner.ask_version().text
            installed = target.host.apply("apt-get install -y logrotate >&2 && ip -4 route show default", 300)
            assert (installed.code, installed.text) == (0, ""), installed.output
    finally:
        folder.down(choices["dir"])
    assert not choices["dir"].exists()
