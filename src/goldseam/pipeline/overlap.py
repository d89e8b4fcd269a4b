"""Leaves out of a delivery the rows that bronze already has.

A row is a repeat if bronze has one that is equal to it. Where the source has since changed its columns or their types,
it is also a repeat if it is equal in all that the two deliveries can be compared in.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta

import pyarrow as pa

from goldseam.batch import SentColumn, SentFile
from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import ANY, Doubt
from goldseam.config.contract import Contract
from goldseam.config.names import column_names, normalize
from goldseam.contracts.binding import bind
from goldseam.contracts.rules import ROW
from goldseam.engines.base import Engine, Relation, count_rows
from goldseam.engines.dialect import Dialect
from goldseam.engines.types import TIMESTAMP
from goldseam.formats.base import MALFORMED
from goldseam.lake.selection import overlaps
from goldseam.lake.table import DataFile, Table
from goldseam.pipeline import deliveries, expired
from goldseam.pipeline.bronze_rows import data_fields, sent_file, unpadded
from goldseam.pipeline.doubts.edits import doubts_of_edits
from goldseam.pipeline.listing import Listing
from goldseam.pipeline.task import Task
from goldseam.publish.registry import merges_repeats, mode_of
from goldseam.sources.base import Extract
from goldseam.sources.cursor_values import CursorType, CursorValue, cursor_value
from goldseam.sources.cursors import declared_zone
from goldseam.state import batches, cursors
from goldseam.state.batches import Delivery, Stage

RowFilter = Callable[[str, pa.Schema], str]
"""Narrows a query for a delivery's rows, in that schema, to those worth landing."""

_OLD_ROW = ("_batch_id", *ROW)
_SPELLED = "as_text"
_WIDEST_OFFSET = timedelta(hours=14)


def overlap_filter(
    task: Task, bronze: Table | None, extract: Extract, listing: Listing | None, doubts: list[Doubt]
) -> RowFilter | None:
    """Returns the filter for a source with a cursor, which is read again from its watermark or before.

    The filter adds to `doubts` where it cannot be sure that a row is a repeat.
    """
    column = task.entity.entity.cursor
    if column is None:
        return None
    merges = merges_repeats(task.entity.contract)
    sent = _columns_of([sent_file(part) for part in extract.parts])
    # The source spells these, and not always as bronze did when it was rewritten to text.
    as_text = {normalize(name) for name in task.entity.entity.as_text}
    sent |= {name: SentColumn(name, _SPELLED) for name in as_text & sent.keys() if sent[name].type != "string"}
    with task.store.reading() as connection:
        stored = cursors.cursor(connection, task.entity.table)
        if bronze is None or (merges and stored.was_reset):
            return None
        # As with MySQL's TIMESTAMP, which Goldseam 0.1.0 read as the server's clock time.
        gained_zones = bool(_zoned(sent) and _zoned(sent) & batches.ever_zoneless(connection, task.entity.table))
    stored, is_whole = stored if stored.is_of(column) else replace(stored, value=None), extract.is_from_start
    if not merges:
        expired.require_read_after(task, None if is_whole else stored.value)
    return _Overlap(
        task, bronze, normalize(column), stored, sent, merges, gained_zones, is_whole, listing, doubts
    ).unseen


def asked_again(task: Task) -> list[str]:
    """Returns the retracted batches whose rows this read asks for again, as one by a cursor does after a reset."""
    if task.entity.entity.cursor is None:
        return []
    with task.store.reading() as connection:
        was_reset = cursors.cursor(connection, task.entity.table).was_reset
    return _retracted(task) if was_reset else []


