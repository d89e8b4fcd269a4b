"""Leaves out of a delivery the rows that bronze already has.

A row is a repeat if bronze has one that is equal to it. Where the source has since changed its columns or their types,
it is also a repeat if it is equal in all that the two deliveries can be compared in.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import pyarrow as pa

from goldseam.batch import SentColumn, SentFile
from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt
from goldseam.config.contract import Contract
from goldseam.config.names import column_names, normalize
from goldseam.contracts.binding import bind
from goldseam.contracts.rules import ROW
from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import Dialect
from goldseam.engines.types import TIMESTAMP
from goldseam.formats.base import MALFORMED, Part
from goldseam.lake.selection import overlaps
from goldseam.lake.table import DataFile, Table
from goldseam.pipeline.bronze_rows import data_fields, sent_file
from goldseam.pipeline.task import Task
from goldseam.publish.registry import mode_of
from goldseam.sources.cursors import declared_zone
from goldseam.state import cursors
from goldseam.state.batches import Delivery

RowFilter = Callable[[str, pa.Schema], str]
"""Narrows a query for a delivery's rows, in that schema, to those worth landing."""

_OLD_ROW = ("_batch_id", *ROW)
_WIDEST_OFFSET = timedelta(hours=14)
# What a wider type adds to a value's text: zeros after a fraction, a time of midnight, and padding.
_PADDING = r"(?:[ T]00:00:00)?(?:\.0+)?(?:Z|\+00|\+00:00)? *$"
_SPARE_ZEROS = r"(\.\d*[1-9])0+$"


def overlap_filter(task: Task, bronze: Table | None, parts: Sequence[Part], doubts: list[Doubt]) -> RowFilter | None:
    """Returns the filter for a source with a cursor, which is read again from its watermark or before.

    The filter adds to `doubts` where it cannot be sure that a row is a repeat.
    """
    contract, column = task.entity.contract, task.entity.entity.cursor
    if column is None:
        return None
    merges = bool(contract and contract.key and not mode_of(contract).doubles_repeats)
    with task.store.reading() as connection:
        if merges and cursors.cursor(connection, task.entity.table).was_reset:
            return None
        first = cursors.first_delivery(connection, task.entity.table)
    if bronze is None:
        return lambda query, schema: query
    sent = _columns_of([sent_file(part) for part in parts])
    # As with MySQL's TIMESTAMP, which Goldseam 0.1.0 read as the server's clock time.
    gained_zones = bool(first and _gained_zone(_columns_of(list(first.sent.alike)), sent))
    return _Overlap(task, bronze, normalize(column), sent, merges, gained_zones, doubts).unseen


def require_new_position(task: Task, state: object) -> None:
    """Raises if a source's own position has not moved past its rows, so that the next run would land them again."""
    with task.store.reading() as connection:
        if state == cursors.cursor(connection, task.entity.table).state:
            raise LoadError(Code.CFG_INVALID, "The source gave rows, but yielded no Checkpoint with a new position.")


@dataclass(frozen=True)
class _Changes:
    """How the source's columns differ between an earlier delivery and the new one."""

    ignored: frozenset[str]
    """Those that one of them lacks, or whose text cannot be compared since their type has changed."""
    gained_zone: frozenset[str]


