"""The table report: what a table promises, what it is made from, and how its batches went."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from goldseam.codes import GoldseamError, LoadError
from goldseam.conditions.conditions import reading_conditions
from goldseam.conditions.table_status import TableStatus, table_statuses
from goldseam.config.contract import Contract
from goldseam.config.model import ModelColumn
from goldseam.config.names import find_column
from goldseam.config.project import ProjectConfig
from goldseam.config.secrets import MASK
from goldseam.config.specs import EntitySpec, ModelSpec, owners_of
from goldseam.reports.batches import BatchReport, DeletesReport, deletes_report, latest_batches
from goldseam.reports.builds import BuildReport, build_report
from goldseam.reports.checks import CheckResult, last_results
from goldseam.reports.erasures import erasures_of
from goldseam.reports.paging import Page, page_of
from goldseam.reports.sql import query_engine
from goldseam.runner.targets import find_entity
from goldseam.state import load_logs, task_runs
from goldseam.state.erasures import Erasure
from goldseam.state.incidents import Incident
from goldseam.state.load_logs import BatchCheck
from goldseam.state.task_runs import TaskRun
from goldseam.workspace import Workspace

if TYPE_CHECKING:
    from goldseam.lake.table import Table

_BATCHES, _RUNS, _ERASURES = 60, 14, 3


@dataclass(frozen=True)
class ModelColumnReport:
    name: str
    type: str | None
    description: str | None
    references: str | None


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
    columns: Sequence[ModelColumnReport] = ()
    """A model's: those of its table, or while that cannot be read, those that its file names."""
    checks: Mapping[str, Any] = field(default_factory=dict)
    key: Sequence[str] = ()
    """A model's, as are `incremental_by` and `partition_by`."""
    incremental_by: Sequence[str] = ()
    partition_by: Sequence[str] = ()
    is_readable: bool = True
    """False while an error keeps its file from being read. Only its status, lineage and history are then known."""
    latest_batches: Sequence[BatchReport] = ()
    """Newest first, whatever became of them."""
    deletes: DeletesReport | None = None
    """Where the contract follows deletes."""
    current_rows: int | None = None
    """Of a history, whose other rows are past versions. None while the lake is out of reach."""
    check_results: Sequence[CheckResult] = ()
    build: BuildReport | None = None
    """A model's last."""
    erasures: Sequence[Erasure] = ()
    """The latest that took rows from it, or from the tables that it is made from."""

    @property
    def with_rejects(self) -> list[str]:
        """The latest batches that have rejects, newest first. A rebuild checks them again under no batch's id."""
        logged = {each.batch_id for each in self.batches if each.batch_id and each.rejected_rows}
        older = logged - {each.batch_id for each in self.latest_batches}
        held = {each.batch_id for each in self.latest_batches if each.rejected_rows and each.is_in_bronze}
        return sorted(held | older, reverse=True)


def table_report(workspace: Workspace, table: str) -> TableReport:
    config = workspace.config
    with reading_conditions(workspace, config) as conditions:
        listed = conditions.find(table)
        [status] = table_statuses(conditions, [listed.task])
        batches = load_logs.checked_batches(conditions.connection, listed.task, _BATCHES)
        runs = task_runs.recent(conditions.connection, listed.task, _RUNS, conditions.now)
    spec, lineage, known = listed.spec, conditions.lineage, conditions.tables
    model, entity = (spec, None) if isinstance(spec, ModelSpec) else (None, spec)
    contract = entity.contract if entity else None
    inputs = [known[name].table if name in known else name for name in lineage.upstream(listed.task)]
    report = TableReport(
        status=status,
        description=spec.description if spec else None,
        file=listed.file,
        owners=owners_of(spec) if spec else {},
        is_readable=spec is not None,
        contract=contract,
        sql=config.redact(model.sql) if model else None,
        expectations=model.model.expectations if model else contract.expectations if contract else {},
        fixes_dates=bool(entity and entity.entity.parquet_date_fix),
        upstream=[f"bronze.{entity.table}"] if entity and contract else inputs,
        downstream=lineage.downstream([listed.task]),
        incidents=[incident for incident in conditions.incidents if incident.incident_id in status.incidents],
        batches=batches,
        runs=runs,
    )
    if spec is None:
        return report
    with workspace.store.reading() as connection:
        erasures = erasures_of(connection, config, spec, _ERASURES)
        report = replace(report, check_results=last_results(connection, config, spec), erasures=erasures)
    if isinstance(spec, ModelSpec):
        return _with_model(workspace, config, spec, report)
    return _with_entity(workspace, config, spec, report)


def _with_entity(workspace: Workspace, config: ProjectConfig, spec: EntitySpec, report: TableReport) -> TableReport:
    with workspace.store.reading() as connection:
        latest = latest_batches(connection, config, spec)
        report = replace(report, latest_batches=latest, deletes=deletes_report(connection, config, spec, latest))
    if spec.contract and spec.contract.write == "history":
        # The rest of the report is needed most when the lake is out of reach.
        with suppress(GoldseamError):
            return replace(report, current_rows=_current_rows(workspace, config, spec))
    return report


def _current_rows(workspace: Workspace, config: ProjectConfig, spec: EntitySpec) -> int | None:
    from goldseam.publish.history import BOUNDS

    table, end = workspace.catalog(config).table(spec.target), BOUNDS[1]
    if table is None or end not in table.schema.names:
        return None
    counts = [each.nulls for each in table.bounds(end)]
    rows = sum(filter(None, counts))
    if uncounted := [file for file, count in zip(table.files, counts, strict=True) if count is None]:
        with query_engine(workspace) as engine:
            rows += engine.rows(f"SELECT count(*) - count({end}) FROM {table.relation(engine, uncounted)} AS s")[0][0]
    return rows


def _with_model(workspace: Workspace, config: ProjectConfig, spec: ModelSpec, report: TableReport) -> TableReport:
    keys, table = spec.model, None
    with suppress(LoadError):
        table = workspace.catalog(config).table(spec.task)
    return replace(
        report,
        columns=_columns(spec, table),
        build=build_report(workspace, config, spec, table),
        checks={name: each.model_copy(update={"sql": config.redact(each.sql)}) for name, each in keys.checks.items()},
        key=keys.key,
        incremental_by=keys.incremental_by,
        partition_by=keys.partition_by,
    )


def _columns(spec: ModelSpec, table: "Table | None") -> list[ModelColumnReport]:
    from goldseam.engines.types import type_name

    types = {each.name: type_name(each.type) for each in table.schema} if table else {}
    declared = {find_column(name, [*types]) or name: column for name, column in spec.model.columns.items()}
    about = dict.fromkeys(types, ModelColumn()) | declared
    return [ModelColumnReport(name, types.get(name), each.description, each.references) for name, each in about.items()]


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
