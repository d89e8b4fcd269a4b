"""Reads a CSV or TSV file: by the engine where it is regular, and record by record where it is not.

The engine refuses most irregular files by itself. What is checked here is what it would misread in silence.

Arrow reads the blocks that are plainly regular, so one bad row in a large file costs little.
"""

import codecs
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from goldseam.engines.base import Cluster, CsvScan, ParquetScan
from goldseam.formats.base import InputFile, Part, ReadResult
from goldseam.formats.csv.layout import CsvLayout, find_layout
from goldseam.formats.csv.records import Fields, Record, RecordSplitter
from goldseam.formats.csv.signs import WRAPPED
from goldseam.formats.csv.text import Utf8File, plain_text
from goldseam.formats.encodings import GZIP
from goldseam.formats.folder_columns import with_folder_columns
from goldseam.formats.staging import StagingWriter

_BATCH_CELLS = 200_000
_BATCH_CHARACTERS = 16_000_000


def read(file: InputFile) -> ReadResult:
    if result := file.on_executors(_read_on_executors):
        return result
    text = plain_text(file)
    layout = find_layout(text, file.options)
    if layout is None:
        return ReadResult(None)
    scan = _engine_scan(file, text, layout) if _is_regular(text, layout) else _staged_scan(file, text, layout)
    part = Part(file.name, layout.header, scan)
    return ReadResult(part, notes=text.notes + layout.notes)


def read_row_by_row(file: InputFile) -> Part:
    """Reads a file again the slow way, once the engine has found that it is not regular after all."""
    text = plain_text(file)
    layout = find_layout(text, file.options)
    assert layout is not None
    part = Part(file.name, layout.header, _staged_scan(file, text, layout))
    return with_folder_columns(part, file.options.folder_columns)


def _engine_scan(file: InputFile, text: Utf8File, layout: CsvLayout) -> CsvScan:
    path = text.path if _is_bare_table(text, layout) else _rows_alone(text, layout, file.scratch / "rows.csv")
    return CsvScan(
        file.engine.share(path) if path.is_relative_to(file.scratch) else file.in_place(),
        columns=tuple(f"c{place}" for place in range(len(layout.header))),
        delimiter=layout.delimiter,
        skip_lines=layout.first_line - 1 if path == text.path else 1,
        padding=layout.padding,
        has_empty_strings=text.has_quote_pairs,
        has_quotes=text.has_quotes,
        longest_sampled=max(len(row.text) for row in layout.first_rows),
    )


def _is_regular(text: Utf8File, layout: CsvLayout) -> bool:
    if not layout.suits_engines or not layout.first_rows:
        return False
    width = len(layout.header) + layout.padding
    if layout.start == layout.end or any(len(row.fields) != width for row in layout.first_rows):
        return False
    if text.has_spaces_after_returns:
        # Among CRLF lines, DuckDB drops a space that follows a lone CR.
        return False
    if text.has_spaces_after_quotes and _has_adjacent_quoted_texts(text, layout):
        return False
    return not (text.has_quote_pairs and _has_trailing_delimiters(text, layout)) or _all_have_width(text, layout, width)


def _has_adjacent_quoted_texts(text: Utf8File, layout: CsvLayout) -> bool:
    """Looks for `"a" "b"`, which DuckDB reads as `a b`. A field that is a quoted space is harmless, and common."""
    edge = re.escape(layout.delimiter.encode()) + rb"\r\n"
    adjacent = re.compile(rb'"(?:(?<=[^%b]") +"| +"[^%b])' % (edge, edge))
    return any(b'" ' in block and adjacent.search(block) for block in text.blocks(layout.start, layout.end))


def _has_trailing_delimiters(text: Utf8File, layout: CsvLayout) -> bool:
    mark = layout.delimiter.encode()
    return any(
        mark + b"\n" in block or (b"\r" in block and mark + b"\r" in block) or block.endswith(mark)
        for block in text.blocks(layout.start, layout.end)
    )