def _retracted(task: Task) -> list[str]:
    return [str(each.batch_id) for each in deliveries.at_stage(task, Stage.RETRACTED)]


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
    stored: cursors.Cursor
    sent: Mapping[str, SentColumn]
    merges: bool
    """Whether a repeat is harmless. A changed source's rows then land again, so that silver gets their new values."""
    gained_zones: bool
    is_whole: bool
    """Whether the source was read from the start."""
    listing: Listing | None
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
        counts = f"NOT ({sql.is_in('_batch_id', self._uncounted())})"
        old = f"(SELECT {selected} FROM {self.bronze.relation(engine, self._within_reach(new))} AS b WHERE {counts})"
        old = self.listing.without_unseen(old, schema) if self.listing else old
        if contract and self.cursor in names and (key := _key_as_sent(sql, contract, schema)):
            # A source that was restored shows a key's older version, with its older cursor value.
            old = _still_current(sql, old, new, key if self.is_whole else [*key, sql.name(self.cursor)])
        within_reach = old
        exact = [sql.name(name) for name in names]
        if self.merges and not self.gained_zones:
            return f"SELECT * FROM {_without(engine, new, exact, old, exact)} AS n"
        if self.cursor in names and not self.gained_zones:
            at = f"{self._unpadded(schema.field(self.cursor))} AS _at"
            near = f"(SELECT *, {at} FROM {old} AS o) AS o SEMI JOIN (SELECT {at} FROM {new} AS n) AS n"
            old = engine.stage(f"SELECT {sql.names(held, 'o')} FROM {near} ON {sql.same(['_at'], 'o', 'n')}")
        left = _without(engine, new, exact, old, exact)
        unmatched = _without(engine, old, exact, new, exact, _OLD_ROW)
        gone = []
        for changes, group in self._by_changes(unmatched, schema).items():
            is_theirs = sql.is_in("_batch_id", (str(each.batch_id) for each in group))
            theirs = f"(SELECT * FROM {unmatched} AS o WHERE {is_theirs})"
            left, theirs = self._without_changed(left, theirs, schema, changes, group)
            gone.append((theirs, self.cursor in changes.gained_zone))
        is_asked_for = self.merges or self.stored.was_reset or self.task.entity.entity.lookback
        if gone and self.cursor in names and not is_asked_for:
            left = self._without_edits(new, left, gone, schema.field(self.cursor))
        if not self.merges and (gone or self.is_whole):
            left = engine.stage(f"SELECT * FROM {left} AS n")
            self.doubts.extend(doubts_of_edits(self.task, schema, within_reach, new, left, is_whole=self.is_whole))
        return f"SELECT * FROM {left} AS n"

    def _uncounted(self) -> list[str]:
        """Returns the retracted batches whose rows a reset asks for again, or has already landed a second time."""
        retracted = _retracted(self.task) if self.stored.was_reset or not self.merges else []
        if self.stored.was_reset or not retracted:
            return retracted
        with self.task.store.reading() as connection:
            landed = {batch for each in batches.rereading(connection, self.task.entity.table) for batch in each.rereads}
        return [batch for batch in retracted if batch in landed]

    def _by_changes(self, old: Relation, schema: pa.Schema) -> dict[_Changes, list[Delivery]]:
        """Returns the deliveries of some of bronze's rows, newest first, by how the source has changed since."""
        ids = {batch for (batch,) in self.task.engine.rows(f"SELECT DISTINCT _batch_id FROM {old} AS o")}
        if not ids:
            return {}
        with self.task.store.reading() as connection:
            found = batches.from_batch_on(connection, self.task.entity.table, min(ids))
        groups: dict[_Changes, list[Delivery]] = {}
        for delivery in (each for each in reversed(found) if str(each.batch_id) in ids):
            changes = self._changes_since(_columns_of(list(delivery.sent.alike)), schema)
            if changes.gained_zone or not self.merges:
                groups.setdefault(changes, []).append(delivery)
        return groups

    def _changes_since(self, then: Mapping[str, SentColumn], schema: pa.Schema) -> _Changes:
        ignored, shared = then.keys() ^ self.sent.keys(), then.keys() & self.sent.keys()
        for name in shared - {self.cursor}:
            before, after = then[name].type, self.sent[name].type
            is_respelled = schema.field(name).type == pa.string() and before and after and before != after
            # Goldseam 0.1.0 recorded no types, and took only six digits of MySQL's FLOAT.
            if is_respelled or (after == "double" and not before):
                ignored.add(name)
        gained_zone = (name for name in _zoned(self.sent) & shared if then[name].zoneless)
        return _Changes(frozenset(ignored), frozenset(gained_zone))

    def _without_changed(
        self, new: Relation, old: Relation, schema: pa.Schema, changes: _Changes, group: Sequence[Delivery]
    ) -> tuple[Relation, Relation]:
        """Returns the new rows and the old, without those that are the same but for these changes."""
        engine, sql, entity = self.task.engine, self.task.engine.dialect, self.task.entity
        moments = {name: _instant(sql, schema.field(name)) for name in sorted(changes.gained_zone)}
        compared = (field for field in data_fields(schema) if field.name not in {*changes.ignored, *moments})
        shared = [*map(self._unpadded, compared), MALFORMED]
        then = [sql.wall_clock(moment, "UTC") for moment in moments.values()]
        now = [sql.wall_clock(moment, declared_zone(entity, name) or "UTC") for name, moment in moments.items()]
        left = _without(engine, new, [*shared, *now], old, [*shared, *then])
        old = _without(engine, old, [*shared, *then], new, [*shared, *now], _OLD_ROW)
        unplaced = [name for name in moments if not declared_zone(entity, name)]
        if not unplaced:
            return left, old
        # In an unknown zone, only the time past the quarter hour can be compared.
        loose = [*shared, *(_past_the_quarter(sql, clock) for clock in then)]
        # A row that was stamped after they landed is none of theirs.
        is_later = "FALSE"
        if self.cursor in moments:
            landed = max(each.landed_at for each in group if each.landed_at)
            at = moments[self.cursor]
            is_later = f"coalesce({at} > {sql.literal(landed)} AND {at} <= {sql.literal(self.task.request.now)}, FALSE)"
        fewer = _without(engine, left, [*loose, is_later], old, [*loose, "FALSE"], first=[*moments.values()])
        if entity.contract and count_rows(engine, fewer) < count_rows(engine, left):
            message = (
                f"Earlier batches hold '{unplaced[0]}' as a clock time that is not UTC, so their rows are hours off. "
                f"Declare their `timezone` in the contract, then run `goldseam rebuild {self.task.name('silver')}`."
            )
            self.doubts.append(Doubt(message, "contract.timezone", ANY))
        return fewer, _without(engine, old, [*loose, "FALSE"], left, [*loose, is_later], _OLD_ROW)

    def _without_edits(
        self, read: Relation, new: Relation, gone: Sequence[tuple[Relation, bool]], cursor: pa.Field
    ) -> Relation:
        """Leaves out the rows that were edited with no change to their cursor, which a load does not normally see.

        It meets them above a watermark that is held back, and below one that was given up. Such a row has the cursor
        value of an old one that is `gone` from what was `read`; the flag says that those had clock times.
        """
        engine, sql, entity = self.task.engine, self.task.engine.dialect, self.task.entity
        if cursor.type == pa.binary():
            return new
        at, text = self._unpadded(cursor), sql.as_text(sql.name(cursor.name), cursor.type)
        placed = sql.instant(sql.wall_clock(at, "UTC"), declared_zone(entity, cursor.name) or "UTC")
        old = " UNION ALL ".join(
            f"SELECT {placed if is_local and cursor.type == TIMESTAMP else at} AS _at FROM {rows} AS o"
            for rows, is_local in gone
        )
        ours = f"SELECT {at} AS _at, min({text}) AS _text, count(*) AS _rows FROM {new} AS n GROUP BY 1"
        theirs = f"SELECT _at, count(*) AS _rows FROM ({old}) AS o GROUP BY 1"
        pairs = engine.rows(f"SELECT _text, n._rows = o._rows FROM ({ours}) AS n JOIN ({theirs}) AS o ON n._at = o._at")
        watermark = cursor_value(self.stored.value)
        sides = {value: _side(cursor_value(value), watermark) for value, _ in pairs}
        if not any(sides.values()):
            return new
        # A source that has none of its old rows was recreated, and uses their cursor values again.
        is_same_source = count_rows(engine, new) < count_rows(engine, read)
        if not is_same_source or any(sides[value] < 0 or (sides[value] and not even) for value, even in pairs):
            self.doubts.append(self._edits_doubt(is_same_source))
        if not is_same_source:
            return new
        spared = sql.is_in(text, [value for value, side in sides.items() if not side])
        return _without(
            engine, new, [at, spared], f"(SELECT * FROM ({old}) AS o WHERE _at IS NOT NULL)", ["_at", "FALSE"]
        )

    def _edits_doubt(self, left_out: bool) -> Doubt:
        task = self.task.entity.task
        found = f"Some rows differ from those that bronze has under the same '{self.cursor}'"
        if left_out:
            return Doubt(
                f"{found}, and were left out as edits. If they are new rows, run `goldseam reset-cursor {task}`. "
                "To follow edits, declare a `key`.",
                "contract.key",
                ANY,
            )
        return Doubt(
            f"{found}, and were taken as new. If they are edits, they are there twice: declare a `key`, then run "
            f"`goldseam rebuild {self.task.name('silver')}`.",
            "contract.key",
            ANY,
        )

    def _unpadded(self, field: pa.Field) -> str:
        return unpadded(self.task.engine.dialect, field)

    def _within_reach(self, new: Relation) -> list[DataFile]:
        """Returns the files whose cursor values can be those of the new rows."""
        bronze, engine = self.bronze, self.task.engine
        if self.is_whole or self.cursor not in bronze.schema.names:
            return bronze.files
        if pa.types.is_decimal(bronze.schema.field(self.cursor).type):
            return bronze.files
        name, bare = engine.dialect.name(self.cursor), self._unpadded(bronze.schema.field(self.cursor))
        ends = f"min({bare}), max({name}), count(*) - count({name})"
        [(low, high, nulls)] = engine.rows(f"SELECT {ends} FROM {new}")
        if isinstance(high, str) and self.gained_zones:
            return bronze.files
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


