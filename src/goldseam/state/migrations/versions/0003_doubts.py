"""Adds the doubts that a delivery landed with, and whether bronze has lost rows of it."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("batches", sa.Column("doubts", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("batches", sa.Column("has_lost_rows", sa.Boolean(), nullable=True))
