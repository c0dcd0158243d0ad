"""The events of `harness run`."""

import sqlalchemy as sa
from alembic import op

from harness.store.migrate import append_only

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "events",
        sa.Column("seq", sa.Integer, primary_key=True),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("run", sa.Text, nullable=False),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("event", sa.Text, nullable=False),
    )
    op.create_index("events_by_run", "events", ["run"])
    op.create_index("events_by_kind", "events", ["kind", "target"])
    append_only("events")
