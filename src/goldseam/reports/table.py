"""The table report: what a table promises, what it is made from, and how its batches went."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from goldseam.catalog.lineage import Lineage
from goldseam.config.contract import Contract
from goldseam.config.secrets import MASK
from goldseam.config.specs import ModelSpec
from goldseam.reports.ownership import owners_of
from goldseam.reports.paging import Page, page_of
from goldseam.reports.sql import query_engine
from goldseam.reports.status import OpenIncidents, TableStatus, table_statuses
from goldseam.runner.targets import find_entity, find_spec
from goldseam.state import incidents, load_logs, task_runs
from goldseam.state.incidents import Incident
from goldseam.state.load_logs import BatchCheck
from goldseam.state.task_runs import TaskRun
from goldseam.workspace import Workspace

_BATCHES, _RUNS = 60, 10


@dataclass(frozen=True)
class TableReport:
    status: TableStatus
    description: str | None
    file: str
    owners: Mapping[str, str | None]
    contract: Contract | None
    sql: str | None
    """A model's query."""
    expectations: Mapping[str, Any]
    fixes_dates: bool
    upstream: Sequence[str]
    """The tables that it is made from, nearest first. `downstream` has the same order."""
    downstream: Sequence[str]
    incidents: Sequence[Incident]
    batches: Sequence[BatchCheck]
    """The latest checked batches, oldest first."""
    runs: Sequence[TaskRun]
    """Its latest tasks, newest first."""


def table_report(workspace: Workspace, table: str) -> TableReport:
    config, now = workspace.config, workspace.clock()
    spec, lineage, specs = find_spec(config, table), Lineage.of(config), config.specs
    workspace.close_dead_runs(config)
    with workspace.store.reading() as connection:
        open_now = incidents.open_incidents(connection)
        [status] = table_statuses(connection, config, [spec], OpenIncidents(open_now), now)
        batches = load_logs.checked_batches(connection, spec.task, _BATCHES)
        runs = task_runs.recent(connection, spec.task, _RUNS, now)
    model, entity = (spec, None) if isinstance(spec, ModelSpec) else (None, spec)
    contract = entity.contract if entity else None
    inputs = [specs[name].target if name in specs else name for name in lineage.upstream(spec.task)]
    return TableReport(
        status=status,
        description=spec.description,
        file=spec.file,
        owners=owners_of(spec),
        contract=contract,
        sql=config.redact(model.sql) if model else None,
        expectations=model.model.expectations if model else contract.expectations if contract else {},
        fixes_dates=bool(entity and entity.entity.parquet_date_fix),
        upstream=[f"bronze.{spec.table}"] if contract else inputs,
        downstream=lineage.downstream([spec.task]),
        incidents=[incident for incident in open_now if incident.incident_id in status.incidents],
        batches=batches,
        runs=runs,
    )


def date_fixes(workspace: Workspace, table: str, page: int) -> Page[dict[str, Any]]:
    from goldseam.catalog.column_history import ColumnHistory

    config = workspace.config
    spec = find_entity(config, table)
    audit = workspace.catalog(config).table(f"audit.{spec.table}")
    if audit is None:
        return page_of([], page)
    columns = ("batch_id", "column_name", "original_value", "calendar", "row_id", "run_id")
    with query_engine(workspace) as engine:
        rows = f"FROM {audit.relation(engine)} AS a"
        shown = page_of(range(engine.rows(f"SELECT count(*) {rows}")[0][0]), page, size=10)
        order = f"ORDER BY batch_id DESC, row_id, column_name LIMIT {shown.size} OFFSET {shown.skipped}"
        found = engine.rows(f"SELECT {', '.join(columns)} {rows} {order}")
    # The column may be a part of a sensitive one, under a name that the contract does not use.
    history = ColumnHistory.of(spec, "audit", lambda _: audit, workspace.store)
    masked = {"original_value": MASK} if history.sensitive else {}
    return shown.holding([dict(zip(columns, row, strict=True)) | masked for row in found])
