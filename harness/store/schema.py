"""The tables as they stand after the last migration. Only `outbox` ever loses a row."""

from sqlalchemy import Boolean, Column, Float, ForeignKey, Index, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()

attempts = Table(
    "attempts",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("target", Text, nullable=False),
    # The key of the name that the attempt came under. `rule_names` tells which keys are one rule.
    Column("name_key", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("number", Integer, nullable=False),
    Column("time", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("mode", Text, nullable=False),
    Column("gap", Boolean, nullable=False),
    # The whole attempt, evidence and payload included, with its script unmasked.
    Column("evaluation", Text, nullable=False),
    Index("attempts_by_rule", "name_key", "target", "number", unique=True),
    Index("attempts_by_id", "id", "name_key", "target", unique=True),
    Index("attempts_by_gap", "gap", "name_key", "target"),
)

rule_names = Table(
    "rule_names",
    metadata,
    Column("name_key", Text, primary_key=True),
    Column("rule_key", Text, nullable=False),
    Column("rule", Text, nullable=False),
    Index("rule_names_by_rule", "rule_key"),
)

# An attempt's row never changes, so what befalls it later has a table of its own.
withdrawals = Table(
    "withdrawals",
    metadata,
    Column("attempt", Integer, ForeignKey("attempts.seq"), primary_key=True),
    Column("time", Text, nullable=False),
    Column("reason", Text, nullable=False),
)

# What each accepted fix changed, unmasked. Only `undo` reads it.
deltas = Table(
    "deltas",
    metadata,
    Column("attempt", Integer, ForeignKey("attempts.seq"), primary_key=True),
    Column("document", Text, nullable=False),
)

# The payloads that have reached the architect.
deliveries = Table(
    "deliveries",
    metadata,
    Column("attempt", Integer, ForeignKey("attempts.seq"), primary_key=True),
    Column("time", Text, nullable=False),
    Column("reply", Text),
)

# What each run did, step by step. The next run recovers from a crash by reading it.
events = Table(
    "events",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("target", Text, nullable=False),
    Column("run", Text, nullable=False),
    Column("time", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("event", Text, nullable=False),
    Index("events_by_run", "run"),
    Index("events_by_kind", "kind", "target"),
)

# Results files, unmasked and packed with xz, by the SHA-256 of what they unpack to.
# A pruned file keeps its row, with `packed` empty. Outside `outbox`, no other row ever changes.
scan_files = Table(
    "scan_files",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("packed", LargeBinary, nullable=False),
)

# Scans of a whole profile: the imported ones, and each run's first and last.
scans = Table(
    "scans",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("target", Text, nullable=False),
    Column("time", Text, nullable=False),
    Column("digest", Text, ForeignKey("scan_files.digest"), nullable=False),
    Column("summary", Text, nullable=False),
    # JSON, packed with zlib. It comes last, so that SQLite reads the other columns without it.
    Column("rules", LargeBinary, nullable=False),
    Index("scans_by_target", "target", "time"),
)


def _annotation_table(name: str) -> Table:
    return Table(
        name,
        metadata,
        Column("seq", Integer, primary_key=True),
        Column("target", Text),  # NULL stands for every target.
        Column("document", Text, nullable=False),
    )


calls = _annotation_table("calls")
labels = _annotation_table("labels")
waivers = _annotation_table("waivers")

# The attempts whose payload is still to be sent, and who is sending it just now.
outbox = Table(
    "outbox",
    metadata,
    Column("attempt", Integer, ForeignKey("attempts.seq"), primary_key=True),
    Column("failures", Integer, nullable=False),
    Column("sender", Text),
    Column("sender_until", Float),
)
