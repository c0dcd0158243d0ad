"""Opening the history, and its transactions."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import msgspec
from sqlalchemy import URL, Connection, Engine, StaticPool, create_engine, make_url
from sqlalchemy.exc import SQLAlchemyError

from harness.errors import HarnessError
from harness.readers.source import expand
from harness.store import migrate
from harness.store.history import History
from harness.store.schema import metadata


class Database:
    """A history at a path or URL. It is created by the first write; until then it reads as empty.

    Every fault, from opening on, is a HarnessError raised by `read` or `write`.
    """

    def __init__(self, location: str, timeout: float = 15.0) -> None:
        self.name = _without_password(location)
        self._location = location
        self._timeout = timeout
        self._engine: Engine | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._engine:
            self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[History]:
        """One consistent view."""
        with self._faults():
            engine = self._opened(create=False) or _empty()
            with _transaction(engine, write=False) as connection:
                yield History(connection)

    @contextmanager
    def write(self) -> Iterator[History]:
        """The only writer until the block ends. Never hold this across work on a host."""
        with self._faults():
            engine = self._opened(create=True)
            assert engine
            with _transaction(engine, write=True) as connection:
                yield History(connection)

    def _opened(self, *, create: bool) -> Engine | None:
        if self._engine:
            return self._engine
        file = _file_of(self._location)
        if not os.path.lexists(file):
            if not create:
                return None
            _create_private(file)
        engine = create_engine(
            URL.create("sqlite", database=str(file.absolute())),
            connect_args={"timeout": self._timeout, "isolation_level": None},
        )
        try:
            self._bring_up_to_date(engine)
        except BaseException:
            engine.dispose()
            raise
        self._engine = engine
        return engine

    def _bring_up_to_date(self, engine: Engine) -> None:
        with _transaction(engine, write=False) as connection:
            if migrate.is_current(connection, self.name):
                return
        _switch_to_wal(engine, self._timeout)
        import alembic.command  # noqa: F401 (slow to import, so not while others wait for the lock)

        with _transaction(engine, write=True) as connection:
            if not migrate.is_current(connection, self.name):
                migrate.upgrade(connection)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError, UnicodeError, msgspec.DecodeError) as error:
            cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
            first_line = str(cause).partition("\n")[0]
            raise HarnessError(
                "history_unavailable", f"cannot use the history {self.name}: {first_line}"
            ) from None


@contextmanager
def _transaction(engine: Engine, *, write: bool) -> Iterator[Connection]:
    with engine.begin() as connection:
        # sqlite3 would start no transaction for a SELECT or for DDL. A plain BEGIN that reads and then
        # writes fails at once if another process got in between; IMMEDIATE waits its turn.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
        yield connection


def _file_of(location: str) -> Path:
    if "://" not in location:
        return expand(location)
    url = make_url(location)
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise HarnessError("history_unavailable", f"cannot use {url}: give a path or sqlite:///PATH")
    return expand(str(url.database))


def _without_password(location: str) -> str:
    try:
        return str(make_url(location)) if "://" in location else location
    except (SQLAlchemyError, ValueError):
        return location.partition("://")[0] + "://…"


def _create_private(file: Path) -> None:
    """Evidence is sensitive. SQLite gives its -wal and -shm files the mode of this one."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.touch(mode=0o600)


def _switch_to_wal(engine: Engine, timeout: float) -> None:
    """This pragma ignores the busy timeout, so it needs retries of its own."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            with engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            return
        except SQLAlchemyError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _empty() -> Engine:
    engine = create_engine("sqlite://", poolclass=StaticPool, connect_args={"isolation_level": None})
    metadata.create_all(engine)
    return engine
