import sqlite3
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, settings
from sqlalchemy import Engine, event

from harness.cli.main import run
from tests import roots
from tests.command import Ran, flags

pytest_plugins = ["tests.labs", "tests.skips"]

SHARE_A_COSTLY_FIXTURE = ("test_night.py", "test_every_backend.py")
"""`make test-vm` gives each of these files to one process, and deals out the other tests one by one."""

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@event.listens_for(Engine, "connect")
def commit_without_waiting_for_the_disk(connection, _):
    """Turn off fsync in this process. Only a power cut could tell, and it takes a third of tests/loop."""
    if isinstance(connection, sqlite3.Connection):
        with suppress(sqlite3.Error):  # A damaged or locked file is for the product to find.
            connection.execute("PRAGMA synchronous = OFF")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Keep every test away from the checkout's config and from the user's history."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HARNESS_CONFIG", raising=False)
    monkeypatch.delenv("HARNESS_DB", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))


@pytest.fixture
def cli(capsys):
    """Run a command line in this process. Keyword arguments become flags."""

    def call(*arguments, **options):
        code = run([*map(str, arguments), *flags(**options)])
        return Ran(code, *capsys.readouterr())

    return call


@pytest.fixture
def root(request, tmp_path):
    """A Debian 12 root folder, or one of the release that the test is given indirectly."""
    with roots.overlay(getattr(request, "param", "bookworm"), tmp_path / "image") as folder:
        yield folder


@pytest.hookimpl(tryfirst=True)  # Before xdist reads the groups.
def pytest_collection_modifyitems(items):
    """Put the quick tests before those that need a VM, so that a failure shows early."""
    for item in items:
        if item.path.name in SHARE_A_COSTLY_FIXTURE:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    items.sort(key=lambda item: item.get_closest_marker("vm") is not None)
