"""Adds the doubts that a delivery landed with, whether bronze has lost rows of it, and each file's root."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("batches", sa.Column("doubts", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("batches", sa.Column("has_lost_rows", sa.Boolean(), nullable=True))
    op.add_column("ingested_files", sa.Column("root", sa.String(), nullable=True))
