"""Reports on incidents, their notifications, and the silences in force."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import Connection

from goldseam.alerts.silences import is_silenced
from goldseam.codes import UsageError, unknown
from goldseam.conditions.conditions import Conditions, reading_conditions
from goldseam.conditions.table_status import TableStatus, table_statuses
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import owners_of
from goldseam.reports.on_call import period_of
from goldseam.reports.paging import Page, page_of
from goldseam.state import incident_filters, incidents, runs, silences
from goldseam.state.incidents import Incident
from goldseam.state.outbox import Notification, notifications
from goldseam.state.runs import Run
from goldseam.state.silences import Silence
from goldseam.workspace import Workspace

_MOST_TABLES = 5


@dataclass(frozen=True)
class IncidentReport:
    incident: Incident
    notifications: Sequence[Notification]
    silences: Sequence[Silence]
    """The silences in force that cover it."""
    run: Run | None
    """The last run that met it."""
    tables: Sequence[TableStatus] = ()
    """Where the first few tables that it is about, or holds up, stand now."""
    config_errors: Sequence[str] = ()
    """The errors that those tables have now."""


@dataclass(frozen=True, kw_only=True)
class IncidentFilter:
    """Narrows a list of incidents in the ways that the on-call report counts them."""

    assigned_to: str = ""
    """The incident's own `owner`, whoever else holds a role for its tables."""
    unassigned: bool = False
    task: str = ""
    """One of its `tasks`, or its `subject` if it has none."""
    code: str = ""
    first_day: date | None = None
    """With `last_day`, the period in which it was opened, in the project's time zone."""
    last_day: date | None = None


def list_incidents(
    workspace: Workspace,
    *,
    resolved: bool = False,
    owner: str | None = None,
    where: IncidentFilter | None = None,
    limit: int | None = None,
) -> list[Incident]:
    """Returns the open incidents, newest first; with `resolved`, the others too.

    `owner` keeps those that are the owner's, and those about a table for which the owner holds any role.
    """
    config = workspace.config
    workspace.close_dead_runs(config)
    with workspace.store.reading() as connection:
        wanted = _conditions(connection, config, owner, where)
        found = incidents.newest_incidents(connection, *wanted, resolved=resolved, limit=limit)
        # A misspelt name must not read as "nothing is broken".
        if owner and not found and owner not in (known := owner_names(config)):
            raise UsageError(unknown("owner", owner, known))
    return found


def owner_names(config: ProjectConfig) -> list[str]:
    """Returns everybody who is declared as an owner, or holds a role for a table."""
    return sorted({*config.settings.owners, *config.derived(_names_by_owner)})


def notifications_of(workspace: Workspace, incident_id: int | str) -> list[Notification]:
    with workspace.store.reading() as connection:
        return notifications.find(connection, incident_id=incidents.get(connection, incident_id).incident_id)


def active_silences(workspace: Workspace) -> list[Silence]:
    with workspace.store.reading() as connection:
        return silences.active(connection, workspace.clock())


def incident_history(
    workspace: Workspace, *, owner: str, page: int, where: IncidentFilter | None = None
) -> Page[Incident]:
    with workspace.store.reading() as connection:
        wanted = _conditions(connection, workspace.config, owner, where)
        shown = page_of(range(incidents.count_resolved(connection, *wanted)), page)
        return shown.holding(incidents.some_resolved(connection, *wanted, skip=shown.skipped, limit=shown.size))


def incident_report(workspace: Workspace, incident_id: int | str) -> IncidentReport:
    with reading_conditions(workspace) as conditions:
        connection = conditions.connection
        incident = incidents.get(connection, incident_id)
        tables = table_statuses(conditions, _tasks_behind(conditions, incident)[:_MOST_TABLES])
        told = notifications.find(connection, incident_id=incident.incident_id)
        in_force = silences.active(connection, workspace.clock())
        met = runs.with_ids(connection, [incident.run_id]) if incident.run_id else []
    covering = [each for each in in_force if is_silenced({each.target}, incident)]
    errors = list(dict.fromkeys(error for each in tables for error in each.config_errors))
    return IncidentReport(incident, told, covering, met[0] if met else None, tables, errors)


def _tasks_behind(conditions: Conditions, incident: Incident) -> list[str]:
    """Returns the tasks of the tables that an incident is about, or with none, of those that it holds up."""
    listed = conditions.tables.values()
    own = [each.task for each in listed if each.table in incident.tables or each.file == incident.subject]
    watchers = [task for task, reads in conditions.lineage.reads.items() if not {*reads}.isdisjoint(incident.tables)]
    return own or [each.task for each in listed if each.table in incident.impact] or watchers


def _conditions(
    connection: Connection, config: ProjectConfig, owner: str | None, where: IncidentFilter | None
) -> list[Any]:
    where, wanted = where or IncidentFilter(), []
    if owner:
        wanted.append(incident_filters.concerning(connection, owner, config.derived(_names_by_owner).get(owner, ())))
    if where.assigned_to or where.unassigned:
        wanted.append(incident_filters.assigned_to(where.assigned_to or None))
    if where.task:
        wanted.append(incident_filters.of_task(connection, where.task))
    if where.code:
        wanted.append(incident_filters.of_code(where.code))
    if where.first_day or where.last_day:
        wanted.append(incident_filters.opened_in(period_of(config.zone, where.first_day, where.last_day)))
    return wanted


def _names_by_owner(config: ProjectConfig) -> dict[str, set[str]]:
    """Returns, for each holder of a role, the tables that they hold one for, with those tables' tasks and loads."""
    names: dict[str, set[str]] = {}
    for spec in config.specs.values():
        for owner in filter(None, owners_of(spec).values()):
            names.setdefault(owner, set()).update((spec.target, spec.task, spec.lock))
    return names
