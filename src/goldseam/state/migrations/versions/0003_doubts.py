"""Adds the doubts that a delivery landed with."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("batches", sa.Column("doubts", sa.JSON(none_as_null=True), nullable=True))
