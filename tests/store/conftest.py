"""A blank history on each back end. PostgreSQL is a throw-away server that listens only on a Unix socket."""

import os
import shutil
import subprocess
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
from sqlalchemy import NullPool, create_engine

from tests.installed import installed


@dataclass
class Place:
    """Where a history is, and a way in that goes around the product."""

    url: str

    def connect(self):
        url = self.url.replace("postgresql://", "postgresql+psycopg://")
        return create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect()

    def sql(self, statement):
        with self.connect() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None


@dataclass
class Server:
    folder: Path
    pg_ctl: Path

    def url(self, database, login="postgres"):
        return f"postgresql://{login}@/{database}?host={self.folder}"

    def control(self, *arguments):
        """The server refuses to run as root."""
        user = "postgres" if os.getuid() == 0 else None
        command = [self.pg_ctl, "--silent", "--pgdata=data", "--log=log", *arguments]
        subprocess.run(command, cwd=self.folder, user=user, group=user, check=True)


@pytest.fixture(scope="session")
def server():
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    pg_ctl = Path(installed("pg_ctl", "apt-get install postgresql", folders))
    # Not pytest's folder, which is closed to the postgres user and too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="harness-pg-") as folder:
        if os.getuid() == 0:
            shutil.chown(folder, "postgres")
        server = Server(Path(folder), pg_ctl)
        server.control("init", "-o", "--username=postgres --auth=trust --encoding=UTF8 --locale=C --no-sync")
        (server.folder / "data/pg_hba.conf").write_text("local all postgres trust\nlocal all all password\n")
        # The strictest default isolation, under which a careless writer would miss the one before it.
        settings = f"-k {folder} -h '' -F -c default_transaction_isolation=serializable"
        server.control("start", "-o", settings)
        try:
            yield server
        finally:
            server.control("stop", "--mode=immediate")


@pytest.fixture
def new_database(server):
    def create():
        name = f"history_{uuid.uuid4().hex}"
        Place(server.url("postgres")).sql(f"CREATE DATABASE {name}")
        return Place(server.url(name))

    return create


@pytest.fixture
def shared(new_database, monkeypatch):
    """A PostgreSQL database that $HARNESS_DB names."""
    place = new_database()
    monkeypatch.setenv("HARNESS_DB", place.url)
    return place


@pytest.fixture(params=["sqlite", "postgresql"])
def new_place(request, tmp_path):
    if request.param == "postgresql":
        return request.getfixturevalue("new_database")
    return lambda: Place(f"sqlite:///{tmp_path}/{uuid.uuid4().hex}.db")


@pytest.fixture
def place(new_place, monkeypatch):
    """A database of each kind in turn, which $HARNESS_DB names."""
    place = new_place()
    monkeypatch.setenv("HARNESS_DB", place.url)
    return place
