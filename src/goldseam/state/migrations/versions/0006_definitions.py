"""Adds to a table's record what it was made by: its definition, and which of a model's columns were sensitive."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for table in ("tables", "watched_tables"):
        for column in ("definition", "sensitive"):
            op.add_column(table, sa.Column(column, sa.JSON(none_as_null=True), nullable=True))
