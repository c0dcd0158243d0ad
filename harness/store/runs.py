"""The events of runs."""

import msgspec
from sqlalchemy import Connection, insert, select

from harness.core.document import to_json
from harness.core.events import Event, Logged
from harness.store.schema import events


class Runs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def append(self, logged: Logged) -> None:
        row = {"target": logged.target, "run": logged.run, "time": logged.time, "kind": logged.event.kind}
        self._connection.execute(insert(events).values(**row, event=to_json(logged.event)))

    def ids(self, target: str | None = None) -> list[str]:
        """Oldest first."""
        started = select(events.c.run).where(events.c.kind == "started").order_by(events.c.seq)
        return list(
            self._connection.scalars(started if target is None else started.where(events.c.target == target))
        )

    def named(self, name: str, target: str | None) -> list[str]:
        """The ids that `--run` may mean, oldest first. `name` is `last`, an id or the start of one."""
        ids = self.ids(target)
        return ids[-1:] if name == "last" else [id_ for id_ in ids if id_.startswith(name)]

    def events(self, run: str) -> list[Logged]:
        decode = msgspec.json.Decoder(Event).decode
        rows = self._connection.execute(select(events).where(events.c.run == run).order_by(events.c.seq))
        return [Logged(row.target, row.run, row.time, decode(row.event)) for row in rows]
