"""Reads a Parquet file's rows as Arrow batches, with INT96 timestamps exact and a damaged file named as such.

Arrow offers it only in 64 bits, as coarse ticks that drop digits or as nanoseconds that wrap around outside the years
1677 to 2262. Read both ways, it can be put together exactly.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from goldseam.engines.types import TIMESTAMP
from goldseam.formats.base import unreadable
from goldseam.formats.values.arrow import Unfit, leaves, map_leaves
from goldseam.formats.values.text import SECONDS_PER_DAY, civil_date, clock_text, date_text

_BATCH_BYTES = 16 * 2**20
_BATCH_ROWS = 65_536
_DAY = SECONDS_PER_DAY * 10**9
_MAX_MILLISECONDS = 2**63 // 1000 - 1


def _exact_int96(milliseconds: pa.Array, wrapped_nanoseconds: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Returns INT96 timestamps to the microsecond, and the nanoseconds that each has beyond it."""
    coarse = milliseconds.view(pa.int64())
    rest = pc.subtract(wrapped_nanoseconds.view(pa.int64()), pc.multiply(coarse, 10**6))
    if (pc.max(coarse).as_py() or 0) <= _MAX_MILLISECONDS:
        microseconds = pc.divide(rest, 1000)
        whole = pc.add(pc.multiply(coarse, 1000), microseconds)
        return whole.view(TIMESTAMP), pc.subtract(rest, pc.multiply(microseconds, 1000))
    pairs = [
        (None, None) if ticks is None else divmod(_signed(ticks * 10**6 + beyond), 1000)
        for ticks, beyond in zip(coarse.to_pylist(), rest.to_pylist(), strict=True)
    ]
    return pa.array([pair[0] for pair in pairs], TIMESTAMP), pa.array([pair[1] for pair in pairs], pa.int64())


def _int96_text(timestamps: pa.Array, nanoseconds: pa.Array) -> pa.Array:
    def spell(ticks: int) -> str:
        days, rest = divmod(ticks, _DAY)
        return f"{date_text(*civil_date(days))} {clock_text(rest, 'ns')}+00"

    pairs = zip(timestamps.view(pa.int64()).to_pylist(), nanoseconds.to_pylist(), strict=True)
    return pa.array([None if whole is None else spell(whole * 1000 + rest) for whole, rest in pairs], pa.string())


def _signed(nanoseconds: int) -> int:
    """Undoes two overflows: Spark's, which writes far dates as negative, and Arrow's, which reads them unsigned."""
    if nanoseconds // 10**6 <= _MAX_MILLISECONDS:
        return nanoseconds
    nanoseconds -= 2**32 * _DAY
    # Spark writes whole microseconds, so digits below them show that the time of day was negative too.
    if nanoseconds % 1000 == 2**64 % 1000:
        nanoseconds -= 2**64
    if nanoseconds // 1000 < -(2**63):
        nanoseconds += 2**64 * 1000
    if not -(2**63) <= nanoseconds // 1000 < 2**63:
        raise Unfit("holds INT96 values that are not timestamps")
    return nanoseconds


@dataclass(frozen=True)
class Column:
    values: pa.Array
    nanoseconds: Sequence[pa.Array | None] = ()
    """For each of the values' leaves that is INT96, what lies beyond the microsecond."""

    def with_nanoseconds(self, values: pa.Array) -> pa.Array | None:
        """Returns `values`, shaped like this column, with INT96 as text; or None if microseconds hold them all."""
        if not self.nanoseconds or not any(
            rest is not None and pc.max(rest.filter(leaf.is_valid())).as_py()
            for leaf, rest in zip(leaves(values), self.nanoseconds, strict=True)
        ):
            return None
        rests = iter(self.nanoseconds)
        return map_leaves(values, lambda leaf: leaf if (rest := next(rests)) is None else _int96_text(leaf, rest))


