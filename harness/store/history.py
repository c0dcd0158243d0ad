"""The history within one transaction: its attempts, and the way to its other tables."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, func, insert, select, true

from harness.core.annotations import Call, Label, Waiver
from harness.core.attempt import Attempt, Reply, Withdrawal, doubts_of
from harness.core.delta import Changed, Delta
from harness.core.events import Diverging, Logged, Undone
from harness.core.names import key_of
from harness.core.preambles import without_preambles
from harness.core.text import to_json
from harness.core.verdict import Verdict
from harness.store import legacy
from harness.store.documents import (
    Decode,
    decode_attempt,
    decode_warnings,
    decoder_without,
    document_of_attempt,
)
from harness.store.schema import attempts, calls, deliveries, deltas, events, labels, waivers, withdrawals
from harness.store.tables import Annotations, KnownRule, Outbox, Rules, Runs, Scans

UNDO_LOG = "undo-"
"""The prefix of the id of a log of undos. Such a log has no `Started`, and so is not among the runs."""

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
    """Queries for attempts, which are never changed once written. The attributes query the other tables."""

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
        if attempt.verdict is not Verdict.ACCEPT:
            return
        if delta:
            document = msgspec.json.encode(replace(delta, touched=Changed())).decode()
            self._connection.execute(insert(deltas).values(attempt=key.seq, document=document))
        self.outbox.cancel(_where(attempt.target, self.rules.lookup(attempt.rule)))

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
        """Return the id of the log in which the target's undos and guarded reboots keep their events."""
        own = select(events.c.run).where(events.c.target == target, events.c.run.startswith(UNDO_LOG))
        log: str | None = self._connection.scalar(own.order_by(events.c.seq.desc()).limit(1))
        return log

    def unsettled(self, target: str) -> Logged | None:
        """Return the start of an undo or a guarded reboot whose end the history does not know."""
        log = self.undo_log(target)
        last = self.runs.events(log, kinds=["diverging", "settled", "undone"])[-1:] if log else []
        return last[0] if last and isinstance(last[0].event, Diverging) else None

    def delta_of(self, attempt: Attempt) -> Delta | None:
        """Return what a fix changed, unmasked. Only an ACCEPT has that stored."""
        document = self._connection.scalar(
            select(deltas.c.document).where(deltas.c.attempt == self._seq_of(attempt))
        )
        return None if document is None else msgspec.json.decode(document, type=Delta)

    def _seq_of(self, attempt: Attempt) -> int | None:
        assert attempt.attempt
        # An id may have been used under two names before they were known to be one rule. As in `find`,
        # the first counts.
        among = _where(attempt.target, self.rules.lookup(attempt.rule))
        seq: int | None = self._connection.scalar(
            select(func.min(attempts.c.seq)).where(among, attempts.c.id == attempt.attempt.id)
        )
        return seq

    def find(self, target: str, rule: KnownRule, attempt_id: str) -> Attempt | None:
        found = self._load(_where(target, rule) & (attempts.c.id == attempt_id))
        return found[0] if found else None

    def attempt_at(self, seq: int) -> Attempt:
        return self._load(attempts.c.seq == seq)[0]

    def count(self, target: str, rule: KnownRule) -> int:
        return self._connection.execute(select(func.count()).where(_where(target, rule))).scalar_one()

    def since_last_accept(self, target: str, rule: KnownRule) -> list[Attempt]:
        """Return a rule's attempts from its last ACCEPT on, which is all that the next attempt depends on."""
        latest = select(func.max(attempts.c.seq)).where(_where(target, rule), _ACCEPTED)
        last_accept = self._connection.scalar(latest) or 0
        return self._load(_where(target, rule) & (attempts.c.seq >= last_accept))

    def since_any_accept(self, target: str, rule: KnownRule) -> list[Attempt]:
        """Return a rule's attempts since the target's last standing ACCEPT, of any rule."""
        standing = select(attempts.c.seq).outerjoin(withdrawals).where(_where(target, None), _STANDING)
        last_accept = self._connection.scalar(standing.order_by(attempts.c.seq.desc()).limit(1)) or 0
        return self._load(_where(target, rule) & (attempts.c.seq > last_accept))

    def accepts(self, target: str | None = None, rule: KnownRule | None = None) -> list[Attempt]:
        """Return the ACCEPTs that were not withdrawn, oldest first."""
        accepted = self._load(_where(target, rule) & _ACCEPTED)
        return [attempt for attempt in accepted if attempt.accepted]

    def reusable(self, rule: KnownRule, content: tuple[str | None, ...]) -> list[Attempt]:
        """Return the proven fixes for this content whose script no target has withdrawn, oldest first."""
        earlier = self.attempts(None, rule)
        withdrawn = {without_preambles(each.fix.script or "") for each in earlier if each.withdrawn}
        proven = [attempt for attempt in earlier if attempt.reusable and attempt.scan.content == content]
        return [each for each in proven if without_preambles(each.fix.script or "") not in withdrawn]

    def targets_fixed(self, rule: KnownRule) -> list[str]:
        """Return the targets on which an ACCEPT stands that is not doubted, and needs no boot to prove it."""
        # A fleet has too many to load whole.
        documents = select(attempts.c.target, attempts.c.evaluation).outerjoin(withdrawals)
        rows = self._connection.execute(documents.where(_where(None, rule), _STANDING))
        return [target for target, document in rows if _is_proven(document)]

    def attempts(self, target: str | None = None, rule: KnownRule | None = None) -> list[Attempt]:
        """Return the attempts of a target and a rule, oldest first. None stands for all."""
        return self._load(_where(target, rule))

    def is_empty(self) -> bool:
        """Return whether there is neither an attempt nor a scan."""
        return self._connection.scalar(select(attempts.c.seq).limit(1)) is None and not self.scans.targets()

    def targets(self) -> list[str]:
        """Return every target that has an attempt."""
        return sorted(self._connection.scalars(select(attempts.c.target).distinct()))

    def with_results(self, digest: str) -> list[Attempt]:
        """Return the attempts of any rule and target that came with this results file, oldest first."""
        found = self._load(attempts.c.evaluation.contains(digest))
        return [attempt for attempt in found if attempt.scan.digest == digest]

    def with_id(self, prefix: str, target: str | None, rule: KnownRule | None) -> list[Attempt]:
        """Return the attempts that have exactly this id, or else those whose id starts with it."""
        among = _where(target, rule)
        if exact := self._load(among & (attempts.c.id == prefix)):
            return exact
        # LIKE would ignore case in SQLite.
        return self._load(among & (func.substr(attempts.c.id, 1, len(prefix)) == prefix))

    def attempts_by_rule(
        self, target: str | None = None, *, unread: Collection[str] = ()
    ) -> Iterator[list[Attempt]]:
        """Yield all the attempts of each target and rule, one rule at a time, numbered as they were recorded.

        It is for sums over a long history: the fields in `unread` are left out, and so is a payload's
        evidence.
        """
        decode = decoder_without(unread)
        for rule, targets in self._rules_and_targets(_where(target, None)):
            # One query for all the targets, since making a query costs as much as reading fifty attempts.
            query = _DOCUMENTS.where(_where(target, rule)).order_by(attempts.c.target, attempts.c.seq)
            for name, rows in groupby(self._connection.execute(query), key=itemgetter(0)):
                if name in targets:
                    yield self._decode_rows(rows, decode, renumber=False)

    def attempts_by_rule_with_gaps(self, target: str | None = None) -> Iterator[list[Attempt]]:
        """Yield all the attempts of each target and rule that ever had a gap. No other attempt is read."""
        for rule, targets in self._rules_and_targets((attempts.c.gap == true()) & _where(target, None)):
            for name in sorted(targets):
                yield self._load(_where(name, rule), renumber=False)

    def _rules_and_targets(self, where: ColumnElement[bool]) -> Iterator[tuple[KnownRule, set[str]]]:
        """Yield each rule with the targets on which one of its attempts matches. No pair comes twice."""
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
        return self._decode_rows(rows, decode_attempt, renumber=renumber)

    def _decode_rows(self, rows: Iterable[Sequence[Any]], decode: Decode, *, renumber: bool) -> list[Attempt]:
        """Decode rows of `_DOCUMENTS`, and add what has happened to each attempt since it was stored."""
        loaded = []
        for _, seq, document, withdrawn_at, reason, reply_document in rows:
            attempt = legacy.upgrade_attempt(decode(document))
            if reason is not None:
                withdrawal = self.runs.undo_of(attempt) or Withdrawal(withdrawn_at, reason)
                attempt = replace(attempt, withdrawn=withdrawal)
            if reply_document is not None and attempt.reengagement:
                reply = msgspec.json.decode(reply_document, type=Reply)
                attempt = replace(attempt, reengagement=replace(attempt.reengagement, reply=reply))
            # Without results, as after a health failure, it has only the name that the caller typed.
            if not attempt.scan.result:
                attempt = self._under_linked_rule(
                    attempt, seq, self.rules.lookup(attempt.rule), renumber=renumber
                )
            loaded.append(attempt)
        return loaded

    def _under_linked_rule(self, attempt: Attempt, seq: int, rule: KnownRule, *, renumber: bool) -> Attempt:
        """Return the attempt under the rule that its name has since been linked to."""
        if attempt.rule == rule.id or attempt.attempt is None or not renumber:
            return replace(attempt, rule=rule.id)
        # Its stored number counted only the attempts under its own name.
        up_to_it = _where(attempt.target, rule) & (attempts.c.seq <= seq)
        number = self._connection.execute(select(func.count()).where(up_to_it)).scalar_one()
        return replace(attempt, rule=rule.id, attempt=replace(attempt.attempt, number=number))


def _where(target: str | None, rule: KnownRule | None) -> ColumnElement[bool]:
    """Return the condition for the attempts of a target and a rule. None stands for all."""
    condition: ColumnElement[bool] = true()
    if rule is not None:
        condition &= attempts.c.name_key.in_(rule.keys)
    if target is not None:
        condition &= attempts.c.target == target
    return condition


def _is_proven(document: str) -> bool:
    """Return whether a stored ACCEPT has no doubts and awaits no boot, without decoding all of it."""
    stored = decode_warnings(document)
    warnings = legacy.upgrade_warnings(stored.warnings, stored.fix)
    awaits_boot = any(warning.code == "check_after_boot" for warning in warnings)
    return not awaits_boot and not doubts_of(warnings)