def _all_have_width(text: Utf8File, layout: CsvLayout, width: int) -> bool:
    """Has Arrow count each row's fields. While it tells null from `""`, DuckDB drops surplus empty ones."""
    names = [str(place) for place in range(width)]
    with pa.OSFile(str(text.path)) as content:
        try:
            with csv.open_csv(
                content.get_stream(layout.start, layout.end - layout.start),
                csv.ReadOptions(column_names=names, use_threads=False),
                csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
                csv.ConvertOptions(include_columns=names[:1], column_types={"0": pa.binary()}),
            ) as batches:
                for _ in batches:
                    pass
        except pa.ArrowInvalid:
            return False
    return True


def _is_bare_table(text: Utf8File, layout: CsvLayout) -> bool:
    """Tells whether there is nothing around the rows but a header of one line.

    DuckDB takes the first line break for the file's line end even inside quotes, and may then find no rows at all.
    """
    if layout.first_line > 2 or any(block.strip(b"\r\n") for block in text.blocks(layout.end, text.size)):
        return False
    first = next(text.lines())
    mark = re.escape(layout.delimiter)
    field = f'(?:"(?:[^"]++|"")*+"|[^"{mark}]*+)'
    return re.fullmatch(f"{field}(?:{mark}{field})*+", first.rstrip("\r\n")) is not None


def _rows_alone(text: Utf8File, layout: CsvLayout, target: Path) -> Path:
    first = layout.first_rows[0].text
    line_end = (first[len(first.rstrip("\r\n")) :] or "\n").encode()
    with target.open("wb") as copy:
        copy.write(b"header" + line_end)
        copy.writelines(text.blocks(layout.start, layout.end))
    return target


def _staged_scan(file: InputFile, text: Utf8File, layout: CsvLayout) -> ParquetScan:
    file.report(f"reading {file.name} row by row")
    splitter = RecordSplitter(text.name, layout.dialect)
    blocks = _Blocks(text, layout)
    width = len(layout.header)
    with StagingWriter(file.engine, file.scratch) as stage:
        while block := blocks.take():
            if columns := _regular_columns(block, layout):
                stage.add(len(columns[0]), _unwrapped(columns, layout), pa.nulls(len(columns[0]), pa.string()))
                continue
            for cells, malformed in _batches(blocks.records_from(block, splitter), splitter, layout):
                texts = [pa.array(cells[place::width], pa.string()) for place in range(width)]
                stage.add(len(malformed), _unwrapped(texts, layout), pa.array(malformed, pa.string()))
    return stage.scan(width)


def _unwrapped(columns: list[pa.Array], layout: CsvLayout) -> dict[int, pa.Array]:
    if layout.unwraps:
        columns = [pc.replace_substring_regex(column, WRAPPED, r"\1") for column in columns]
    return dict(enumerate(columns))


class _Blocks:
    def __init__(self, text: Utf8File, layout: CsvLayout) -> None:
        self._blocks = text.blocks(layout.start, layout.end)
        self._line = self._next_line = layout.first_line

    def take(self) -> bytes:
        block = next(self._blocks, b"")
        lone_returns = block.count(b"\r") - block.count(b"\r\n") if b"\r" in block else 0
        self._line, self._next_line = self._next_line, self._next_line + block.count(b"\n") + lone_returns
        return block

    def records_from(self, block: bytes, splitter: RecordSplitter) -> Iterator[Record]:
        """Yields the records of the block just taken, and of later ones for as long as a quoted field runs over."""
        waiting = deque(block.splitlines(keepends=True))

        def next_line() -> str:
            if not waiting:
                waiting.extend(self.take().splitlines(keepends=True))
            return waiting.popleft().decode() if waiting else ""

        for record in splitter.split(iter(next_line, ""), self._line):
            yield record
            if not waiting:
                return


