"""Which names are one rule, so that all of them share one history."""

from collections.abc import Iterable

from msgspec import Struct
from sqlalchemy import Connection, insert, select

from harness.core.names import key_of, keys_of, short_name
from harness.store.schema import rule_names


class KnownRule(Struct, frozen=True):
    id: str
    """The fullest name that the history knows."""
    keys: tuple[str, ...]


class Rules:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def lookup(self, name: str) -> KnownRule:
        """The rule that a name stands for. A name never seen stands for itself."""
        rule_key = self._connection.scalar(
            select(rule_names.c.rule_key).where(rule_names.c.name_key == key_of(name))
        )
        if rule_key is None:
            return KnownRule(name, (key_of(name),))
        rows = self._connection.execute(select(rule_names).where(rule_names.c.rule_key == rule_key)).all()
        return KnownRule(
            max(sorted(row.rule for row in rows), key=len), tuple(sorted(row.name_key for row in rows))
        )

    def learn(self, rule: str, aliases: Iterable[str]) -> None:
        """Link a rule's names. A name stays with the first rule that claimed it."""
        keys = keys_of(rule, aliases)
        rows = self._connection.execute(select(rule_names).where(rule_names.c.name_key.in_(keys))).all()
        known = {row.name_key: row.rule_key for row in rows}
        # STIG Viewer and XCCDF 1.1 results name a rule by what a full id has as an alias.
        adoptable = (key for key, rule_key in sorted(known.items()) if key == rule_key and self._is_bare(key))
        rule_key = known.get(key_of(rule)) or next(adoptable, key_of(rule))
        for key in sorted(keys - known.keys()):
            self._connection.execute(insert(rule_names).values(name_key=key, rule_key=rule_key, rule=rule))

    def ids(self) -> list[str]:
        return list(self._connection.scalars(select(rule_names.c.rule).distinct()))

    def _is_bare(self, rule_key: str) -> bool:
        id_ = self.lookup(rule_key).id
        return short_name(id_) == id_
