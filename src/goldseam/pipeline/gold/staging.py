"""Stages a model's next version: the whole result, or only the slices that its inputs' changes reach."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from goldseam.catalog.lineage import tables_read
from goldseam.codes import GoldseamError
from goldseam.codes.phrases import plural
from goldseam.config.definitions import changed_keys, definition_of
from goldseam.engines.base import Cause, EngineError, ParquetScan, Relation
from goldseam.lake.changes import NotComparableError
from goldseam.lake.selection import files_with_keys
from goldseam.lake.staged_files import Layout, StagedFile, row_count, stage_files, staged_relation
from goldseam.lake.table import DataFile, Table
from goldseam.pipeline.gold.dirty import changed_files, dirty_slices, narrowed
from goldseam.pipeline.gold.inputs import Inputs
from goldseam.pipeline.gold.result import layout_of, named_columns, plain_result, typed
from goldseam.pipeline.task import Task
from goldseam.publish.base import BATCH_COLUMNS, union
from goldseam.publish.slices import Slices, count_slices
from goldseam.slices.proof import Proof, prove
from goldseam.slices.scopes import ObstacleError

FULL_BUILD_KEYS = ("sql", "incremental_by", "partition_by", "key")
"""A change to one of these takes a full build."""


class FullBuildError(GoldseamError):
    """The slices cannot be built alone. The message is a clause that says why."""


@dataclass(frozen=True)
class Staged:
    layout: Layout
    add: Sequence[StagedFile]
    rows: int
    """In the table after the commit."""
    summary: str
    slices: int | None = None
    """In the table after the commit, if it is incremental."""
    reason: str | None = None
    """Why an incremental model was built in full."""
    base: Table | None = None
    """The table whose other files stay. None for a full build."""
    remove: Sequence[DataFile] = ()
    rebuilt: int | None = None
    """The slices that were built again."""
    key_rows: Relation | None = None
    """The new rows, and the others that share a key with one."""
    rebuilt_slices: Relation | None = None
    """A row for each slice that was built again, or emptied."""

    def relation(self, task: Task) -> Relation:
        """Returns the whole table as it would be."""
        engine, schema = task.engine, self.layout.schema
        added = staged_relation(engine, self.add, schema)
        if self.base is None:
            return added
        return union(
            engine.dialect, schema, [self.base.relation(engine, _without(self.base.files, self.remove)), added]
        )


def last_build(table: Table) -> Mapping[str, Any] | None:
    """Returns the stamp of the build whose rows the table holds, if its log still has that."""
    entry = next((each for each in table.log() if each.changes_rows or "inputs" in (each.stamp or {})), None)
    return entry.stamp if entry else None


def stage_whole(task: Task, inputs: Inputs, reason: str | None = None) -> Staged:
    engine, spec, written_in = task.engine, task.model, task.request.sql_dialect
    tables = {name: inputs.relation(name) for name in tables_read(spec.sql, written_in)}
    query, schema = plain_result(engine, spec.sql, written_in, tables)
    layout = layout_of(spec, schema)
    staged = stage_files(engine, query, layout)
    rows = row_count(staged)
    slices = count_slices(engine, staged_relation(engine, staged, schema), layout.sort_by) if layout.sort_by else None
    how = f" in full, because {reason}" if reason else ""
    return Staged(layout, staged, rows, f"{plural(rows, 'row')} built{how}.", slices, reason)


def stage_next(task: Task, inputs: Inputs, *, in_full: str | None) -> Staged:
    """Stages as little as gives the rows of a full build. `in_full` is a reason to stage all."""
    if not task.model.model.incremental_by:
        return stage_whole(task, inputs)
    try:
        reason = in_full
        if reason is None:
            return _stage_slices(task, inputs)
    except (FullBuildError, NotComparableError, ObstacleError) as error:
        reason = str(error)
    except OverflowError:
        reason = "a changed slice's date lies outside the years 1 to 9999"
    except EngineError as error:
        if error.cause is Cause.STORAGE:
            raise
        # If the fault is the model's own, the full build reports it.
        reason = "the query for its changed slices failed"
    task.report.step("building in full")
    return stage_whole(task, inputs, reason)


def _stage_slices(task: Task, inputs: Inputs) -> Staged:
    engine, spec, written_in = task.engine, task.model, task.request.sql_dialect
    table, last = _last_sliced_build(task)
    schemas = {name: inputs.schema(name) for name in tables_read(spec.sql, written_in)}
    files = changed_files(inputs, schemas, last)
    layout, total = layout_of(spec, table.schema), last["build"]["slices"]
    proof = prove(spec.sql, written_in, schemas, table.schema, layout.sort_by)
    task.report.step("finding the changed slices")
    dirty = dirty_slices(engine, inputs, proof, pa.schema(map(table.schema.field, layout.sort_by)), files)
    if not dirty.count:
        rows, none = table.row_count or 0, engine.scan(ParquetScan((), table.schema))
        summary = f"{plural(rows, 'row')}; none of {plural(total, 'slice')} has changed."
        return Staged(layout, [], rows, summary, total, base=table, rebuilt=0, key_rows=none)
    holders, held = dirty.held_by(engine, table)
    if held * 2 > total:
        stamped = any(proof.columns_read(name).intersection(BATCH_COLUMNS.names) for name in schemas)
        hint = "; it reads `_batch_id` or `_snapshot_date`, which change whenever a row is sent again" * stamped
        raise FullBuildError(f"{held:,} of its {plural(total, 'slice')} may have changed{hint}")
    task.report.step(f"building {plural(dirty.count, 'slice')}")
    fresh = _stage_dirty(task, inputs, proof, dirty, layout)
    remove, kept = dirty.removal(engine, table, layout, holders, fresh)
    new = staged_relation(engine, fresh, table.schema)
    rows = (table.row_count or 0) - sum(file.rows or 0 for file in remove) + row_count([*kept, *fresh])
    built = count_slices(engine, new, layout.sort_by)
    slices, rebuilt = total - held + built, max(held, built)
    share = f"{rebuilt:,} of {plural(max(slices, total), 'slice')}"
    summary = f"{plural(rows, 'row')}; {share} built again, with {plural(row_count(fresh), 'row')}."
    key_rows = _with_same_keys(task, table, new, dirty)
    sql = engine.dialect
    old_and_new = union(sql, dirty.by, [dirty.rows_among(sql, table.relation(engine, holders)), new])
    return Staged(
        layout,
        [*kept, *fresh],
        rows,
        summary,
        slices,
        base=table,
        remove=remove,
        rebuilt=rebuilt,
        key_rows=key_rows,
        rebuilt_slices=f"(SELECT DISTINCT * FROM {old_and_new} AS s)",
    )


def _last_sliced_build(task: Task) -> tuple[Table, Mapping[str, Any]]:
    table, spec = task.tables.peek("gold"), task.model
    if table is None or (table.version == 0 and not table.files):
        raise FullBuildError("it has not been built before")
    if task.tables.last_sound("gold") is not table:
        raise FullBuildError("the table was damaged, or changed outside Goldseam")
    if (last := last_build(table)) is None:
        raise FullBuildError("its last build has left its log, by an erasure or with age")
    if last.get("build", {}).get("slices") is None:
        raise FullBuildError("it has not been built by slices before")
    changed = changed_keys(last["definition"], definition_of(spec, task.request.sql_dialect))
    if key := next((each for each in FULL_BUILD_KEYS if each in changed), None):
        raise FullBuildError(f"its {'SQL' if key == 'sql' else f'`{key}`'} has changed")
    if last["build"]["engine"] != task.engine.dialect.sqlglot:
        raise FullBuildError("its engine has changed")
    return table, last


def _stage_dirty(task: Task, inputs: Inputs, proof: Proof, dirty: Slices, layout: Layout) -> list[StagedFile]:
    """Runs the model's own SQL, unchanged, and keeps the rows of these slices."""
    engine, spec = task.engine, task.model
    tables = {name: narrowed(engine, inputs, proof, dirty, name) for name in tables_read(spec.sql, proof.written_in)}
    query, schema = plain_result(engine, spec.sql, proof.written_in, tables)
    if schema != layout.schema:
        raise FullBuildError("its columns have changed")
    rows = dirty.rows_among(engine.dialect, typed(engine, query, schema))
    return stage_files(engine, f"SELECT * FROM {rows} AS r", layout)


def _with_same_keys(task: Task, table: Table, new: Relation, dirty: Slices) -> Relation:
    """Returns the new rows, and those of other slices with one of their keys. The rest passed at the last build."""
    engine, sql = task.engine, task.engine.dialect
    key = named_columns(task.model, "key", table.schema.names)
    if not key or set(dirty.by.names) <= set(key):
        return new
    others = dirty.rows_outside(sql, table.relation(engine, files_with_keys(engine, table, new, key)))
    same = " AND ".join(f"r.{name} = n.{name}" for name in map(sql.name, key))
    return union(sql, table.schema, [new, f"(SELECT r.* FROM {others} AS r SEMI JOIN {new} AS n ON {same})"])


def _without(files: Sequence[DataFile], removed: Sequence[DataFile]) -> list[DataFile]:
    paths = {file.path for file in removed}
    return [file for file in files if file.path not in paths]
