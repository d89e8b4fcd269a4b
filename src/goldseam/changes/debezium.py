"""Reads Debezium's events from bronze as the rows that they change, each with its operation and log position."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import pyarrow as pa

from goldseam.batch import SNAPSHOT, Operation
from goldseam.changes.connect_values import COMMIT_TIME, Kind, Value, decode, is_unavailable
from goldseam.config.contract import SOURCE_FILE, Column, Contract
from goldseam.config.names import normalize
from goldseam.config.specs import EVENT_FIELDS
from goldseam.contracts.changes import NO_COMMIT_TIME, deciding_columns, with_inputs
from goldseam.contracts.inputs import Envelope, Landed, Typed
from goldseam.contracts.rules import ROW
from goldseam.engines.base import Engine, Relation
from goldseam.engines.types import TIMESTAMP
from goldseam.formats.values.json import parse_json

TABLE_FIELDS = ("db", "schema", "table")
"""The fields of `source` that name an event's table."""

_OPERATIONS = dict.fromkeys("cru", Operation.UPSERT) | {"d": Operation.DELETE, "t": Operation.TRUNCATE}
_LOGICAL_MESSAGE = "m"
_POSITIONS = (
    ("file", "pos", "row"),  # MySQL and MariaDB
    ("lsn",),  # PostgreSQL
    ("commit_lsn", "change_lsn", "event_serial_no"),  # SQL Server and Db2
    ("commit_scn", "scn"),  # Oracle
    ("scn", "scn"),  # Oracle's snapshots
)
_ROWS_AT_ONCE = 2048
_LAST_MILLISECOND = 253_402_300_799_999
_ABSENT: Any = object()
_TEXT = pa.string()
_OWN = pa.schema(
    {
        "_source_file": _TEXT,
        "_row_number": pa.int64(),
        "_malformed": _TEXT,
        "_is_former": pa.bool_(),
        "_operation": _TEXT,
        "_position": _TEXT,
        "_changed_at": TIMESTAMP,
        "_unchanged": _TEXT,
        "_unavailable": _TEXT,
    }
)

Fields = Mapping[str, Any]


