"""Open the history, upgrade it, and run transactions on it. The SQLite backend is here too."""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Protocol, Self

import msgspec
from sqlalchemy import URL, Connection, Engine, StaticPool, create_engine, make_url
from sqlalchemy.exc import SQLAlchemyError, StatementError

from harness.errors import HarnessError, HistoryUnavailable
from harness.readers.source import expand_user
from harness.store import migrate
from harness.store.history import History
from harness.store.schema import metadata

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 0.02


# Up to the last `@`, in case the password has one of its own.
_PASSWORD = re.compile(r"(?s)(://[^:/]*:).*(?=@)|(?i:(password=))[^&]*")
_AT_IN_PASSWORD = re.compile(r"(?s)://[^:/]*:.*@.*@")


class Backend(Protocol):
    """What the history needs of a kind of database.

    Nothing connects until it is needed. Errors are SQLAlchemy's, or OSError.
    """

    engine: Engine

    def exists(self) -> bool:
        """Return whether there is a database to connect to. It may still be blank."""

    def prepare(self) -> None:
        """Get ready for a migration, outside any transaction."""

    def begin(self, connection: Connection, *, write: bool) -> None:
        """Make a new transaction one consistent view, or wait until it is the only writer."""

    def is_writable(self) -> bool:
        """Return whether a write would be allowed, without making one."""

    def claim(self, name: str) -> AbstractContextManager[bool]:
        """Lock a name against other machines during a block. Yields False if one of them has it."""

    def size(self) -> int:
        """Return the bytes that the history takes on disk."""

    def compact(self) -> None:
        """Free the space of what was pruned, outside any transaction."""


class Sqlite:
    """The backend for a history in one local file."""

    def __init__(self, file: Path, timeout: float) -> None:
        self._file = file.absolute()
        self._timeout = timeout
        self.engine = create_engine(
            URL.create("sqlite", database=str(self._file)),
            # With no isolation level sqlite3 starts no transaction of its own, and leaves that to `begin`.
            connect_args={"timeout": timeout, "isolation_level": None},
        )

    def exists(self) -> bool:
        return os.path.lexists(self._file)

    def prepare(self) -> None:
        if not self.exists():
            # Evidence is sensitive. SQLite gives its -wal and -shm files the mode of this one.
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file.touch(mode=0o600)
        elif self._file.is_file() and self._file.stat().st_size == 0:  # Made for us, as by mktemp or touch.
            self._file.chmod(0o600)
        self._switch_to_wal()

    def begin(self, connection: Connection, *, write: bool) -> None:
        # sqlite3 would start no transaction for a SELECT or for DDL. A plain BEGIN that reads and then
        # writes fails at once if another process got in between; IMMEDIATE waits its turn.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    def is_writable(self) -> bool:
        # SQLite creates its -wal and -shm files beside the database, so the folder always counts.
        folder = _nearest_existing(self._file.parent)
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            return False
        return not self.exists() or os.access(self._file, os.W_OK)

    def claim(self, name: str) -> AbstractContextManager[bool]:
        """Succeed at once, since no other machine uses this file."""
        return nullcontext(True)

    def size(self) -> int:
        file = self._file.resolve()  # The log lies beside the file, and not beside a link to it.
        return sum(each.stat().st_size for each in (file, Path(f"{file}-wal")) if each.exists())

    def compact(self) -> None:
        with self.engine.connect() as connection:
            if connection.exec_driver_sql("PRAGMA freelist_count").scalar_one():
                connection.exec_driver_sql("VACUUM")
            # VACUUM writes to the log. The file shrinks only when that is copied back.
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
                raise TimeoutError(f"another command kept it in use for {self._timeout:g} s")

    def _switch_to_wal(self) -> None:
        """Turn on write-ahead logging. This pragma ignores the busy timeout, so it needs its own retries."""
        try:
            self._set_wal_mode()
        except SQLAlchemyError:
            import tenacity  # Only on contention: it would slow down every first `evaluate`.

            retrying = tenacity.Retrying(
                retry=tenacity.retry_if_exception_message(match=r"(?s).*locked"),
                stop=tenacity.stop_after_delay(self._timeout),
                wait=tenacity.wait_fixed(_RETRY_SECONDS),
                reraise=True,
            )
            retrying(self._set_wal_mode)

    def _set_wal_mode(self) -> None:
        with self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")


