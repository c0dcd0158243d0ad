"""Whole scans, and the files that they came in."""

import zlib

import msgspec
from sqlalchemy import Connection, insert, select

from harness.core.document import to_json
from harness.core.scans import PackedFile, ScannedRule, ScanSummary, WholeScan
from harness.store.schema import scan_files, scans

_decode_summary = msgspec.json.Decoder(ScanSummary).decode
_decode_rules = msgspec.json.Decoder(list[ScannedRule]).decode


class Scans:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def append(self, scan: WholeScan, file: PackedFile) -> None:
        """A file that holds several hosts is stored once."""
        stored = select(scan_files.c.digest).where(scan_files.c.digest == file.digest)
        if self._connection.scalar(stored) is None:
            self._connection.execute(insert(scan_files).values(digest=file.digest, packed=file.packed))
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
        """Oldest first, by when they were made, and then by when they were stored."""
        query = select(scans.c.summary).where(scans.c.target == target).order_by(scans.c.seq)
        found = [_decode_summary(document) for document in self._connection.scalars(query)]
        # Not in SQL, where the order of text depends on the server's locale.
        return sorted(found, key=lambda summary: summary.time)

    def with_digest(self, digest: str) -> list[ScanSummary]:
        """The scans that came in this file."""
        query = select(scans.c.summary).where(scans.c.digest == digest).order_by(scans.c.seq)
        return [_decode_summary(document) for document in self._connection.scalars(query)]

    def whole(self, summary: ScanSummary) -> WholeScan:
        query = select(scans.c.rules).where(
            scans.c.target == summary.target, scans.c.time == summary.time, scans.c.digest == summary.digest
        )
        packed = self._connection.execute(query.limit(1)).scalar_one()
        rules = _decode_rules(zlib.decompress(packed))
        return WholeScan(summary, {rule.rule: rule for rule in rules})

    def packed_file(self, summary: ScanSummary) -> bytes:
        """The results file, unmasked, as an `.xz`. Every reader of results takes it as it is."""
        query = select(scan_files.c.packed).where(scan_files.c.digest == summary.digest)
        return bytes(self._connection.execute(query).scalar_one())
