"""Adds what a table's condition is worked out from, and fills it from the runs so far."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_TIME = sa.DateTime(timezone=True)
_OF_ITS_TASK = "FROM task_runs AS t WHERE t.run_id = latest_outcomes.run_id AND t.position = latest_outcomes.position"
_ITS_ATTEMPT = (
    "FROM task_attempts AS a WHERE a.run_id = latest_outcomes.run_id AND a.position = latest_outcomes.position "
    "AND a.status IS NOT NULL ORDER BY a.attempt DESC LIMIT 1"
)


def upgrade() -> None:
    _create_tables()
    _copy_outcomes()
    _find_gaps()


def _create_tables() -> None:
    op.create_table(
        "gaps",
        *(sa.Column(name, sa.String(), nullable=False) for name in ("table_name", "batch_id", "task")),
        sa.Column("since", _TIME, nullable=False),
        *(sa.Column(name, sa.String()) for name in ("run_id", "code")),
        sa.Column("own_command", sa.Text()),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("has_landed", "is_resend")),
        sa.Column("dismissed_at", _TIME),
        sa.Column("dismissed_by", sa.String()),
        sa.Column("dismissed_reason", sa.Text()),
        sa.PrimaryKeyConstraint("table_name", "batch_id", name="pk_gaps"),
    )
    op.create_index("ix_gaps_dismissed_at", "gaps", ["dismissed_at"])
    op.create_table(
        "table_status",
        *(sa.Column(name, sa.String(), nullable=False) for name in ("table_name", "task")),
        *(sa.Column(name, sa.String()) for name in ("domain", "owner")),
        sa.Column("condition", sa.String(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("data_up_to", sa.Date()),
        *(sa.Column(name, sa.JSON(), nullable=False) for name in ("missing_batches", "behind")),
        sa.Column("row_count", sa.BigInteger()),
        *(sa.Column(name, _TIME) for name in ("succeeded_at", "late_after")),
        sa.Column("endorsement", sa.String()),
        sa.Column("endorsement_lapsed", sa.Boolean(), nullable=False),
        sa.Column("changed_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("table_name", name="pk_table_status"),
    )
    op.create_table(
        "validations",
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("validated_at", _TIME, nullable=False),
        *(sa.Column(name, sa.JSON(), nullable=False) for name in ("errors", "reads")),
        sa.PrimaryKeyConstraint("digest", name="pk_validations"),
    )


def _copy_outcomes() -> None:
    for names, kind in (
        ("action status code owner batch_id loaded_table", sa.String()),
        ("message", sa.Text()),
        ("started_at ended_at", _TIME),
        ("tried_day loaded_day doubted_day", sa.Date()),
    ):
        for name in names.split():
            op.add_column("latest_outcomes", sa.Column(name, kind))
    outcome = ("status", "code", "message", "batch_id", "started_at", "ended_at")
    copied = ", ".join(f"{name} = (SELECT t.{name} {_OF_ITS_TASK})" for name in (*outcome, "action", "owner"))
    op.execute(f"UPDATE latest_outcomes SET {copied}")
    # A repair that was canceled has cleared its task's outcome.
    cleared = ", ".join(f"{name} = (SELECT a.{name} {_ITS_ATTEMPT})" for name in outcome)
    op.execute(f"UPDATE latest_outcomes SET {cleared} WHERE status IS NULL")
    op.execute(f"""
        UPDATE latest_outcomes SET
            tried_day = (
                SELECT max(snapshot_date) FROM task_runs AS t
                WHERE t.task = latest_outcomes.task AND t.action = 'load' AND t.status IS NOT NULL
            ),
            loaded_day = (
                SELECT max(snapshot_date) FROM batches AS b
                WHERE b.table_name = (SELECT t.table_name {_OF_ITS_TASK}) AND b.source_name = latest_outcomes.task
                  AND (b.stage = 'accepted' OR (b.stage IN ('landed', 'expired') AND b.status IN ('OK', 'WARN')))
                  AND b.snapshot_date <= CURRENT_DATE
            )""")


def _find_gaps() -> None:
    """Records the batches that failed in bronze, and the dates whose load did not succeed and landed nothing."""
    columns = "gaps (table_name, task, batch_id, since, run_id, code, has_landed, is_resend)"
    op.execute(f"""
        INSERT INTO {columns}
        SELECT table_name, source_name, batch_id, max(landed_at), max(runs.run_id), max(b.code), true, EXISTS (
            SELECT 1 FROM batches AS held
            WHERE held.table_name = b.table_name AND held.batch_id = b.batch_id AND held.stage = 'accepted'
        )
        FROM batches AS b LEFT JOIN runs ON runs.run_id = b.checked_by AND runs.status = 'FAILED'
        WHERE stage = 'landed' AND b.status = 'FAILED' AND landed_at IS NOT NULL
        GROUP BY table_name, source_name, batch_id
        ON CONFLICT DO NOTHING""")
    op.execute(f"""
        INSERT INTO {columns}
        SELECT table_name, task, CAST(snapshot_date AS TEXT), ended_at, run_id, code, false, false
        FROM task_runs AS t
        WHERE action = 'load' AND ended_at IS NOT NULL AND snapshot_date IS NOT NULL AND state != 'excluded'
          AND coalesce(status, 'FAILED') = 'FAILED'
          AND NOT EXISTS (
              SELECT 1 FROM task_runs AS later
              WHERE later.task = t.task AND later.action = 'load' AND later.status IN ('OK', 'WARN')
                AND later.ended_at >= t.ended_at
                AND (later.snapshot_date = t.snapshot_date OR coalesce(t.batch_id, '') != CAST(t.snapshot_date AS TEXT))
          )
          AND NOT EXISTS (
              SELECT 1 FROM batches AS b
              WHERE b.table_name = t.table_name AND b.batch_id = t.batch_id AND b.stage != 'planned'
          )
        ORDER BY ended_at DESC
        ON CONFLICT DO NOTHING""")
