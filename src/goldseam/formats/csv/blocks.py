"""Parses a CSV file's rows, a block of lines at a time.

Arrow takes every block whose quotes it reads as `RecordSplitter` does, and hands back the records of another width.
Only those, and the other blocks, are split in Python.
"""

import codecs
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from goldseam.engines.arrow import text_scalar
from goldseam.engines.base import ArrowScan
from goldseam.formats.base import MALFORMED
from goldseam.formats.csv.layout import CsvLayout
from goldseam.formats.csv.records import Dialect, Fields, Record, RecordSplitter
from goldseam.formats.csv.signs import WRAPPED
from goldseam.formats.csv.text import Utf8File
from goldseam.formats.values.buffers import mask_of, string_array, taken

_TIMES_A_BLOCK = 4
_BATCH_CELLS = 200_000
_BATCH_CHARACTERS = 16_000_000


def scan_of(text: Utf8File, layout: CsvLayout) -> ArrowScan:
    # A delivery may have thousands of files, and their scans all wait for bronze.
    layout = replace(layout, first_rows=())
    schema = pa.schema([(name, pa.string()) for name in (*(f"c{at}" for at in range(len(layout.header))), MALFORMED)])
    return ArrowScan(schema, lambda: _Parser(text, layout, schema).batches())


class _Blocks:
    """Takes a file's rows off in blocks of whole lines."""

    def __init__(self, text: Utf8File, layout: CsvLayout) -> None:
        self._text, self._blocks = text, text.blocks(layout.start, layout.end, _TIMES_A_BLOCK)
        self._start = self._end = self._counted = layout.start
        self._line, self._kept = layout.first_line, b""

    def take(self) -> bytes:
        block, self._kept = self._kept + next(self._blocks, b""), b""
        self._start, self._end = self._end, self._end + len(block)
        return block

    def put_back(self, rest: bytes) -> None:
        """Has the end of the block just taken open the next one."""
        self._kept, self._end = rest, self._end - len(rest)

    def records_from(self, block: bytes, splitter: RecordSplitter) -> Iterator[Record]:
        """Yields the records of the block just taken, and of later ones for as long as a quoted field runs over."""
        waiting = deque(block.splitlines(keepends=True))

        def next_line() -> str:
            if not waiting:
                waiting.extend(self.take().splitlines(keepends=True))
            return waiting.popleft().decode() if waiting else ""

        for record in splitter.split(iter(next_line, ""), self._first_line()):
            yield record
            if not waiting:
                return

    def _first_line(self) -> int:
        """Only an error names a line, so Arrow's blocks are not counted until one that may hold an error comes."""
        self._line += sum(len(block.splitlines()) for block in self._text.blocks(self._counted, self._start))
        self._counted = self._start
        return self._line


