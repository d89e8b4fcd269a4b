"""Parquet files as a Spark relation."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from goldseam.engines.base import FILE, ROW_NUMBER, Cause, EngineError, ParquetScan, Relation
from goldseam.engines.dialects.spark import TYPES, SparkDialect
from goldseam.engines.spark.errors import MISNAMED_FILE
from goldseam.engines.spark.lines import is_utf8
from goldseam.engines.spark.storage import hadoop_glob
from goldseam.engines.types import TIMESTAMP

sql = SparkDialect()

Frame = Any
"""A Spark `DataFrame`."""

Opener = Callable[[Sequence[str]], tuple[Any, list[str]]]
"""Gives a `DataFrameReader` that may read these locations, and their URLs."""

_OPTIONS = {
    "datetimeRebaseMode": "CORRECTED",
    "int96RebaseMode": "CORRECTED",
    "parquet.page.verify-checksum.enabled": "true",
}
_ARROW_TYPES = {name.lower(): kind for kind, name in TYPES.items()} | {"timestamp_ntz": TIMESTAMP}


def arrow_type(spark_type: Any) -> pa.DataType:
    """Returns the plain Arrow type that holds a Spark type's values."""
    match spark_type.typeName():
        case "decimal":
            return pa.decimal128(spark_type.precision, spark_type.scale)
        case "array":
            return pa.list_(arrow_type(spark_type.elementType))
        case "map":
            return pa.map_(arrow_type(spark_type.keyType), arrow_type(spark_type.valueType))
        case "struct":
            return pa.struct([(field.name, arrow_type(field.dataType)) for field in spark_type.fields])
    return _ARROW_TYPES.get(spark_type.simpleString(), pa.string())


def read_parquet(opener: Opener, locations: Sequence[str], fields: Sequence[pa.Field]) -> tuple[Frame, list[str]]:
    columns = ", ".join(f"{sql.name(field.name)} {sql.type(field.type)}" for field in fields)
    reader, urls = opener(locations)
    return reader.options(**_OPTIONS).schema(columns).parquet(*map(hadoop_glob, urls)), urls


def parquet_relation(opener: Opener, scan: ParquetScan, view: Callable[[Frame], Relation]) -> Relation:
    if not scan.files:
        nulls = ", ".join(f"{_typed(None, field)} AS {sql.name(field.name)}" for field in scan.fields)
        return f"(SELECT {nulls} WHERE false)"
    known = {
        field.name: [_typed(file.constants[field.name], field) for file in scan.files]
        for field in scan.schema
        if field.name in scan.files[0].constants
    }
    known |= {FILE: [f"{index}L" for index in range(len(scan.files))]} if scan.with_file else {}
    varying = {name: values for name, values in known.items() if len(set(values)) > 1}
    stored = [field for field in scan.schema if field.name not in known]
    frame, urls = read_parquet(opener, [file.path for file in scan.files], stored)
    depth, endings = _endings(urls, frame.inputFiles())
    extras = [f"_metadata.row_index + 1 AS {ROW_NUMBER}"] if scan.with_row_number else []
    extras += [f"substring_index(_metadata.file_path, '/', -{depth}) AS _ending"] if varying else []
    source = f"{view(frame.selectExpr('*', *extras))} AS p"
    values = {field.name: f"p.{sql.name(field.name)}" for field in scan.fields}
    values |= {name: each[0] for name, each in known.items()}
    if varying:
        listed = ", ".join(f"({', '.join(row)})" for row in zip(map(sql.text, endings), *varying.values(), strict=True))
        source += f" LEFT JOIN (VALUES {listed}) AS f(_ending, {sql.names(varying)}) ON p._ending = f._ending"
        lost = f"raise_error({sql.text(MISNAMED_FILE)})"
        values |= {name: f"CASE WHEN f._ending IS NULL THEN {lost} ELSE f.{sql.name(name)} END" for name in varying}
    return f"(SELECT {', '.join(f'{value} AS {sql.name(name)}' for name, value in values.items())} FROM {source})"


def sound_rows_query(rows: Relation, schema: pa.Schema, earliest: date) -> str:
    """Returns a query that counts the rows whose values fit their types. The hash has every value decoded."""
    fitting = ", ".join(f"coalesce({_fits(sql.name(field.name), field.type, earliest)}, true)" for field in schema)
    counted = f"count_if(array_min(array({fitting})))"
    return f"SELECT {counted}, max(hash({sql.names(schema.names)})) FROM {rows} AS r"


def _fits(value: str, kind: pa.DataType, earliest: date) -> str:
    if kind == pa.string():
        return is_utf8(value)
    if kind == pa.date32():
        return f"{value} BETWEEN DATE '{earliest}' AND DATE '{date.max}'"
    if kind == TIMESTAMP:
        return f"{value} BETWEEN TIMESTAMP '{earliest} 00:00:00' AND TIMESTAMP '{date.max} 23:59:59.999999'"
    if pa.types.is_decimal(kind):
        most = f"0{'9' * (kind.precision - kind.scale)}.{'9' * kind.scale}"
        return f"{value} BETWEEN {sql.cast(sql.text('-' + most), kind)} AND {sql.cast(sql.text(most), kind)}"
    return "true"


def _typed(value: object, field: pa.Field) -> str:
    return sql.cast(sql.literal(value), field.type)


def _endings(paths: Sequence[str], listed: Sequence[str]) -> tuple[int, list[str]]:
    """Returns how many steps at a path's end tell the files apart, and each file's ending as Spark escapes it."""
    depth = 1
    while len({_ending(path, depth) for path in paths}) < len(set(paths)):
        depth += 1
    escaped = {unquote(_ending(url, depth)): _ending(url, depth) for url in listed}
    for path in paths:
        if _ending(path, depth) not in escaped:
            raise EngineError(Cause.STORAGE, f"Spark passes over the file {path}.")
    return depth, [escaped[_ending(path, depth)] for path in paths]


def _ending(path: str, depth: int) -> str:
    return "/".join(path.split("/")[-depth:])
