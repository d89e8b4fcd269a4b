"""Adds a delivery's doubts, whether bronze has lost rows of it, each file's root, and a watermark's column."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("batches", sa.Column("doubts", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("batches", sa.Column("has_lost_rows", sa.Boolean(), nullable=True))
    op.add_column("ingested_files", sa.Column("root", sa.String(), nullable=True))
    op.add_column("cursors", sa.Column("cursor_column", sa.String(), nullable=True))
