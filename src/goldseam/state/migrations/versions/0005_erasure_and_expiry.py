"""Adds erasures, the count of erased rows, and where an expired batch is kept."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("batches", sa.Column("kept_in", sa.String(), nullable=True))
    op.add_column("batches", sa.Column("erased", sa.JSON(none_as_null=True), nullable=True))
