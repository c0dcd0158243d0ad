"""A Debian 13 folder that is laid out like RHEL 9."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.target.target import open_target
from tests import roots
from tests.el9.rules import write_data_stream
from tests.programs.system import OWN, System


@contextmanager
def _laid_out(place):
    with roots.overlay("trixie+el9", place) as root:
        done = roots.run_isolated(root, Path(__file__).with_name("lay-out.sh").read_text())
        assert done.returncode == 0, done.stderr
        yield root


@pytest.fixture
def el9(tmp_path):
    with _laid_out(tmp_path / "image") as root:
        yield root


@pytest.fixture(scope="module")
def opened_el9(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("el9")
    scan = ScanSettings(content=write_data_stream(scratch))
    with _laid_out(scratch / "image") as root:
        settings = TargetSettings(root=root, workspace=scratch / "workspace")
        with open_target(settings, HealthSettings(), scan, in_run=True) as target:
            yield System(target, OWN)


@pytest.fixture
def after(opened_el9):
    """Run a script in the folder's /etc, and return the `System`. What it does stays in a draft."""

    def apply(script):
        opened_el9.run(f"set -e; cd /etc\n{script}")
        return opened_el9

    yield apply
    opened_el9.host.connection.workspace.drop_draft()
