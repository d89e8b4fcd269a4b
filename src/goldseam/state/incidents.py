"""Incidents, and the failures and findings that keep each one open."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import date, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Date,
    Index,
    String,
    Table,
    Text,
    bindparam,
    func,
    select,
    text,
)

from goldseam.codes.errors import UsageError
from goldseam.state.records import Instant, Serial, metadata

incidents = Table(
    "incidents",
    metadata,
    Column("incident_id", Serial, primary_key=True),
    Column("code", String, nullable=False),
    Column("subject", String, nullable=False),
    Column("tasks", JSON, nullable=False),
    Column("tables", JSON, nullable=False),
    Column("impact", JSON, nullable=False),
    Column("role", String, nullable=False),
    Column("owner", String),
    Column("urgent", Boolean, nullable=False),
    Column("critical", Boolean, nullable=False),
    Column("message", Text, nullable=False),
    Column("next_command", Text, nullable=False),
    Column("run_id", String, index=True),
    Column("first_run_id", String),
    Column("opened_at", Instant, nullable=False, index=True),
    Column("due_at", Instant, nullable=False),
    Column("announced_at", Instant),
    Column("acknowledged_at", Instant),
    Column("acknowledged_by", String),
    Column("escalated_at", Instant),
    Column("escalated_to", JSON, nullable=False),
    Column("resolved_at", Instant, index=True),
    Column("resolved_by", Text),
    Column("dedup_key", String, nullable=False),
    # Null once resolved, so the store allows one open incident for a subject, a code and an owner.
    Column("open_key", String, unique=True),
    Index(None, "subject", "code"),
)
incident_causes = Table(
    "incident_causes",
    metadata,
    Column("cause_id", Serial, primary_key=True),
    Column("incident_id", BigInteger, nullable=False, index=True),
    Column("code", String, nullable=False),
    Column("subject", String, nullable=False),
    Column("task", String, index=True),
    Column("action", String),
    Column("snapshot_date", Date),
    Column("through", Date),
    Column("run_id", String, index=True),
    Column("message", Text, nullable=False),
    Column("next_command", Text, nullable=False),
    Column("tables", JSON, nullable=False),
    Column("impact", JSON, nullable=False),
    Column("seen_at", Instant, nullable=False),
    Column("overtaken", Boolean, nullable=False),
    Column("passed_over", Boolean, nullable=False),
    Column("cleared_at", Instant, index=True),
    Column("own_command", Text),
    Column("lock_holder", String),
)

# Built once, since every task of every run asks it.
_OPEN_CAUSE = (
    select(incident_causes.c.cause_id)
    .where(incident_causes.c.task == bindparam("task"), incident_causes.c.cleared_at.is_(None))
    .limit(1)
)


@dataclass(frozen=True, kw_only=True)
class Incident:
    incident_id: int
    code: str
    subject: str
    """A load's key, `gold.M` or a job; for a monitor's finding also a table or a channel."""
    tasks: Sequence[str] = ()
    """Those that have not recovered; once it is resolved, all that it ever had. So too `tables` and `impact`."""
    tables: Sequence[str] = ()
    impact: Sequence[str] = ()
    """The tables, and a job's commands, that wait downstream."""
    role: str
    owner: str | None = None
    urgent: bool = True
    """Otherwise it goes into its owner's digest."""
    critical: bool = False
    message: str = ""
    next_command: str = ""
    run_id: str | None = None
    """The last run that met it."""
    first_run_id: str | None = None
    opened_at: datetime
    due_at: datetime
    """Its owner is not told before this, so that failures with one cause are one message."""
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
    """The last date of the run in which that one failed."""
    run_id: str | None = None
    message: str
    next_command: str
    own_command: str | None = None
    """The failed task's `next_command`, if it had one."""
    lock_holder: str | None = None
    tables: Sequence[str] = ()
    impact: Sequence[str] = ()
    seen_at: datetime
    overtaken: bool = False
    """The task has since failed with another code."""
    passed_over: bool = False
    """It was cleared by a later date, so its own is still not loaded."""
    cleared_at: datetime | None = None