def _regular_columns(block: bytes, layout: CsvLayout) -> list[pa.Array] | None:
    """Parses a block with Arrow. Returns None unless every record has the table's width and RFC 4180's quotes."""
    dialect, escapes = layout.dialect, layout.dialect.escapes
    if not dialect.has_plain_delimiter or not dialect.quote.isascii() or block.startswith(codecs.BOM_UTF8):
        return None
    if escapes and (escapes.may_hide_a_separator(block) or block.count(b"\r") != block.count(b"\r\n")):
        return None
    if dialect.quote and dialect.quote.encode() in block:
        quote, edge = rf"\x{ord(dialect.quote):02x}", rf"\x{ord(layout.delimiter):02x}\r\n"
        field = f"(?:{quote}(?:[^{quote}]|{quote}{quote})*{quote}|[^{quote}{edge}]*)"
        if not pc.match_substring_regex(block, rf"\A{field}(?:[{edge}]{field})*\z").as_py():
            return None
    width = len(layout.header)
    names = [str(place) for place in range(width + layout.padding)]
    as_sent = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    try:
        table = csv.read_csv(
            # Without a line end after it, Arrow takes a last empty field to be quoted if the one before it was.
            pa.BufferReader(block + b"\n"),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            csv.ParseOptions(delimiter=layout.delimiter, quote_char=dialect.quote or False, newlines_in_values=True),
            as_sent,
        )
    except pa.ArrowInvalid:
        return None
    if any(column.null_count < len(column) for column in table.columns[width:]):
        return None
    joined = pc.binary_join_element_wise(*table.columns, "", null_handling="replace")
    filled = table.filter(pc.not_equal(pc.ascii_trim(joined, " \t"), ""))
    columns = [column.combine_chunks() for column in filled.columns[:width]]
    return list(map(escapes.values, columns)) if escapes else columns


def _batches(
    records: Iterator[Record], splitter: RecordSplitter, layout: CsvLayout
) -> Iterator[tuple[Fields, list[str | None]]]:
    """Yields many rows' cells in one flat list, which spares the garbage collector, and each row's `_malformed`."""
    nulls: Fields = [None] * len(layout.header)
    cells: Fields = []
    malformed: list[str | None] = []
    length = 0
    for record in records:
        _, whole, fields = record
        if (fields[0] or "") < "!" and splitter.is_blank(record):
            continue
        values = layout.values(fields)
        cells += values or nulls
        malformed.append(None if values else whole.rstrip("\r\n"))
        length += len(whole)
        if len(cells) >= _BATCH_CELLS or length >= _BATCH_CHARACTERS:
            yield cells, malformed
            cells, malformed, length = [], [], 0
    if cells:
        yield cells, malformed


def _read_on_executors(file: InputFile, cluster: Cluster) -> ReadResult | None:
    head, tail = file.head(), file.tail()
    head, tail = head[: head.rfind(b"\n") + 1], tail.partition(b"\n")[2]
    if head.startswith(GZIP) or not head or not tail.strip():
        return None
    ends = file.with_content(head + tail)
    text = plain_text(ends)
    # Only the whole file shows whether it is UTF-8 in spite of a declared code page.
    layout = find_layout(text, file.options) if text.path == ends.local and not text.notes else None
    if layout is None or not _holds_for_the_whole_file(text, layout, len(head)):
        return None
    columns = tuple(f"c{place}" for place in range(len(layout.header)))
    scan = CsvScan(file.in_place(), columns, layout.delimiter, skip_lines=layout.first_line - 1)
    # This checks the encoding, while there is still time to guess another and say so.
    cluster.scan(scan)
    return ReadResult(Part(file.name, layout.header, scan), notes=layout.notes)


def _holds_for_the_whole_file(text: Utf8File, layout: CsvLayout, head_bytes: int) -> bool:
    """Tells whether the layout of a file's ends holds for all of it. A trailing delimiter's meaning needs every row."""
    sampled = layout.start + sum(len(row.text.encode()) for row in layout.first_rows)
    return (
        layout.suits_engines
        and {len(row.fields) for row in layout.first_rows} == {len(layout.header)}
        and sampled < head_bytes // 2
        and not any(block.strip(b"\r\n") for block in text.blocks(layout.end, text.size))
    )
