"""The history in one local file."""

import os
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine
from sqlalchemy.exc import SQLAlchemyError

_RETRY_SECONDS = 0.02


class Sqlite:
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
        """No other machine uses this file."""
        return nullcontext(True)

    def _switch_to_wal(self) -> None:
        """This pragma ignores the busy timeout, so it needs retries of its own."""
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                with self.engine.connect() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                return
            except SQLAlchemyError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(_RETRY_SECONDS)


def _nearest_existing(path: Path) -> Path:
    while not os.path.lexists(path):
        path = path.parent
    return path
