"""One Debian 13 folder for all of a module's tests. What a test does to it stays in a draft."""

import pytest

from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.target.target import open_target
from tests import roots
from tests.corpus import DEBIAN_13


@pytest.fixture(scope="module")
def opened_folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("programs")
    with roots.overlay("trixie", place / "image") as root:
        settings = TargetSettings(root=root, workspace=place / "workspace")
        scan = ScanSettings(content=DEBIAN_13, profile="cis_level1_server")
        with open_target(settings, HealthSettings(), scan, in_run=True) as target:
            yield target


@pytest.fixture
def after(opened_folder):
    """Runs a script in the folder, and gives the target."""

    def apply(script):
        done = opened_folder.host.apply(f"set -e; cd /etc\n{script}", 120)
        assert done.ok, done.output
        return opened_folder

    yield apply
    opened_folder.host.connection.workspace.drop_draft()
