"""Adds erasures, the count of erased rows, and where an expired batch is kept."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("batches", sa.Column("kept_in", sa.String(), nullable=True))
    op.add_column("batches", sa.Column("erased", sa.JSON(none_as_null=True), nullable=True))
    for table in ("task_runs", "load_runs"):
        op.add_column(table, sa.Column("erased_rows", sa.BigInteger(), nullable=False, server_default="0"))
    op.create_table(
        "erasures",
        sa.Column("erasure_id", sa.String(), nullable=False),
        sa.Column("subject", sa.String(), nullable=False),
        sa.Column("value_count", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("erased_by", sa.String(), nullable=False),
        sa.Column("erased_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("erased_rows", sa.BigInteger(), nullable=False),
        sa.Column("rows_by_table", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("erasure_id", name="pk_erasures"),
    )
    op.create_table(
        "erasure_hashes",
        *(sa.Column(name, sa.String(), nullable=False) for name in ("erasure_id", "subject", "salt")),
        sa.Column("key_check", sa.String(), nullable=True),
        *(
            sa.Column(name, sa.JSON(), nullable=False)
            for name in ("digests", "lengths", "versions", "until", "rebuilds")
        ),
        sa.PrimaryKeyConstraint("erasure_id", name="pk_erasure_hashes"),
    )
