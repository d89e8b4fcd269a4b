"""Adds a record of each delivered file, a source's own position, and an outcome's fields.

0.1.0 kept those fields only in the text of a message, so they are filled from that text.
"""

import re

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# As 0.1.0 worded its messages.
_COMMAND = re.compile(r": (goldseam [a-z][^\n`]*)$")
_HOLDER = re.compile(r"(?:--run-id |^Run (?=\S+ has held the lock))(\S+)")


def upgrade() -> None:
    op.add_column("batches", sa.Column("sent_files", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("cursors", sa.Column("source_state", sa.Text(), nullable=True))
    _add_command_and_holder("task_runs", "next_command", "run_id", "position")
    _add_command_and_holder("incident_causes", "own_command", "cause_id")
    op.execute("UPDATE incident_causes SET own_command = NULL WHERE task IS NULL")
    op.add_column("events", sa.Column("position", sa.Integer(), nullable=True))
    op.execute(
        "UPDATE events SET position = (SELECT max(a.position) FROM task_attempts AS a WHERE a.run_id = events.run_id "
        "AND a.task = events.task AND a.status || ' ' || a.code || ': ' || a.message = events.message) "
        "WHERE event = 'attempt_ended' AND message NOT LIKE 'OK %'"
    )


def _add_command_and_holder(name: str, command: str, *key: str) -> None:
    op.add_column(name, sa.Column(command, sa.Text(), nullable=True))
    op.add_column(name, sa.Column("lock_holder", sa.String(), nullable=True))
    table = sa.table(name, *map(sa.column, (*key, "code", "message", command, "lock_holder")))
    connection = op.get_bind()
    for row in connection.execute(sa.select(table).where(table.c.code != "NONE")).mappings().all():
        patterns = {command: _COMMAND, "lock_holder": _HOLDER}
        values = {column: found[1] for column, each in patterns.items() if (found := each.search(row["message"]))}
        if values:
            connection.execute(table.update().where(*(table.c[each] == row[each] for each in key)).values(values))
