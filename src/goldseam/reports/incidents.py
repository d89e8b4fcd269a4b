"""Reports on incidents, their notifications, and the silences in force."""

from collections.abc import Sequence
from dataclasses import dataclass

from goldseam.alerts.silences import is_silenced
from goldseam.codes import UsageError, unknown
from goldseam.conditions.conditions import Conditions, reading_conditions
from goldseam.conditions.table_status import TableStatus, table_statuses
from goldseam.reports.paging import Page, page_of
from goldseam.state import incidents, runs, silences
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


def list_incidents(
    workspace: Workspace, *, resolved: bool = False, owner: str | None = None, limit: int | None = None
) -> list[Incident]:
    """Returns the open incidents, newest first; with `resolved`, the others too."""
    config = workspace.config
    workspace.close_dead_runs(config)
    with workspace.store.reading() as connection:
        found = incidents.newest_incidents(connection, resolved=resolved, owner=owner, limit=limit)
    # A misspelt name must not read as "nothing is broken".
    if owner and not found and owner not in config.settings.owners:
        raise UsageError(unknown("owner", owner, config.settings.owners))
    return found


def notifications_of(workspace: Workspace, incident_id: int | str) -> list[Notification]:
    with workspace.store.reading() as connection:
        return notifications.find(connection, incident_id=incidents.get(connection, incident_id).incident_id)


def active_silences(workspace: Workspace) -> list[Silence]:
    with workspace.store.reading() as connection:
        return silences.active(connection, workspace.clock())


def incident_history(workspace: Workspace, *, owner: str, page: int) -> Page[Incident]:
    with workspace.store.reading() as connection:
        shown = page_of(range(incidents.count_resolved(connection, owner)), page)
        return shown.holding(incidents.some_resolved(connection, owner, shown.skipped, shown.size))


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
