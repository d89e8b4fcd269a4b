"""Stages a delivery's parts as Parquet files that fit bronze's columns and partitions."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from goldseam.codes import Code, LoadError, suggestion
from goldseam.codes.phrases import listed
from goldseam.config.names import normalize
from goldseam.contracts.inputs import chosen_by, text_as_sent
from goldseam.engines.base import Cause, CsvScan, Embedded, Engine, EngineError
from goldseam.engines.dialect import Dialect
from goldseam.engines.types import type_name
from goldseam.formats.base import Part
from goldseam.lake.staged_files import Layout, StagedFile, stage_arrow, stage_files
from goldseam.lake.table import Table
from goldseam.lake.writer import Change
from goldseam.pipeline import bronze_rows, deliveries
from goldseam.pipeline.overlap import RowFilter
from goldseam.pipeline.task import Task
from goldseam.sources.loader import Loader
from goldseam.state.batches import IN_BRONZE, Delivery

# Each open file costs the engine its buffers.
_PARTS_AT_ONCE = 32


def require_partition_columns(layout: Layout) -> None:
    for name in layout.partition_by:
        if name not in layout.schema.names:
            message = f"partition_by names {name}, which is not a column of bronze."
            raise LoadError(Code.CFG_INVALID, message + suggestion(name, layout.schema.names))


def stage(
    task: Task, source: Loader, planned: Delivery, bronze: Table | None, parts: list[Part], only_new: RowFilter | None
) -> tuple[list[Part], Layout, list[StagedFile]]:
    """Returns the parts as they were read in the end, bronze's layout with their columns, and their files."""
    engine, entity = task.engine, task.entity
    fixed = bronze_rows.constants(planned, task.request.now)
    while True:
        schema = bronze_rows.bronze_schema(bronze and bronze.schema, parts, entity.entity.as_text)
        layout = Layout(schema, entity.partition_by)
        require_partition_columns(layout)
        staged: list[StagedFile] = []
        group: Sequence[Part] = ()
        try:
            for start in range(0, len(parts), _PARTS_AT_ONCE):
                group = parts[start : start + _PARTS_AT_ONCE]
                staged += _write_group(engine, group, layout, fixed, only_new)
            return parts, layout, staged
        except EngineError as error:
            slow = {part.name: source.reread(part) for part in _suspects(engine, group, error)}
            parts = [slow.get(part.name, part) for part in parts]


def _write_group(
    engine: Engine, parts: Sequence[Part], layout: Layout, fixed: dict[str, object], only_new: RowFilter | None
) -> list[StagedFile]:
    fit = all(bronze_rows.fits_as_it_is(part, layout.schema) for part in parts)
    if fit and isinstance(engine, Embedded) and not only_new and set(layout.partition_by) <= set(fixed):
        batches = (batch for part in parts for batch in bronze_rows.part_batches(part, layout.stored, fixed))
        return stage_arrow(engine, batches, {name: fixed[name] for name in layout.partition_by})
    query = " UNION ALL ".join(bronze_rows.part_query(engine, part, layout.schema, fixed) for part in parts)
    return stage_files(engine, only_new(query, layout.schema) if only_new else query, layout, fixed)


def _suspects(engine: Engine, parts: Sequence[Part], error: EngineError) -> list[Part]:
    """Returns the parts that the executors could not read, for the driver to try. Raises if that cannot help."""
    if error.cause is not Cause.DATA:
        raise error
    if quick := [part for part in parts if isinstance(part.scan, CsvScan)]:
        return [part for part in quick if len(quick) > 1 and not _can_scan(engine, part)] or quick
    names = ", ".join(part.name for part in parts[:5])
    raise LoadError(Code.RAW_UNREADABLE, f"{names} cannot be read; the event log has the cause.", str(error))


def _can_scan(engine: Engine, part: Part) -> bool:
    # To count rows alone, Spark would split none of them.
    first = engine.dialect.name(part.scan.schema.names[0])
    try:
        engine.rows(f"SELECT count({first}) FROM {engine.scan(part.scan)} AS p")
    except EngineError:
        return False
    return True


