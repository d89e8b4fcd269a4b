"""Turns a source's parts into rows of bronze, and records how each was sent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from goldseam.batch import Sent, SentColumn, SentFile
from goldseam.codes import Code, LoadError
from goldseam.config.names import column_names, normalize
from goldseam.engines.arrow import numbered, repeated
from goldseam.engines.base import ROW_NUMBER, ArrowScan, Engine, Relation
from goldseam.engines.dialect import Dialect
from goldseam.engines.types import TIMESTAMP, holds_map, type_family, type_name
from goldseam.formats.base import MALFORMED, Part
from goldseam.formats.values.decimal_hints import DecimalHints
from goldseam.formats.values.origin import Origin
from goldseam.state.batches import Delivery

ADDED = pa.schema(
    [
        ("_batch_id", pa.string()),
        ("_delivery", pa.int32()),
        ("_snapshot_date", pa.date32()),
        ("_ingested_at", TIMESTAMP),
        ("_source_file", pa.string()),
        ("_row_number", pa.int64()),
        (MALFORMED, pa.string()),
    ]
)
PLACE = ("_batch_id", "_delivery", "_source_file", "_row_number")
"""Together, these name a row of bronze or quarantine."""
# What another type adds to a value's text: a T, a time of midnight, an offset, spaces, and zeros after a fraction.
_PADDINGS = {
    r"^(\d{4}-\d\d-\d\d)T": r"\1 ",
    r"(?: 00:00:00)?(?:\.0+)?(?:Z|\+00|[+-]\d\d:\d\d)? *$": "",
    r"(\.\d*[1-9])0+$": r"\1",
}


@dataclass(frozen=True)
class _Scanned:
    """A column as the engine scans it."""

    name: str
    type: pa.DataType
    untyped: bool
    zoneless: bool
    origin: Origin


def data_fields(schema: pa.Schema) -> list[pa.Field]:
    """Returns the source's own columns. Their names never start with an underscore."""
    return [field for field in schema if not field.name.startswith("_")]


def unpadded(sql: Dialect, field: pa.Field) -> str:
    """Returns a column without what differs between two spellings of one number or time."""
    value = sql.name(field.name)
    for pattern, replacement in _PADDINGS.items() if field.type == pa.string() else ():
        value = sql.substitute(value, pattern, replacement)
    return value


def are_among(
    engine: Engine, rows: Relation, others: Relation, schema: pa.Schema, *added: str, sent: Sent | None = None
) -> bool:
    """Tells whether `others` has each of these rows, in the source's columns of `schema` and in the `added` ones.

    Given how the rows were `sent`, it passes over the spelling of what only bronze has made text.
    """
    sql = engine.dialect

    def value(field: pa.Field) -> str:
        if holds_map(field.type):
            # Spark cannot compare maps, but their text will do.
            return sql.as_text(sql.name(field.name), field.type)
        types = sent.types.get(field.name) if sent and field.type == pa.string() else None
        if not types or "string" in types:
            return sql.name(field.name)
        if types <= {"double", "float"}:
            return sql.try_cast(sql.name(field.name), pa.float64())
        # A whole number in a list or struct is written with and without its fraction.
        return sql.substitute(unpadded(sql, field), r"\.0([,\]}])", r"\1")

    compared = ", ".join([*map(value, data_fields(schema)), *added])
    differing = f"SELECT {compared} FROM {rows} AS n EXCEPT ALL SELECT {compared} FROM {others} AS o"
    return not engine.rows(f"SELECT 1 FROM ({differing}) AS differing LIMIT 1")


def constants(delivery: Delivery, now: datetime) -> dict[str, object]:
    return {
        "_batch_id": str(delivery.batch_id),
        "_delivery": delivery.number,
        "_snapshot_date": delivery.batch_id.day,
        "_ingested_at": now,
    }


def bronze_schema(existing: pa.Schema | None, parts: Sequence[Part], as_text: Sequence[str]) -> pa.Schema:
    """Returns the table's schema with the parts' new columns added."""
    sent = [(name, column) for part in parts for name, column in _scanned(part).items()]
    types = {name: pa.string() for name, _ in sent}
    types |= {name: column.type for name, column in reversed(sent) if not column.untyped}
    types |= {name: pa.string() for name in map(normalize, as_text) if name in types}
    if existing is None:
        return pa.schema([*types.items(), *ADDED])
    held = set(existing.names)
    return pa.schema([*existing, *(pa.field(*item) for item in types.items() if item[0] not in held)])


def sent_file(part: Part) -> SentFile:
    """Returns the record of how a part was sent."""
    columns = []
    for position, (name, column) in enumerate(_scanned(part).items()):
        hints = column.origin.hints if column.type == pa.string() else DecimalHints()
        if part.decimal_hints is not None:
            hints = part.decimal_hints.get(position, DecimalHints())
        kind = None if column.untyped else column.origin.type
        columns.append(SentColumn(name, kind, column.zoneless, **vars(hints), is_sparse=position in part.sparse))
    return SentFile((part.header,), tuple(columns))


