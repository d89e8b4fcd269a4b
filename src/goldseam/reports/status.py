"""The status report: what is broken, and where every table stands. It reads only the state store, so it is quick."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import Connection

from goldseam.alerts.silences import is_silenced
from goldseam.codes import Code, UsageError, unknown
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec, Spec, owner_of
from goldseam.reports.ownership import owners_of
from goldseam.reports.paging import Page, page_of
from goldseam.runner import locking
from goldseam.runner.locking import Holding
from goldseam.scheduler.health import SchedulerHealth, health_of
from goldseam.state import endorsements, incidents, silences, tables, task_runs
from goldseam.state.incidents import Incident
from goldseam.state.silences import Silence
from goldseam.state.task_runs import RecentRun
from goldseam.state.times import is_ahead
from goldseam.workspace import Workspace

# More names than this are not worth listing in a query.
_FEW = 200


class Condition(StrEnum):
    """The one word that sums up a table. The worst comes first."""

    FAILED = "failed"
    STALE = "stale"
    BLOCKED = "blocked"
    """It waits for a table upstream that has an open incident."""
    WARN = "warn"
    OK = "ok"
    NEW = "new"
    PARKED = "parked"


_OF_STATUS = {"FAILED": Condition.FAILED, "WARN": Condition.WARN, "OK": Condition.OK, None: Condition.NEW}


@dataclass(frozen=True)
class TableStatus:
    task: str
    table: str
    domain: str | None
    enabled: bool
    condition: Condition
    table_owner: str | None
    """Who holds `silver`, or for a model `gold`."""
    freshness: timedelta | None
    """How old it may get, where that is declared."""
    endorsement: str | None
    incidents: Sequence[int]
    """The open incidents that are about it or hold it up."""
    rows: int | None
    behind: Sequence[str]
    """For a model, the inputs that have changed since it was built."""
    status: str | None = None
    """The status of its last task; None if it has never run."""
    code: str | None = None
    message: str | None = None
    owner: str | None = None
    """Who answers for that code."""
    batch_id: str | None = None
    run_id: str | None = None
    ended_at: datetime | None = None
    succeeded_at: datetime | None = None
    failing_since: datetime | None = None


class OpenIncidents:
    """The open incidents, by the tables that they touch."""

    def __init__(self, incidents: Sequence[Incident]) -> None:
        self.ids: dict[str, list[int]] = {}
        self._conditions: dict[str, Condition] = {}
        for incident in incidents:
            for table in {*incident.tables, *incident.impact}:
                self.ids.setdefault(table, []).append(incident.incident_id)
            if incident.code == Code.OPS_STALE:
                self._conditions |= dict.fromkeys(incident.tables, Condition.STALE)
            elif incident.run_id and incident.urgent and incident.code != Code.OPS_SLOW:
                self._conditions = dict.fromkeys(incident.impact, Condition.BLOCKED) | self._conditions

    def condition(self, spec: Spec, status: str | None) -> Condition:
        if not spec.enabled:
            return Condition.PARKED
        return Condition.FAILED if status == "FAILED" else self._conditions.get(spec.target) or _OF_STATUS[status]


def table_statuses(
    connection: Connection, config: ProjectConfig, specs: Sequence[Spec], open_incidents: OpenIncidents, now: datetime
) -> list[TableStatus]:
    are_few = len(specs) <= _FEW
    outcomes = task_runs.last_outcomes(connection, [spec.task for spec in specs] if are_few else None)
    records = tables.with_inputs(connection, [spec.target for spec in specs]) if are_few else tables.records(connection)
    badges = endorsements.in_force(connection)
    found = []
    for spec in specs:
        outcome, record, badge = outcomes.get(spec.task, {}), records.get(spec.target), badges.get(spec.target)
        if is_ahead(outcome.get("succeeded_at"), now):
            outcome["succeeded_at"] = task_runs.last_success(connection, spec.task, now)
        is_model = isinstance(spec, ModelSpec)
        found.append(
            TableStatus(
                task=spec.task,
                table=spec.target,
                domain=spec.domain,
                enabled=spec.enabled,
                condition=open_incidents.condition(spec, outcome.get("status")),
                table_owner=owner_of(spec.roles, "gold" if is_model else "silver"),
                freshness=(spec.model if isinstance(spec, ModelSpec) else config.loads[spec.lock]).freshness,
                endorsement=badge.level if badge else None,
                incidents=open_incidents.ids.get(spec.target, ()),
                rows=record.row_count if record else None,
                behind=record.behind(records) if record else (),
                **outcome,
            )
        )
    return found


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


def project_status(workspace: Workspace) -> ProjectStatus:
    config = workspace.config
    workspace.close_dead_runs(config)
    with workspace.store.reading() as connection:
        health = _health(connection, config, workspace.clock())
        tables = table_statuses(
            connection, config, list(config.specs.values()), OpenIncidents(health.incidents), health.at
        )
    return ProjectStatus(**vars(health), tables=tables)


def overview(workspace: Workspace, *, owner: str, domain: str, condition: str, search: str, page: int) -> Overview:
    if condition and condition not in list(Condition):
        raise UsageError(unknown("status", condition, Condition))
    config = workspace.config
    specs = config.specs
    workspace.close_dead_runs(config)
    with workspace.store.reading() as connection:
        health = _health(connection, config, workspace.clock())
        open_incidents, last = (
            OpenIncidents(health.incidents),
            {task: row.status for task, row in task_runs.standings(connection).items()},
        )
        grouped: dict[Condition, list[Spec]] = {each: [] for each in Condition}
        for task, spec in specs.items():
            grouped[open_incidents.condition(spec, last.get(task))].append(spec)
        wanted = [spec for each, group in grouped.items() if condition in ("", each) for spec in group]
        shown = page_of(_matching(wanted, owner, domain, search), page)
        tables = shown.holding(table_statuses(connection, config, shown.items, open_incidents, health.at))
        recent = {
            spec.task: task_runs.recent_endings(connection, spec.task, _RECENT_RUNS, health.at) for spec in shown.items
        }
    return Overview(
        **vars(health),
        counts={each: len(group) for each, group in grouped.items() if group},
        domains=sorted({spec.domain for spec in specs.values() if spec.domain}),
        owners=sorted(config.settings.owners),
        tables=tables,
        recent=recent,
    )


def _health(connection: Connection, config: ProjectConfig, now: datetime) -> ProjectHealth:
    found = sorted(incidents.open_incidents(connection), key=lambda incident: not incident.urgent)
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
        config_errors=[str(problem) for problem in config.errors],
    )


def _matching(specs: list[Spec], owner: str, domain: str, search: str) -> list[Spec]:
    if domain:
        specs = [spec for spec in specs if spec.domain == domain]
    if word := search.strip().casefold():
        specs = [spec for spec in specs if word in spec.task.casefold() or word in spec.target]
    if owner:
        specs = [spec for spec in specs if owner in owners_of(spec).values()]
    return specs
