"""The backend for a history on a PostgreSQL server, which a team can share.

A run's lock on its target ends about two minutes after its machine goes silent. A run survives a restart of
the server but loses the lock. The token on the host then still keeps other runs out.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, text
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from harness.errors import HistoryUnavailable
from harness.store.schema import metadata

# Advisory locks are per database, and each of its schemas may hold a history of its own.
_LOCK = "hashtextextended(concat('remediation-harness ', current_schema(), ' ', CAST(:name AS text)), 0)"
_LOCK_NOT_AVAILABLE = "55P03"
_STALLED_WRITER_SECONDS = 60
_READ_TIMEOUT_MARGIN = 1.0
_LONGEST_KEEPALIVE_SECONDS = 60
# A claim is silent for a whole run. The server must not take that for idling, and must notice a dead machine.
_CLAIM_SETTINGS = {
    "idle_session_timeout": "0",
    "tcp_keepalives_idle": "60",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "6",
}
# The right to add attempts or, while that table is still to be made, the right to make it.
_MAY_WRITE = """
SELECT NOT current_setting('transaction_read_only')::boolean AND coalesce(
    has_table_privilege(to_regclass('attempts'), 'INSERT'), has_schema_privilege(current_schema(), 'CREATE')
)
"""
_SIZE = "SELECT sum(pg_total_relation_size(to_regclass(name))) FROM unnest(CAST(:tables AS text[])) AS name"


T = TypeVar("T")


class Postgresql:
    def __init__(self, url: URL, timeout: float) -> None:
        self._timeout = timeout
        seconds = math.ceil(timeout)
        defaults = {
            "fallback_application_name": "remediation-harness",
            "connect_timeout": str(seconds),
            "keepalives_idle": str(min(seconds, _LONGEST_KEEPALIVE_SECONDS)),
            "tcp_user_timeout": str(seconds * 1000),
        }
        query = {**defaults, **url.query, "client_encoding": "utf8"}
        try:
            # A run outlasts many a connection, so each is tried before it is used again.
            self.engine = create_engine(
                url.set(drivername="postgresql+psycopg", query=query), pool_pre_ping=True
            )
        except ImportError:
            raise HistoryUnavailable(
                "a history on PostgreSQL needs its driver: pip install 'psycopg[binary]'",
            ) from None
        event.listen(self.engine, "before_cursor_execute", _escape_nul, retval=True)
        self._set_read_timeout(self.engine)

    def exists(self) -> bool:
        return True

    def prepare(self) -> None:
        """Do nothing: the database is its administrator's to create."""

    def begin(self, connection: Connection, *, write: bool) -> None:
        # Whatever the server's default, a writer must see what was committed while it waited for the lock.
        mode = "READ COMMITTED" if write else "REPEATABLE READ, READ ONLY"
        connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL {mode}")
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = {math.ceil(self._timeout * 1000)}")
        if write:
            self._take_write_lock(connection)

    def is_writable(self) -> bool:
        with self.engine.connect() as connection:
            return bool(connection.scalar(text(_MAY_WRITE)))

    @contextmanager
    def claim(self, name: str) -> Iterator[bool]:
        """Take an advisory lock in a session of its own, so that it ends with this process."""
        key = {"name": f"claim {name}"}
        # Our own keepalives are strict: one lost probe would end the session, and the claim with it.
        url = self.engine.url.update_query_dict({"keepalives": "0"})
        engine = create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT")
        self._set_read_timeout(engine)
        with engine.connect() as session:
            try:
                _apply_claim_settings(session)
                yield bool(session.scalar(text(f"SELECT pg_try_advisory_lock({_LOCK})"), key))
            finally:
                # Closing would free it too, but only a moment after we have returned.
                with suppress(SQLAlchemyError):
                    session.exec_driver_sql("SELECT pg_advisory_unlock_all()")
                session.invalidate()

    def size(self) -> int:
        with self.engine.connect() as connection:
            return int(connection.scalar(text(_SIZE), {"tables": list(metadata.tables)}))

    def compact(self) -> None:
        """Free the space for later scans. FULL would give it all back, but lock the team out meanwhile."""
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM scan_files")

    def _set_read_timeout(self, engine: Engine) -> None:
        # A little longer than the wait for a lock, for which the server has a better message.
        event.listen(
            engine, "do_connect", partial(_connect_with_timeout, self._timeout + _READ_TIMEOUT_MARGIN)
        )

    def _take_write_lock(self, connection: Connection) -> None:
        # A machine that goes to sleep in mid-write must not stop the whole team.
        connection.exec_driver_sql(
            f"SET LOCAL idle_in_transaction_session_timeout = '{_STALLED_WRITER_SECONDS}s'"
        )
        try:
            connection.execute(text(f"SELECT pg_advisory_xact_lock({_LOCK})"), {"name": "writer"})
        except OperationalError as error:
            if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
                raise
            raise TimeoutError(f"another writer kept it locked for {self._timeout:g} s") from None


class TimeoutConnection(psycopg.Connection[Any]):
    """A connection that gives up on a silent server.

    No setting does that. A commit that waits for a synchronous standby is past `statement_timeout`, and the
    kernel of a frozen server still answers TCP's keepalives.
    """

    read_timeout = float("inf")

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        """Wait for the server, up to the timeout. Every exchange with it goes through this."""
        return super().wait(self._bounded(gen), *args, **kwargs)

    def _bounded(self, exchange: PQGen[T]) -> PQGen[T]:
        last_heard = time.monotonic()
        try:
            awaited = next(exchange)
            while True:
                ready = yield awaited  # Comes back with nothing ready several times a second.
                if ready:
                    last_heard = time.monotonic()
                elif time.monotonic() - last_heard > self.read_timeout:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(
                        f"the server gave no answer for {self.read_timeout:g} s; a commit that it had "
                        "begun may still go through"
                    )
                awaited = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


def _apply_claim_settings(session: Connection) -> None:
    # An older server lacks some of them. SET would fail on those, and this finds no row.
    statement = text("SELECT set_config(name, :value, false) FROM pg_settings WHERE name = :setting")
    for setting, value in _CLAIM_SETTINGS.items():
        session.execute(statement, {"setting": setting, "value": value})


def _escape_nul(
    _connection: Connection, _cursor: object, statement: str, parameters: Any, *_: object
) -> tuple[str, Any]:
    """Escape NUL, which PostgreSQL's text cannot hold, in plain columns. JSON has it escaped already."""
    if not isinstance(parameters, dict):
        return statement, parameters
    spelled = dict(parameters)
    for name, value in parameters.items():
        if isinstance(value, str):
            spelled[name] = value.replace("\0", r"\x00")
    return statement, spelled


def _connect_with_timeout(
    read_timeout: float, _dialect: object, _record: object, args: list[Any], options: dict[str, Any]
) -> TimeoutConnection:
    """Handle SQLAlchemy's event `do_connect`."""
    connection = TimeoutConnection.connect(*args, **options)
    connection.read_timeout = read_timeout
    return connection