def take_turn(connection: Connection) -> None:
    """Lets one transaction at a time decide about incidents. SQLite has only one writer anyway."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('goldseam.incidents'))"))


def insert(connection: Connection, incident: Incident) -> Incident:
    values = _without(incident, "incident_id") | {"open_key": f"{incident.code} {incident.subject} {incident.owner}"}
    return get(
        connection, connection.execute(incidents.insert().returning(incidents.c.incident_id), values).scalar_one()
    )


def update(connection: Connection, incident_id: int, **values: Any) -> Incident:
    closing = {"open_key": None} if values.get("resolved_at") else {}
    connection.execute(incidents.update().where(incidents.c.incident_id == incident_id), values | closing)
    return get(connection, incident_id)


def find(connection: Connection, *conditions: Any, limit: int | None = None) -> list[Incident]:
    """Newest first."""
    query = select(*(incidents.c[each.name] for each in fields(Incident))).where(*conditions)
    rows = connection.execute(query.order_by(incidents.c.incident_id.desc()).limit(limit))
    return [Incident(**row._asdict()) for row in rows]


def open_incidents(connection: Connection, *conditions: Any) -> list[Incident]:
    """Oldest first."""
    return find(connection, incidents.c.resolved_at.is_(None), *conditions)[::-1]


def get(connection: Connection, incident_id: int | str) -> Incident:
    number = str(incident_id).removeprefix("#")
    is_number = number.isdecimal() and len(number) < 19
    if found := is_number and find(connection, incidents.c.incident_id == int(number)):
        return found[0]
    known = ", ".join(str(each.incident_id) for each in open_incidents(connection)[-10:])
    raise UsageError(f"There is no incident '{incident_id}'. " + (f"Open now: {known}." if known else "None is open."))


def causes(connection: Connection, *conditions: Any) -> list[Cause]:
    rows = connection.execute(select(incident_causes).where(*conditions).order_by(incident_causes.c.cause_id))
    return [Cause(**row._asdict()) for row in rows]


def open_causes(connection: Connection, **equal: Any) -> list[Cause]:
    wanted = (incident_causes.c[name] == value for name, value in equal.items())
    return causes(connection, incident_causes.c.cleared_at.is_(None), *wanted)


def save_cause(connection: Connection, cause: Cause) -> None:
    mine = incident_causes.update().where(incident_causes.c.cause_id == cause.cause_id)
    connection.execute(mine if cause.cause_id else incident_causes.insert(), _without(cause, "cause_id"))


def _without(row: Incident | Cause, key: str) -> dict[str, Any]:
    return {name: value for name, value in vars(row).items() if name != key}


def has_open_cause(connection: Connection, task: str) -> bool:
    return connection.scalar(_OPEN_CAUSE, {"task": task}) is not None


def causes_of(connection: Connection, incident_id: int) -> list[Cause]:
    """Returns every cause that an incident has had, oldest first."""
    return causes(connection, incident_causes.c.incident_id == incident_id)


def resolved_before(connection: Connection, incident: Incident) -> list[Incident]:
    """Returns the earlier, resolved incidents with the same subject and code, newest first."""
    column = incidents.c
    alike = (column.subject == incident.subject, column.code == incident.code, column.resolved_at.is_not(None))
    return find(connection, *alike, column.incident_id < incident.incident_id)


def newest_incidents(connection: Connection, *, resolved: bool, owner: str | None, limit: int | None) -> list[Incident]:
    """Returns the open incidents, newest first; with `resolved`, the others too."""
    wanted = [] if resolved else [incidents.c.resolved_at.is_(None)]
    return find(connection, *wanted, *_owned_by(owner), limit=limit)


def incidents_of_run(connection: Connection, run_id: str, limit: int) -> list[Incident]:
    """Returns the incidents that a run met, newest first."""
    ids = select(incident_causes.c.incident_id).where(incident_causes.c.run_id == run_id)
    return find(connection, incidents.c.incident_id.in_(ids), limit=limit)


def count_resolved(connection: Connection, owner: str) -> int:
    query = select(func.count()).where(incidents.c.resolved_at.is_not(None), *_owned_by(owner))
    return connection.execute(query).scalar_one()


def some_resolved(connection: Connection, owner: str, skip: int, limit: int) -> list[Incident]:
    """Returns one page of the resolved incidents, newest first."""
    ids = select(incidents.c.incident_id).where(incidents.c.resolved_at.is_not(None), *_owned_by(owner))
    page = ids.order_by(incidents.c.incident_id.desc()).offset(skip).limit(limit).correlate(None)
    return find(connection, incidents.c.incident_id.in_(page))


def _owned_by(owner: str | None) -> list[ColumnElement[bool]]:
    return [incidents.c.owner == owner] if owner else []