@dataclass
class Events:
    """One delivery's events, and what reading them has shown."""

    contract: Contract
    passed_over: int = 0
    """The null messages that follow deletes, and logical messages. They change no row."""
    found: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By each file that inserts or updates: the contract's columns that its rows have."""
    names: dict[str, None] = field(default_factory=dict)
    """The fields of the first row."""
    tables: set[str] = field(default_factory=set)
    """The source's tables that they are of."""
    former_keys: Landed | None = None
    """A delete for each update that changes the contract's key, which need not be the source's. None without any."""
    _changes_keys: bool = False
    _encoded: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        contract = self.contract
        self._columns = {name: column for name, column in contract.columns.items() if not column.sql}
        self._derived = {
            name: with_inputs(contract, [name]).intersection(self._columns)
            for name, column in contract.columns.items()
            if column.sql
        }
        self._deciding = deciding_columns(contract)
        self._of_key = with_inputs(contract, contract.key).intersection(self._columns)

    def read(self, engine: Engine, rows: Relation, bronze: pa.Schema) -> Landed:
        """Decodes the events, in one pass on this machine."""
        sql, sent = engine.dialect, [name for name in EVENT_FIELDS if name in bronze.names]
        texts = (f"{sql.as_text(sql.name(name), bronze.field(name).type)} AS {sql.name(name)}" for name in sent)
        own = (name for name in bronze.names if not name.startswith("_") and name != "schema")
        is_blank = " AND ".join(["TRUE", *(f"{sql.name(name)} IS NULL" for name in own)])
        selected = ", ".join([*ROW, "_malformed", f"({is_blank}) AS _is_blank", *texts])
        batches = engine.stream(f"SELECT {selected} FROM {rows} AS r")
        places = range(len(self._columns))
        schema = pa.schema([*_OWN, *((f"{part}{at}", _TEXT) for at in places for part in ("text", "kind"))])
        decoded = engine.stream_in(pa.RecordBatchReader.from_batches(schema, self._batches(batches, schema)))
        inputs, rules, columns = {}, [(NO_COMMIT_TIME, "_changed_at IS NULL")], {name: name for name in _OWN.names[4:]}
        for at, name in enumerate(self._columns):
            was_number, was_time = (f"(kind{at} = {sql.text(kind)})" for kind in (Kind.NUMBER, Kind.TIME))
            inputs[name] = Typed(f"text{at}", _TEXT, was_number, was_time)
            if name in self._encoded:
                columns[f"_encoded{at}"] = sql.is_in(f"kind{at}", map(str, (Kind.ENCODED, Kind.EITHER)))
                rules.append((f"{name}.encoded", f"_encoded{at}"))
        rules += [
            (f"{name}.unavailable", sql.lists("_unavailable", name))
            for name in {**self._derived, **dict.fromkeys(sorted(self._deciding))}
        ]
        events, former = (
            Landed(f"(SELECT * FROM {decoded} AS d WHERE {test})", schema, inputs, Envelope(columns, rules))
            for test in ("NOT _is_former", "_is_former")
        )
        self.former_keys = former if self._changes_keys else None
        return events

    @property
    def lacking(self) -> dict[str, list[str]]:
        """The columns that may not be absent, each with the files in which no inserted or updated row has it."""
        needed = (name for name, column in self._columns.items() if not column.may_be_absent)
        by_name = {name: sorted(file for file, found in self.found.items() if name not in found) for name in needed}
        return {name: files for name, files in by_name.items() if files}

    def _batches(self, batches: pa.RecordBatchReader, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for start in range(0, batch.num_rows, _ROWS_AT_ONCE):
                if rows := [row for each in batch.slice(start, _ROWS_AT_ONCE).to_pylist() for row in self._rows(each)]:
                    yield pa.record_batch(list(zip(*rows, strict=True)), schema=schema)

    def _rows(self, landed: Fields) -> Iterator[list[Any]]:
        malformed, event = landed["_malformed"], _object(landed.get("payload")) or landed
        is_null = malformed.strip() == "null" if malformed else landed["_is_blank"]
        if is_null or event.get("op") == _LOGICAL_MESSAGE:
            self.passed_over += 1
            return
        operation, source = _OPERATIONS.get(str(event.get("op"))), _object(event.get("source"))
        before, after = _object(event.get("before")), _object(event.get("after"))
        if source.get("table"):
            self.tables.add(".".join(str(source[name]) for name in TABLE_FIELDS if source.get(name)))
        self.names = self.names or dict.fromkeys(after)
        schema, file = _row_schema(landed.get("schema")), landed["_source_file"]

        def of(row: Fields, name: str) -> Value | None:
            found = _value(row, source, schema, column := self._columns[name])
            return found or (Value(file) if SOURCE_FILE in column.sources else None)

        def decoded(does: str | None, values: Mapping[str, Value | None], *, is_former: bool = False) -> list[Any]:
            known = {name: values.get(name) or Value(None) for name in self._columns}
            self._encoded.update(name for name, value in known.items() if value.kind == Kind.ENCODED)
            position = _position(source, "former" if is_former else _kind(source, event))
            own = [file, landed["_row_number"], malformed, is_former, does, position, _commit_time(source)]
            return [*own, *self._not_sent(known), *(part for value in known.values() for part in value)]

        values = {name: of(before if operation == Operation.DELETE else after, name) for name in self._columns}
        if operation == Operation.UPSERT and after:
            self.found[file].update(name for name, value in values.items() if value)
            for name in [name for name, value in values.items() if value and value.kind == Kind.UNCHANGED]:
                # With REPLICA IDENTITY FULL, the row before has it.
                if (earlier := of(before, name)) and earlier.text is not None:
                    values[name] = earlier
            key = {name: of(before, name) for name in self._of_key} if before else {}
            if all(key.values()) and any(value != values[name] for name, value in key.items()):
                self._changes_keys = True
                yield decoded(Operation.DELETE, values | key, is_former=True)
        yield decoded(operation, values)

    def _not_sent(self, values: Mapping[str, Value]) -> tuple[str | None, str | None]:
        """Returns the columns that keep their last value, and those that cannot be worked out without it."""
        if not (unchanged := {name for name, value in values.items() if value.kind == Kind.UNCHANGED}):
            return None, None
        derived = {name for name, inputs in self._derived.items() if inputs & unchanged}
        mixed = {name for name in derived if self._derived[name] - unchanged - set(self.contract.key)}
        unavailable = mixed | (self._deciding & (unchanged | derived))
        return ",".join(sorted((unchanged | derived) - unavailable)) or None, ",".join(sorted(unavailable)) or None


def _object(value: Any) -> Fields:
    """Returns an object, which bronze and some connectors hold as its JSON text. Anything else is an empty one."""
    try:
        value = parse_json(value) if isinstance(value, str) else value
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


@lru_cache(maxsize=16)
def _row_schema(text: str | None) -> Fields | None:
    """Returns the schema of the row, out of that of the whole event."""
    return _field_schema(_object(text), "after") or _field_schema(_object(text), "before")


def _field_schema(struct: Fields | None, name: str) -> Fields | None:
    fields = (struct or {}).get("fields")
    found = (
        (each for each in fields if isinstance(each, dict) and each.get("field") == name)
        if isinstance(fields, list)
        else iter(())
    )
    return next(found, None)


def _value(row: Fields, source: Fields, schema: Fields | None, column: Column) -> Value | None:
    """Returns a column's value by the first of its names that the row has, or that starts with `source.`."""
    for name in column.sources:
        value, its_schema = _at(row, schema, name)
        if value is _ABSENT and name.startswith("source."):
            value, its_schema = (
                source.get(name.removeprefix("source."), _ABSENT),
                COMMIT_TIME if name == "source.ts_ms" else {},
            )
        if value is not _ABSENT:
            return decode(value, its_schema, column)
    return None


def _at(row: Fields, schema: Fields | None, path: str) -> tuple[Any, Fields | None]:
    """Finds a field by its name, as a header's is found, or a value inside one by a dotted path."""
    if (name := _field_name(tuple(row), path)) is not None:
        return row[name], _field_schema(schema, name)
    first, dot, rest = path.partition(".")
    if not dot or (name := _field_name(tuple(row), first)) is None:
        return _ABSENT, None
    if row[name] is None or is_unavailable(row[name]):
        return row[name], None
    inner = row[name]
    inner = {str(at): item for at, item in enumerate(inner)} if isinstance(inner, list) else _object(inner)
    value, its_schema = _at(inner, _field_schema(schema, name), rest)
    # What a column of JSON holds is not encoded.
    return value, its_schema or {}


@lru_cache(maxsize=4096)
def _field_name(names: tuple[str, ...], wanted: str) -> str | None:
    if (exact := wanted.removeprefix('"').removesuffix('"')) in names or exact != wanted:
        return exact if exact in names else None
    alike = [name for name in names if normalize(name) == normalize(wanted)]
    return alike[0] if len(alike) == 1 else None


def _kind(source: Fields, event: Fields) -> str:
    is_snapshot = event.get("op") == "r" or source.get("snapshot") not in (None, False, "false")
    return SNAPSHOT if is_snapshot else "stream"


def _position(source: Fields, kind: str) -> str | None:
    """Returns a text that sorts as the log does. At one position, the kinds of change sort by their names."""
    names = next((each for each in _POSITIONS if source.get(each[0]) not in (None, "")), None)
    if names is None:
        return None
    parts = (str(source.get(name) or 0) for name in names)
    # Each of a hexadecimal position's groups has a fixed width. A binlog's name ends in its number.
    spelled = (part.lower() if ":" in part else part.rpartition(".")[2].zfill(20) for part in parts)
    return " ".join([*spelled, kind])


def _commit_time(source: Fields) -> int | None:
    milliseconds = str(source.get("ts_ms"))
    is_valid = re.fullmatch("[0-9]{1,15}", milliseconds) and int(milliseconds) <= _LAST_MILLISECOND
    return int(milliseconds) * 1000 if is_valid else None
