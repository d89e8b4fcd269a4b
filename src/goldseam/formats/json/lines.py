"""Reads JSON Lines, here or on a cluster. A line that is not JSON lands whole in `_malformed`."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from goldseam.engines.base import ROW_NUMBER, Cluster, JsonLines, ParquetFile, ParquetScan
from goldseam.formats.base import MALFORMED, InputFile, Part, ReadResult
from goldseam.formats.json.reader import BLANK, Layout, Lines, is_whole, layout_of, read_document, read_lines
from goldseam.formats.json.records import stage_records
from goldseam.formats.json.stream import JsonFile
from goldseam.formats.staging import MAX_COLUMNS
from goldseam.formats.values.dots import Dots
from goldseam.formats.values.json import RepeatedKeys, json_text

# Past this many, joining them back costs more than reading the whole file here.
_MOST_ODD_LINES = 1_000_000

FirstSeen = dict[str, tuple[int, int]]


def read_on_executors(file: InputFile, cluster: Cluster) -> Part | None:
    if file.options.records or file.options.read.encoding not in (None, "utf-8") or not _starts_with_a_record(file):
        return None
    lines = cluster.json_lines(file.in_place(), BLANK, MAX_COLUMNS)
    if lines is None or lines.odd_count > _MOST_ODD_LINES:
        return None
    first_seen = dict(lines.keys)
    odd = None
    if lines.odd_count:
        odd = stage_records(file.engine, file.scratch, file.name, _odd_records(file, cluster, lines, first_seen))
    if len(first_seen) > MAX_COLUMNS:
        return None
    header = tuple(sorted(first_seen, key=first_seen.__getitem__))
    names = [*(f"column_{place}" for place in range(len(header))), MALFORMED]
    values = [f"members[{cluster.dialect.text(key)}]" if key in lines.keys else "NULL" for key in header]
    query = f"SELECT {_columns(cluster, [*values, 'NULL'], names)} FROM {lines.plain} AS p"
    if odd:
        query += f" UNION ALL {_odd_rows(cluster, lines, odd, header, names)}"
    folder = cluster.write(query)
    files = tuple(ParquetFile(folder.uri(entry.path)) for entry in folder.walk() if entry.path.endswith(".parquet"))
    schema = pa.schema([*((name, pa.string()) for name in names), (ROW_NUMBER, pa.int64())])
    return Part(file.name, header, ParquetScan(files, schema), dots=_dots(cluster, lines, odd, header))


def _dots(cluster: Cluster, lines: JsonLines, odd: Part | None, header: tuple[str, ...]) -> dict[int, Dots]:
    seen = ", ".join(f"bool_or({each})" for each in Dots.conditions(cluster.dialect, "text", "is_number"))
    rows = cluster.rows(f"SELECT key, {seen} FROM {lines.values} AS v WHERE contains(text, '.') GROUP BY key")
    plain = {key: Dots(*found) for key, *found in rows}
    others = {odd.header[position]: dots for position, dots in (odd.dots or {}).items()} if odd else {}
    return {position: plain.get(key, Dots()) | others.get(key, Dots()) for position, key in enumerate(header)}


def _starts_with_a_record(file: InputFile) -> bool:
    """Then it is no document, and neither packed nor in UTF-16."""
    first, line_end, _ = file.head().decode(errors="replace").lstrip(BLANK).partition("\n")
    first = first.rstrip("\r")
    return bool(line_end) and first.startswith("{") and "\r" not in first and is_whole(first)


def _odd_records(file: InputFile, cluster: Cluster, lines: JsonLines, first_seen: FirstSeen) -> Iterator[Any]:
    reader = Lines(file.name)
    for batch in cluster.stream(f"SELECT number, line FROM {lines.odd} AS o ORDER BY number"):
        for number, line in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            [record] = reader.records([line], None)
            yield record
            for spot, key in enumerate(record if _is_a_row(record) else ()):
                first_seen[key] = min(first_seen.get(key, (number, spot)), (number, spot))


def _is_a_row(record: Any) -> bool:
    if not isinstance(record, dict) or isinstance(record, RepeatedKeys):
        return False
    try:
        json_text(record).encode()
    except UnicodeEncodeError:
        return False
    return True


def _odd_rows(cluster: Cluster, lines: JsonLines, odd: Part, header: tuple[str, ...], names: list[str]) -> str:
    """They were staged in order, and numbered among themselves."""
    assert isinstance(odd.scan, ParquetScan)
    staged = dict(zip(odd.header, odd.scan.schema.names, strict=False))
    values = [*(staged.get(key, "NULL") for key in header), MALFORMED if MALFORMED in odd.scan.schema.names else "NULL"]
    numbers = f"SELECT number, row_number() OVER (ORDER BY number) AS turn FROM {lines.odd} AS o"
    joined = f"{cluster.scan(odd.scan)} AS s JOIN ({numbers}) AS n ON s.{ROW_NUMBER} = n.turn"
    return f"SELECT {_columns(cluster, values, names)} FROM {joined}"


def _columns(cluster: Cluster, values: list[str], names: list[str]) -> str:
    texts = (f"{cluster.dialect.cast(value, pa.string())} AS {name}" for value, name in zip(values, names, strict=True))
    return f"{', '.join(texts)}, number AS {ROW_NUMBER}"


def read(file: InputFile) -> ReadResult:
    if part := file.on_executors(read_on_executors):
        return ReadResult(part)
    text = JsonFile(file)
    if layout_of(text) is not Layout.DOCUMENT:
        return read_lines(text)
    text.notes.append(f"{file.name} was read as a JSON document, not as lines.")
    return read_document(text)
