"""Incidents, and the failures and findings that keep each one open."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from sqlalchemy import Column, Connection, Index, String, bindparam, func, select, text, true

from goldseam.codes import UsageError
from goldseam.state.records import Records


@dataclass(frozen=True, kw_only=True)
class Incident:
    incident_id: int
    code: str
    subject: str
    """A load's key, `gold.M` or a job; for a monitor's finding also a table or a channel."""
    tasks: Sequence[str] = ()
    """The tasks that have not recovered; once it is resolved, all that it ever had. So too `tables` and `impact`."""
    tables: Sequence[str] = ()
    impact: Sequence[str] = ()
    """The tables, and a job's commands, that wait downstream."""
    role: str
    owner: str | None = None
    urgent: bool = True
    """Whether its owner is alerted at once. Otherwise it goes into their digest."""
    critical: bool = False
    message: str = ""
    next_command: str = ""
    run_id: str | None = None
    """The last run that met it."""
    first_run_id: str | None = None
    opened_at: datetime
    due_at: datetime
    """The earliest time to tell its owner. It waits so that failures with one cause are one message."""
    announced_at: datetime | None = None
    acknowledged_at: datetime | None = None
    acknowledged_by: str | None = None
    escalated_at: datetime | None = None
    escalated_to: Sequence[str] = ()
    resolved_at: datetime | None = None
    resolved_by: str | None = None
    """What ended it, such as `repair 20261225-0600-k3f9`."""
    dedup_key: str = ""


@dataclass(frozen=True, kw_only=True)
class Cause:
    """A task that failed or is slow, or with no `task`, a monitor's finding."""

    cause_id: int = 0
    incident_id: int = 0
    code: str
    subject: str
    task: str | None = None
    action: str | None = None
    snapshot_date: date | None = None
    through: date | None = None
    """The last date of the run in which `snapshot_date` failed."""
    run_id: str | None = None
    message: str
    next_command: str
    tables: Sequence[str] = ()
    impact: Sequence[str] = ()
    seen_at: datetime
    overtaken: bool = False
    """The task has since failed with another code."""
    passed_over: bool = False
    """It was cleared by a later date, so its own is still not loaded."""
    cleared_at: datetime | None = None
    own_command: str | None = None
    """The failed task's `next_command`, if it had one."""
    lock_holder: str | None = None


incidents = Records(
    Incident,
    "incidents",
    # Null once resolved, so the store allows one open incident for a subject, a code and an owner.
    Column("open_key", String, unique=True),
    Index(None, "subject", "code"),
    serial="incident_id",
    text=["message", "next_command", "resolved_by"],
    indexed=["run_id", "opened_at", "resolved_at"],
)
causes = Records(
    Cause,
    "incident_causes",
    serial="cause_id",
    text=["message", "next_command", "own_command"],
    big=["incident_id"],
    indexed=["incident_id", "task", "run_id", "cleared_at"],
)

_IS_RESOLVED = incidents.c.resolved_at.is_not(None)
# Built once, since every task of every run asks it.
_OPEN_CAUSE = select(causes.c.cause_id).filter_by(task=bindparam("task"), cleared_at=None).limit(1)


def lock(connection: Connection) -> None:
    """Lets one transaction at a time decide about incidents. SQLite has only one writer anyway."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('goldseam.incidents'))"))


def insert(connection: Connection, incident: Incident) -> Incident:
    """Opens an incident, and returns it with its id."""
    values = incidents.values(incident) | {"open_key": f"{incident.code} {incident.subject} {incident.owner}"}
    inserted = connection.execute(incidents.table.insert().returning(incidents.c.incident_id), values)
    return get(connection, inserted.scalar_one())


def update(connection: Connection, incident_id: int, **values: Any) -> Incident:
    closing = {"open_key": None} if values.get("resolved_at") else {}
    incidents.change(connection, values | closing, incident_id=incident_id)
    return get(connection, incident_id)


def get(connection: Connection, incident_id: int | str) -> Incident:
    """Returns an incident by its id, which may be written `#7`. Raises if there is none."""
    number = str(incident_id).removeprefix("#")
    if number.isdecimal() and len(number) < 19 and (found := incidents.get(connection, incident_id=int(number))):
        return found
    known = ", ".join(str(each.incident_id) for each in open_incidents(connection)[-10:])
    raise UsageError(f"There is no incident '{incident_id}'. " + (f"Open now: {known}." if known else "None is open."))


def open_incidents(connection: Connection, **equal: Any) -> list[Incident]:
    """Returns the open incidents, oldest first."""
    return incidents.find(connection, resolved_at=None, **equal)


def tally(connection: Connection) -> tuple[object, ...]:
    """Returns how many incidents are open, and the newest one's id."""
    return tuple(connection.execute(select(func.count(), func.max(incidents.c.incident_id)).where(~_IS_RESOLVED)).one())


def newest_incidents(connection: Connection, *conditions: Any, resolved: bool, limit: int | None) -> list[Incident]:
    """Returns the matching open incidents, newest first; with `resolved`, the others too."""
    return _newest(connection, true() if resolved else ~_IS_RESOLVED, *conditions, limit=limit)


def incidents_of_run(connection: Connection, run_id: str, limit: int) -> list[Incident]:
    """Returns the incidents that a run met, newest first."""
    ids = select(causes.c.incident_id).where(causes.c.run_id == run_id)
    return _newest(connection, incidents.c.incident_id.in_(ids), limit=limit)


def count_resolved(connection: Connection, *conditions: Any) -> int:
    return incidents.count(connection, _IS_RESOLVED, *conditions)


def some_resolved(connection: Connection, *conditions: Any, skip: int, limit: int) -> list[Incident]:
    """Returns one page of the matching resolved incidents, newest first."""
    ids = select(incidents.c.incident_id).where(_IS_RESOLVED, *conditions)
    page = ids.order_by(incidents.c.incident_id.desc()).offset(skip).limit(limit).correlate(None)
    return _newest(connection, incidents.c.incident_id.in_(page))


def resolved_before(connection: Connection, incident: Incident) -> list[Incident]:
    """Returns the earlier, resolved incidents with the same subject and code, newest first."""
    alike = (incidents.c.subject == incident.subject, incidents.c.code == incident.code)
    return _newest(connection, *alike, _IS_RESOLVED, incidents.c.incident_id < incident.incident_id)


def _newest(connection: Connection, *conditions: Any, limit: int | None = None) -> list[Incident]:
    query = incidents.where(*conditions).order_by(incidents.c.incident_id.desc())
    return incidents.read(connection, query.limit(limit))


def causes_of(connection: Connection, incident_id: int) -> list[Cause]:
    """Returns every cause that an incident has had, oldest first."""
    return causes.find(connection, incident_id=incident_id)


def open_causes(connection: Connection, **equal: Any) -> list[Cause]:
    """Returns the causes that are not cleared, oldest first."""
    return causes.find(connection, cleared_at=None, **equal)


def has_open_cause(connection: Connection, task: str) -> bool:
    return connection.scalar(_OPEN_CAUSE, {"task": task}) is not None