def with_text_columns(task: Task, bronze: Table | None) -> Table | None:
    """Rewrites bronze once, when `as_text` first names a column that it holds with a type."""
    named = {normalize(name) for name in task.entity.entity.as_text}
    if bronze is None or all(field.type == pa.string() for field in bronze.schema if field.name in named):
        return bronze
    sql, held = task.engine.dialect, [each for each in deliveries.at_stage(task, *IN_BRONZE) if each.rows]
    typed = [field for field in bronze.schema if field.name in named and field.type != pa.string()]
    _record_types(task, typed, held)
    values = (_as_text(sql, field, held) if field in typed else sql.name(field.name) for field in bronze.schema)
    selected = ", ".join(
        f"{value} AS {sql.name(name)}" for value, name in zip(values, bronze.schema.names, strict=True)
    )
    schema = pa.schema([(f.name, pa.string() if f.name in named else f.type) for f in bronze.schema])
    layout = Layout(schema, bronze.partition_by)
    staged = stage_files(task.engine, f"SELECT {selected} FROM {bronze.relation(task.engine)} AS b", layout)
    return task.tables.overwrite("bronze", layout, Change(staged))


def with_wider_numbers(task: Task, bronze: Table | None, parts: Sequence[Part]) -> Table | None:
    """Rewrites bronze once, when a database declares a wider integer or decimal than it holds a column in."""
    if bronze is None or not task.entity.entity.is_table:
        return bronze
    sent = bronze_rows.bronze_schema(None, parts, ())
    wider = {
        f.name: kind
        for f in bronze.schema
        if f.name in sent.names and _is_wider(kind := sent.field(f.name).type, f.type)
    }
    if not wider:
        return bronze
    held = [each for each in deliveries.at_stage(task, *IN_BRONZE) if each.rows]
    _record_types(task, [bronze.schema.field(name) for name in wider], held)
    sql, schema = task.engine.dialect, pa.schema([(f.name, wider.get(f.name, f.type)) for f in bronze.schema])
    selected = ", ".join(f"{sql.cast(sql.name(f.name), f.type)} AS {sql.name(f.name)}" for f in schema)
    layout = Layout(schema, bronze.partition_by)
    staged = stage_files(task.engine, f"SELECT {selected} FROM {bronze.relation(task.engine)} AS b", layout)
    widened = listed(f"{name} to {type_name(kind)}" for name, kind in wider.items())
    task.report.note(f"The source has widened {widened}, and bronze follows. Silver keeps the contract's type.")
    return task.tables.overwrite("bronze", layout, Change(staged))


def _is_wider(new: pa.DataType, old: pa.DataType) -> bool:
    if pa.types.is_decimal(new) and pa.types.is_decimal(old):
        return bool(new != old and new.scale >= old.scale and new.precision - new.scale >= old.precision - old.scale)
    return bool(pa.types.is_integer(new) and pa.types.is_integer(old) and new.bit_width > old.bit_width)


def _record_types(task: Task, fields: Sequence[pa.Field], held: Sequence[Delivery]) -> None:
    """Notes bronze's types on the deliveries of Goldseam 0.1.0, which have nothing else to tell a number by."""
    types = {field.name: type_name(field.type) for field in fields}
    changed = [
        replace(each, sent=sent) for each in held if (sent := bronze_rows.with_types(each.sent, types)) != each.sent
    ]
    if changed:
        deliveries.record_sent(task, changed)


def _as_text(sql: Dialect, field: pa.Field, held: Sequence[Delivery]) -> str:
    """Returns a column as the text of what each delivery sent, which may be another type than bronze's."""
    texts = [
        (text_as_sent(sql, field, bronze_rows.sent_files(each), "b"), [f"{each.batch_id}/{each.number}"])
        for each in held
    ]
    delivery = f"b._batch_id || '/' || {sql.cast('b._delivery', pa.string())}"
    return chosen_by(sql, delivery, texts, sql.as_text(sql.names([field.name], "b"), field.type))
