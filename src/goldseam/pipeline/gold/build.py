"""Builds one gold table from its model's SQL."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import pyarrow as pa

from goldseam.catalog.catalog import Catalog
from goldseam.catalog.lineage import ModelSqlError, tables_read
from goldseam.catalog.sensitivity import SensitiveColumns
from goldseam.codes import Code, LoadError, Status
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import plural
from goldseam.config.contract import silver_name
from goldseam.config.names import column_names, schema_of
from goldseam.config.specs import ModelSpec
from goldseam.contracts.expressions import row_expression
from goldseam.contracts.validation import ExpectationError
from goldseam.contracts.verdict import broken_expectations
from goldseam.engines.base import Cause, Engine, EngineError, Relation
from goldseam.engines.types import plain_type
from goldseam.lake.staged_files import Layout, row_count, stage_files, staged_relation
from goldseam.lake.table import Table, needs_rebuild
from goldseam.lake.writer import Change
from goldseam.pipeline.task import Task
from goldseam.state import tables


def build_model(task: Task) -> list[Outcome]:
    spec, engine, dialect = task.request.spec, task.engine, task.request.sql_dialect
    assert isinstance(spec, ModelSpec)
    task.tables.writable("gold")
    task.report.step("building")
    catalog = Catalog(task.lake, task.store, task.request.places.watched)
    open_table = cache(catalog.table)
    try:
        relations, inputs = _open_inputs(task, catalog, open_table, tables_read(spec.sql, dialect))
        query, schema = plain_result(engine, engine.bind(spec.sql, dialect, relations))
        staged = stage_files(engine, query, Layout(schema))
        broken = count_violations(engine, spec, staged_relation(engine, staged, schema), schema, dialect)
    except ModelSqlError as error:
        raise LoadError(Code.CFG_INVALID, str(error)) from error
    except EngineError as error:
        if error.cause is Cause.SQL:
            raise LoadError(Code.CFG_INVALID, f"The SQL of {spec.task} is wrong. {error.summary}") from error
        if error.cause is Cause.DATA:
            message = f"The SQL of {spec.task} failed on a row; the event log has the cause."
            raise LoadError(Code.CFG_INVALID, message, str(error)) from error
        raise
    outcome = _judge(task, spec, row_count(staged), broken)
    if outcome.status is not Status.FAILED:
        sensitive = SensitiveColumns(task.request.upstream, open_table, task.store, dialect).in_model(
            spec, schema.names
        )
        task.report.committing()
        note = {"inputs": inputs, "outcome": outcome.to_json(), "is_last": True}
        task.tables.overwrite("gold", Layout(schema), Change(staged, note=note, unindexed=sensitive))
    return [outcome]


def plain_result(engine: Engine, query: str) -> tuple[str, pa.Schema]:
    """Returns the query with column names that plain Delta can hold, and the plain type of each column."""
    sql, found = engine.dialect, engine.schema(query)
    made_up = column_names(found.names)
    names = [
        written if silver_name(written) == written and name == written.lower() else name
        for written, name in zip(found.names, made_up, strict=True)
    ]
    selected = ", ".join(f"m.{sql.name(old)} AS {sql.name(new)}" for old, new in zip(found.names, names, strict=True))
    schema = pa.schema([(name, plain_type(field.type)) for name, field in zip(names, found, strict=True)])
    return f"SELECT {selected} FROM ({query}) AS m", schema


def count_violations(
    engine: Engine, spec: ModelSpec, rows: Relation, schema: pa.Schema, written_in: str
) -> dict[str, int]:
    broken = {}
    for name, expectation in spec.model.expectations.items():
        try:
            condition = row_expression(expectation.sql, schema, written_in, engine.dialect.sqlglot)
            if engine.schema(f"SELECT {condition} FROM {rows} AS r").field(0).type != pa.bool_():
                raise EngineError(Cause.SQL, "It must be true or false for each row.")
        except EngineError as error:
            raise ExpectationError(name, error) from error
        [(broken[name],)] = engine.rows(f"SELECT count(*) FROM {rows} AS r WHERE NOT {condition}")
    return {name: count for name, count in broken.items() if count}


def _open_inputs(
    task: Task, catalog: Catalog, open_table: Callable[[str], Table | None], names: tuple[str, ...]
) -> tuple[dict[str, Relation], dict[str, dict[str, object]]]:
    relations: dict[str, Relation] = {}
    versions: dict[str, dict[str, object]] = {}
    # Before the tables are opened, since a load may commit to them meanwhile.
    with task.store.reading() as connection:
        records = tables.records(connection, names)
    for name in names:
        if schema_of(name) == "control":
            relations[name] = catalog.relation(task.engine, name) or ""
            continue
        table = open_table(name)
        if table is None or _is_unwritten(table):
            raise LoadError(Code.RAW_EMPTY, f"{task.request.spec.task} reads {name}, which has not been loaded yet.")
        if (record := records.get(name)) and record.table_id == table.id and record.version > table.version:
            raise needs_rebuild(name, "has lost commits")
        if name not in catalog.watched and table.missing_files():
            raise needs_rebuild(name, "has lost data files")
        relations[name], versions[name] = table.relation(task.engine), {"id": table.id, "version": table.version}
    return relations, versions


def _is_unwritten(table: Table) -> bool:
    """Returns whether a kill fell between the table's creation and its first rows."""
    return table.version == 0 and not table.files and schema_of(table.name) in ("silver", "gold")


def _judge(task: Task, spec: ModelSpec, rows: int, broken: dict[str, int]) -> Outcome:
    outcome = replace(Outcome.ok(f"{plural(rows, 'row')} built.", rows=rows), rules=broken)
    if fatal := [name for name in broken if spec.model.expectations[name].on_violation == "fail"]:
        code, cause = Code.RAW_EXPECTATION, broken_expectations(fatal, broken, rows)
    elif breach := task.request.volume and task.request.volume.breach(rows):
        code, cause = Code.RAW_VOLUME, breach
    else:
        return outcome
    return replace(outcome.withholding(), status=Status.FAILED, code=code, message=f"{cause} {spec.task} is unchanged.")