class Database:
    """A history at a path or URL. It is created by the first write; until then it reads as empty.

    Every error, from opening on, is a HarnessError raised by the method that met it.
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
        """Open a transaction that sees one consistent view."""
        with self._translate_errors(), self._read_transaction() as connection:
            yield History(connection)

    @contextmanager
    def write(self) -> Iterator[History]:
        """Open a transaction as the only writer. Never hold it across work on a host."""
        with self._translate_errors():
            if not self._is_current:
                self._bring_up_to_date(self._stored_revision())
            with self._transaction(write=True) as connection:
                # A newer release may have upgraded a shared history since we opened it.
                migrate.require_known(connection, self.name)
                yield History(connection)

    def is_writable(self) -> bool:
        """Return whether we may write to the history, or create it. Changes nothing."""
        with self._translate_errors():
            return self._backend.is_writable()

    def size(self) -> int:
        """Return the bytes that the history takes on disk."""
        with self._translate_errors():
            return self._backend.size()

    def compact(self) -> None:
        """Free the space of what was pruned. Call it outside any transaction."""
        with self._translate_errors():
            self._backend.compact()

    @contextmanager
    def claim(self, name: str) -> Iterator[bool]:
        """Lock a name against the other machines that use this history. Yields False if one has it."""
        with ExitStack() as stack:
            # Only taking the claim is guarded. An OSError in the caller's block is not the history's.
            with self._translate_errors():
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
            return Sqlite(expand_user(self._location), self._timeout)
        # Read in any other way, a piece of the password would turn up in errors as the host or the port.
        if _AT_IN_PASSWORD.search(self._location):
            raise self._unavailable("write an @ in the password as %40")
        try:
            url = make_url(self._location)
        except (SQLAlchemyError, ValueError):
            raise self._unavailable("it is not a valid URL") from None
        if url.get_backend_name() in ("postgresql", "postgres"):
            from harness.store.postgresql import Postgresql

            return Postgresql(url, self._timeout)
        if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
            raise self._unavailable("give a path, sqlite:///PATH or postgresql://USER@HOST/DATABASE")
        return Sqlite(expand_user(str(url.database)), self._timeout)

    def _read_transaction(self) -> AbstractContextManager[Connection]:
        if not self._is_current:
            revision = self._stored_revision()
            if revision is None:
                return _empty_history()  # Reading never creates a history.
            self._bring_up_to_date(revision)
        return self._transaction(write=False)

    def _stored_revision(self) -> str | None:
        """Return the revision of the schema, or None if there is no history yet."""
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
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError, UnicodeError, msgspec.DecodeError) as error:
            raise self._unavailable(_cause_of(error)) from None

    def _unavailable(self, cause: str) -> HarnessError:
        return HistoryUnavailable(f"cannot use the history {self.name}: {cause}")


def _nearest_existing(path: Path) -> Path:
    while not os.path.lexists(path):
        path = path.parent
    return path


def _cause_of(error: Exception) -> str:
    """Return the driver's own message, in one line. SQLAlchemy's would add the statement and its values."""
    cause: object = error
    if isinstance(error, StatementError) and error.orig:
        cause = error.orig
    elif isinstance(error, OSError) and error.strerror:
        cause = error.strerror
    first_line, _, _ = str(cause).partition("\n")
    return first_line


@contextmanager
def _empty_history() -> Iterator[Connection]:
    """Connect to a history with no rows, in memory."""
    engine = create_engine("sqlite://", poolclass=StaticPool)
    metadata.create_all(engine)
    try:
        with engine.connect() as connection:
            yield connection
    finally:
        engine.dispose()
