"""The watermark that an increment is read from."""

from dataclasses import replace

import pyarrow as pa

from goldseam.batch import Position
from goldseam.codes import Code, LoadError
from goldseam.config.names import normalize
from goldseam.pipeline.task import Task
from goldseam.publish.registry import merges_repeats
from goldseam.sources.base import Extract, Plan
from goldseam.sources.cursor_values import MOST_OUTLIERS, CursorType, CursorValue, below_outliers, cursor_value
from goldseam.state import batches, cursors


def with_watermark(task: Task, plan: Plan) -> Plan:
    """Returns the plan with the watermark as it is now, which `reset-cursor` may have moved since it was recorded."""
    if not (column := task.entity.entity.cursor):
        return plan
    with task.store.reading() as connection:
        stored = cursors.cursor(connection, task.entity.table)
        is_unchecked = not stored.was_reset and batches.is_from_first_release(connection, task.entity.table)
    if not stored.is_of(column):
        change = f"`cursor` has changed from '{stored.column}' to '{column}'"
        _require_known_rows(task, column, change)
        task.report.note(f"{change}, so the source was read from the start.")
        return replace(plan, cursor=None)
    value = cursor_value(stored.value)
    if is_unchecked and value and value.kind in (CursorType.NUMBER, CursorType.TEXT):
        return replace(plan, cursor=_below_outliers(task, value).text)
    return replace(plan, cursor=stored.value, was_reset=stored.was_reset)


def reached(task: Task, extract: Extract) -> Position:
    return Position(cursor=extract.cursor, state=extract.state, column=task.entity.entity.cursor)


def _require_known_rows(task: Task, column: str, change: str) -> None:
    """Raises if a read from the start would double rows: without a key, they are found again by their cursor."""
    bronze, name = task.tables.peek("bronze"), normalize(column)
    if bronze is None or merges_repeats(task.entity.contract):
        return
    lacking = f"SELECT 1 FROM {bronze.relation(task.engine)} AS b WHERE {task.engine.dialect.name(name)} IS NULL"
    if name not in bronze.schema.names or task.engine.rows(f"{lacking} LIMIT 1"):
        raise LoadError(
            Code.CFG_INVALID,
            f"{change}, which earlier rows lack, so they would land twice. Give a value above the last row that has "
            "landed, and not above the next.",
            next_command=f"goldseam reset-cursor {task.entity.task} --to VALUE",
        )


def _below_outliers(task: Task, stored: CursorValue) -> CursorValue:
    """Works a watermark out again from bronze. Goldseam 0.1.0 took the greatest value, however far out it lay."""
    bronze, column, sql = task.tables.peek("bronze"), normalize(task.entity.entity.cursor or ""), task.engine.dialect
    if bronze is None or column not in bronze.schema.names:
        return stored
    text = sql.as_text(sql.name(column), bronze.schema.field(column).type)
    ranks = [sql.try_cast(text, pa.float64())] if stored.kind is CursorType.NUMBER else [f"length({text})", text]
    order = ", ".join(f"{rank} DESC NULLS LAST" for rank in ranks)
    rows = task.engine.rows(
        f"SELECT {text} FROM {bronze.relation(task.engine)} AS b ORDER BY {order} LIMIT {MOST_OUTLIERS + 1}"
    )
    values = (cursor_value(each) for (each,) in rows)
    below = [value for value in values if value and value.kind is stored.kind and value.rank < stored.rank]
    return below_outliers([*below, stored], task.request.now)
