"""The columns of a key's versions, and the order that they are in."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from goldseam.batch import Operation
from goldseam.engines.dialect import Dialect


@dataclass(frozen=True)
class Ordering:
    key: tuple[str, ...]
    by: tuple[str, ...] = ()
    """The user's columns that order versions of different batches."""
    has_positions: bool = False
    """Each version has its `_position` in the source's log."""
    has_events: bool = False
    """Each also has its commit time `_changed_at`, and may be a truncate or leave columns `_unchanged`."""

    @property
    def columns(self) -> tuple[str, ...]:
        """What a key's versions are sorted by. No two of them agree in all."""
        return (*self.by, *["_position"] * self.has_positions, *["_changed_at"] * self.has_events, "_batch_id")

    @property
    def time(self) -> str:
        """The column that says from when a version holds."""
        return self.by[0] if self.by else "_changed_at" if self.has_events else "_snapshot_date"

    def window(self, sql: Dialect, *first: str) -> str:
        order = ", ".join(f"{name} ASC NULLS FIRST" for name in map(sql.name, (*first, *self.columns)))
        return f"PARTITION BY {sql.names(self.key)} ORDER BY {order}"


SO_FAR = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"


def is_any(sql: Dialect, *operations: Operation, of: str = "") -> str:
    return sql.is_in(sql.names(["_operation"], of), map(str, operations))


def is_version(sql: Dialect, of: str = "") -> str:
    """Tests whether a row changes its key, where others only say that the source had it."""
    return is_any(sql, Operation.UPSERT, Operation.DELETE, of=of)


def selected(sql: Dialect, schema: pa.Schema, values: Mapping[str, str]) -> str:
    """Returns a select list with these values, and null in the schema's other columns."""
    return ", ".join(f"{sql.cast(values.get(f.name, 'NULL'), f.type)} AS {sql.name(f.name)}" for f in schema)


def as_they_are(sql: Dialect, names: Iterable[str], of: str) -> dict[str, str]:
    return {name: sql.names([name], of) for name in names}
