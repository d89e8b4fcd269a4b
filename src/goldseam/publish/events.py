"""Makes plain versions of a log's events, which may be truncates, lack a position, or leave columns unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from goldseam.batch import SNAPSHOT, Operation
from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import listed, plural
from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import Dialect
from goldseam.publish.ordering import SO_FAR, Ordering, as_they_are, is_any, is_version, selected

# A statement's time is that of its start, so one that waits for a lock is stamped before the change that it follows.
_LONGEST_WAIT = "INTERVAL 1 HOUR"
_UNKNOWN, _NULL, _VALUE = range(3)


@dataclass(frozen=True)
class Resolved:
    versions: Relation
    doubts: Sequence[Doubt] = ()


def resolve(engine: Engine, events: Relation, order: Ordering, schema: pa.Schema, *, all_count: bool) -> Resolved:
    """`events` are all those of their keys, and every truncate. Unless `all_count`, only a key's last is doubted."""
    sql = engine.dialect
    is_truncate = is_any(sql, Operation.TRUNCATE)
    kinds = engine.rows(f"SELECT DISTINCT {is_truncate}, _position IS NULL, _unchanged FROM {events} AS e")
    versions = f"(SELECT {sql.names(schema.names)} FROM {events} AS e WHERE {is_version(sql)})"
    if any(truncates for truncates, _, _ in kinds):
        truncates = f"(SELECT * FROM {events} AS e WHERE {is_truncate})"
        versions = _with_truncates(sql, versions, truncates, order, schema)
    doubts = [] if order.by or not kinds else _doubts_of_positions(engine, versions, order)
    if any(lacks_position for _, lacks_position, _ in kinds):
        versions = _with_positions(sql, versions, order, schema)
    if unchanged := sorted({name for _, _, names in kinds if names for name in names.split(",")}):
        versions, unknown = _with_unchanged(engine, versions, order, schema, unchanged, all_count)
        doubts += unknown
    return Resolved(versions, doubts)


def _with_truncates(
    sql: Dialect, versions: Relation, truncates: Relation, order: Ordering, schema: pa.Schema
) -> Relation:
    values = as_they_are(sql, [*order.columns, "_snapshot_date"], "t") | as_they_are(sql, order.key, "k")
    deletes = selected(sql, schema, values | {"_operation": sql.text(Operation.DELETE)})
    keys = f"(SELECT DISTINCT {sql.names(order.key)} FROM {versions} AS v)"
    # Where the key has the table's name in it, a truncate has that part.
    is_its = " AND ".join(f"(t.{name} IS NULL OR t.{name} = k.{name})" for name in map(sql.name, order.key))
    truncated = f"SELECT {deletes} FROM {keys} AS k CROSS JOIN {truncates} AS t WHERE {is_its}"
    return f"(SELECT * FROM {versions} AS v UNION ALL {truncated})"


def _with_positions(sql: Dialect, versions: Relation, order: Ordering, schema: pa.Schema) -> Relation:
    """Puts an event with no position, as from an incremental snapshot, after those that were committed before it."""
    before = f"max(_position) OVER (PARTITION BY {sql.names(order.key)} ORDER BY _changed_at)"
    values = as_they_are(sql, schema.names, "v") | {"_position": f"coalesce(_position, {before})"}
    return f"(SELECT {selected(sql, schema, values)} FROM {versions} AS v)"


def _with_unchanged(
    engine: Engine, versions: Relation, order: Ordering, schema: pa.Schema, columns: Sequence[str], all_count: bool
) -> tuple[Relation, list[Doubt]]:
    """Gives each unchanged column the value of the version before."""
    sql, values, unknown = engine.dialect, as_they_are(engine.dialect, schema.names, "v"), []
    window = f"({order.window(sql)} {SO_FAR})"
    for name in columns:
        value, is_sent = sql.name(name), f"NOT {sql.lists('_unchanged', name)}"
        sent = f"CASE WHEN {value} IS NULL THEN {_NULL} ELSE {_VALUE} END"
        state = f"CASE WHEN {is_any(sql, Operation.DELETE)} THEN {_UNKNOWN} WHEN {is_sent} THEN {sent} END"
        last = f"coalesce({sql.last_not_null(state, window)}, {_UNKNOWN})"
        values[name] = f"CASE WHEN {last} = {_VALUE} THEN {sql.last_not_null(value, window)} END"
        unknown.append(f"{last} = {_UNKNOWN}")
    counts = "TRUE" if all_count else f"lead(_batch_id) OVER ({order.window(sql)}) IS NULL"
    flags = ", ".join(f"({each}) AS _unknown{at}" for at, each in enumerate(unknown))
    filled = engine.stage(f"SELECT {selected(sql, schema, values)}, {counts} AS _counts, {flags} FROM {versions} AS v")
    tallies = ", ".join(f"count(CASE WHEN _unknown{at} THEN 1 END)" for at in range(len(columns)))
    [found] = engine.rows(f"SELECT {tallies} FROM {filled} AS v WHERE _counts AND {is_any(sql, Operation.UPSERT)}")
    names = [name for name, rows in zip(columns, found, strict=True) if rows]
    doubt = Doubt(
        f"In {plural(max(found), 'row')}, the feed calls {listed(names)} unchanged, but no event since the row began "
        "has the value, so it is null. Load the earlier events, or have the source send a snapshot of those rows."
    )
    return f"(SELECT {sql.names(schema.names)} FROM {filled} AS v)", [doubt] if names else []


def _doubts_of_positions(engine: Engine, versions: Relation, order: Ordering) -> list[Doubt]:
    """Doubts a log whose positions have started again, as after a failover, so that old events overrule new ones."""
    sql = engine.dialect
    # A snapshot's rows share one position and are stamped as they are read, by old connectors with 1970.
    is_snapshot = f"_position LIKE '%{SNAPSHOT}'"
    latest = f"max(CASE WHEN NOT {is_snapshot} THEN _changed_at END) OVER ({order.window(sql)} {SO_FAR})"
    timed = f"SELECT {sql.names(order.key)}, _position, _changed_at, {latest} AS _latest FROM {versions} AS v"
    is_stale = (
        f"CASE WHEN {is_snapshot} THEN year(_changed_at) > 1970 AND _changed_at < _latest "
        f"ELSE _position IS NOT NULL AND _changed_at + {_LONGEST_WAIT} < _latest END"
    )
    keys = f"SELECT DISTINCT {sql.names(order.key)} FROM ({timed}) AS v WHERE {is_stale}"
    [(count,)] = engine.rows(f"SELECT count(*) FROM ({keys}) AS k")
    doubt = Doubt(
        f"For {plural(count, 'key')}, an event overrules one that was committed later, since its log "
        "position is higher. If the log has started again, add a timestamp column `from: source.ts_ms`, name it in "
        "`order_by`, and rebuild."
    )
    return [doubt] if count else []


def doubts_of_dates(engine: Engine, versions: Relation, order: Ordering) -> list[Doubt]:
    """Doubts a history whose bounds are the days of loading, where an earlier change was loaded on a later day."""
    sql = engine.dialect
    following = f"SELECT _snapshot_date, lead(_snapshot_date) OVER ({order.window(sql)}) AS _next FROM {versions} AS v"
    [(count,)] = engine.rows(f"SELECT count(*) FROM ({following}) AS v WHERE _next < _snapshot_date")
    doubt = Doubt(
        f"The history lacks {plural(count, 'version')}, loaded on a later day than the changes that follow. The "
        "current rows are right. For bounds that do not depend on loading, name a time in `order_by`, and rebuild."
    )
    return [doubt] if count else []
