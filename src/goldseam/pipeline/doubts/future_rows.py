"""Notices when a row that was stamped in the future keeps its own corrections out of silver."""

from datetime import timedelta

import pyarrow as pa

from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import plural
from goldseam.config.names import normalize
from goldseam.engines.base import Relation
from goldseam.pipeline.task import Task
from goldseam.publish.registry import mode_of


def overruled_by_future(task: Task, rows: Relation) -> list[Doubt]:
    """Returns a doubt if some checked rows lose to a version in silver whose cursor, its `order_by`, is yet to come."""
    contract, cursor = task.entity.contract, task.entity.entity.cursor
    if not (contract and cursor and contract.order_by) or contract.deletes_missing:
        return []
    # A delete that was stamped in the future is only among the versions.
    name, silver = contract.order_by[0], task.tables.peek("versions" if contract.keeps_versions else "silver")
    is_cursor = normalize(cursor) in map(normalize, contract.columns[name].sources)
    if silver is None or not is_cursor or name not in silver.schema.names or not mode_of(contract).replaces_by_key:
        return []
    kind = silver.schema.field(name).type
    if not pa.types.is_temporal(kind):
        return []
    # A day's grace covers clock times whose zone is not declared.
    tomorrow = task.request.now + timedelta(days=1)
    limit = tomorrow.date() if pa.types.is_date(kind) else tomorrow
    highs = (bounds.high for bounds in silver.bounds(name))
    files = [file for file, high in zip(silver.files, highs, strict=True) if high is None or high > limit]
    if not files:
        return []
    engine, sql = task.engine, task.engine.dialect
    at, future = sql.name(name), sql.literal(limit)
    ahead = f"(SELECT * FROM {silver.relation(engine, files)} AS s WHERE {at} > {future})"
    behind = f"(SELECT * FROM {rows} AS n WHERE {at} <= {future})"
    [(lost,)] = engine.rows(
        f"SELECT count(*) FROM {behind} AS n SEMI JOIN {ahead} AS s ON {sql.same(contract.key, 'n', 's')}"
    )
    message = (
        f"Silver passes over {plural(lost, 'row')} for an earlier version whose '{name}' is in the future. Give "
        f"'{name}' a `max`, or take it out of `order_by`; then run `goldseam rebuild {task.name('silver')}`."
    )
    return [Doubt(message)] if lost else []
