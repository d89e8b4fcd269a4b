"""Doubts rows that land in a table with no key, and look in silver just like rows that the source no longer has."""

from collections.abc import Iterator

import pyarrow as pa

from goldseam.codes.doubts import ANY, Doubt
from goldseam.config.contract import holders_of
from goldseam.config.names import normalize
from goldseam.engines.base import Relation, count_rows
from goldseam.pipeline.bronze_rows import data_fields, unpadded
from goldseam.pipeline.task import Task


def doubts_of_edits(
    task: Task, schema: pa.Schema, held: Relation, read: Relation, landing: Relation, *, is_whole: bool
) -> Iterator[Doubt]:
    """Compares the rows in what the contract reads. Where `is_whole` and all are new, the cursor is left aside too."""
    contract, cursor, sql = task.entity.contract, normalize(task.entity.entity.cursor or ""), task.engine.dialect
    columns = contract.columns.values() if contract else ()
    names = {holder for column in columns for source in column.sources for holder in holders_of(source)}
    is_restamped = is_whole and count_rows(task.engine, landing) == count_rows(task.engine, read)
    names = names - {cursor} if is_restamped else names | {cursor}
    fields = [field for field in data_fields(schema) if field.name in names]
    if contract is None or not fields:
        return
    values = ", ".join(f"{unpadded(sql, field)} AS {sql.name(field.name)}" for field in fields)
    rows = " UNION ALL ".join(
        f"SELECT {values}, {counts} FROM {each} AS r"
        for each, counts in ((held, "1 AS _held, 0 AS _read, 0 AS _lands"), (read, "0, 1, 0"), (landing, "0, 0, 1"))
    )
    is_doubled = "sum(_held) > 0 AND sum(_lands) > 0 AND sum(_held) + sum(_lands) > sum(_read)"
    by = sql.names([field.name for field in fields])
    if task.engine.rows(f"SELECT 1 FROM ({rows}) AS r GROUP BY {by} HAVING {is_doubled} LIMIT 1"):
        where = f"'{cursor}' or in columns" if is_restamped else "columns"
        yield Doubt(
            f"Some rows differ from earlier ones only in {where} that the contract does not read. If they are the "
            f"same rows, they are there twice: declare a `key`, then run `goldseam rebuild {task.name('silver')}`.",
            "contract.key",
            ANY,
        )
