"""A Debian 13 folder that has the daemons installed, and none of them turned on."""

from contextlib import contextmanager

import pytest

from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.target.target import open_target
from tests import roots
from tests.daemons.rules import write_data_stream
from tests.programs.system import OWN, System

_TURN_OFF = """
systemctl disable firewalld usbguard fapolicyd sssd postfix nftables
mkdir -p /etc/dconf/profile /etc/dconf/db/local.d/locks /etc/fapolicyd/rules.d /etc/yum.repos.d
printf 'user-db:user\\nsystem-db:local\\n' >/etc/dconf/profile/user
printf 'database_in=file:/var/lib/aide.db\\n' >/etc/aide.conf
"""


@contextmanager
def _folder(place):
    with roots.overlay("trixie+daemons", place) as root:
        roots.run_isolated(root, _TURN_OFF, check=True)
        yield root


@pytest.fixture
def image(tmp_path):
    with _folder(tmp_path / "image") as root:
        yield root


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("daemons")
    scan = ScanSettings(content=write_data_stream(scratch))
    with _folder(scratch / "image") as root:
        settings = TargetSettings(root=root, workspace=scratch / "workspace")
        with open_target(settings, HealthSettings(), scan, in_run=True) as target:
            yield System(target, OWN)


@pytest.fixture
def after(system):
    """Run a script in the folder's /etc, and return the `System`. What it does stays in a draft."""

    def apply(script):
        system.run(f"set -e; cd /etc\n{script}")
        return system

    yield apply
    system.host.connection.workspace.drop_draft()
