"""A text file as Spark reads it: in blocks of lines, which know their place only within their own block."""

from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from itertools import accumulate, groupby

import pyarrow as pa

from goldseam.engines.base import ROW_NUMBER, Engine, LineParser, Relation

LINES = ("_metadata.file_block_start AS block", "monotonically_increasing_id() AS place", "value AS line")
"""`place` rises by one from each line of a block to the next."""


def is_utf8(text: str) -> str:
    """Tests that a text is valid UTF-8. Spark takes any bytes for text, and decoding replaces the invalid ones."""
    return f"encode({text}, 'UTF-8') = CAST({text} AS BINARY)"


def totals_before(counts: Sequence[int]) -> list[int]:
    return [0, *accumulate(counts)][:-1]


def with_shifts(lines: Relation, blocks: Sequence[int], shifts: Sequence[int]) -> str:
    listed = ", ".join(f"({block}L, {shift}L)" for block, shift in zip(blocks, shifts, strict=True))
    return f"{lines} AS l JOIN (VALUES {listed}) AS s(block, shift) USING (block)"


def gapless_shifts(counts: Sequence[int], firsts: Sequence[int], lasts: Sequence[int]) -> list[int] | None:
    """Returns what turns each block's places into row numbers, or None if a block has a gap in its counted lines."""
    if any(count and last - first + 1 != count for count, first, last in zip(counts, firsts, lasts, strict=True)):
        return None
    return [earlier + 1 - (first or 0) for earlier, first in zip(totals_before(counts), firsts, strict=True)]


def parsed_blocks(parse: LineParser, release: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Runs on an executor: parses one partition's lines, and gives each row its `block` and `place`."""
    if version("goldseam") != release:
        raise RuntimeError(f"The executors have Goldseam {version('goldseam')}, and the driver has {release}.")
    place = 0
    for batch in batches:
        lines = zip(batch["block"].to_pylist(), batch["line"].to_pylist(), strict=True)
        for block, group in groupby(lines, key=lambda each: each[0]):
            rows = parse([line for _, line in group])
            places = pa.array(range(place, place + len(rows)), pa.int64())
            yield rows.append_column("block", pa.repeat(block, len(rows))).append_column("place", places)
            place += len(rows)


def numbered(engine: Engine, rows: Relation) -> Relation:
    """Adds `_row_number` to the rows of `parsed_blocks`, of which there is at least one."""
    found = sorted(engine.rows(f"SELECT block, count(*), min(place), max(place) FROM {rows} GROUP BY block"))
    blocks, *extents = zip(*found, strict=True)
    shifts = gapless_shifts(*extents)
    assert shifts is not None
    return f"(SELECT l.*, place + shift AS {ROW_NUMBER} FROM {with_shifts(rows, blocks, shifts)})"
