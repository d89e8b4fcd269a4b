"""CSV and Parquet scans as calls of DuckDB's table functions."""

import re

import pyarrow as pa
import pyarrow.parquet as pq

from goldseam.engines.base import FILE, ROW_NUMBER, CsvScan, ParquetScan, Relation
from goldseam.engines.dialects.duckdb import DuckDbDialect

sql = DuckDbDialect()

_FEW_FILES = 8


def csv_relation(scan: CsvScan) -> Relation:
    width = len(scan.columns) - len(scan.constants)
    fields = [f"c{index}" for index in range(width + scan.padding)]
    columns = ", ".join(f"'{field}': 'VARCHAR'" for field in fields)
    # DuckDB drops surplus fields if they are null. So, where it can be, an empty field is made null only afterwards.
    null, value = ("", "{}") if scan.has_empty_strings else ("\n", "nullif({}, '')")
    values = [
        *map(value.format, fields[:width]),
        *(sql.cast(sql.literal(each), pa.string()) for each in scan.constants),
    ]
    selected = ", ".join(f"{each} AS {sql.name(name)}" for each, name in zip(values, scan.columns, strict=True))
    # No new_line option: given one, DuckDB returns no rows and no error for a file with other line ends.
    options = (
        f"columns = {{{columns}}}, auto_detect = false, header = false, skip = {scan.skip_lines}, "
        f"delim = {sql.text(scan.delimiter)}, quote = '\"', escape = '\"', nullstr = {sql.text(null)}, "
        f"strict_mode = true, allow_quoted_nulls = false, hive_partitioning = false, "
        f"max_line_size = {scan.max_record_bytes}, compression = 'none'"
    )
    source = f"read_csv({_path(scan.path)}, {options}) WITH ORDINALITY"
    check = _regular_row(scan.path, fields[:width], fields[width:])
    return f"(SELECT {selected}, ordinality AS {ROW_NUMBER} FROM {source} WHERE {check})"


def _regular_row(path: str, values: list[str], padding: list[str]) -> str:
    """Returns a condition that raises for a blank or overlong row. The first value nearly always settles it."""
    refuse = f"error({sql.text(f'CSV Error in {path}: a row is blank, or has a value after its last column')})"
    overflow = f"WHEN concat({', '.join(padding)}) <> '' THEN {refuse} " if padding else ""
    is_filled = f"trim(concat({', '.join(values)}), ' \t') <> ''"
    return f"CASE {overflow}WHEN {values[0]} >= '!' THEN true WHEN {is_filled} THEN true ELSE {refuse} END"


def parquet_relation(scan: ParquetScan) -> Relation:
    if not scan.files:
        nulls = ", ".join(f"{sql.cast('NULL', field.type)} AS {sql.name(field.name)}" for field in scan.fields)
        return f"(SELECT {nulls} WHERE false)"
    constants, is_as_stored = scan.files[0].constants, _is_stored_as_asked(scan)
    stored, selected = [], []
    for index, field in enumerate(scan.schema):
        name, kind = sql.name(field.name), sql.text(sql.type(field.type))
        stored.append(f"{sql.text(field.name)}: {{name: 'c{index}', type: {kind}, default_value: NULL}}")
        if field.name in constants:
            selected.append(f"{_constant(scan, field)} AS {name}")
        else:
            selected.append(name if is_as_stored else f"c{index} AS {name}")
    selected += [f"CAST(file_index AS BIGINT) AS {FILE}"] if scan.with_file else []
    selected += [f"file_row_number + 1 AS {ROW_NUMBER}"] if scan.with_row_number else []
    paths = ", ".join(_path(file.path) for file in scan.files)
    mapping = "" if is_as_stored else f", schema = MAP {{{', '.join(stored)}}}"
    return f"(SELECT {', '.join(selected)} FROM read_parquet([{paths}], hive_partitioning = false{mapping}))"


def _is_stored_as_asked(scan: ParquetScan) -> bool:
    """Tells whether a few files need no mapping, which takes longer to plan than a small table takes to read."""
    # Numbered rows are a source's, whose writer may mean something else by a type.
    if len(scan.files) > _FEW_FILES or scan.with_row_number:
        return False
    asked = [(field.name, field.type) for field in scan.schema if field.name not in scan.files[0].constants]
    # A stored column would hide one of DuckDB's own, or another of the same name in other letter case.
    names = [field.name.lower() for field in scan.schema] + ["file_index"]
    if len(set(names)) < len(names) or any(pa.types.is_nested(t) for _, t in asked):
        return False
    try:
        footers = (pq.read_metadata(file.path).schema.to_arrow_schema() for file in scan.files)
        return all([(field.name, field.type) for field in footer] == asked for footer in footers)
    except (OSError, pa.ArrowException):
        # The query reports it.
        return False


def _constant(scan: ParquetScan, field: pa.Field) -> str:
    values = [sql.literal(file.constants[field.name]) for file in scan.files]
    value = values[0] if len(set(values)) == 1 else f"[{', '.join(values)}][CAST(file_index AS BIGINT) + 1]"
    return sql.cast(value, field.type)


def _path(path: str) -> str:
    """Quotes a path. DuckDB takes every path as a glob, so a real `[`, `*` or `?` goes in brackets."""
    return sql.text(re.sub(r"[\[*?]", r"[\g<0>]", path))
