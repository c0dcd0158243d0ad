"""Payloads that wait for the architect. Each is sent at least once, and by one process at a time."""

import os
import socket
import time
from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, delete, exists, insert, select, update

from harness.core.attempt import Reply
from harness.core.document import to_json
from harness.store.schema import attempts, deliveries, outbox


class Outbox:
    """A payload goes by the `seq` of the attempt that raised it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def queue(self, seq: int) -> None:
        self._connection.execute(insert(outbox).values(attempt=seq, failures=0))

    def cancel(self, of_attempts: ColumnElement[bool]) -> None:
        self._connection.execute(
            delete(outbox).where(outbox.c.attempt.in_(select(attempts.c.seq).where(of_attempts)))
        )

    def claim(self, seconds: float, *, skip: Collection[int]) -> int | None:
        """Take the oldest payload that nobody is sending. One that keeps failing lets the others go first."""
        waiting = select(outbox).where(outbox.c.attempt.not_in(skip))
        rows = self._connection.execute(
            waiting.order_by(outbox.c.failures > 2, outbox.c.attempt).limit(100)
        ).all()
        seq: int | None = next(
            (row.attempt for row in rows if not _is_held(row.sender, row.sender_until)), None
        )
        if seq is not None:
            self._set(seq, sender=f"{os.getpid()}@{socket.gethostname()}", sender_until=time.time() + seconds)
        return seq

    def release(self, seq: int) -> None:
        """Give a payload back after a failed delivery."""
        self._set(seq, sender=None, sender_until=None, failures=outbox.c.failures + 1)

    def delivered(self, seq: int, when: str, reply: Reply | None) -> None:
        self._connection.execute(delete(outbox).where(outbox.c.attempt == seq))
        if not self._connection.scalar(select(exists().where(deliveries.c.attempt == seq))):
            self._connection.execute(
                insert(deliveries).values(attempt=seq, time=when, reply=reply and to_json(reply))
            )

    def _set(self, seq: int, **values: object) -> None:
        self._connection.execute(update(outbox).where(outbox.c.attempt == seq).values(**values))


def _is_held(sender: str | None, until: float | None) -> bool:
    """A claim lapses with time, and at once if its process, on this machine, is gone."""
    if sender is None or until is None or until < time.time():
        return False
    pid, _, host = sender.partition("@")
    if host != socket.gethostname():
        return True
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
