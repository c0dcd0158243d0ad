"""A target's own `health` and `scan` add to the shared tables."""

from pathlib import Path

import pytest

from harness import HarnessError, config, evaluate
from tests import nights
from tests.command import configure, spawn
from tests.samples import tried

SHARED = """
[health]
required = true
timeout = 7
check = [{name = "shared", command = "test ! -e down"}]
[scan]
content = "content.xml"
profile = "base"
tailoring = "site.xml"
"""


def test_a_failing_shared_check_reverts_on_a_target_with_its_own():
    configure(f"target.health.check = [{{name = 'own', command = 'true'}}]\n{SHARED}")
    Path("down").touch()
    attempt = evaluate(**tried("plain", health=None))
    assert [(check.name, check.ok) for check in attempt.health.checks] == [("own", True), ("shared", False)]
    assert attempt.verdict == "REVERT"


@pytest.mark.parametrize(
    "own", ["", "required = false", 'check = [{name = "shared", command = "test ! -e down"}]']
)
def test_keys_that_a_target_leaves_out_keep_the_shared_value(own):
    configure(f"{SHARED}[target.health]\n{own}\n[target.scan]\nslice = false")
    loaded = config.load()
    assert loaded.target.health == loaded.health
    scan = loaded.target.scan
    assert (scan.slice, scan.profile, scan.tailoring) == (False, "base", Path.cwd() / "site.xml")


def test_each_target_of_a_fleet_overrides_for_itself():
    configure(
        f"{SHARED}[[target]]\nname = 'a'\nhealth.timeout = 30\nscan = {{profile = '', tailoring = ''}}\n"
        "[[target]]\nname = 'b'\nscan.profile = 'other'"
    )
    a, b = config.load().targets
    assert (a.health.timeout, len(a.health.check)) == (30, 1)
    assert (a.scan.content.name, a.scan.profile, a.scan.tailoring) == ("content.xml", None, None)
    assert (b.scan.profile, b.scan.tailoring.name) == ("other", "site.xml")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("target.health.timeout = 5\nhealth.chek = []", "unknown key health.chek"),
        ("target.health.check = []\nhealth = 5", ": health: Expected"),
        (f"target.health.check = [{{name = 'x'}}]\n{SHARED}", r"target.health.check\[0\]"),
        (f"target.health.check = 5\n{SHARED}", "target.health.check"),
        ("target = [5]", r"target\[0\]"),
    ],
)
def test_a_fault_is_reported_where_it_was_written(text, said):
    configure(text)
    with pytest.raises(HarnessError, match=said):
        config.load()


def test_a_run_the_doctor_undo_and_an_export_make_both_checks(root):
    nights.content(nights.switch("kept"), nights.switch("harmful"))
    shared = "health.check = [{name = 'shared', command = 'test ! -e /etc/harmful.conf -a ! -e /etc/down'}]"
    nights.configure(nights.folder_target(root), shared, workers=("vendor",))
    assert nights.outcomes(nights.run())["harmful"] != "fixed"
    assert not (root / "etc/harmful.conf").exists()

    script = spawn("export", "script", out="-").out
    assert ("/etc/broken" in script, "/etc/down" in script) == (True, True)

    (root / "etc/down").touch()
    for command in (["doctor"], ["undo", "--rule", "kept"]):
        ran = spawn(*command)
        assert (ran.code != 0, "shared" in ran.out + ran.err) == (True, True)
