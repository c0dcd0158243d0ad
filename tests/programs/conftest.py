"""One Debian 13 folder for all of a module's tests. What a test does to it stays in a draft."""

import pytest

from tests import roots
from tests.programs.system import OWN, open_system


@pytest.fixture(scope="module")
def opened_folder(request, tmp_path_factory):
    """A `System` with our own rules, unless the test is marked `on_both_benchmarks`."""
    benchmark = getattr(request, "param", OWN)
    scratch = tmp_path_factory.mktemp("programs")
    with roots.overlay("trixie", scratch / "image") as root, open_system(root, benchmark, scratch) as system:
        yield system


@pytest.fixture
def after(opened_folder):
    """Run a script in the folder's /etc, and return the `System`."""

    def apply(script):
        opened_folder.run(f"set -e; cd /etc\n{script}")
        return opened_folder

    yield apply
    opened_folder.host.connection.workspace.drop_draft()
