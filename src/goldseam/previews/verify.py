"""The `verify` command: builds models in full, aside, and compares each with its table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from goldseam.catalog.lineage import tables_read
from goldseam.codes import Code, LoadError, Status
from goldseam.codes.phrases import listed, plural, run_hint
from goldseam.config.definitions import definition_of
from goldseam.engines.base import EngineError, Relation
from goldseam.lake import changes
from goldseam.lake.changes import NotComparableError
from goldseam.lake.table import Table, needs_rebuild
from goldseam.pipeline.gold.inputs import Inputs
from goldseam.pipeline.gold.result import named_columns, naming_faults_of_sql
from goldseam.pipeline.gold.staging import last_build, stage_whole
from goldseam.pipeline.samples import samples
from goldseam.pipeline.task import Task
from goldseam.previews.compare import Comparison, compare
from goldseam.previews.results import Verification
from goldseam.previews.scratch import preview_failure, reading_tasks
from goldseam.publish.slices import count_slices
from goldseam.runner.targets import find_models
from goldseam.state import tables
from goldseam.workspace import Workspace


def verify(workspace: Workspace, names: Sequence[str]) -> list[Verification]:
    config, found = workspace.config, []
    for spec in find_models(config, names):
        try:
            with reading_tasks(workspace, config) as task_for, naming_faults_of_sql(spec):
                result = _verify(task_for(spec))
        except (LoadError, EngineError) as error:
            outcome = preview_failure(workspace, config, spec, error)
            result = Verification(
                spec.task, outcome.status, outcome.code, outcome.message, None, (), outcome.next_command
            )
        found.append(replace(result, message=config.redact(result.message)))
    return found


def _verify(task: Task) -> Verification:
    spec, engine, written_in = task.model, task.engine, task.request.sql_dialect
    if (table := task.lake.open(spec.task)) is None:
        raise LoadError(
            Code.RAW_EMPTY, f"{spec.task} has not been built yet.", next_command=f"goldseam run {spec.task}"
        )
    if table.missing_files():
        raise needs_rebuild(spec.task, "has lost data files")
    stamp, names = last_build(table) or {}, tables_read(spec.sql, written_in)
    with task.store.reading() as connection:
        record = tables.records(connection, [spec.task]).get(spec.task)
    read, now = stamp.get("inputs") or (record.inputs if record else {}), Inputs(task, names)
    behind = [name for name, each in now.tables.items() if name in read and _has_changed(each, read[name])]
    as_read = {name: rows for name in behind if (rows := _as_read(task, now.tables[name], read[name]))}
    inputs = now.reading(as_read)
    staged = stage_whole(task, inputs)
    schema = staged.layout.schema
    key = named_columns(spec, "key", schema.names)
    comparison = compare(engine, table.relation(engine), table.schema, staged.relation(task), schema, key)
    difference = comparison.difference
    if difference.is_empty:
        lag = f" That is of the inputs that it last read: it is behind {listed(behind)}." if as_read else ""
        message = f"It equals a full build: {plural(staged.rows, 'row')}.{lag}"
        return Verification(spec.task, Status.OK, Code.NONE, message, difference, behind)
    message = f"It differs from a full build. {_where(task, inputs, comparison, schema, staged.layout.sort_by)}"
    command = f"goldseam run {spec.task}"
    if record and record.definition and record.definition["sql"] != definition_of(spec, written_in)["sql"]:
        message += " Its SQL has changed since it was built."
    elif gone := [name for name in behind if name not in as_read]:
        message += f" It is behind {listed(gone)}, and the version that it read is gone."
    else:
        command = f"goldseam rebuild {spec.task}"
    return Verification(
        spec.task, Status.FAILED, Code.OPS_IDEMPOTENCY, message + run_hint(command), difference, behind, command
    )


def _has_changed(table: Table, read: Mapping[str, Any]) -> bool:
    if table.id != read["id"]:
        return True
    entries = list(table.log(after=read["version"]))
    return len(entries) != table.version - read["version"] or any(each.changes_rows for each in entries)


def _as_read(task: Task, table: Table, read: Mapping[str, Any]) -> tuple[Relation, pa.Schema] | None:
    """Returns an input as the last build read it, so that newer rows do not count as a difference."""
    with suppress(NotComparableError, LoadError):
        before = changes.earlier_version(table, read["id"], read["version"], None)
        changes.require_files(before, before.files)
        return before.relation(task.engine), before.schema
    return None


def _where(task: Task, inputs: Inputs, comparison: Comparison, schema: pa.Schema, by: Sequence[str]) -> str:
    difference, engine = comparison.difference, task.engine
    said = f"Columns: {difference.of_columns}. " * bool(difference.of_columns) + f"Rows: {difference.of_rows}."
    sensitive, compared = inputs.sensitive_columns(schema), comparison.schema
    hidden = sensitive.hidden(task.model.task) | sensitive.as_built(task.model.task)
    if by and set(by) <= set(compared.names) and (count := count_slices(engine, comparison.rows, by)):
        slices = f"(SELECT DISTINCT {engine.dialect.names(by)} FROM {comparison.rows} AS d)"
        shown = samples(engine, slices, pa.schema(map(compared.field, by)), hidden)
        return f"{said} That is in {plural(count, 'slice')}.{shown}"
    return said + (samples(engine, comparison.rows, compared, hidden) if len(compared) else "")