@dataclass(frozen=True)
class _Overlap:
    task: Task
    bronze: Table
    cursor: str
    sent: Mapping[str, SentColumn]
    merges: bool
    """Whether a repeat is harmless. A changed source's rows then land again, so that silver gets their new values."""
    gained_zones: bool
    doubts: list[Doubt]

    def unseen(self, query: str, schema: pa.Schema) -> str:
        engine, contract = self.task.engine, self.task.entity.contract
        sql, new = engine.dialect, engine.stage(query)
        names = [*(field.name for field in data_fields(schema)), MALFORMED]
        held = {
            name: sql.name(name) if name in self.bronze.schema.names else sql.cast("NULL", schema.field(name).type)
            for name in (*names, *_OLD_ROW)
        }
        selected = ", ".join(f"{value} AS {sql.name(name)}" for name, value in held.items())
        old = f"(SELECT {selected} FROM {self.bronze.relation(engine, self._within_reach(new))} AS b)"
        if contract and self.cursor in names and (key := _key_as_sent(sql, contract, schema)):
            old = _still_current(sql, old, new, [*key, sql.name(self.cursor)])
        exact = [sql.name(name) for name in names]
        if self.merges and not self.gained_zones:
            return f"SELECT * FROM {_without(engine, new, exact, old, exact)} AS n"
        if self.cursor in names and not self.gained_zones:
            at = f"{self._unpadded(schema.field(self.cursor))} AS _at"
            near = f"(SELECT *, {at} FROM {old} AS o) AS o SEMI JOIN (SELECT {at} FROM {new} AS n) AS n"
            old = engine.stage(f"SELECT {sql.names(held, 'o')} FROM {near} ON {sql.same(['_at'], 'o', 'n')}")
        left = _without(engine, new, exact, old, exact)
        unmatched = _without(engine, old, exact, new, exact, _OLD_ROW)
        for changes, group in self._by_changes(unmatched, schema).items():
            is_theirs = sql.is_in("_batch_id", (str(each.batch_id) for each in group))
            theirs = f"(SELECT * FROM {unmatched} AS o WHERE {is_theirs})"
            left = self._without_changed(left, theirs, schema, changes, group)
        return f"SELECT * FROM {left} AS n"

    def _by_changes(self, old: Relation, schema: pa.Schema) -> dict[_Changes, list[Delivery]]:
        """Returns the deliveries of some of bronze's rows, newest first, by how the source has changed since."""
        ids = {batch for (batch,) in self.task.engine.rows(f"SELECT DISTINCT _batch_id FROM {old} AS o")}
        if not ids:
            return {}
        with self.task.store.reading() as connection:
            found = cursors.deliveries_since(connection, self.task.entity.table, min(ids))
        groups: dict[_Changes, list[Delivery]] = {}
        for delivery in (each for each in reversed(found) if str(each.batch_id) in ids):
            then, now = _columns_of(list(delivery.sent.alike)), self.sent
            retyped = {
                name
                for name in then.keys() & now.keys() - {self.cursor}
                if schema.field(name).type == pa.string() and len({then[name].type, now[name].type} - {None}) > 1
            }
            changes = _Changes(frozenset(then.keys() ^ now.keys() | retyped), _gained_zone(then, now))
            if changes.gained_zone or not self.merges:
                groups.setdefault(changes, []).append(delivery)
        return groups

    def _without_changed(
        self, new: Relation, old: Relation, schema: pa.Schema, changes: _Changes, group: Sequence[Delivery]
    ) -> Relation:
        """Returns the new rows without those that are old ones, but for these changes."""
        engine, sql, entity = self.task.engine, self.task.engine.dialect, self.task.entity
        moments = [name for name in sorted(changes.gained_zone) if schema.field(name).type == TIMESTAMP]
        compared = (field for field in data_fields(schema) if field.name not in {*changes.ignored, *moments})
        shared = [*map(self._unpadded, compared), MALFORMED]
        then = [sql.wall_clock(sql.name(name), "UTC") for name in moments]
        now = [sql.wall_clock(sql.name(name), declared_zone(entity, name) or "UTC") for name in moments]
        left = _without(engine, new, [*shared, *now], old, [*shared, *then])
        unplaced = [name for name in moments if not declared_zone(entity, name)]
        if not unplaced:
            return left
        # In an unknown zone, only the time past the quarter hour can be compared.
        old = _without(engine, old, [*shared, *then], new, [*shared, *now], _OLD_ROW)
        loose = [*shared, *(_past_the_quarter(sql, clock) for clock in then)]
        # A row that was stamped after they landed is none of theirs.
        is_later = "FALSE"
        if self.cursor in moments:
            landed = max(each.landed_at for each in group if each.landed_at)
            at = sql.name(self.cursor)
            is_later = f"coalesce({at} > {sql.literal(landed)} AND {at} <= {sql.literal(self.task.request.now)}, FALSE)"
        fewer = _without(engine, left, [*loose, is_later], old, [*loose, "FALSE"], first=[*map(sql.name, moments)])
        [(dropped,)] = engine.rows(f"SELECT (SELECT count(*) FROM {left} AS n) - (SELECT count(*) FROM {fewer} AS n)")
        if dropped and entity.contract:
            message = (
                f"Earlier batches hold '{unplaced[0]}' as a clock time that is not UTC, so their rows are hours off. "
                f"Declare their `timezone` in the contract, then run `goldseam rebuild {self.task.name('silver')}`."
            )
            self.doubts.append(Doubt(message, "contract.timezone"))
        return fewer

    def _unpadded(self, field: pa.Field) -> str:
        sql = self.task.engine.dialect
        if field.type != pa.string():
            return sql.name(field.name)
        return sql.substitute(sql.substitute(sql.name(field.name), _PADDING, ""), _SPARE_ZEROS, r"\1")

    def _within_reach(self, new: Relation) -> list[DataFile]:
        """Returns the files whose cursor values can be those of the new rows."""
        bronze, engine = self.bronze, self.task.engine
        if self.cursor not in bronze.schema.names or pa.types.is_decimal(bronze.schema.field(self.cursor).type):
            return bronze.files
        name, bare = engine.dialect.name(self.cursor), self._unpadded(bronze.schema.field(self.cursor))
        ends = f"min({bare}), max({name}), count(*) - count({name})"
        [(low, high, nulls)] = engine.rows(f"SELECT {ends} FROM {new}")
        if isinstance(high, str):
            high += "~"  # Above any padding.
        elif self.gained_zones and isinstance(high, datetime) and 1 < low.year <= high.year < 9999:
            low, high = low - _WIDEST_OFFSET, high + _WIDEST_OFFSET
        return [
            file
            for file, bounds in zip(bronze.files, bronze.bounds(self.cursor), strict=True)
            if (nulls and bounds.nulls != 0) or (low is not None and overlaps(bounds, low, high))
        ]


