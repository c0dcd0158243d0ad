"""What each accepted fix changed, for `harness undo`."""

import sqlalchemy as sa
from alembic import op

from harness.store.migrate import append_only

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "deltas",
        sa.Column("attempt", sa.Integer, sa.ForeignKey("attempts.seq"), primary_key=True),
        sa.Column("document", sa.Text, nullable=False),
    )
    append_only("deltas")
