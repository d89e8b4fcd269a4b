"""Lands one delivery in bronze, with the audit rows that came with it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from goldseam.batch import Position, Sent
from goldseam.codes import Code, LoadError, suggestion
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import plural
from goldseam.config.names import normalize
from goldseam.engines.base import Cause, CsvScan, Engine, EngineError, ParquetFile, ParquetScan, Relation
from goldseam.engines.csv_copy import CsvCopier
from goldseam.engines.types import holds_map
from goldseam.formats.base import AUDIT_SCHEMA, Part
from goldseam.lake.selection import Selection
from goldseam.lake.staged_files import Layout, StagedFile, row_count, stage_csv_copies, stage_files, staged_relation
from goldseam.lake.table import Table
from goldseam.lake.writer import Change
from goldseam.pipeline import bronze_rows, deliveries
from goldseam.pipeline.overlap import RowFilter, overlap_filter, require_new_position
from goldseam.pipeline.receipts import write_receipt
from goldseam.pipeline.task import Task
from goldseam.sources.base import Extract
from goldseam.sources.loader import Loader
from goldseam.state import batches
from goldseam.state.batches import Delivery, Stage

_AUDIT = Layout(
    pa.schema([("run_id", pa.string()), ("batch_id", pa.string()), *AUDIT_SCHEMA, ("delivery", pa.int32())])
)
# Each open file costs the engine its buffers.
_PARTS_AT_ONCE = 32


def writable(task: Task) -> Table | None:
    """Returns bronze, if there is one. Raises if it is damaged, or is not partitioned as the YAML says."""
    declared, found = task.entity.partition_by, task.tables.writable("bronze")
    if found is not None and found.partition_by != declared:
        raise LoadError(
            Code.CFG_PARTITION_FIX,
            f"{found.name} is partitioned by [{', '.join(found.partition_by)}], but the YAML says "
            f"[{', '.join(declared)}]. A rebuild rewrites it.",
            next_command=f"goldseam rebuild {found.name}",
        )
    return task.tables.intact("bronze")


def require_partition_columns(layout: Layout) -> None:
    for name in layout.partition_by:
        if name not in layout.schema.names:
            message = f"partition_by names {name}, which is not a column of bronze."
            raise LoadError(Code.CFG_INVALID, message + suggestion(name, layout.schema.names))


def land(task: Task, source: Loader, planned: Delivery, extract: Extract) -> Delivery | None:
    """Commits what was read to bronze. Returns the delivery that holds those rows, or None if there are none."""
    for note in extract.notes:
        task.report.note(note)
    if not extract.parts:
        return None
    task.report.step("landing in bronze")
    bronze = _with_text_columns(task, writable(task))
    only_new = overlap_filter(task, bronze) if planned.batch_id.is_increment else None
    parts, layout, staged = _write(task, source, planned, bronze, list(extract.parts), only_new)
    source.confirm(extract)
    if not staged:
        return None
    if planned.batch_id.is_increment and task.entity.entity.has_checkpoints:
        require_new_position(task, extract.state)
    rows = staged_relation(task.engine, staged, layout.schema)
    delivery = replace(
        planned,
        landed_at=task.request.now,
        plan=replace(planned.plan, files=extract.files),
        reached=Position(cursor=extract.cursor, state=extract.state),
        sent=Sent({part.name: bronze_rows.sent_file(part) for part in parts}),
        parts={parts[0].name: row_count(staged)} if len(parts) == 1 else _rows_by_part(task, rows),
    )
    if bronze and (original := _identical(task, bronze, delivery, rows)):
        _write_audit(task, original, extract.audits)
        deliveries.record_repeat(task, planned, original)
        return original
    _write_audit(task, delivery, extract.audits)
    _commit(task, task.tables.prepare("bronze", layout), delivery, staged)
    return deliveries.record_landed(task, delivery)


def landed_outcome(delivery: Delivery) -> Outcome:
    """Returns the outcome of a delivery that no contract has judged."""
    return Outcome.ok(f"{plural(delivery.rows, 'row')} landed in bronze.", str(delivery.batch_id), delivery.rows)


def _write(
    task: Task, source: Loader, planned: Delivery, bronze: Table | None, parts: list[Part], only_new: RowFilter | None
) -> tuple[list[Part], Layout, list[StagedFile]]:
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
    if isinstance(engine, CsvCopier) and not only_new and set(layout.partition_by) <= set(fixed):
        copies = [each for part in parts if (each := bronze_rows.csv_copy(part, layout.schema, fixed))]
        if len(copies) == len(parts):
            return stage_csv_copies(engine, copies, layout, {name: fixed[name] for name in layout.partition_by})
    query = " UNION ALL ".join(bronze_rows.part_query(engine, part, layout.schema, fixed) for part in parts)
    if only_new:
        return stage_files(engine, only_new(query, layout.schema), layout, fixed)
    return stage_files(engine, query, layout, fixed, [part.scan for part in parts])


def _suspects(engine: Engine, parts: Sequence[Part], error: EngineError) -> list[Part]:
    """Returns the parts to read again the slow way. Raises if that cannot help."""
    if error.cause is not Cause.DATA:
        raise error
    if quick := [part for part in parts if isinstance(part.scan, CsvScan)]:
        return [part for part in quick if len(quick) > 1 and not _can_scan(engine, part)] or quick
    names = ", ".join(part.name for part in parts[:5])
    raise LoadError(Code.RAW_UNREADABLE, f"{names} cannot be read; the event log has the cause.", str(error))


def _can_scan(engine: Engine, part: Part) -> bool:
    try:
        engine.rows(f"SELECT count(*) FROM {engine.scan(part.scan)} AS p")
    except EngineError:
        return False
    return True


def _rows_by_part(task: Task, rows: Relation) -> dict[str, int]:
    return dict(task.engine.rows(f"SELECT _source_file, count(*) FROM {rows} AS r GROUP BY 1 ORDER BY 1"))


def _identical(task: Task, bronze: Table, new: Delivery, rows: Relation) -> Delivery | None:
    """Finds a delivery of this batch with exactly these rows. It stands for the new one, so a rerun changes nothing."""
    sql = task.engine.dialect
    # Spark cannot compare maps, but their text will do.
    values = [
        sql.as_text(sql.name(field.name), field.type) if holds_map(field.type) else sql.name(field.name)
        for field in bronze_rows.data_fields(bronze.schema)
    ]
    compared = ", ".join([*values, "_source_file", "_row_number", "_malformed"])
    for old in deliveries.of_batch(task, new.batch_id):
        if old.stage in batches.IN_BRONZE and old.parts == new.parts and old.sent.reads_like(new.sent):
            held = deliveries.landed_rows(task, bronze, old)
            differing = f"SELECT {compared} FROM {rows} AS n EXCEPT ALL SELECT {compared} FROM {held} AS o"
            if not task.engine.rows(f"SELECT 1 FROM ({differing}) AS differing LIMIT 1"):
                return old
    return None


def _commit(task: Task, bronze: Table, delivery: Delivery, staged: list[StagedFile]) -> None:
    displaced = deliveries.displaced_by(task, delivery, Stage.LANDED, Stage.DISMISSED)
    remove, kept = Selection(bronze, deliveries.dead_rows(displaced)).removal(task.engine)
    write_receipt(bronze.folder, delivery)
    batch_id = str(delivery.batch_id)
    note = {"batch_id": batch_id, "delivery": delivery.number}
    task.tables.apply(bronze, Change([*staged, *kept], remove, marks={batch_id: delivery.number}, note=note))


def _with_text_columns(task: Task, bronze: Table | None) -> Table | None:
    """Rewrites bronze once, when `as_text` first names a column that it holds with a type."""
    named = {normalize(name) for name in task.entity.entity.as_text}
    if bronze is None or all(field.type == pa.string() for field in bronze.schema if field.name in named):
        return bronze
    sql = task.engine.dialect
    values = (sql.as_text(sql.name(f.name), f.type) if f.name in named else sql.name(f.name) for f in bronze.schema)
    selected = ", ".join(
        f"{value} AS {sql.name(name)}" for value, name in zip(values, bronze.schema.names, strict=True)
    )
    schema = pa.schema([(f.name, pa.string() if f.name in named else f.type) for f in bronze.schema])
    layout = Layout(schema, bronze.partition_by)
    staged = stage_files(task.engine, f"SELECT {selected} FROM {bronze.relation(task.engine)} AS b", layout)
    return task.tables.overwrite("bronze", layout, Change(staged))


def _write_audit(task: Task, delivery: Delivery, nulled: Sequence[Path]) -> None:
    """Writes the values that the date fix nulled. It precedes bronze's commit, so none is there without its record."""
    if not nulled and task.entity.entity.parquet_date_fix is None:
        return
    engine, sql = task.engine, task.engine.dialect
    task.tables.intact("audit")
    audit = task.tables.prepare("audit", _AUDIT)
    remove, staged = Selection(audit, [deliveries.audit_rows_of(delivery)]).removal(engine)
    if nulled:
        rows = engine.scan(ParquetScan(tuple(ParquetFile(engine.share(path)) for path in nulled), AUDIT_SCHEMA))
        ids = f"{sql.text(task.request.run_id)} AS run_id, {sql.text(str(delivery.batch_id))} AS batch_id"
        staged += stage_files(engine, f"SELECT *, {ids}, {delivery.number} AS delivery FROM {rows} AS a", _AUDIT)
    if staged or remove:
        task.tables.apply(audit, Change(staged, remove, note={"batch_id": str(delivery.batch_id)}))
