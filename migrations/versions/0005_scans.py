"""Whole scans, and the files that they came in."""

import sqlalchemy as sa
from alembic import op

from harness.store.migrate import append_only

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "scan_files",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("packed", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "scans",
        sa.Column("seq", sa.Integer, primary_key=True),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, sa.ForeignKey("scan_files.digest"), nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("rules", sa.LargeBinary, nullable=False),
    )
    op.create_index("scans_by_target", "scans", ["target", "time"])
    append_only("scan_files")
    append_only("scans")
