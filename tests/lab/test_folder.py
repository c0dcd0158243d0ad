"""The lab's care for other people's files. tests/vm has it booted."""

import json
import subprocess
from pathlib import Path

import pytest

from harness import config
from harness.cli.main import run
from harness.errors import HarnessError
from harness.lab import folder, image
from harness.lab.content import read
from tests import nights

TEMPLATE = folder.Guest().config_text()


@pytest.fixture
def stopped(tmp_path):
    """What a lab leaves when the machine under it is switched off."""
    lab = folder.Lab(tmp_path / "lab")
    lab.vm.mkdir(parents=True)
    lab.marker.write_text("# Written by `harness lab up`.\n")
    lab.guest_file.write_text("{}")
    lab.config.write_text(TEMPLATE)
    folder.write_ssh_config(lab.ssh_config, lab.vm, 2222)
    return lab


def test_the_config_as_written_describes_the_lab(stopped):
    loaded = config.load(stopped.config)
    assert (loaded.target, loaded.scan) == (stopped.target, stopped.scan)
    assert [check.name for check in loaded.health.check] == ["nginx", "home page"]


@pytest.mark.parametrize("name", ["harness.toml", "ssh_config", "vm/disk.qcow2"])
def test_a_folder_with_somebody_elses_files_is_left_alone(name):
    theirs = Path("place", name)
    theirs.parent.mkdir(parents=True)
    theirs.write_text("mine")
    with pytest.raises(HarnessError, match="not the lab's own"):
        folder.up(Path("place"))
    assert not folder.down(Path("place"))
    assert theirs.read_text() == "mine"


def test_missing_packages_are_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(HarnessError, match=r"apt-get install qemu-system-x86 .*mmdebstrap|needs Linux"):
        image.check_prerequisites()


def test_down_removes_an_untouched_lab_altogether(stopped, capsys):
    for removed in (True, False):
        assert run(["lab", "down", "--dir", "lab", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["removed"] is removed
        assert not stopped.folder.exists()


def test_down_keeps_an_edited_config_and_other_files(stopped):
    stopped.config.write_text(TEMPLATE + "# mine\n")
    (stopped.folder / "notes").touch()
    assert folder.down(stopped.folder)
    assert sorted(path.name for path in stopped.folder.iterdir()) == ["harness.toml", "notes"]


@pytest.mark.parametrize("guest_json", [None, "{"])
def test_an_old_or_damaged_lab_is_not_booted_but_can_be_removed(stopped, cli, monkeypatch, guest_json):
    monkeypatch.setattr(image, "check_prerequisites", lambda: None)
    (stopped.vm / "disk.qcow2").touch()
    stopped.guest_file.unlink()
    if guest_json:
        stopped.guest_file.write_text(guest_json)
    ran = cli("lab", "up", dir=stopped.folder)
    assert (ran.code, f"harness lab down --dir {stopped.folder}" in ran.err) == (2, True)
    assert folder.down(stopped.folder)
    assert [path.name for path in stopped.folder.iterdir()] == ["harness.toml"]


def test_down_spares_a_process_that_has_inherited_a_stale_id(stopped):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bystander:
        (stopped.vm / "qemu.pid").write_text(str(bystander.pid))
        assert folder.down(stopped.folder)
        assert bystander.communicate(b"still here")[0] == b"still here"


@pytest.mark.parametrize(
    ("content", "profile", "said"),
    [
        ("absent.xml", "ours", "absent.xml"),
        ("xccdf.xml", "ours", "not a source data stream"),
        ("content.xml", "typo", "one of: ours"),
    ],
)
def test_bad_content_is_named_before_anything_is_built(cli, monkeypatch, content, profile, said):
    monkeypatch.setattr(image, "check_prerequisites", lambda: None)
    nights.content(nights.switch("example"), profile="ours")
    ran = cli("lab", "up", content=content, profile=profile)
    assert (ran.code, said in ran.err, list(Path().glob(".lab/*"))) == (2, True, [])


def test_the_repository_gets_what_the_profiles_fixes_install():
    fixes = [
        'if true; then apt-get install -y "aide" ufw; fi',
        "apt-get remove -y nginx",
        "apt-get install $1 'a;b'",
    ]
    nights.content(*(nights.switch(f"r{n}", fix=fix) for n, fix in enumerate(fixes)), profile="ours")
    assert read(Path("content.xml"), "ours").packages == ("aide", "ufw")
