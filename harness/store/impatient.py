"""A PostgreSQL connection that gives up on a silent server.

No setting does that. A commit that waits for a synchronous standby is past `statement_timeout`, and the
kernel of a frozen server still answers TCP's keepalives.
"""

import time
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

T = TypeVar("T")


class ImpatientConnection(psycopg.Connection[Any]):
    longest_silence = float("inf")

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        """Every exchange with the server goes through this."""
        return super().wait(self._bounded(gen), *args, **kwargs)

    def _bounded(self, exchange: PQGen[T]) -> PQGen[T]:
        last_heard = time.monotonic()
        try:
            awaited = next(exchange)
            while True:
                ready = yield awaited  # Comes back with nothing ready several times a second.
                if ready:
                    last_heard = time.monotonic()
                elif time.monotonic() - last_heard > self.longest_silence:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(
                        f"the server gave no answer for {self.longest_silence:g} s; a commit that it had "
                        "begun may still go through"
                    )
                awaited = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


def connect_impatiently(
    longest_silence: float, _dialect: object, _record: object, args: list[Any], options: dict[str, Any]
) -> ImpatientConnection:
    """For SQLAlchemy's event `do_connect`."""
    connection = ImpatientConnection.connect(*args, **options)
    connection.longest_silence = longest_silence
    return connection
