"""The status report: what is broken, and where every table stands. It reads only the state store, so it is quick."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from goldseam.alerts.silences import is_silenced
from goldseam.codes import UsageError, unknown
from goldseam.conditions.conditions import Condition, Conditions, reading_conditions
from goldseam.conditions.table_status import TableStatus, table_statuses
from goldseam.conditions.tables import Listed
from goldseam.config.specs import owners_of
from goldseam.reports.paging import Page, page_of
from goldseam.runner import locking
from goldseam.runner.locking import Holding
from goldseam.scheduler.health import SchedulerHealth, health_of
from goldseam.state import silences, task_runs
from goldseam.state.incidents import Incident
from goldseam.state.silences import Silence
from goldseam.state.task_runs import RecentRun
from goldseam.workspace import Workspace

_MOST_GAPS = 5
_RECENT_RUNS = 14


@dataclass(frozen=True)
class ProjectHealth:
    at: datetime
    incidents: list[Incident]
    """The open incidents, monitors' findings too: urgent first, then oldest first."""
    silences: list[Silence]
    silenced: list[int]
    """The incidents that those silences cover."""
    scheduler: SchedulerHealth
    abandoned_locks: list[Holding]
    config_errors: list[str]


@dataclass(frozen=True)
class ProjectStatus(ProjectHealth):
    tables: list[TableStatus]

    @property
    def broken(self) -> list[TableStatus]:
        return [table for table in self.tables if table.condition is Condition.FAILED]

    @property
    def is_ok(self) -> bool:
        """Whether every enabled table is `ok`. A file with an error may hide one that is not."""
        return not self.config_errors and all(each.condition is Condition.OK for each in self.tables if each.enabled)


@dataclass(frozen=True)
class Overview(ProjectHealth):
    counts: Mapping[Condition, int]
    """The number of tables in each condition, whatever the filter."""
    domains: Sequence[str]
    owners: Sequence[str]
    tables: Page[TableStatus]
    """One page of the tables that match, worst first."""
    recent: Mapping[str, Sequence[RecentRun]]
    """The last runs of each table on the page, by task, oldest first."""
    lacking: Sequence[TableStatus] = ()
    """The first few entities with a gap that no open incident stands for, whatever the filter."""


def project_status(workspace: Workspace) -> ProjectStatus:
    with reading_conditions(workspace) as conditions:
        return ProjectStatus(**vars(_health(conditions)), tables=table_statuses(conditions, conditions.tables))


def overview(workspace: Workspace, *, owner: str, domain: str, condition: str, search: str, page: int) -> Overview:
    if condition and condition not in list(Condition):
        raise UsageError(unknown("status", condition, Condition))
    with reading_conditions(workspace) as conditions:
        grouped: dict[Condition, list[Listed]] = {each: [] for each in Condition}
        for task, table in conditions.tables.items():
            grouped[conditions.of(task)].append(table)
        wanted = [table for each, group in grouped.items() if condition in ("", each) for table in group]
        shown = page_of([each.task for each in _matching(wanted, owner, domain, search)], page)
        alerted = {task for incident in conditions.incidents if incident.run_id for task in incident.tasks}
        lacking = [
            task for task in conditions.gaps if task not in alerted and conditions.of(task) is not Condition.PARKED
        ]
        found = {each.task: each for each in table_statuses(conditions, {*shown.items, *lacking[:_MOST_GAPS]})}
        recent = {
            task: task_runs.recent_endings(conditions.connection, task, _RECENT_RUNS, conditions.now)
            for task in shown.items
        }
        return Overview(
            **vars(_health(conditions)),
            counts={each: len(group) for each, group in grouped.items() if group},
            domains=sorted({each.domain for each in conditions.tables.values() if each.domain}),
            owners=sorted(conditions.config.settings.owners),
            tables=shown.holding([found[task] for task in shown.items]),
            recent=recent,
            lacking=[found[task] for task in lacking[:_MOST_GAPS]],
        )


def _health(conditions: Conditions) -> ProjectHealth:
    connection, config, now = conditions.connection, conditions.config, conditions.now
    found = sorted(conditions.incidents, key=lambda incident: not incident.urgent)
    in_force = silences.active(connection, now)
    targets = {silence.target for silence in in_force}
    return ProjectHealth(
        at=now,
        incidents=found,
        silences=in_force,
        silenced=[incident.incident_id for incident in found if is_silenced(targets, incident)],
        scheduler=health_of(connection, config, now),
        abandoned_locks=[
            each for each in locking.holdings(connection) if each.is_abandoned(config.settings.locks, now)
        ],
        config_errors=[str(problem) for problem in conditions.validity.errors],
    )


def _matching(tables: list[Listed], owner: str, domain: str, search: str) -> list[Listed]:
    if domain:
        tables = [each for each in tables if each.domain == domain]
    if word := search.strip().casefold():
        tables = [each for each in tables if word in each.task.casefold() or word in each.table]
    if owner:
        # Nobody can tell whose table it is while its file cannot be read.
        tables = [each for each in tables if each.spec is None or owner in owners_of(each.spec).values()]
    return tables
