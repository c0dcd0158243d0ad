"""Calls to models, and people's labels and waivers."""

import sqlalchemy as sa
from alembic import op

from harness.store.migrate import append_only

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table in ("calls", "labels", "waivers"):
        op.create_table(
            table,
            sa.Column("seq", sa.Integer, primary_key=True),
            sa.Column("target", sa.Text),
            sa.Column("document", sa.Text, nullable=False),
        )
        append_only(table)
