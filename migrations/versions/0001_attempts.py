"""Attempts, the names of their rules, withdrawals, and the architect's outbox."""

import sqlalchemy as sa
from alembic import op

from harness.store.migrate import append_only

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "attempts",
        sa.Column("seq", sa.Integer, primary_key=True),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("name_key", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("mode", sa.Text, nullable=False),
        sa.Column("gap", sa.Boolean, nullable=False),
        sa.Column("evaluation", sa.Text, nullable=False),
    )
    op.create_index("attempts_by_rule", "attempts", ["name_key", "target", "number"], unique=True)
    op.create_index("attempts_by_id", "attempts", ["id", "name_key", "target"], unique=True)
    op.create_index("attempts_by_gap", "attempts", ["gap", "name_key", "target"])
    op.create_table(
        "rule_names",
        sa.Column("name_key", sa.Text, primary_key=True),
        sa.Column("rule_key", sa.Text, nullable=False),
        sa.Column("rule", sa.Text, nullable=False),
    )
    op.create_index("rule_names_by_rule", "rule_names", ["rule_key"])
    op.create_table(
        "withdrawals",
        _attempt(),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
    )
    op.create_table(
        "deliveries",
        _attempt(),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("reply", sa.Text),
    )
    op.create_table(
        "outbox",
        _attempt(),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("sender", sa.Text),
        sa.Column("sender_until", sa.Float),
    )
    for table in ("attempts", "rule_names", "withdrawals", "deliveries"):
        append_only(table)


def _attempt() -> sa.Column[int]:
    return sa.Column("attempt", sa.Integer, sa.ForeignKey("attempts.seq"), primary_key=True)
