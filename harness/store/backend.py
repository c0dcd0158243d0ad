"""What the history asks of a kind of database."""

from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import Connection, Engine


class Backend(Protocol):
    """Nothing connects until it is needed. Faults are SQLAlchemy's errors, or OSError."""

    engine: Engine

    def exists(self) -> bool:
        """Whether there is a database to connect to. It may still be blank."""

    def prepare(self) -> None:
        """Get ready for a migration, outside any transaction."""

    def begin(self, connection: Connection, *, write: bool) -> None:
        """Make a new transaction one consistent view, or wait until it is the only writer."""

    def is_writable(self) -> bool:
        """Whether a write would be allowed. Finds out without one."""

    def claim(self, name: str) -> AbstractContextManager[bool]:
        """Hold a name against other machines for the length of a block. False if one of them has it."""
