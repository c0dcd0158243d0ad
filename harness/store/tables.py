"""Queries for the tables beside attempts: rule names, runs, scans, annotations and the architect's outbox."""

import os
import socket
import time
import zlib
from collections.abc import Collection, Iterable, Mapping
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    bindparam,
    delete,
    exists,
    func,
    insert,
    select,
    update,
)

from harness.core.annotations import Call, Label, Waiver
from harness.core.attempt import Attempt, Reply, Withdrawal
from harness.core.events import Logged, Undone, Withdrawn
from harness.core.names import key_of, keys_of, short_name
from harness.core.scans import PackedFile, ScannedRule, ScanRecord, ScanSummary
from harness.core.text import to_json
from harness.errors import ScanPruned
from harness.store.documents import decode_event, document_of_event
from harness.store.schema import attempts, deliveries, events, outbox, rule_names, scan_files, scans

# Every step of a run takes these two, and making a statement costs more than running it.
_APPEND_EVENT = insert(events)
_COUNT_EVENTS = select(func.count()).where(events.c.run == bindparam("run"))
_FILE_SIZE = func.length(scan_files.c.packed)

_decode_summary = msgspec.json.Decoder(ScanSummary).decode
_decode_rules = msgspec.json.Decoder(list[ScannedRule]).decode

_FAILURES_BEFORE_OTHERS_GO = 2
_MOST_PAYLOADS_TRIED = 100

Annotation = TypeVar("Annotation", Call, Label, Waiver)


class KnownRule(Struct, frozen=True):
    """A rule, with all the names that the history has linked to it."""

    id: str
    """The fullest name that the history knows."""
    keys: tuple[str, ...]
    """The key of each of its names. Its attempts may be stored under any of them."""


class Rules:
    """Which names are one rule, so that all of them share one history."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # A fleet's report asks for each rule once for each target.
        self._looked_up: dict[str, KnownRule] = {}

    def lookup(self, name: str) -> KnownRule:
        """Return the rule that a name stands for. A name never seen stands for itself."""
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
        """Return the key to link a rule's names under. `known` has that of each name already linked."""
        own_key = key_of(rule)
        if own_key in known:
            return known[own_key]
        # STIG Viewer and XCCDF 1.1 results name a rule by what a full id has as an alias. A rule that we
        # first met in that way is this one. Two full ids that merely share an alias stay apart.
        for name_key, rule_key in sorted(known.items()):
            if name_key == rule_key and self._lacks_full_id(rule_key):
                return rule_key
        return own_key

    def _lacks_full_id(self, rule_key: str) -> bool:
        id_ = self.lookup(rule_key).id
        return short_name(id_) == id_


class Runs:
    """The events of runs."""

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
        self._connection.execute(_APPEND_EVENT, row)

    def count(self, run: str) -> int:
        """Return the number of a run's events."""
        return self._connection.execute(_COUNT_EVENTS, {"run": run}).scalar_one()

    def ids(self, target: str | None = None) -> list[str]:
        """Return the ids of the runs, oldest first."""
        query = select(events.c.run).where(events.c.kind == "started").order_by(events.c.seq)
        if target is not None:
            query = query.where(events.c.target == target)
        return list(self._connection.scalars(query))

    def targets(self) -> list[str]:
        """Return every target that has had a run."""
        return list(
            self._connection.scalars(select(events.c.target).where(events.c.kind == "started").distinct())
        )

    def withdrawals(self, target: str) -> dict[str, Withdrawn]:
        """Return the latest `Withdrawn` event of each attempt, by the attempt's id."""
        query = select(events.c.event).where(events.c.kind == "withdrawn", events.c.target == target)
        rows = self._connection.scalars(query.order_by(events.c.seq))
        withdrawals = [msgspec.json.decode(row, type=Withdrawn) for row in rows]
        return {withdrawn.attempt: withdrawn for withdrawn in withdrawals}

    def undo_of(self, attempt: Attempt) -> Withdrawal | None:
        """Return the attempt's latest undo. It is an event, since it may follow the row in `withdrawals`."""
        assert attempt.attempt
        query = select(events.c.time, events.c.event).where(
            events.c.kind == "undone", events.c.target == attempt.target
        )
        for when, document in self._connection.execute(query.order_by(events.c.seq.desc())).all():
            undone = msgspec.json.decode(document, type=Undone)
            if (undone.attempt, undone.rule) == (attempt.attempt.id, attempt.rule):
                return Withdrawal(when, undone.reason, undone=True, broke=undone.broke)
        return None

    def harmless_withdrawals(self, target: str) -> set[str]:
        """Return the ids of the attempts that were withdrawn though they did no harm."""
        return {id_ for id_, withdrawn in self.withdrawals(target).items() if withdrawn.harmless}

    def named(self, name: str, target: str | None) -> list[str]:
        """Return the ids that `--run` may mean, oldest first. `name` is `last`, an id or the start of one."""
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


