"""Attempts, written once and read back whole."""

from collections.abc import Iterator
from functools import cache

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, Row, func, insert, or_, select, true

from harness.core.annotations import Call, Label, Waiver
from harness.core.attempt import DOUBTS, Attempt, Reply, Withdrawal
from harness.core.document import to_json
from harness.core.fix import Basis
from harness.core.names import key_of
from harness.core.verdict import Verdict
from harness.fixes import shell
from harness.store.annotations import Annotations
from harness.store.outbox import Outbox
from harness.store.rules import KnownRule, Rules
from harness.store.runs import Runs
from harness.store.schema import attempts, calls, deliveries, labels, waivers, withdrawals

_decode = msgspec.json.Decoder(Attempt).decode


class History:
    """The history within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.rules = Rules(connection)
        self.outbox = Outbox(connection)
        self.runs = Runs(connection)
        self.calls = Annotations(connection, calls, Call)
        self.labels = Annotations(connection, labels, Label)
        self.waivers = Annotations(connection, waivers, Waiver)

    def append(self, evaluation: Attempt) -> None:
        """Store an attempt, and in the same breath queue its payload or cancel those that it outdates."""
        assert evaluation.attempt
        statement = insert(attempts).values(
            target=evaluation.target,
            name_key=key_of(evaluation.rule),
            id=evaluation.attempt.id,
            number=evaluation.attempt.number,
            time=evaluation.time,
            verdict=evaluation.verdict.value,
            mode=evaluation.mode.value,
            gap=evaluation.scanner_gap_detected,
            evaluation=to_json(evaluation),
        )
        seq = self._connection.execute(statement.returning(attempts.c.seq)).scalar_one()
        if evaluation.reengagement:
            self.outbox.queue(seq)
        if evaluation.verdict is Verdict.ACCEPT:
            self.outbox.cancel(_of(evaluation.target, self.rules.lookup(evaluation.rule)))

    def withdraw(self, evaluation: Attempt, withdrawal: Withdrawal) -> None:
        """Record that a stored ACCEPT has proved wrong."""
        assert evaluation.attempt
        where = _of(evaluation.target, self.rules.lookup(evaluation.rule)) & (
            attempts.c.id == evaluation.attempt.id
        )
        seq = self._connection.scalar(select(func.min(attempts.c.seq)).where(where))
        self._connection.execute(
            insert(withdrawals).values(attempt=seq, time=withdrawal.time, reason=withdrawal.reason)
        )

    def find(self, target: str, rule: KnownRule, attempt_id: str) -> Attempt | None:
        return next(iter(self._load(_of(target, rule) & (attempts.c.id == attempt_id))), None)

    def at(self, seq: int) -> Attempt:
        return self._load(attempts.c.seq == seq)[0]

    def count(self, target: str, rule: KnownRule) -> int:
        return self._connection.execute(select(func.count()).where(_of(target, rule))).scalar_one()

    def recent(self, target: str, rule: KnownRule) -> list[Attempt]:
        """A rule's trail from its last ACCEPT on, which is all that the next attempt depends on."""
        accepts = _of(target, rule) & (attempts.c.verdict == Verdict.ACCEPT.value)
        last_accept = self._connection.scalar(select(func.max(attempts.c.seq)).where(accepts))
        return self._load(_of(target, rule) & (attempts.c.seq >= (last_accept or 0)))

    def since_any_accept(self, target: str, rule: KnownRule) -> list[Attempt]:
        """A rule's attempts since the last ACCEPT that stands, of any rule, on the target."""
        standing = (attempts.c.verdict == Verdict.ACCEPT.value) & withdrawals.c.attempt.is_(None)
        latest = select(attempts.c.seq).outerjoin(withdrawals).where(_of(target, None), standing)
        last_accept = self._connection.scalar(latest.order_by(attempts.c.seq.desc()).limit(1))
        return self._load(_of(target, rule) & (attempts.c.seq > (last_accept or 0)))

    def accepts(self, target: str | None = None, rule: KnownRule | None = None) -> list[Attempt]:
        """The ACCEPTs that stand, oldest first."""
        accepted = self._load(_of(target, rule) & (attempts.c.verdict == Verdict.ACCEPT.value))
        return [attempt for attempt in accepted if attempt.accepted]

    def reusable(self, rule: KnownRule, content: tuple[str | None, ...]) -> list[Attempt]:
        """Proven fixes for this content whose script no target has withdrawn, oldest first."""
        earlier = self.attempts(None, rule)
        withdrawn = {attempt.fix.script for attempt in earlier if attempt.withdrawn}
        return [
            attempt
            for attempt in earlier
            if attempt.reusable and attempt.scan.content == content and attempt.fix.script not in withdrawn
        ]

    def targets_fixed(self, rule: KnownRule) -> list[str]:
        """Where an ACCEPT stands that is neither hollow nor overridden. A fleet has too many to decode."""
        # Inside a JSON string a quote is escaped, so only a warning's own code can match.
        doubted = [attempts.c.evaluation.contains(f'"code": "{code}"') for code in DOUBTS]
        standing = (attempts.c.verdict == Verdict.ACCEPT.value) & withdrawals.c.attempt.is_(None)
        query = select(attempts.c.target).outerjoin(withdrawals)
        return list(self._connection.scalars(query.where(_of(None, rule), standing, ~or_(*doubted))))

    def attempts(self, target: str | None = None, rule: KnownRule | None = None) -> list[Attempt]:
        """Oldest first."""
        return self._load(_of(target, rule))

    def is_empty(self) -> bool:
        return self._connection.scalar(select(attempts.c.seq).limit(1)) is None

    def targets(self) -> list[str]:
        """Every target that has an attempt."""
        return sorted(self._connection.scalars(select(attempts.c.target).distinct()))

    def with_id(self, prefix: str, target: str | None, rule: KnownRule | None) -> list[Attempt]:
        """The attempts of just this id, or else those whose id starts so."""
        # LIKE would ignore case in SQLite.
        starts = func.substr(attempts.c.id, 1, len(prefix)) == prefix
        among = _of(target, rule)
        return self._load(among & (attempts.c.id == prefix)) or self._load(among & starts)

    def attempts_by_rule(self, target: str | None = None) -> Iterator[list[Attempt]]:
        """The whole trail of each target and rule, one at a time, numbered as it was recorded."""
        return self._by_rule(_of(target, None))

    def attempts_by_rule_with_gaps(self, target: str | None = None) -> Iterator[list[Attempt]]:
        """The whole trail of each target and rule that ever had a gap. No other attempt is read."""
        return self._by_rule((attempts.c.gap == true()) & _of(target, None))

    def _by_rule(self, where: ColumnElement[bool]) -> Iterator[list[Attempt]]:
        names = select(attempts.c.target, attempts.c.name_key).where(where)
        rows = self._connection.execute(names.distinct()).all()
        for target_name, rule in dict.fromkeys((row.target, self.rules.lookup(row.name_key)) for row in rows):
            yield self._load(_of(target_name, rule), renumber=False)

    def _load(self, where: ColumnElement[bool], *, renumber: bool = True) -> list[Attempt]:
        joined = attempts.outerjoin(withdrawals).outerjoin(deliveries)
        columns = (
            attempts.c.seq,
            attempts.c.evaluation,
            withdrawals.c.time,
            withdrawals.c.reason,
            deliveries.c.reply,
        )
        rows = self._connection.execute(
            select(*columns).select_from(joined).where(where).order_by(attempts.c.seq)
        )
        lookup = cache(self.rules.lookup)
        loaded = [(row.seq, _evaluation(row)) for row in rows.all()]
        return [
            attempt
            if attempt.scan.result
            else self._linked(attempt, seq, lookup(attempt.rule), renumber=renumber)
            for seq, attempt in loaded
        ]

    def _linked(self, attempt: Attempt, seq: int, rule: KnownRule, *, renumber: bool) -> Attempt:
        """An attempt that came without results, under the rule that its name has since been linked to."""
        if attempt.rule == rule.id or attempt.attempt is None or not renumber:
            return replace(attempt, rule=rule.id)
        up_to_it = _of(attempt.target, rule) & (attempts.c.seq <= seq)
        number = self._connection.execute(select(func.count()).where(up_to_it)).scalar_one()
        return replace(attempt, rule=rule.id, attempt=replace(attempt.attempt, number=number))


def _of(target: str | None, rule: KnownRule | None) -> ColumnElement[bool]:
    on_target = true() if target is None else attempts.c.target == target
    return on_target if rule is None else attempts.c.name_key.in_(rule.keys) & on_target


def _evaluation(row: Row[int, str, str, str, str]) -> Attempt:
    attempt = _decode(row.evaluation)
    if row.reason is not None:
        attempt = replace(attempt, withdrawn=Withdrawal(row.time, row.reason))
    if row.reply is not None and attempt.reengagement:
        reply = msgspec.json.decode(row.reply, type=Reply)
        attempt = replace(attempt, reengagement=replace(attempt.reengagement, reply=reply))
    return _with_current_fingerprint(attempt)


def _with_current_fingerprint(attempt: Attempt) -> Attempt:
    """Fingerprints of two versions cannot be compared, so an old one is worked out again from its script."""
    stored, script = attempt.approach, attempt.fix.script
    if not stored or stored.basis is not Basis.SCRIPT or stored.fingerprint.startswith(f"{shell.VERSION}:"):
        return attempt
    current = shell.approach_of(script or "")
    return replace(attempt, approach=current and replace(stored, fingerprint=current.fingerprint))
