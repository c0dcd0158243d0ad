"""Payloads that wait for the architect. Each is sent at least once, and by one process at a time."""

import os
import socket
import time
from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, delete, exists, insert, select, update

from harness.core.attempt import Reply
from harness.core.document import to_json
from harness.store.schema import attempts, deliveries, outbox

_FAILURES_BEFORE_YIELDING = 2
_CANDIDATES = 100


class Outbox:
    """A payload goes by the `seq` of the attempt that raised it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def queue(self, seq: int) -> None:
        self._connection.execute(insert(outbox).values(attempt=seq, failures=0))

    def cancel(self, of_attempts: ColumnElement[bool]) -> None:
        outdated = select(attempts.c.seq).where(of_attempts)
        self._connection.execute(delete(outbox).where(outbox.c.attempt.in_(outdated)))

    def claim(self, seconds: float, *, skip: Collection[int]) -> int | None:
        """Take the oldest payload that nobody is sending. One that keeps failing lets the others go first."""
        keeps_failing = outbox.c.failures > _FAILURES_BEFORE_YIELDING
        waiting = (
            select(outbox).where(outbox.c.attempt.not_in(skip)).order_by(keeps_failing, outbox.c.attempt)
        )
        for row in self._connection.execute(waiting.limit(_CANDIDATES)).all():
            if _is_held(row.sender, row.sender_until):
                continue
            seq: int = row.attempt
            self._set(seq, sender=f"{os.getpid()}@{socket.gethostname()}", sender_until=time.time() + seconds)
            return seq
        return None

    def release(self, seq: int) -> None:
        """Give a payload back after a failed delivery."""
        self._set(seq, sender=None, sender_until=None, failures=outbox.c.failures + 1)

    def delivered(self, seq: int, when: str, reply: Reply | None) -> None:
        self._connection.execute(delete(outbox).where(outbox.c.attempt == seq))
        # If our claim lapsed, another process may have sent it too. The first reply stands.
        if self._connection.scalar(select(exists().where(deliveries.c.attempt == seq))):
            return
        document = to_json(reply) if reply else None
        self._connection.execute(insert(deliveries).values(attempt=seq, time=when, reply=document))

    def _set(self, seq: int, **values: object) -> None:
        self._connection.execute(update(outbox).where(outbox.c.attempt == seq).values(**values))


def _is_held(sender: str | None, until: float | None) -> bool:
    """A claim lapses with time, and at once if its process, on this machine, is gone."""
    if sender is None or until is None or until < time.time():
        return False
    pid, _, host = sender.partition("@")
    return host != socket.gethostname() or _is_running(int(pid))


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # Signal 0 only asks.
    except ProcessLookupError:
        return False
    except PermissionError:
        return True  # It is another user's.
    return True