class Scans:
    """Stored scans, and the files that they came in."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def append(self, scan: ScanRecord, file: PackedFile) -> None:
        """Store a scan. A file that holds several hosts is stored once."""
        size = self._file_size(file.digest)
        if size is None:
            self._connection.execute(insert(scan_files).values(digest=file.digest, packed=file.packed))
        elif size == 0:  # It was pruned, and has now come for another target.
            self._set_file(file.digest, file.packed)
        statement = insert(scans).values(
            target=scan.summary.target,
            time=scan.summary.time,
            digest=file.digest,
            summary=to_json(scan.summary),
            rules=zlib.compress(to_json(list(scan.rules.values())).encode()),
        )
        self._connection.execute(statement)

    def targets(self) -> list[str]:
        return sorted(self._connection.scalars(select(scans.c.target).distinct()))

    def digests(self, target: str | None = None) -> set[str]:
        query = select(scans.c.digest)
        if target is not None:
            query = query.where(scans.c.target == target)
        return set(self._connection.scalars(query))

    def summaries(self, target: str) -> list[ScanSummary]:
        """Return a target's scans, by when they were made and then by when they were stored."""
        query = select(scans.c.summary).where(scans.c.target == target).order_by(scans.c.seq)
        found = [_decode_summary(document) for document in self._connection.scalars(query)]
        # Not in SQL, where the order of text depends on the server's locale.
        return sorted(found, key=lambda summary: summary.time)

    def with_digest(self, digest: str) -> list[ScanSummary]:
        """Return the scans that came in this file."""
        query = select(scans.c.summary).where(scans.c.digest == digest).order_by(scans.c.seq)
        return [_decode_summary(document) for document in self._connection.scalars(query)]

    def load(self, summary: ScanSummary) -> ScanRecord:
        query = select(scans.c.rules).where(
            scans.c.target == summary.target, scans.c.time == summary.time, scans.c.digest == summary.digest
        )
        packed = self._connection.execute(query.limit(1)).scalar_one()
        rules = _decode_rules(zlib.decompress(packed))
        return ScanRecord(summary, {rule.rule: rule for rule in rules})

    def packed_file(self, summary: ScanSummary) -> bytes:
        """Return the results file, unmasked and packed with xz. Every reader of results takes it as it is."""
        query = select(scan_files.c.packed).where(scan_files.c.digest == summary.digest)
        if packed := self._connection.execute(query).scalar_one():
            return bytes(packed)
        of_run = f" in run {summary.run}" if summary.run else ""
        raise ScanPruned(
            f"`harness prune` has dropped the file of the scan of {summary.target} on {summary.time[:10]}"
            f"{of_run}; `harness report` still has its results, and the latest scan still has its file"
        )

    def file_sizes(self) -> dict[str, int]:
        """Return the packed size of each file that has not been pruned, by its digest."""
        rows = self._connection.execute(select(scan_files.c.digest, _FILE_SIZE))
        return {digest: size for digest, size in rows if size}

    def prune_file(self, digest: str) -> None:
        self._set_file(digest, b"")

    def _file_size(self, digest: str) -> int | None:
        size: int | None = self._connection.scalar(select(_FILE_SIZE).where(scan_files.c.digest == digest))
        return size

    def _set_file(self, digest: str, packed: bytes) -> None:
        self._connection.execute(
            update(scan_files).where(scan_files.c.digest == digest).values(packed=packed)
        )


class Outbox:
    """Payloads that wait for the architect. Each is sent at least once, and by one process at a time.

    A payload goes by the `seq` of the attempt that raised it.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def queue(self, seq: int) -> None:
        self._connection.execute(insert(outbox).values(attempt=seq, failures=0))

    def cancel(self, of_attempts: ColumnElement[bool]) -> None:
        outdated = select(attempts.c.seq).where(of_attempts)
        self._connection.execute(delete(outbox).where(outbox.c.attempt.in_(outdated)))

    def claim(self, seconds: float, *, skip: Collection[int]) -> int | None:
        """Take the oldest payload that nobody is sending. One that keeps failing lets the others go first."""
        keeps_failing = outbox.c.failures > _FAILURES_BEFORE_OTHERS_GO
        waiting = (
            select(outbox).where(outbox.c.attempt.not_in(skip)).order_by(keeps_failing, outbox.c.attempt)
        )
        for row in self._connection.execute(waiting.limit(_MOST_PAYLOADS_TRIED)).all():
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


class Annotations(Generic[Annotation]):
    """A table of JSON documents of one kind: calls to models, labels or waivers."""

    def __init__(self, connection: Connection, table: Table, kind: type[Annotation]) -> None:
        self._connection = connection
        self._table = table
        self._kind: type[Annotation] = kind

    def append(self, annotation: Annotation) -> None:
        self._connection.execute(
            insert(self._table).values(target=annotation.target, document=to_json(annotation))
        )

    def all(self, target: str | None = None) -> list[Annotation]:
        """Return the annotations, oldest first. One that names no target applies to every target."""
        columns = self._table.c
        query = select(columns.document).order_by(columns.seq)
        if target is not None:
            query = query.where((columns.target == target) | columns.target.is_(None))
        documents = self._connection.scalars(query)
        return [msgspec.json.decode(document, type=self._kind) for document in documents]


def _is_held(sender: str | None, until: float | None) -> bool:
    """Return whether a claim holds. It lapses with time, and at once if its local process is gone."""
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
        pass  # It is another user's.
    return True