class _Parser:
    def __init__(self, text: Utf8File, layout: CsvLayout, schema: pa.Schema) -> None:
        self._layout, self._dialect, self._schema = layout, layout.dialect, schema
        self._width, self._blocks = len(layout.header), _Blocks(text, layout)
        self._splitter = RecordSplitter(text.name, layout.dialect)
        self._names = [str(place) for place in range(self._width + layout.padding)]
        self._as_sent = csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(self._names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )

    def batches(self) -> Iterator[pa.RecordBatch]:
        return map(self._unwrapped, self._parsed()) if self._layout.unwraps else self._parsed()

    def _parsed(self) -> Iterator[pa.RecordBatch]:
        while block := self._blocks.take():
            batch = self._by_arrow(block)
            # Where a block ends inside a quoted field, that record waits for its end.
            if batch is None and (end := self._last_record(block)):
                batch = self._by_arrow(block[:end])
                self._blocks.put_back(b"" if batch is None else block[end:])
            if batch is None:
                yield from self._by_python(self._blocks.records_from(block, self._splitter))
            else:
                yield batch

    def _last_record(self, block: bytes) -> int:
        """Returns where the line starts on which a quote opens and does not close. It is 0 if there is none."""
        quote, end = self._dialect.quote.encode(), len(block)
        is_open = bool(quote) and block.count(quote) % 2 == 1
        while is_open and end:
            start = block.rfind(b"\n", 0, max(block.rfind(quote, 0, end), 0)) + 1
            is_open, end = block.count(quote, start, end) % 2 == 0, start
        return end % len(block)

    def _by_arrow(self, block: bytes) -> pa.RecordBatch | None:
        if (parsed := self._for_arrow(block)) is None:
            return None
        dialect, others = self._dialect, dict[int, str]()

        def set_aside(row: csv.InvalidRow) -> str:
            others[row.number - 1] = row.text
            return "skip"

        # Without a line end after it, Arrow takes a last empty field to be quoted if the one before it was.
        ended = parsed if parsed.endswith(b"\n") else parsed + b"\n"
        table = csv.read_csv(
            pa.BufferReader(ended),
            csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(ended)),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote or False,
                newlines_in_values=True,
                invalid_row_handler=set_aside,
            ),
            self._as_sent,
        )
        # A malformed record is kept as it was sent.
        if (others and parsed is not block) or any(
            each.null_count < len(each) for each in table.columns[self._width :]
        ):
            return None
        columns = [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table.columns]
        del columns[self._width :]
        is_filled = _are_filled(columns)
        columns = list(map(dialect.escapes.values, columns)) if dialect.escapes else columns
        batch = pa.RecordBatch.from_arrays([*columns, pa.nulls(len(table), pa.string())], schema=self._schema)
        if others:
            return self._with_others(batch, is_filled, others)
        return batch if is_filled is None else batch.filter(is_filled)

    def _for_arrow(self, block: bytes) -> bytes | None:
        """Returns a block without the spaces around its quoted fields. None if Arrow might read it in its own way."""
        dialect, escapes = self._dialect, self._dialect.escapes
        if not dialect.has_plain_delimiter or not dialect.quote.isascii() or block.startswith(codecs.BOM_UTF8):
            return None
        if escapes and (escapes.may_hide_a_separator(block) or block.count(b"\r") != block.count(b"\r\n")):
            return None
        if not dialect.quote or dialect.quote.encode() not in block or _has_strict_quotes(block, dialect):
            return block
        quote, edge = rf"\x{ord(dialect.quote):02x}", rf"\x{ord(dialect.delimiter):02x}\r\n"
        quoted, text = f"{quote}(?:[^{quote}]|{quote}{quote})*{quote}", text_scalar(block)

        def consists_of(field: str) -> bool:
            return bool(pc.match_substring_regex(text, rf"\A(?:{field})(?:[{edge}](?:{field}))*\z").as_py())

        # A quote in the middle of a field is part of its value.
        if consists_of(f"{quoted}|(?:[^ {quote}{edge}]| [^{quote}{edge}])[^{edge}]*| ?"):
            return block
        if consists_of(f" ?{quoted} *|[^{quote}{edge}]*"):
            return bytes(pc.replace_substring_regex(text, f" ?({quoted}) *", r"\1").as_py())
        return None

    def _with_others(self, batch: pa.RecordBatch, is_filled: pa.Array | None, others: dict[int, str]) -> pa.RecordBatch:
        """Puts the records that Arrow set aside back in their places among its rows."""
        records = {
            place: record
            for place, text in others.items()
            for record in self._splitter.split(map(bytes.decode, text.encode().splitlines(keepends=True)))
            if not self._splitter.is_blank(record)
        }
        own = np.delete(np.arange(len(batch) + len(others)), [*others])
        if is_filled is not None:
            batch, own = batch.filter(is_filled), own[mask_of(is_filled)]
        order = np.argsort(np.concatenate([own, [*records]]), kind="stable")
        both = pa.concat_batches([batch, *self._by_python(records.values())])
        return pa.record_batch([taken(column, order) for column in both.columns], self._schema)

    def _by_python(self, records: Iterable[Record]) -> Iterator[pa.RecordBatch]:
        """Gathers many rows' cells in one flat list, which spares the garbage collector."""
        nulls: Fields = [None] * self._width
        cells: Fields = []
        length = 0
        for record in records:
            _, whole, fields = record
            if (fields[0] or "") < "!" and self._splitter.is_blank(record):
                continue
            values = self._layout.values(fields)
            cells += values or nulls
            cells.append(None if values else whole.rstrip("\r\n"))
            length += len(whole)
            if len(cells) >= _BATCH_CELLS or length >= _BATCH_CHARACTERS:
                yield self._batch(cells)
                cells, length = [], 0
        if cells:
            yield self._batch(cells)

    def _batch(self, cells: Fields) -> pa.RecordBatch:
        step = self._width + 1
        return pa.record_batch([string_array(cells[place::step]) for place in range(step)], self._schema)

    def _unwrapped(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        *columns, malformed = batch.columns
        columns = [pc.replace_substring_regex(column, WRAPPED, r"\1") for column in columns]
        return pa.record_batch([*columns, malformed], self._schema)


def _has_strict_quotes(block: bytes, dialect: Dialect) -> bool:
    """Tells whether every other quote opens a field and the next closes it, or the two are a doubled one."""
    text, is_edge = np.frombuffer(block, np.uint8), np.zeros(256, bool)
    is_edge[[*f"{dialect.delimiter}{dialect.quote}\r\n".encode()]] = True
    quotes = np.flatnonzero(text == ord(dialect.quote))
    beside = (text.take(places, mode="clip") for places in (quotes[0::2] - 1, quotes[1::2] + 1))
    return len(quotes) % 2 == 0 and all(is_edge.take(each).all() for each in beside)


def _are_filled(columns: list[pa.Array]) -> pa.Array | None:
    """Tells which rows are not blank. It is None if one column shows that none is, as the first nearly always does."""
    if any(not each.null_count and (pc.min(each).as_py() or "") >= "!" for each in columns):
        return None
    joined = pc.binary_join_element_wise(*columns, text_scalar(""), null_handling="replace")
    return pc.not_equal(pc.ascii_trim(joined, " \t"), text_scalar(""))
