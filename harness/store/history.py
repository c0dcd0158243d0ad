"""Attempts, written once and read back whole."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, func, insert, select, true

from harness.core.annotations import Call, Label, Waiver
from harness.core.attempt import Attempt, Withdrawal
from harness.core.delta import Changed, Delta
from harness.core.document import to_json
from harness.core.events import Logged, Undone
from harness.core.names import key_of
from harness.core.verdict import Verdict
from harness.store.annotations import Annotations
from harness.store.documents import (
    Decode,
    as_it_stands,
    decode_whole,
    decoder_without,
    document_of_attempt,
    is_unproven,
)
from harness.store.outbox import Outbox
from harness.store.rules import KnownRule, Rules
from harness.store.runs import Runs
from harness.store.scans import Scans
from harness.store.schema import attempts, calls, deliveries, deltas, events, labels, waivers, withdrawals

UNDO_LOG = "undo-"
"""How the id of a log of undos begins. It has no `Started`, and so is not among the runs."""

_ACCEPTED = attempts.c.verdict == Verdict.ACCEPT.value
# For a query that has an outer join with `withdrawals`.
_STANDING = _ACCEPTED & withdrawals.c.attempt.is_(None)
_DOCUMENTS = select(
    attempts.c.target,
    attempts.c.seq,
    attempts.c.evaluation,
    withdrawals.c.time,
    withdrawals.c.reason,
    deliveries.c.reply,
).select_from(attempts.outerjoin(withdrawals).outerjoin(deliveries))


class History:
    """The history within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.rules = Rules(connection)
        self.outbox = Outbox(connection)
        self.runs = Runs(connection)
        self.scans = Scans(connection)
        self.calls = Annotations(connection, calls, Call)
        self.labels = Annotations(connection, labels, Label)
        self.waivers = Annotations(connection, waivers, Waiver)

    def append(self, attempt: Attempt, delta: Delta | None = None) -> None:
        """Store an attempt, and with it queue its payload or cancel those that it outdates."""
        assert attempt.attempt
        statement = insert(attempts).values(
            target=attempt.target,
            name_key=key_of(attempt.rule),
            id=attempt.attempt.id,
            number=attempt.attempt.number,
            time=attempt.time,
            verdict=attempt.verdict.value,
            mode=attempt.mode.value,
            gap=attempt.scanner_gap_detected,
            evaluation=to_json(document_of_attempt(attempt)),
        )
        # Not RETURNING, which the SQLite 3.34 of RHEL 9 lacks.
        key = self._connection.execute(statement).inserted_primary_key
        assert key
        if attempt.reengagement:
            self.outbox.queue(key.seq)
        if delta and attempt.verdict is Verdict.ACCEPT:
            document = msgspec.json.encode(replace(delta, touched=Changed())).decode()
            self._connection.execute(insert(deltas).values(attempt=key.seq, document=document))
        if attempt.verdict is Verdict.ACCEPT:
            self.outbox.cancel(_of(attempt.target, self.rules.lookup(attempt.rule)))

    def withdraw(self, attempt: Attempt, withdrawal: Withdrawal) -> None:
        """Record that a stored ACCEPT has proved wrong."""
        values = {"attempt": self._seq_of(attempt), "time": withdrawal.time, "reason": withdrawal.reason}
        self._connection.execute(insert(withdrawals).values(values))

    def mark_undone(self, attempt: Attempt, reason: str, broke: Sequence[str], time: str, log: str) -> None:
        """Record that an ACCEPT is off its host, and withdraw it. `log` is that of the target's undos."""
        assert attempt.attempt
        is_withdrawn = select(withdrawals.c.attempt).where(withdrawals.c.attempt == self._seq_of(attempt))
        if self._connection.scalar(is_withdrawn) is None:
            self.withdraw(attempt, Withdrawal(time, reason))
        self.runs.append(
            Logged(attempt.target, log, time, Undone(attempt.attempt.id, attempt.rule, reason, tuple(broke)))
        )

    def undo_log(self, target: str) -> str | None:
        """The id under which the target's undos keep their events."""
        saves = select(events.c.run).where(events.c.kind == "saving", events.c.target == target)
        log: str | None = self._connection.scalar(saves.where(events.c.run.startswith(UNDO_LOG)).limit(1))
        return log

    def _undo_of(self, attempt: Attempt) -> Withdrawal | None:
        """A withdrawal's row never changes, and the undo may come later. So that is an event."""
        assert attempt.attempt
        query = select(events.c.time, events.c.event).where(
            events.c.kind == "undone",
            events.c.target == attempt.target,
        )
        for time, document in self._connection.execute(query.order_by(events.c.seq.desc())).all():
            undone = msgspec.json.decode(document, type=Undone)
            if (undone.attempt, undone.rule) == (attempt.attempt.id, attempt.rule):
                return Withdrawal(time, undone.reason, undone=True, broke=undone.broke)
        return None

    def delta_of(self, attempt: Attempt) -> Delta | None:
        """Only an ACCEPT has one."""
        document = self._connection.scalar(
            select(deltas.c.document).where(deltas.c.attempt == self._seq_of(attempt))
        )
        return None if document is None else msgspec.json.decode(document, type=Delta)

    def _seq_of(self, attempt: Attempt) -> int | None:
        assert attempt.attempt
        # An id may have been used under two names before they were known to be one rule. As in `find`,
        # the first counts.
        among = _of(attempt.target, self.rules.lookup(attempt.rule))
        seq: int | None = self._connection.scalar(
            select(func.min(attempts.c.seq)).where(among, attempts.c.id == attempt.attempt.id)
        )
        return seq

    def find(self, target: str, rule: KnownRule, attempt_id: str) -> Attempt | None:
        found = self._load(_of(target, rule) & (attempts.c.id == attempt_id))
        return found[0] if found else None

    def at(self, seq: int) -> Attempt:
        return self._load(attempts.c.seq == seq)[0]

    def count(self, target: str, rule: KnownRule) -> int:
        return self._connection.execute(select(func.count()).where(_of(target, rule))).scalar_one()

    def recent(self, target: str, rule: KnownRule) -> list[Attempt]:
        """A rule's attempts from its last ACCEPT on, which is all that the next attempt depends on."""
        latest = select(func.max(attempts.c.seq)).where(_of(target, rule), _ACCEPTED)
        last_accept = self._connection.scalar(latest) or 0
        return self._load(_of(target, rule) & (attempts.c.seq >= last_accept))

    def since_any_accept(self, target: str, rule: KnownRule) -> list[Attempt]:
        """A rule's attempts since the last ACCEPT that stands, of any rule, on the target."""
        standing = select(attempts.c.seq).outerjoin(withdrawals).where(_of(target, None), _STANDING)
        last_accept = self._connection.scalar(standing.order_by(attempts.c.seq.desc()).limit(1)) or 0
        return self._load(_of(target, rule) & (attempts.c.seq > last_accept))

    def accepts(self, target: str | None = None, rule: KnownRule | None = None) -> list[Attempt]:
        """The ACCEPTs that stand, oldest first."""
        accepted = self._load(_of(target, rule) & _ACCEPTED)
        return [attempt for attempt in accepted if attempt.accepted]

    def reusable(self, rule: KnownRule, content: tuple[str | None, ...]) -> list[Attempt]:
        """Proven fixes for this content whose script no target has withdrawn, oldest first."""
        earlier = self.attempts(None, rule)
        withdrawn = {attempt.fix.script for attempt in earlier if attempt.withdrawn}
        proven = [attempt for attempt in earlier if attempt.reusable and attempt.scan.content == content]
        return [attempt for attempt in proven if attempt.fix.script not in withdrawn]

    def targets_fixed(self, rule: KnownRule) -> list[str]:
        """Where an ACCEPT stands that is not doubted, and needs no boot to prove it."""
        # A fleet has too many to load whole.
        documents = select(attempts.c.target, attempts.c.evaluation).outerjoin(withdrawals)
        rows = self._connection.execute(documents.where(_of(None, rule), _STANDING))
        return [target for target, document in rows if not is_unproven(document)]

    def attempts(self, target: str | None = None, rule: KnownRule | None = None) -> list[Attempt]:
        """Oldest first."""
        return self._load(_of(target, rule))

    def is_empty(self) -> bool:
        """Whether it has neither an attempt nor a whole scan."""
        return self._connection.scalar(select(attempts.c.seq).limit(1)) is None and not self.scans.targets()

    def targets(self) -> list[str]:
        """Every target that has an attempt."""
        return sorted(self._connection.scalars(select(attempts.c.target).distinct()))

    def with_results(self, digest: str) -> list[Attempt]:
        """The attempts of any rule and target that came with this results file, oldest first."""
        found = self._load(attempts.c.evaluation.contains(digest))
        return [attempt for attempt in found if attempt.scan.digest == digest]

    def with_id(self, prefix: str, target: str | None, rule: KnownRule | None) -> list[Attempt]:
        """The attempts of just this id, or else those whose id starts so."""
        among = _of(target, rule)
        if exact := self._load(among & (attempts.c.id == prefix)):
            return exact
        # LIKE would ignore case in SQLite.
        return self._load(among & (func.substr(attempts.c.id, 1, len(prefix)) == prefix))

    def attempts_by_rule(
        self, target: str | None = None, *, unread: Collection[str] = ()
    ) -> Iterator[list[Attempt]]:
        """All the attempts of each target and rule, one rule at a time, numbered as they were recorded.

        For sums over a long history: the fields in `unread` are left out, and so is a payload's evidence.
        """
        decode = decoder_without(unread)
        for rule, targets in self._rules_and_targets(_of(target, None)):
            # One query for all the targets, since making a query costs as much as reading fifty attempts.
            query = _DOCUMENTS.where(_of(target, rule)).order_by(attempts.c.target, attempts.c.seq)
            for name, rows in groupby(self._connection.execute(query), key=itemgetter(0)):
                if name in targets:
                    yield self._read(rows, decode, renumber=False)

    def attempts_by_rule_with_gaps(self, target: str | None = None) -> Iterator[list[Attempt]]:
        """All the attempts of each target and rule that ever had a gap. No other attempt is read."""
        for rule, targets in self._rules_and_targets((attempts.c.gap == true()) & _of(target, None)):
            for name in sorted(targets):
                yield self._load(_of(name, rule), renumber=False)

    def _rules_and_targets(self, where: ColumnElement[bool]) -> Iterator[tuple[KnownRule, set[str]]]:
        """Each rule with the targets on which one of its attempts matches. No pair comes twice."""
        names = select(attempts.c.name_key, attempts.c.target).where(where).distinct()
        targets_by_name = defaultdict(set)
        for name_key, target in self._connection.execute(names):
            targets_by_name[name_key].add(target)

        # A rule comes up once for each name that it was stored under.
        done: defaultdict[KnownRule, set[str]] = defaultdict(set)
        for name_key, targets in sorted(targets_by_name.items()):
            rule = self.rules.lookup(name_key)
            if new_targets := targets - done[rule]:
                yield rule, new_targets
            done[rule] |= targets

    def _load(self, where: ColumnElement[bool], *, renumber: bool = True) -> list[Attempt]:
        rows = self._connection.execute(_DOCUMENTS.where(where).order_by(attempts.c.seq)).all()
        return self._read(rows, decode_whole, renumber=renumber)

    def _read(self, rows: Iterable[Sequence[Any]], decode: Decode, *, renumber: bool) -> list[Attempt]:
        """The attempts in rows of `_DOCUMENTS`."""
        loaded = []
        for _, seq, document, withdrawn_at, reason, reply in rows:
            attempt = decode(document)
            withdrawal = None
            if reason is not None:
                withdrawal = self._undo_of(attempt) or Withdrawal(withdrawn_at, reason)
            attempt = as_it_stands(attempt, withdrawal, reply)
            # Without results, as after a health failure, it has only the name that the caller typed.
            if not attempt.scan.result:
                attempt = self._linked(attempt, seq, self.rules.lookup(attempt.rule), renumber=renumber)
            loaded.append(attempt)
        return loaded

    def _linked(self, attempt: Attempt, seq: int, rule: KnownRule, *, renumber: bool) -> Attempt:
        """The attempt under the rule that its name has since been linked to."""
        if attempt.rule == rule.id or attempt.attempt is None or not renumber:
            return replace(attempt, rule=rule.id)
        # Its stored number counted only the attempts under its own name.
        up_to_it = _of(attempt.target, rule) & (attempts.c.seq <= seq)
        number = self._connection.execute(select(func.count()).where(up_to_it)).scalar_one()
        return replace(attempt, rule=rule.id, attempt=replace(attempt.attempt, number=number))


def _of(target: str | None, rule: KnownRule | None) -> ColumnElement[bool]:
    """The attempts of a target and a rule. None stands for all."""
    condition: ColumnElement[bool] = true()
    if rule is not None:
        condition &= attempts.c.name_key.in_(rule.keys)
    if target is not None:
        condition &= attempts.c.target == target
    return condition
