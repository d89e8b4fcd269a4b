"""Adds the log of changed rows, and the record of the copies of `control.*` that it continues."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "change_log",
        sa.Column("entry_id", _SERIAL, nullable=False),
        sa.Column("table_name", sa.String(), nullable=False),
        sa.Column("first_key", sa.String(), nullable=False),
        sa.Column("second_key", sa.String(), nullable=True),
        sa.Column("copy_number", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("entry_id", name="pk_change_log"),
    )
    op.create_index("ix_change_log_table_name", "change_log", ["table_name"])
    op.create_table(
        "control_copies",
        sa.Column("copy_number", _SERIAL, nullable=False),
        sa.Column("table_name", sa.String(), nullable=False),
        sa.Column("token", sa.String(), nullable=False),
        sa.Column("is_read", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("copy_number", name="pk_control_copies"),
    )