def _side(value: CursorValue | None, watermark: CursorValue | None) -> int:
    """Returns -1 below the watermark and 1 above. It is 0 where rows are still added: at it, or on a later day."""
    if value is None:
        return 0
    if watermark and (value.kind is not watermark.kind or value.rank <= watermark.rank):
        return 0 if value.rank == watermark.rank else -1
    return 0 if value.kind is CursorType.MOMENT and value.rank.time() == time() else 1


def _past_the_quarter(sql: Dialect, clock: str) -> str:
    """Returns what no zone changes in a clock time's text."""
    minutes = sql.cast(f"substr({clock}, 15, 2)", pa.int32())
    return f"{sql.as_text(f'{minutes} % 15', pa.int32())} || substr({clock}, 17)"


def _columns_of(files: Sequence[SentFile]) -> dict[str, SentColumn]:
    """Returns the columns that these files sent, with as much as was recorded of each."""
    names = (name for file in files for header in file.headers for name in column_names(header))
    return {name: SentColumn(name) for name in names} | {each.name: each for file in files for each in file.columns}


def _zoned(columns: Mapping[str, SentColumn]) -> frozenset[str]:
    return frozenset(name for name, column in columns.items() if column.type == "timestamp" and not column.zoneless)


def _instant(sql: Dialect, field: pa.Field) -> str:
    """Returns a column of timestamps as such. Bronze holds one as text if it was all null at first."""
    name = sql.name(field.name)
    return name if field.type == TIMESTAMP else sql.instant(sql.substitute(name, r"\+00$", ""), "UTC")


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
    """Returns bronze's rows without those that a later batch replaced under the same `version`.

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