class ParquetBatches:
    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        self._path = path
        with self._opened("ms") as file:
            self.metadata: pq.FileMetaData = file.metadata
            self.schema: pa.Schema = file.schema_arrow
        ends = list(accumulate(len(leaf_types(field.type)) for field in self.schema))
        self._stored = [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    def is_int96(self, position: int) -> bool:
        return any(self.metadata.schema.column(index).physical_type == "INT96" for index in self._stored[position])

    def chunks(self, position: int) -> Iterator[pq.ColumnChunkMetaData]:
        for group in range(self.metadata.num_row_groups):
            yield from map(self.metadata.row_group(group).column, self._stored[position])

    def read(self, positions: Sequence[int]) -> Iterator[list[Column]]:
        """Yields these columns, which must be in the file's order, a batch at a time."""
        twice = [position for position in positions if self.is_int96(position)]
        second_reading = self._arrays(twice, "ns")
        for arrays in self._arrays(positions, "ms"):
            fine = dict(zip(twice, next(second_reading), strict=True)) if twice else {}
            yield [
                self._joined(position, array, fine[position]) if position in fine else Column(array)
                for position, array in zip(positions, arrays, strict=True)
            ]

    def _joined(self, position: int, coarse: pa.Array, fine: pa.Array) -> Column:
        fine_leaves = iter(leaves(fine))
        nanoseconds: list[pa.Array | None] = []

        def join(leaf: pa.Array) -> pa.Array:
            twin = next(fine_leaves)
            values, rest = (leaf, None) if leaf.type == twin.type else _exact_int96(leaf, twin)
            nanoseconds.append(rest)
            return values

        try:
            return Column(map_leaves(coarse, join), nanoseconds)
        except Unfit as fault:
            title = self.schema.field(position).name
            raise unreadable(f"{self.name}: the column '{title}'", str(fault)) from None

    def _arrays(self, positions: Sequence[int], int96_unit: str) -> Iterator[list[pa.Array]]:
        # By index, since names may repeat or hold dots.
        indices = [index for position in positions for index in self._stored[position]]
        with self._opened(int96_unit) as file:
            for number in range(self.metadata.num_row_groups):
                group = self.metadata.row_group(number)
                rows = min(_BATCH_ROWS, _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1) + 1)
                for batch in file.reader.iter_batches(rows, [number], column_indices=indices, use_threads=False):
                    yield batch.columns

    @contextmanager
    def _opened(self, int96_unit: str) -> Iterator[pq.ParquetFile]:
        with self._path.open("rb") as stream:
            start = stream.read(4)
        try:
            with pq.ParquetFile(
                self._path,
                coerce_int96_timestamp_unit=int96_unit,
                buffer_size=2**20,
                pre_buffer=False,
                page_checksum_verification=True,
            ) as file:
                yield file
        except (pa.ArrowException, OSError, UnicodeDecodeError) as cause:
            if isinstance(cause, MemoryError) or getattr(cause, "errno", None):
                raise
            raise unreadable(self.name, _fault(start, cause), str(cause)) from cause


class ParquetFooter(ParquetBatches):
    """A file of which only the footer is here, so it shows no rows."""

    def _arrays(self, positions: Sequence[int], int96_unit: str) -> Iterator[list[pa.Array]]:
        return iter(())


def leaf_types(kind: pa.DataType) -> list[pa.DataType]:
    """Returns the types of the columns in which Parquet stores a field."""
    if isinstance(kind, pa.BaseExtensionType):
        return leaf_types(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return leaf_types(kind.value_type)
    return [leaf for index in range(kind.num_fields) for leaf in leaf_types(kind.field(index).type)] or [kind]


def _fault(start: bytes, cause: Exception) -> str:
    if start == b"PARE" or "crypt" in str(cause):
        return "is encrypted"
    if start != b"PAR1":
        return "is not a Parquet file"
    if isinstance(cause, pa.ArrowNotImplementedError):
        return "uses a Parquet feature that cannot be read"
    return "is a Parquet file that is damaged or was cut short"
