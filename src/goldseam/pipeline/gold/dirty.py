"""Finds the slices of an incremental model that its inputs' changes reach, and the files needed to build them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from goldseam.catalog.lineage import tables_read
from goldseam.engines.base import Engine, ParquetScan, Relation, count_rows
from goldseam.lake import changes
from goldseam.lake.changes import FileChanges, NotComparableError
from goldseam.lake.table import Bounds, DataFile, Table
from goldseam.pipeline.gold.inputs import Inputs
from goldseam.publish.slices import Slices
from goldseam.slices.proof import BEFORE, CHANGED, Origin, Proof

_ALWAYS_COMPARED = 10_000_000
"""Rows. Above this, comparing more rows than the inputs have would take longer than it saves."""


def changed_files(inputs: Inputs, names: Iterable[str], last: Mapping[str, Any]) -> dict[str, FileChanges]:
    """Returns what has become of each table since the build whose stamp is `last`."""
    found = {}
    for name in (each for each in names if each in inputs.tables):
        table, read = inputs.tables[name], last["inputs"][name]
        before = changes.earlier_version(table, read["id"], read["version"], last["build"]["files"][name])
        found[name] = changes.changed_files(before, table)
    return found


def dirty_slices(
    engine: Engine, inputs: Inputs, proof: Proof, by: pa.Schema, found: Mapping[str, FileChanges]
) -> Slices:
    """Returns every slice whose rows may differ from the last build's. Raises `NotComparableError` if any may."""
    sql = engine.dialect
    changed = {name: rows for name, each in found.items() if (rows := _changed_rows(engine, inputs, proof, name, each))}

    def relation(name: str) -> Relation:
        if name.startswith(BEFORE):
            before = found[name.removeprefix(BEFORE)].before
            changes.require_files(before, before.files)
            return before.relation(engine)
        return changed[name.removeprefix(CHANGED)] if name.startswith(CHANGED) else inputs.relation(name)

    values = ", ".join(
        f"{sql.cast(f'slice_{at}', field.type)} AS {sql.name(field.name)}" for at, field in enumerate(by)
    )
    reached = [engine.scan(ParquetScan((), by))]
    for probe in proof.probes(changed):
        query = engine.bind(
            probe, proof.written_in, {name: relation(name) for name in tables_read(probe, proof.written_in)}
        )
        reached.append(engine.stage(f"SELECT DISTINCT {values} FROM ({query}) AS p"))
    return Slices.of(engine, by, " UNION ALL ".join(f"SELECT * FROM {rows} AS r" for rows in reached))


def _changed_rows(engine: Engine, inputs: Inputs, proof: Proof, name: str, files: FileChanges) -> Relation | None:
    """Stages the rows that came or went, as far as the columns that the model reads show it."""
    if not (files.removed or files.added):
        return None
    table, read = inputs.tables[name], proof.columns_read(name)
    removed, added, count = files.sides(engine, table)
    if count > max(_ALWAYS_COMPARED, sum(each.row_count or 0 for each in inputs.tables.values())):
        raise NotComparableError(f"most of {name} was written again")
    schema = pa.schema([field for field in table.schema if field.name.lower() in read])
    rows = engine.stage(changes.differing_rows(engine.dialect, schema, removed, added))
    if not count_rows(engine, rows):
        return None
    if why := proof.obstacle(name):
        raise NotComparableError(f"{name} has changed, and {why}")
    return rows


def narrowed(engine: Engine, inputs: Inputs, proof: Proof, dirty: Slices, name: str) -> Relation:
    """Returns a table without the files whose rows can affect only other slices."""
    table, needed = inputs.tables[name], set[str]()
    for use in (each for each in proof.uses if each.table == name):
        # In an outer join, a row that is left out can put another into the null slice.
        origins = {at: origin for at, origin in use.origins.items() if not dirty.extents[at].has_null}
        if not origins or len(table.files) < 2 or not table.is_sum_of_its_files:
            return inputs.relation(name)
        tests = (
            map(dirty.extents[at].may_meet, _bounds(engine, table, origin, dirty.by.field(at).type, proof.written_in))
            for at, origin in origins.items()
        )
        needed |= {file.path for file, *verdicts in zip(table.files, *tests, strict=True) if all(verdicts)}
    files: Sequence[DataFile] = [file for file in table.files if file.path in needed]
    return table.relation(engine, files)


def _bounds(engine: Engine, table: Table, origin: Origin, kind: pa.DataType, written_in: str) -> list[Bounds]:
    """Returns for each file the bounds of a slice's column, from those of the column that it is made of."""
    bounds = table.bounds(origin.column)
    if origin.function is None:
        return bounds
    ends = pa.array([end for each in bounds for end in (each.low, each.high)], table.schema.field(origin.column).type)
    rows = engine.stream_in(pa.table({"place": pa.array(range(len(ends))), "bound": ends}).to_reader())
    query = engine.bind(
        f"SELECT place, {origin.function} AS made FROM files.bounds", written_in, {"files.bounds": rows}
    )
    made = [
        value
        for _, value in sorted(engine.rows(f"SELECT place, {engine.dialect.cast('made', kind)} FROM ({query}) AS q"))
    ]
    return [Bounds(low, high) for low, high in zip(made[::2], made[1::2], strict=True)]
