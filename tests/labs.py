"""One lab VM for the whole session, handed to each test in its pristine state."""

from contextlib import contextmanager

import pytest

from harness.config.target import HealthSettings
from harness.errors import HarnessError
from harness.lab import folder
from harness.target.checkpoints import open_checkpoints
from harness.target.target import open_target
from tests.installed import unavailable

PRISTINE = "pristine"


@contextmanager
def booted(place, **choices):
    """A lab with the snapshot `pristine`. `choices` are the flags of `harness lab up`."""
    try:
        try:
            lab = folder.up(place, **choices)
        except HarnessError as error:
            if error.code != "lab_unavailable":
                raise
            unavailable(error.message)
        open_checkpoints(lab.target).save(PRISTINE)
        yield lab
    finally:
        folder.down(place)


def made_pristine(lab):
    snapshots = open_checkpoints(lab.target)
    snapshots.restore(PRISTINE)
    for name in set(snapshots.names()) - {PRISTINE}:
        snapshots.delete(name)
    return lab


@pytest.fixture(scope="session")
def booted_lab(tmp_path_factory):
    # The name is too long for a socket's path, and has what ssh and QEMU would read as syntax.
    with booted(tmp_path_factory.mktemp("lab") / f"a lab, 100% {'long ' * 20}name") as lab:
        yield lab


@pytest.fixture
def lab(booted_lab):
    """The `Lab` as it booted, clock included, with no snapshot but `pristine`. Tests share its folder."""
    return made_pristine(booted_lab)


@pytest.fixture(scope="session")
def booted_selinux_lab(tmp_path_factory):
    with booted(tmp_path_factory.mktemp("selinux") / "lab", release="trixie", selinux=True) as lab:
        yield lab


@pytest.fixture
def selinux_lab(booted_selinux_lab):
    """Like `lab`, with Debian 13 and SELinux enforcing. It takes another image, so mark the test `slow`."""
    return made_pristine(booted_selinux_lab)


@pytest.fixture
def opened_target(lab):
    """The lab's host and scanner, with only the built-in health checks."""
    with open_target(lab.target, HealthSettings(), lab.scan) as target:
        yield target


@pytest.fixture
def host(opened_target):
    return opened_target.host


@pytest.fixture
def scanner(opened_target):
    return opened_target.scanner
