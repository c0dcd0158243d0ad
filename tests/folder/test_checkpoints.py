"""A folder's checkpoints are exact, and cost what has changed."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.target.checkpoints import open_checkpoints
from harness.target.target import open_target
from tests import roots

FURNISH = r"""
cd /srv; mkdir -p tree/sub empty shared
echo one >tree/a; ln tree/a tree/sub/b; ln tree/a linked; ln -s ./tree//a pointer; mkfifo pipe
cp /bin/true program; chown 7:8 program; chmod 6750 program; setcap cap_net_raw=p program
setfattr -n user.note -v kept tree tree/a; chmod 2770 shared; setfacl -m u:9:rx -m d:u:9:rwx shared
echo plain >shared/plain; setfacl -b shared/plain
truncate -s 1T sparse; printf odd >"$(printf 'not utf-8 \377\n')"
"""
DAMAGE = [
    "echo two >>tree/a",
    "chmod 0 linked; chown 5 linked",
    "rm -rf tree",
    "rm -rf tree; mkdir -p tree/sub; touch tree/sub/c",
    "rm -rf tree; ln -s /etc tree",
    "rm -rf tree; echo file >tree",
    "rm -rf pointer pipe; mkdir pointer; ln -s x pipe",
    "mv tree moved",
    "chown 1 program",
    "setfattr -x user.note tree; setfattr -n user.new -v 1 empty program",
    "setfacl -b shared; echo changed >shared/plain",
    "echo x >shared/new; ln shared/new again",
    "chmod 600 sparse not*",
    "touch -d 2001-01-01 empty; chmod 700 / .",
]


@contextmanager
def opened(root):
    target = TargetSettings(root=root)
    with open_target(target, HealthSettings(), ScanSettings(), in_run=True) as opened_target:
        backend = open_checkpoints(target)
        yield opened_target.host, backend
        for name in backend.names():
            backend.delete(name)


def state(root):
    return roots.describe(root, "srv"), root.stat().st_mode


def as_seen(host):
    """By the fix itself."""
    listing = "cd /srv; find . -printf '%p %M %U %G %T@ %l\n' | sort; getfattr -hd -m - $(find . | sort)"
    return host.connection.shell(listing).stdout


@pytest.fixture(params=[roots.overlay, roots.copy], ids=["overlay", "plain"])
def furnished(request, tmp_path):
    with request.param("bookworm", tmp_path / "image") as root:
        with opened(root) as (host, backend):
            assert host.apply(f"set -e; {FURNISH}", 60).ok
            backend.save("furnished")
        yield root


@settings(max_examples=12)
@given(st.lists(st.sampled_from(DAMAGE), min_size=1, max_size=4), st.data())
def test_every_checkpoint_comes_back_exactly_in_any_order(furnished, scripts, data):
    with opened(furnished) as (host, backend):
        backend.save("c0")
        states = {"c0": state(furnished)}
        for number, script in enumerate(scripts, start=1):
            host.apply(f"cd /srv; {script}", 60)
            seen = as_seen(host)
            backend.save(f"c{number}")
            assert as_seen(host) == seen
            states[f"c{number}"] = state(furnished)
        for name in [*data.draw(st.permutations(list(states))), "c0"]:
            backend.restore(name)
            assert state(furnished) == states[name], name


def test_each_kind_of_damage_is_undone_in_the_whole_folder(furnished):
    before = roots.describe(furnished)
    with opened(furnished) as (host, backend):
        backend.save("base")
        for script in [*DAMAGE, "rm /usr/bin/perl; rm -r /usr/share/doc /var/lib/dpkg"]:
            undamaged = state(furnished)
            assert host.apply(f"set -e; cd /srv; {script}", 60).ok, script
            assert state(furnished) == undamaged
            backend.save("damaged")
            backend.restore("base")
    assert roots.describe(furnished) == before
    assert (furnished / "srv/sparse").stat().st_blocks < 100


def test_checkpoints_hold_only_what_has_changed(root):
    with opened(root) as (host, backend):
        backend.save("base")
        host.apply("echo x >>/etc/passwd", 60)
        backend.save("next")
        kept = subprocess.run(["du", "-sk", ".state"], capture_output=True).stdout.split()[0]
        assert int(kept) < 200


def test_links_in_the_image_never_lead_a_checkpoint_out_of_it(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("ours")
    with roots.copy("bookworm", tmp_path / "image") as root:
        (root / "srv/link").symlink_to(outside)
        os.link(outside / "file", root / "srv/hard")
        (root / "srv/real").mkdir()
        (root / "srv/real/file").write_text("theirs")
        before = (outside.stat().st_mtime_ns, (outside / "file").stat().st_mode)
        with opened(root) as (host, backend):
            backend.save("base")
            swap = f"rm -r link real; mkdir link; echo theirs >link/file; ln -s {outside} real"
            assert host.apply(f"set -e; cd /srv; {swap}; echo theirs >hard; chmod 0 hard", 60).ok
            backend.save("swapped")
            for name in ("base", "swapped", "base"):
                backend.restore(name)
    assert [(path, path.read_text()) for path in outside.iterdir()] == [(Path(outside, "file"), "ours")]
    assert (outside.stat().st_mtime_ns, (outside / "file").stat().st_mode) == before