def with_types(sent: Sent, types: Mapping[str, str]) -> Sent:
    """Returns the record with these types for the columns that a file had, and of which nothing was recorded."""
    files = dict(sent.files)
    for file, names in sent.alike.items():
        unknown = {name for header in file.headers for name in column_names(header)}
        unknown -= {column.name for column in file.columns}
        added = (SentColumn(name, kind) for name, kind in types.items() if name in unknown)
        files |= dict.fromkeys(names, SentFile(file.headers, (*file.columns, *added)))
    return Sent(files)


def sent_files(delivery: Delivery) -> dict[str, SentFile]:
    """Returns the records of the files that have rows in a delivery. An empty file decides nothing."""
    return {name: delivery.sent.files[name] for name, rows in delivery.parts.items() if rows}


def part_query(engine: Engine, part: Part, schema: pa.Schema, fixed: dict[str, object]) -> str:
    sql, rows, sent = engine.dialect, engine.scan(part.scan), _scanned(part)
    _require_fit(engine, part, sent, schema)
    has_malformed = MALFORMED in part.scan.schema.names[len(part.header) :]
    values = {name: sql.literal(value) for name, value in {**fixed, "_source_file": part.name}.items()}
    values |= {"_row_number": "p._row_number"} | ({MALFORMED: f"p.{MALFORMED}"} if has_malformed else {})
    for name, column in sent.items():
        value, target = f"p.{sql.name(column.name)}", schema.field(name).type
        if target == pa.string():
            zoneless = column.type == TIMESTAMP and column.zoneless
            values[name] = sql.wall_clock(value, "UTC") if zoneless else sql.as_text(value, column.type)
        elif column.type == target or _is_convertible(column.type, target):
            values[name] = value
    selected = (f"{sql.cast(values.get(f.name, 'NULL'), f.type)} AS {sql.name(f.name)}" for f in schema)
    return f"SELECT {', '.join(selected)} FROM {rows} AS p"


def fits_as_it_is(part: Part, schema: pa.Schema) -> bool:
    """Tells whether a part comes as Arrow batches in bronze's own types."""
    named = zip(column_names(part.header), part.scan.schema, strict=False)
    return isinstance(part.scan, ArrowScan) and all(schema.field(name).type == field.type for name, field in named)


def part_batches(part: Part, schema: pa.Schema, fixed: dict[str, object]) -> Iterator[pa.RecordBatch]:
    """Yields `part_query`'s rows with no SQL, for a part that fits as it is."""
    assert isinstance(part.scan, ArrowScan)
    names = [*column_names(part.header), *part.scan.schema.names[len(part.header) :], ROW_NUMBER]
    constants, filled = {**fixed, "_source_file": part.name}, dict[str, pa.Array]()
    sent, longest = set(names), 0
    rest = [field for field in schema if field.name not in sent]
    for batch in numbered(part.scan):
        if (rows := len(batch)) > longest:
            nulls = {kind: pa.nulls(rows, kind) for kind in {field.type for field in rest}}
            filled = {f.name: nulls[f.type] for f in rest}
            filled |= {f.name: repeated(constants[f.name], f.type, rows) for f in rest if f.name in constants}
            longest = rows
        given = dict(zip(names, batch.columns, strict=True)) | {name: each[:rows] for name, each in filled.items()}
        yield pa.RecordBatch.from_arrays([given[name] for name in schema.names], schema=schema)


def _is_convertible(kind: pa.DataType, target: pa.DataType) -> bool:
    return type_family(kind) is not None and type_family(kind) == type_family(target)


def _require_fit(engine: Engine, part: Part, sent: Mapping[str, _Scanned], schema: pa.Schema) -> None:
    """Raises for all the columns of another type than bronze's, in which some value would change."""
    sql, lost = engine.dialect, {}
    for name, column in sent.items():
        value, target = sql.name(column.name), schema.field(name).type
        if target not in (pa.string(), column.type):
            changes = f"{sql.try_cast(sql.try_cast(value, target), column.type)} IS DISTINCT FROM {value}"
            lost[name] = f"CASE WHEN {changes} THEN 1 END" if _is_convertible(column.type, target) else value
    if not lost:
        return
    [counts] = engine.rows(
        f"SELECT {', '.join(f'count({v})' for v in lost.values())} FROM {engine.scan(part.scan)} AS p"
    )
    if unfit := {name: count for name, count in zip(lost, counts, strict=True) if count}:
        faults = (
            f"The column {name} of {part.name} came as {type_name(sent[name].type)}, and {count:,} of its values "
            f"cannot go into bronze's {type_name(schema.field(name).type)} without loss."
            for name, count in unfit.items()
        )
        advice = f"To land {'it' if len(unfit) == 1 else 'them'} as text, add `as_text: [{', '.join(unfit)}]`."
        raise LoadError(Code.RAW_SCHEMA, " ".join([*faults, advice]))


def _scanned(part: Part) -> dict[str, _Scanned]:
    return {
        name: _Scanned(
            field.name, field.type, position in part.untyped, position in part.zoneless, Origin.of_field(field)
        )
        for position, (name, field) in enumerate(zip(column_names(part.header), part.scan.schema, strict=False))
    }
