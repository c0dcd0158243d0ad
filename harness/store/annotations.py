"""Calls, labels and waivers. Each kind is a table of JSON documents."""

from typing import Generic, TypeVar

import msgspec
from sqlalchemy import Connection, Table, insert, select

from harness.core.annotations import Call, Label, Waiver
from harness.core.document import to_json

Annotation = TypeVar("Annotation", Call, Label, Waiver)


class Annotations(Generic[Annotation]):
    def __init__(self, connection: Connection, table: Table, kind: type[Annotation]) -> None:
        self._connection = connection
        self._table = table
        self._kind: type[Annotation] = kind

    def append(self, annotation: Annotation) -> None:
        self._connection.execute(
            insert(self._table).values(target=annotation.target, document=to_json(annotation))
        )

    def all(self, target: str | None = None) -> list[Annotation]:
        """Oldest first. One that names no target is of every target."""
        columns = self._table.c
        query = select(columns.document).order_by(columns.seq)
        if target is not None:
            query = query.where((columns.target == target) | columns.target.is_(None))
        documents = self._connection.scalars(query)
        return [msgspec.json.decode(document, type=self._kind) for document in documents]
