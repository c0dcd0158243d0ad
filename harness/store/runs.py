"""The events of runs."""

from collections.abc import Collection

import msgspec
from sqlalchemy import Connection, bindparam, func, insert, select

from harness.core.document import to_json
from harness.core.events import Logged, Withdrawn
from harness.store.documents import decode_event, document_of_event
from harness.store.schema import events

# Every step of a run takes these two, and making a statement costs more than running it.
_APPEND = insert(events)
_COUNT = select(func.count()).where(events.c.run == bindparam("run"))


class Runs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def append(self, logged: Logged) -> None:
        row = {
            "target": logged.target,
            "run": logged.run,
            "time": logged.time,
            "kind": logged.event.kind,
            "event": to_json(document_of_event(logged.event)),
        }
        self._connection.execute(_APPEND, row)

    def count(self, run: str) -> int:
        """Of the run's events."""
        return self._connection.execute(_COUNT, {"run": run}).scalar_one()

    def ids(self, target: str | None = None) -> list[str]:
        """Oldest first."""
        query = select(events.c.run).where(events.c.kind == "started").order_by(events.c.seq)
        if target is not None:
            query = query.where(events.c.target == target)
        return list(self._connection.scalars(query))

    def targets(self) -> list[str]:
        """Every target that has had a run."""
        return list(
            self._connection.scalars(select(events.c.target).where(events.c.kind == "started").distinct())
        )

    def withdrawals(self, target: str) -> dict[str, Withdrawn]:
        """The latest of each attempt, by its id."""
        query = select(events.c.event).where(events.c.kind == "withdrawn", events.c.target == target)
        rows = self._connection.scalars(query.order_by(events.c.seq))
        withdrawals = [msgspec.json.decode(row, type=Withdrawn) for row in rows]
        return {withdrawn.attempt: withdrawn for withdrawn in withdrawals}

    def harmless_withdrawals(self, target: str) -> set[str]:
        """The ids of their attempts."""
        return {id_ for id_, withdrawn in self.withdrawals(target).items() if withdrawn.harmless}

    def named(self, name: str, target: str | None) -> list[str]:
        """The ids that `--run` may mean, oldest first. `name` is `last`, an id or the start of one."""
        ids = self.ids(target)
        if name == "last":
            return ids[-1:]
        return [id_ for id_ in ids if id_.startswith(name)]

    def events(self, run: str, kinds: Collection[str] | None = None) -> list[Logged]:
        query = select(events).where(events.c.run == run).order_by(events.c.seq)
        if kinds is not None:
            query = query.where(events.c.kind.in_(kinds))
        return [
            Logged(row.target, row.run, row.time, decode_event(row.event))
            for row in self._connection.execute(query)
        ]
