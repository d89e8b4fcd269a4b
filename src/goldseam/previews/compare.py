"""Compares two versions of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from goldseam.engines.base import Engine, Relation, count_rows
from goldseam.engines.types import type_family, type_name
from goldseam.lake.changes import SURPLUS, differing_rows
from goldseam.previews.results import Difference
from goldseam.publish.base import BATCH_COLUMNS, WriteMode
from goldseam.publish.history import BOUNDS

TOLERANCE = {pa.float64(): 1e-9, pa.float32(): 1e-5}
"""Of the larger value, or of 1. A sum of floating-point numbers depends on the order in which they are added."""


@dataclass(frozen=True)
class Comparison:
    difference: Difference
    rows: Relation
    """The rows that are in only one version, with `SURPLUS`."""
    schema: pa.Schema


def compare(
    engine: Engine,
    before: Relation,
    old: pa.Schema,
    after: Relation,
    new: pa.Schema,
    key: Sequence[str] = (),
    *,
    is_exact: bool = False,
) -> Comparison:
    """Counts the rows that differ. Unless it `is_exact`, floating-point numbers may differ by `TOLERANCE`."""
    sql, shared = engine.dialect, [name for name in new.names if name in old.names]
    retyped = [name for name in shared if old.field(name).type != new.field(name).type]
    schema = pa.schema([pa.field(name, _common_type(old.field(name).type, new.field(name).type)) for name in shared])

    def comparable(rows: Relation, own: pa.Schema) -> Relation:
        def value(field: pa.Field) -> str:
            column = f"r.{sql.name(field.name)}"
            return (
                sql.as_text(column, own.field(field.name).type)
                if field.type == pa.string()
                else sql.try_cast(column, field.type)
            )

        selected = ", ".join(f"{value(field)} AS {sql.name(field.name)}" for field in schema)
        return f"(SELECT {selected or '1 AS _row'} FROM {rows} AS r)"

    rows = engine.stage(differing_rows(sql, schema, comparable(before, old), comparable(after, new)))
    rows = rows if is_exact else _beyond_rounding(engine, rows, schema)
    sums = ", ".join(f"CAST(coalesce(sum(greatest({sign}{SURPLUS}, 0)), 0) AS BIGINT)" for sign in ("", "-"))
    [(added, removed)] = engine.rows(f"SELECT {sums} FROM {rows} AS d")
    difference = Difference(
        count_rows(engine, before),
        count_rows(engine, after),
        added,
        removed,
        columns_added=[name for name in new.names if name not in shared],
        columns_removed=[name for name in old.names if name not in shared],
        columns_retyped={name: (type_name(old.field(name).type), type_name(new.field(name).type)) for name in retyped},
    )
    if added and removed and key and set(key) < set(shared):
        difference = _by_key(engine, rows, schema, key, difference, is_exact=is_exact)
    return Comparison(difference, rows, schema)


def silver_difference(
    engine: Engine, mode: WriteMode, before: Relation, schema: pa.Schema, after: Relation, *, is_exact: bool = False
) -> Difference:
    """Compares rows of silver, in its stored `schema`, with their successors. A row's batch does not count."""
    old, new = (pa.schema([f for f in each if f.name not in BATCH_COLUMNS.names]) for each in (schema, mode.schema))
    key = (*mode.key, BOUNDS[0]) if mode.keeps_the_past else mode.key
    return compare(engine, before, old, after, new, key, is_exact=is_exact).difference


def _common_type(old: pa.DataType, new: pa.DataType) -> pa.DataType:
    """Returns a type in which equal values of both are equal."""
    if old == new and not pa.types.is_nested(new):
        return new
    if not type_family(old) == type_family(new) == "number":
        return pa.string()
    if floats := [each for each in TOLERANCE if each in (old, new)]:
        return floats[-1]
    return pa.decimal128(38, max(getattr(each, "scale", 0) for each in (old, new)))


def _differs(engine: Engine, field: pa.Field, *, is_exact: bool = False) -> str:
    a, b = (f"{side}.{engine.dialect.name(field.name)}" for side in "ab")
    if is_exact or field.type not in TOLERANCE:
        return f"({a} IS DISTINCT FROM {b})"
    # An infinite or undefined gap is under no limit.
    is_near = f"abs({a} - {b}) < {TOLERANCE[field.type]} * greatest(abs({a}), abs({b}), 1)"
    return f"({a} IS DISTINCT FROM {b} AND NOT coalesce({is_near} AND NOT isnan({a} - {b}), FALSE))"


def _beyond_rounding(engine: Engine, rows: Relation, schema: pa.Schema) -> Relation:
    """Leaves out the pairs of rows that differ only in the last digits of floating-point numbers."""
    sql, floats = engine.dialect, [field for field in schema if field.type in TOLERANCE]
    if not floats:
        return rows
    exact = [field.name for field in schema if field.type not in TOLERANCE]
    within = ", ".join([*map(sql.name, exact), f"{SURPLUS} > 0"])
    order = sql.names(field.name for field in floats)
    ranked = engine.stage(f"SELECT *, row_number() OVER (PARTITION BY {within} ORDER BY {order}) AS _place FROM {rows}")
    tests = [sql.same([*exact, "_place"], "a", "b"), f"a.{SURPLUS} = -b.{SURPLUS}"]
    tests += [f"NOT {_differs(engine, field)}" for field in floats]
    return engine.stage(f"SELECT a.* FROM {ranked} AS a ANTI JOIN {ranked} AS b ON {' AND '.join(tests)}")


def _by_key(
    engine: Engine, rows: Relation, schema: pa.Schema, key: Sequence[str], found: Difference, *, is_exact: bool
) -> Difference:
    """Counts a row that went and one that came with the same key as one that changed."""
    sql, others = engine.dialect, [field for field in schema if field.name not in key]
    twins = f"count(*) OVER (PARTITION BY {sql.names(key)}, {SURPLUS} > 0) AS _twins"
    went, came = (
        f"(SELECT * FROM (SELECT *, {twins} FROM {rows}) AS d WHERE {SURPLUS} = {n} AND _twins = 1)" for n in (-1, 1)
    )
    counts = ", ".join(f"count(CASE WHEN {_differs(engine, field, is_exact=is_exact)} THEN 1 END)" for field in others)
    [(pairs, *by_column)] = engine.rows(
        f"SELECT count(*), {counts} FROM {went} AS a JOIN {came} AS b ON {sql.same(key, 'a', 'b')}"
    )
    return replace(
        found,
        rows_added=found.rows_added - pairs,
        rows_removed=found.rows_removed - pairs,
        rows_changed=pairs,
        changed_values={field.name: count for field, count in zip(others, by_column, strict=True) if count},
    )
