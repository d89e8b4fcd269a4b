"""What a write mode is: a pure function from a table's accepted batches to its rows.

`from_scratch` is that function. `apply` is the quick way to the same rows, from the table as it stands and the
batches that changed. A mode knows columns, a key and an order, and nothing of contracts, sources or the state store.
"""

import json
import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import pyarrow as pa

from goldseam.codes.doubts import Doubt
from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import Dialect
from goldseam.lake.table import DataFile, Table
from goldseam.publish.duplicates import Reduced, one_row_per_key
from goldseam.publish.revision import Revision

BATCH_COLUMNS = pa.schema([("_batch_id", pa.string()), ("_snapshot_date", pa.date32())])


class OtherBatches(Protocol):
    """The accepted batches that an update leaves as they are."""

    @property
    def doubts(self) -> Sequence[Doubt]:
        """What checking them again has left uncertain."""

    def ids(self) -> Sequence[str]:
        """Returns their ids, in order."""

    def rows(self, *, batch_id: str | None = None, keys: Relation | None = None) -> Sequence[Relation]:
        """Returns their reduced rows, or those of one batch. With `keys`, it may return only those keys' newest."""


@dataclass(frozen=True)
class Update:
    """A change to the set of accepted batches. Ids sort in the batches' order."""

    added: Mapping[str, Relation]
    """Each batch that arrives, by id: its reduced rows, in `WriteMode.batch_schema`."""
    removed: Sequence[str]
    """The batches whose earlier rows no longer count. One that is resent is both removed and added."""
    others: OtherBatches
    revision: Revision | None = None
    """The same change to the table of versions, for a mode that keeps one."""


@dataclass(frozen=True)
class Rewrite:
    """The files to remove from a table, and the rows that take their place."""

    remove: Sequence[DataFile] = ()
    add: Sequence[Relation] = ()
    overruled: Mapping[str, int] = field(default_factory=dict)
    """The added rows that the table does not get, counted by the later batch whose rows it keeps instead."""
    doubts: Sequence[Doubt] = ()


@dataclass(frozen=True)
class WriteMode(ABC):
    name: ClassVar[str]
    """As the YAML's `write` spells it."""
    replaces_by_key: ClassVar[bool] = False
    """Whether a later row of a key takes the place of an earlier batch's."""
    doubles_repeats: ClassVar[bool] = True
    """Whether the table would hold a row twice if a later batch brought it again, as after `reset-cursor`."""
    keeps_one_batch: ClassVar[bool] = False
    """Whether the newest batch is the whole table, so that one with no rows empties it."""
    keeps_the_past: ClassVar[bool] = False
    """Whether a late batch's rows reach the table, although later batches have the same keys."""
    written_apart: ClassVar[str | None] = None
    """SQL for the rows that get files of their own, since later batches change only those."""

    columns: pa.Schema
    key: tuple[str, ...] = ()
    order_by: tuple[str, ...] = ()
    not_null: Collection[str] = field(default=(), kw_only=True)

    @property
    def batch_schema(self) -> pa.Schema:
        """The columns of a reduced batch."""
        return pa.schema([*self.columns, *BATCH_COLUMNS])

    @property
    def schema(self) -> pa.Schema:
        """The columns of the table."""
        return self.batch_schema

    @property
    def fingerprint(self) -> int:
        """Stands for the rules by which rows are chosen. A table that was written under another must be rebuilt."""
        return zlib.crc32(json.dumps(self._rules).encode())

    @property
    def _rules(self) -> list[object]:
        return [self.name, sorted(self.key), self.order_by]

    @property
    def changes_by(self) -> tuple[str, ...] | None:
        """Columns that tell an update's rows from those that it only copies. None if no columns do.

        Each row that comes or goes agrees in them with a row of an added or removed batch.
        """
        return None

    @property
    def key_not_null(self) -> list[str]:
        return [name for name in self.key if name in self.not_null]

    def reduce(self, engine: Engine, rows: Relation, row_id: Sequence[str]) -> Reduced:
        """Picks the rows of one batch that count. The columns `row_id` name each row, and give the order as sent."""
        return one_row_per_key(engine, rows, self.columns.names, self.key, self.order_by, row_id)

    @abstractmethod
    def from_scratch(self, engine: Engine, rows: Relation, batch_ids: Collection[str]) -> Relation:
        """Returns the table that these batches give. `rows` are all their reduced rows, and may be returned."""

    @abstractmethod
    def apply(self, engine: Engine, table: Table, update: Update) -> Rewrite:
        """Returns the rewrite after which `table` equals `from_scratch` of the batches that are then accepted."""

    def union(self, sql: Dialect, batches: Iterable[Relation]) -> Relation:
        return union(sql, self.batch_schema, batches)


def union(sql: Dialect, schema: pa.Schema, relations: Iterable[Relation]) -> Relation:
    return f"({' UNION ALL '.join(f'SELECT {sql.names(schema.names)} FROM {rows} AS u' for rows in relations)})"


def at_least_as_new(sql: Dialect, order_by: Sequence[str]) -> str:
    """Tests whether row `i` beats or equals row `s`: by `order_by`, where null is lowest, and then by batch."""
    condition = "i._batch_id >= s._batch_id"
    for name in map(sql.name, reversed(order_by)):
        greater = f"coalesce(i.{name} > s.{name}, s.{name} IS NULL)"
        condition = f"CASE WHEN i.{name} IS NOT DISTINCT FROM s.{name} THEN {condition} ELSE {greater} END"
    return f"({condition})"


def last_of_each_key(sql: Dialect, rows: Relation, key: Sequence[str], order: Sequence[str]) -> Relation:
    newest_first = ", ".join(f"{sql.name(name)} DESC NULLS LAST" for name in order)
    ranked = f"SELECT *, row_number() OVER (PARTITION BY {sql.names(key)} ORDER BY {newest_first}) AS _place"
    return f"(SELECT * FROM ({ranked} FROM {rows} AS r) AS ranked WHERE _place = 1)"
