"""Reads JSON Lines, here or on a cluster. A line that is not JSON lands whole in `_malformed`."""

import json
from collections import defaultdict
from dataclasses import astuple

import pyarrow as pa

from goldseam.engines.base import ROW_NUMBER, Cluster, ParquetFile, ParquetScan
from goldseam.formats.base import MALFORMED, InputFile, Part, ReadResult
from goldseam.formats.json.reader import BLANK, Framing, LineReader, is_whole, read_as
from goldseam.formats.json.records import TextTable
from goldseam.formats.staging import check_width
from goldseam.formats.values.decimal_hints import DecimalHints

_TEXT = pa.string()
# The first row of each batch carries `outline`: as JSON, the batch's keys in their order, each with its `DecimalHints`
# and whether every record has it.
_PARSED = pa.schema({"keys": pa.list_(_TEXT), "texts": pa.list_(_TEXT), "malformed": _TEXT, "outline": _TEXT})


def read(file: InputFile) -> ReadResult:
    if part := file.on_executors(_read_on_executors):
        return ReadResult(part)
    return read_as(Framing.LINES, file)


def parse_lines(lines: list[bytes]) -> pa.RecordBatch:
    """Parses JSON Lines on an executor. Any fault raises, and the driver then reads the file and names it."""
    table = TextTable()
    for record in LineReader("").values(map(bytes.decode, lines)):
        table.add(record)
    batch = table.take()
    common = table.common_keys or ()
    outline = json.dumps(
        {key: (astuple(table.decimal_hints[at]), key in common) for key, at in table.positions.items()}
    )
    columns = [
        [list(row) for row in batch.rows],
        [list(row.values()) for row in batch.rows],
        batch.malformed or [None] * len(batch.rows),
        [None if place else outline for place in range(len(batch.rows))],
    ]
    return pa.record_batch(columns, schema=_PARSED)


def _read_on_executors(file: InputFile, cluster: Cluster) -> Part | None:
    options = file.options
    if options.records or options.parent or options.read.encoding not in (None, "utf-8"):
        return None
    if not _starts_with_a_record(file):
        return None
    rows = cluster.parse_lines(file.in_place(), parse_lines, _PARSED)
    hints = defaultdict[str, DecimalHints](DecimalHints)
    outlines = f"SELECT outline, min({ROW_NUMBER}) FROM {rows} AS r WHERE outline IS NOT NULL GROUP BY outline"
    batches = [keys for outline, _ in cluster.rows(f"{outlines} ORDER BY 2") if (keys := json.loads(outline))]
    for keys in batches:
        for key, (seen, _) in keys.items():
            hints[key] |= DecimalHints(*seen)
    sparse = frozenset(at for at, key in enumerate(hints) if not all(key in keys and keys[key][1] for keys in batches))
    check_width(file.name, len(hints))
    values = {f"column_{place}": f"members[{cluster.dialect.text(key)}]" for place, key in enumerate(hints)}
    values[MALFORMED] = "malformed"
    selected = ", ".join(f"{value} AS {name}" for name, value in values.items())
    members = f"(SELECT *, map_from_arrays(keys, texts) AS members FROM {rows} AS r)"
    folder = cluster.write(f"SELECT {selected}, {ROW_NUMBER} FROM {members} AS m")
    files = tuple(ParquetFile(folder.uri(entry.path)) for entry in folder.walk() if entry.path.endswith(".parquet"))
    schema = pa.schema({**dict.fromkeys(values, _TEXT), ROW_NUMBER: pa.int64()})
    return Part(
        file.name,
        tuple(hints),
        ParquetScan(files, schema),
        decimal_hints=dict(enumerate(hints.values())),
        sparse=sparse,
    )


def _starts_with_a_record(file: InputFile) -> bool:
    """Tells whether the first line is a whole object, so that the file is no document, gzip or UTF-16."""
    first, line_end, _ = file.head().decode(errors="replace").lstrip(BLANK).partition("\n")
    first = first.rstrip("\r")
    return bool(line_end) and first.startswith("{") and "\r" not in first and is_whole(first)
