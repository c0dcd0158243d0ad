"""Opening the history, and its transactions."""

import logging
import re
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Self

import msgspec
from sqlalchemy import Connection, StaticPool, create_engine, make_url
from sqlalchemy.exc import SQLAlchemyError, StatementError

from harness.errors import HarnessError, HistoryUnavailable
from harness.readers.source import expand
from harness.store import migrate
from harness.store.backend import Backend
from harness.store.history import History
from harness.store.schema import metadata
from harness.store.sqlite import Sqlite

logger = logging.getLogger(__name__)

# Up to the last `@`, in case the password has one of its own.
_PASSWORD = re.compile(r"(?s)(://[^:/]*:).*(?=@)|(?i:(password=))[^&]*")
_AT_IN_PASSWORD = re.compile(r"(?s)://[^:/]*:.*@.*@")


class Database:
    """A history at a path or URL. It is created by the first write; until then it reads as empty.

    Every fault, from opening on, is a HarnessError raised by the method that met it.
    """

    def __init__(self, location: str, timeout: float = 15.0) -> None:
        self.name = _PASSWORD.sub(r"\1\2***", location)
        """The location without its password, for messages."""
        self._location = location
        self._timeout = timeout
        self._opened: Backend | None = None
        self._is_current = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._opened:
            self._opened.engine.dispose()

    @contextmanager
    def read(self) -> Iterator[History]:
        """One consistent view."""
        with self._faults(), self._view() as connection:
            yield History(connection)

    @contextmanager
    def write(self) -> Iterator[History]:
        """The only writer until the block ends. Never hold this across work on a host."""
        with self._faults():
            if not self._is_current:
                self._bring_up_to_date(self._stored_revision())
            with self._transaction(write=True) as connection:
                # A newer release may have upgraded a shared history since we opened it.
                migrate.require_known(connection, self.name)
                yield History(connection)

    def is_writable(self) -> bool:
        """Whether we may write, or create it. Changes nothing."""
        with self._faults():
            return self._backend.is_writable()

    @contextmanager
    def claim(self, name: str) -> Iterator[bool]:
        """Hold a name against the other machines that use this history. False if one of them has it."""
        with ExitStack() as stack:
            # Only taking the claim is guarded. An OSError in the caller's block is no fault of the history.
            with self._faults():
                claimed = stack.enter_context(self._backend.claim(name))
            yield claimed

    @property
    def _backend(self) -> Backend:
        if self._opened is None:
            self._opened = self._open()
            logger.info("history: %s", self.name)
        return self._opened

    def _open(self) -> Backend:
        if "://" not in self._location:
            return Sqlite(expand(self._location), self._timeout)
        # Read in any other way, a piece of the password would turn up in errors as the host or the port.
        if _AT_IN_PASSWORD.search(self._location):
            raise self._unusable("write an @ in the password as %40")
        try:
            url = make_url(self._location)
        except (SQLAlchemyError, ValueError):
            raise self._unusable("it is not a valid URL") from None
        if url.get_backend_name() in ("postgresql", "postgres"):
            from harness.store.postgresql import Postgresql

            return Postgresql(url, self._timeout)
        if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
            raise self._unusable("give a path, sqlite:///PATH or postgresql://USER@HOST/DATABASE")
        return Sqlite(expand(str(url.database)), self._timeout)

    def _view(self) -> AbstractContextManager[Connection]:
        if not self._is_current:
            revision = self._stored_revision()
            if revision is None:
                return _empty()  # Reading never creates a history.
            self._bring_up_to_date(revision)
        return self._transaction(write=False)

    def _stored_revision(self) -> str | None:
        """None if there is no history yet."""
        if not self._backend.exists():
            return None
        with self._transaction(write=False) as connection:
            return migrate.revision_of(connection, self.name)

    def _bring_up_to_date(self, revision: str | None) -> None:
        if revision != migrate.HEAD:
            self._upgrade(is_blank=revision is None)
        self._is_current = True

    def _upgrade(self, *, is_blank: bool) -> None:
        self._backend.prepare()
        if not is_blank:
            import alembic.command  # noqa: F401 (slow to import, so not while others wait for the lock)

        with self._transaction(write=True) as connection:
            # Another process may have done it while we waited for the lock.
            revision = migrate.revision_of(connection, self.name)
            if revision == migrate.HEAD:
                return
            logger.info("migrating %s from schema %s to %s", self.name, revision or "none", migrate.HEAD)
            if revision is None:
                migrate.create(connection)
            else:
                migrate.upgrade(connection)

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Connection]:
        with self._backend.engine.begin() as connection:
            self._backend.begin(connection, write=write)
            yield connection

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError, UnicodeError, msgspec.DecodeError) as error:
            raise self._unusable(_cause_of(error)) from None

    def _unusable(self, cause: str) -> HarnessError:
        return HistoryUnavailable(f"cannot use the history {self.name}: {cause}")


def _cause_of(error: Exception) -> str:
    """One line, in the driver's own words. SQLAlchemy's would add the statement and its parameters."""
    cause: object = error
    if isinstance(error, StatementError) and error.orig:
        cause = error.orig
    elif isinstance(error, OSError) and error.strerror:
        cause = error.strerror
    first_line, _, _ = str(cause).partition("\n")
    return first_line


@contextmanager
def _empty() -> Iterator[Connection]:
    """A history with no rows, in memory."""
    engine = create_engine("sqlite://", poolclass=StaticPool)
    metadata.create_all(engine)
    try:
        with engine.connect() as connection:
            yield connection
    finally:
        engine.dispose()
