"""Adds the count of deleted rows to tasks and to checks."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table in ("task_runs", "load_runs"):
        op.add_column(table, sa.Column("deleted_rows", sa.BigInteger(), nullable=False, server_default="0"))