def _without(
    engine: Engine,
    rows: Relation,
    values: Sequence[str],
    others: Relation,
    their_values: Sequence[str],
    identity: Sequence[str] = ROW,
    first: Sequence[str] = (),
) -> Relation:
    """Returns the rows without one for each of the others that has the same values, taking them in order of `first`.

    Copies are counted, so that a row which the source really has twice lands twice.
    """
    sql = engine.dialect
    names = [f"_value_{number}" for number in range(len(values))]
    ours, theirs = (
        f"(SELECT *, {', '.join(f'{value} AS {name}' for value, name in zip(each, names, strict=True))} FROM {of} AS r)"
        for each, of in ((values, rows), (their_values, others))
    )
    columns, same = sql.names(names), sql.same(names, "n", "o")
    seen = engine.stage(
        f"SELECT {columns}, count(*) AS _seen FROM {theirs} AS o SEMI JOIN {ours} AS n ON {same} GROUP BY {columns}"
    )
    order = ", ".join([*first, sql.names(identity, "n")])
    copy = f"row_number() OVER (PARTITION BY {sql.names(names, 'n')} ORDER BY {order})"
    copies = f"SELECT {sql.names(identity, 'n')}, o._seen, {copy} AS _copy FROM {ours} AS n JOIN {seen} AS o ON {same}"
    repeats = engine.stage(f"SELECT * FROM ({copies}) AS copies WHERE _copy <= _seen")
    return f"(SELECT n.* FROM {rows} AS n ANTI JOIN {repeats} AS o ON {sql.same(identity, 'n', 'o')})"


def _past_the_quarter(sql: Dialect, clock: str) -> str:
    """Returns what no zone changes in a clock time's text."""
    minutes = sql.cast(f"substr({clock}, 15, 2)", pa.int32())
    return f"{sql.as_text(f'{minutes} % 15', pa.int32())} || substr({clock}, 17)"


def _columns_of(files: Sequence[SentFile]) -> dict[str, SentColumn]:
    """Returns the columns that these files sent, with as much as was recorded of each."""
    names = (name for file in files for header in file.headers for name in column_names(header))
    return {name: SentColumn(name) for name in names} | {each.name: each for file in files for each in file.columns}


def _gained_zone(then: Mapping[str, SentColumn], now: Mapping[str, SentColumn]) -> frozenset[str]:
    zoned = (name for name, column in now.items() if column.type == "timestamp" and not column.zoneless)
    return frozenset(name for name in zoned if name in then and then[name].zoneless)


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
