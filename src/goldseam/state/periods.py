"""The queries of the on-call report. Each touches only the rows of trouble within its period."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, exists, func, select

from goldseam.codes import Status
from goldseam.state.incidents import causes, incidents
from goldseam.state.outbox import notifications
from goldseam.state.records import select_fields
from goldseam.state.runs import runs
from goldseam.state.task_runs import task_attempts, task_runs


@dataclass(frozen=True)
class Period:
    start: datetime
    end: datetime


@dataclass(frozen=True)
class Opened:
    """The fields of an incident that a report counts."""

    code: str
    subject: str
    tasks: Sequence[str]
    owner: str | None
    opened_at: datetime
    acknowledged_at: datetime | None
    resolved_at: datetime | None


def opened(connection: Connection, period: Period) -> list[Opened]:
    query = select_fields(Opened, incidents.table).where(incidents.c.opened_at.between(period.start, period.end))
    return [Opened(*row) for row in connection.execute(query).all()]


def troubled_attempts(connection: Connection, period: Period) -> list[tuple[str, str, str, int]]:
    """Returns how many attempts ended WARN or FAILED, by task, code and status."""
    column = task_attempts.c
    within = (column.status.in_((Status.WARN, Status.FAILED)), column.ended_at.between(period.start, period.end))
    key = (column.task, column.code, column.status)
    rows = connection.execute(select(*key, func.count()).where(*within).group_by(*key)).all()
    return [(task, code, status, count) for task, code, status, count in rows]


def absorbed_failures(connection: Connection, period: Period) -> int:
    """Counts the failed attempts at tasks that then succeeded in the same run, before an alert was due."""
    attempt, task, cause = task_attempts.c, task_runs.c, causes.c
    announced = exists().where(
        cause.run_id == attempt.run_id,
        cause.task == attempt.task,
        incidents.c.incident_id == cause.incident_id,
        incidents.c.due_at <= func.coalesce(incidents.c.resolved_at, period.end),
    )
    query = select(func.count()).where(
        attempt.status == Status.FAILED,
        attempt.ended_at.between(period.start, period.end),
        (task.run_id == attempt.run_id) & (task.position == attempt.position),
        task.status.in_((Status.OK, Status.WARN)),
        ~announced,
    )
    return connection.execute(query).scalar_one()


def pages(connection: Connection, period: Period) -> list[tuple[str | None, datetime]]:
    """Returns the owner and time of each urgent alert. One that went down several channels counts once."""
    column = notifications.c
    within = (column.event.in_(("opened", "escalated")), column.sent_at.between(period.start, period.end))
    query = select(column.owner, func.min(column.sent_at)).where(*within)
    return [tuple(row) for row in connection.execute(query.group_by(column.owner, column.incident_id, column.event))]


def count_runs(connection: Connection, period: Period) -> int:
    is_within = runs.c.started_at.between(period.start, period.end)
    return connection.execute(select(func.count()).where(is_within)).scalar_one()
