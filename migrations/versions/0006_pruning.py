"""A scan's file may be emptied. An older release would take that for a damaged file."""

from alembic import op

from harness.store.migrate import allow_pruning

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    allow_pruning(op.get_bind())
