"""`write: history`: the table holds a row for each stretch of time in which a key's tracked columns stood still."""

import math
from collections.abc import Sequence

import pyarrow as pa

from goldseam.batch import Operation
from goldseam.engines.base import Cluster, Engine, Relation, count_rows
from goldseam.engines.dialect import Dialect
from goldseam.lake.selection import paths_between
from goldseam.lake.staged_files import on_disk
from goldseam.lake.table import DataFile, Table
from goldseam.publish.base import union
from goldseam.publish.duplicates import split_by_repeats
from goldseam.publish.ordering import SO_FAR, as_they_are, is_any, selected
from goldseam.publish.spans import Spans
from goldseam.publish.versioned import Versioned

BOUNDS = ("_valid_from", "_valid_to")

_BEFORE, _WITHIN, _AFTER, _END = map(str, range(4))
_SLICE_ROWS = 250_000
# Each slice reads all of the rows, so beyond this the engine is left to spill.
_MOST_SLICES = 8


class History(Versioned):
    name = "history"
    keeps_the_past = True
    bounds = BOUNDS
    written_apart = "_valid_to IS NULL"

    @property
    def tracked(self) -> list[str]:
        return [name for name in self.columns.names if name not in (*self.key, *self.order_by, *self.untracked)]

    def _is_within(self) -> str:
        return "coalesce(s._valid_to > k._since, TRUE) AND coalesce(s._valid_from <= k._until, TRUE)"

    def _files_within(self, engine: Engine, table: Table, spans: Spans) -> list[DataFile]:
        [(whole, since)] = engine.rows(f"SELECT count(*) - count(_since), min(_since) FROM {spans.keys} AS k")
        paths = paths_between(table, "_valid_to", None if whole else since, None)
        return [file for file in super()._files_within(engine, table, spans) if file.path in paths]

    def _rows(self, engine: Engine, versions: Relation, old: Relation | None) -> Relation:
        sql = engine.dialect
        timed = f"(SELECT *, {sql.name(self.order.time)} AS _at, {_WITHIN} AS _rank FROM {versions} AS v)"
        if old:
            timed = union(sql, self._timed_schema, [timed, *self._ends(sql, old)])
        single, repeated = split_by_repeats(engine, timed, self.key)
        values = as_they_are(sql, self.schema.names, "v") | {"_valid_from": "_at", "_valid_to": "NULL"}
        rows = f"(SELECT {selected(sql, self.schema, values)} FROM {single} AS v WHERE {is_any(sql, Operation.UPSERT)})"
        slices = _slices(engine, repeated, self.key) if repeated else []
        return union(
            sql, self.schema, [rows, *(on_disk(engine, self._joined(sql, each), self.schema) for each in slices)]
        )

    @property
    def _timed_schema(self) -> pa.Schema:
        return pa.schema([*self.batch_schema, ("_at", self.schema.field("_valid_from").type), ("_rank", pa.int32())])

    def _ends(self, sql: Dialect, old: Relation) -> list[Relation]:
        """Returns versions that stand for all those outside a span: the table's rows that reach over its ends."""
        row = as_they_are(sql, [name for name in self.schema.names if name not in self.bounds], "s")
        goes_on = "_until IS NOT NULL AND coalesce(_valid_to > _until, TRUE)"
        ends = (
            (Operation.UPSERT, "_valid_from", _BEFORE, "_valid_from < _since"),
            (Operation.UPSERT, "_until", _AFTER, goes_on),
            (Operation.DELETE, "_valid_to", _END, "_valid_to > _until"),
        )
        relations = []
        for operation, at, rank, condition in ends:
            values = row | {"_operation": sql.text(operation), "_at": at, "_rank": rank}
            relations.append(f"(SELECT {selected(sql, self._timed_schema, values)} FROM {old} AS s WHERE {condition})")
        return relations

    def _joined(self, sql: Dialect, timed: Relation) -> str:
        """Selects the last version of each run of equal ones. A run starts where the one before it ends."""
        window = self.order.window(sql, "_rank")
        if self.has_positions and not self.order.by:
            # Time must not run backwards along the log. A commit time is never before the last one, and a change is
            # never later than the day on which the next was loaded.
            rest = "ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"
            at = f"max(_at) OVER ({window} {SO_FAR})" if self.has_events else f"min(_at) OVER ({window} {rest})"
            kept = sql.names(name for name in self._timed_schema.names if name != "_at")
            timed = f"(SELECT {kept}, {at} AS _at FROM {timed} AS v)"
        ended = f"SELECT *, lead(_at) OVER ({window}) AS _valid_to, first_value(_at) OVER ({window}) AS _start"
        lasting = f"SELECT * FROM ({ended} FROM {timed} AS v) AS v WHERE coalesce(_valid_to > _at, TRUE)"
        compared = map(sql.name, ("_operation", *self.tracked))
        is_same = " AND ".join(f"({name} IS NOT DISTINCT FROM lead({name}) OVER ({window}))" for name in compared)
        runs = f"SELECT * FROM (SELECT *, {is_same} AS _goes_on FROM ({lasting}) AS v) AS v WHERE NOT _goes_on"
        started = f"SELECT *, coalesce(lag(_valid_to) OVER ({window}), _start) AS _valid_from FROM ({runs}) AS v"
        return f"SELECT {sql.names(self.schema.names)} FROM ({started}) AS v WHERE {is_any(sql, Operation.UPSERT)}"


def _slices(engine: Engine, rows: Relation, key: Sequence[str]) -> list[Relation]:
    """Splits rows by key. On one machine, a window over whole rows takes several times their size in memory."""
    count = 1 if isinstance(engine, Cluster) else min(math.ceil(count_rows(engine, rows) / _SLICE_ROWS), _MOST_SLICES)
    if count == 1:
        return [rows]
    return [
        f"(SELECT * FROM {rows} AS r WHERE hash({engine.dialect.names(key)}) % {count} = {at})" for at in range(count)
    ]
