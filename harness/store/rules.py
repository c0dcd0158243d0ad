"""Which names are one rule, so that all of them share one history."""

from collections.abc import Iterable, Mapping

from msgspec import Struct
from sqlalchemy import Connection, insert, select

from harness.core.names import key_of, keys_of, short_name
from harness.store.schema import rule_names


class KnownRule(Struct, frozen=True):
    id: str
    """The fullest name that the history knows."""
    keys: tuple[str, ...]
    """The key of each of its names. Its attempts may be stored under any of them."""


class Rules:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # A fleet's report asks for each rule once for each target.
        self._looked_up: dict[str, KnownRule] = {}

    def lookup(self, name: str) -> KnownRule:
        """The rule that a name stands for. A name never seen stands for itself."""
        if name not in self._looked_up:
            self._looked_up[name] = self._query(name)
        return self._looked_up[name]

    def _query(self, name: str) -> KnownRule:
        rule_key = self._connection.scalar(
            select(rule_names.c.rule_key).where(rule_names.c.name_key == key_of(name))
        )
        if rule_key is None:
            return KnownRule(name, (key_of(name),))
        rows = self._connection.execute(select(rule_names).where(rule_names.c.rule_key == rule_key)).all()
        # Sorted first, so that the choice among names of one length does not depend on the database.
        ids = sorted(row.rule for row in rows)
        keys = sorted(row.name_key for row in rows)
        return KnownRule(max(ids, key=len), tuple(keys))

    def learn(self, rule: str, aliases: Iterable[str]) -> None:
        """Link a rule's names. A name stays with the first rule that claimed it."""
        keys = keys_of(rule, aliases)
        rows = self._connection.execute(select(rule_names).where(rule_names.c.name_key.in_(keys)))
        known = {row.name_key: row.rule_key for row in rows}
        rule_key = self._rule_key_for(rule, known)
        for key in sorted(keys - known.keys()):
            self._connection.execute(insert(rule_names).values(name_key=key, rule_key=rule_key, rule=rule))
        self._looked_up.clear()

    def ids(self) -> list[str]:
        return list(self._connection.scalars(select(rule_names.c.rule).distinct()))

    def _rule_key_for(self, rule: str, known: Mapping[str, str]) -> str:
        """`known` has the rule key of each of the rule's names that is linked already."""
        own_key = key_of(rule)
        if own_key in known:
            return known[own_key]
        # STIG Viewer and XCCDF 1.1 results name a rule by what a full id has as an alias. A rule that we
        # first met in that way is this one. Two full ids that merely share an alias stay apart.
        for name_key, rule_key in sorted(known.items()):
            if name_key == rule_key and self._is_bare(rule_key):
                return rule_key
        return own_key

    def _is_bare(self, rule_key: str) -> bool:
        """Whether the rule is known by no full XCCDF id."""
        id_ = self.lookup(rule_key).id
        return short_name(id_) == id_
