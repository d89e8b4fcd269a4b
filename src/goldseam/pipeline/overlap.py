"""Leaves out of a delivery the rows that bronze already has."""

from collections.abc import Callable

import pyarrow as pa

from goldseam.codes import Code, LoadError
from goldseam.config.contract import Contract
from goldseam.config.names import normalize
from goldseam.contracts.binding import bind
from goldseam.contracts.rules import ROW
from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import Dialect
from goldseam.lake.selection import overlaps
from goldseam.lake.table import DataFile, Table
from goldseam.pipeline.bronze_rows import data_fields
from goldseam.pipeline.task import Task
from goldseam.publish.registry import mode_of
from goldseam.state import cursors

RowFilter = Callable[[str, pa.Schema], str]
"""Narrows a query for a delivery's rows, in that schema, to those worth landing."""


def overlap_filter(task: Task, bronze: Table | None) -> RowFilter | None:
    """Returns the filter for a source with a cursor, which is read again from its watermark or before."""
    contract, column = task.entity.contract, task.entity.entity.cursor
    if column is None:
        return None
    if contract and contract.key and not mode_of(contract).doubles_repeats:
        with task.store.reading() as connection:
            if cursors.cursor(connection, task.entity.table).was_reset:
                return None
    return lambda query, schema: unseen_rows(task.engine, bronze, query, schema, normalize(column), contract)


def require_new_position(task: Task, state: object) -> None:
    """Raises if a source's own position has not moved past its rows, so that the next run would land them again."""
    with task.store.reading() as connection:
        if state == cursors.cursor(connection, task.entity.table).state:
            raise LoadError(Code.CFG_INVALID, "The source gave rows, but yielded no Checkpoint with a new position.")


def unseen_rows(
    engine: Engine, bronze: Table | None, query: str, schema: pa.Schema, cursor: str, contract: Contract | None = None
) -> str:
    if bronze is None:
        return query
    sql, new = engine.dialect, engine.stage(query)
    # A column that is new to bronze makes no row new by itself being there: only a value in it does.
    names = [*(field.name for field in data_fields(schema)), "_malformed"]
    held = (
        sql.name(name) if name in bronze.schema.names else sql.cast("NULL", schema.field(name).type) for name in names
    )
    selected = ", ".join(f"{value} AS {sql.name(name)}" for value, name in zip(held, names, strict=True))
    reached = bronze.relation(engine, _within_reach(engine, bronze, new, cursor))
    old = f"(SELECT {selected}, _batch_id FROM {reached} AS b)"
    if contract and cursor in names and (key := _key_as_sent(sql, contract, schema)):
        old = _still_current(sql, old, new, [*key, sql.name(cursor)])
    columns, same = sql.names(names), sql.same(names, "n", "o")
    seen = engine.stage(
        f"SELECT {columns}, count(*) AS _seen FROM {old} AS o SEMI JOIN {new} AS n ON {same} GROUP BY {columns}"
    )
    # Copies are counted, so that a row which the source really has twice lands twice.
    copy = f"row_number() OVER (PARTITION BY {sql.names(names, 'n')} ORDER BY {sql.names(ROW, 'n')})"
    copies = f"SELECT {sql.names(ROW, 'n')}, o._seen, {copy} AS _copy FROM {new} AS n JOIN {seen} AS o ON {same}"
    repeats = f"(SELECT * FROM ({copies}) AS copies WHERE _copy <= _seen)"
    return f"SELECT n.* FROM {new} AS n ANTI JOIN {repeats} AS o ON {sql.same(ROW, 'n', 'o')}"


def _key_as_sent(sql: Dialect, contract: Contract, schema: pa.Schema) -> list[str]:
    """Returns the merge key over bronze's columns. Empty where it is derived, or rows are not merged."""
    bindings = bind(contract, [[field.name for field in data_fields(schema)]])
    if not mode_of(contract).replaces_by_key or not all(bindings.get(name) for name in contract.key):
        return []
    places = [bindings[name][0] for name in contract.key]
    return [
        sql.json_text(sql.as_text(sql.name(each.column), schema.field(each.column).type), each.path)
        if each.path
        else sql.name(each.column)
        for each in places
    ]


def _still_current(sql: Dialect, old: Relation, new: Relation, version: list[str]) -> Relation:
    """Returns bronze's rows without those that a later batch replaced under the same key and cursor value.

    So a row that changed and changed back while its cursor stood still is new again, and silver sees it return.
    Where the source holds several rows for one key and cursor, none has replaced another, and all count.
    """
    names = [f"_version_{number}" for number in range(len(version))]
    named = ", ".join(f"{value} AS {name}" for value, name in zip(version, names, strict=True))
    by = sql.names(names)
    single = f"(SELECT {by} FROM (SELECT {named} FROM {new} AS n) AS n GROUP BY {by} HAVING count(*) = 1)"
    aged = f"SELECT *, max(_batch_id) OVER (PARTITION BY {by}) AS _last FROM (SELECT *, {named} FROM {old} AS o) AS o"
    is_replaced = f"o._batch_id < o._last AND {sql.same(names, 'o', 's')}"
    return f"(SELECT o.* FROM ({aged}) AS o ANTI JOIN {single} AS s ON {is_replaced})"


def _within_reach(engine: Engine, bronze: Table, new: Relation, cursor: str) -> list[DataFile]:
    """Returns the files whose cursor values can equal those of the new rows."""
    if cursor not in bronze.schema.names or pa.types.is_decimal(bronze.schema.field(cursor).type):
        return bronze.files
    name = engine.dialect.name(cursor)
    [(low, high, nulls)] = engine.rows(f"SELECT min({name}), max({name}), count(*) - count({name}) FROM {new}")
    return [
        file
        for file, bounds in zip(bronze.files, bronze.bounds(cursor), strict=True)
        if (nulls and bounds.nulls != 0) or (low is not None and overlaps(bounds, low, high))
    ]
