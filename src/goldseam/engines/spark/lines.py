"""A text file as Spark reads it: in blocks of lines, which know their place only within their own block."""

from collections.abc import Sequence
from itertools import accumulate

from goldseam.engines.base import Relation

LINES = ("_metadata.file_block_start AS block", "monotonically_increasing_id() AS place", "value AS line")
"""`place` rises by one from each line of a block to the next."""


def is_utf8(text: str) -> str:
    """Spark takes any bytes for text. Decoding replaces those that are not UTF-8."""
    return f"encode({text}, 'UTF-8') = CAST({text} AS BINARY)"


def before(counts: Sequence[int]) -> list[int]:
    return [0, *accumulate(counts)][:-1]


def with_shifts(lines: Relation, blocks: Sequence[int], shifts: Sequence[int]) -> str:
    listed = ", ".join(f"({block}L, {shift}L)" for block, shift in zip(blocks, shifts, strict=True))
    return f"{lines} AS l JOIN (VALUES {listed}) AS s(block, shift) USING (block)"


def gapless_shifts(counts: Sequence[int], firsts: Sequence[int], lasts: Sequence[int]) -> list[int] | None:
    """What turns each block's places into the file's numbers, unless some block has a gap between counted lines."""
    if any(count and last - first + 1 != count for count, first, last in zip(counts, firsts, lasts, strict=True)):
        return None
    return [earlier + 1 - (first or 0) for earlier, first in zip(before(counts), firsts, strict=True)]
