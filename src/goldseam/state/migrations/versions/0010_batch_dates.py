"""Adds an index by which `audit` finds the batches that are dated ahead without reading them all."""

from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_index("ix_batches_snapshot_date", "batches", ["snapshot_date"])
