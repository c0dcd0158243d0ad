"""What only a reboot shows."""

import pytest

from harness.lab import folder
from harness.target.checkpoints import open_checkpoints
from tests.vm import nights
from tests.vm.nights import enable, switch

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
    assert open_checkpoints(lab.target.snapshots).names() == ["pristine"]


def test_two_vms_in_one_run_beside_a_target_that_is_down(lab, tmp_path):
    second = folder.up(tmp_path / "second")
    try:
        absent = "[[target]]\nname = 'gone'\nhost = 'lab'\nssh_config = 'absent'\n"
        absent += "[target.snapshots]\nkind = 'qmp'\nsocket = 'absent'\n"
        nights.content(switch("easy"))
        nights.configure(
            absent + nights.target(lab, "one", "[[target]]") + nights.target(second, "two", "[[target]]")
        )
        *events, failure = nights.run("--jobs", 3, code=2)
    finally:
        folder.down(tmp_path / "second")
    assert failure["error"]["message"].startswith("gone: ")
    for name in ("one", "two"):
        own = [event for event in events if event["target"] == name]
        assert nights.outcomes(own) == {"easy": "fixed"}
    order = [event["event"] for event in events if event["event"] in ("started", "finished")]
    assert order == ["started", "started", "finished", "finished"]
