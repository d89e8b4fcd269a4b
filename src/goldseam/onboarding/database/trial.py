"""Reads a table's first rows as a load would, and finds for each column the first type that holds all its values."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from sqlalchemy import URL

from goldseam.codes import Code, LoadError
from goldseam.config.contract import Contract
from goldseam.config.names import column_names, normalize
from goldseam.contracts.inputs import Landed, as_sent
from goldseam.contracts.rules import typed_rows
from goldseam.engines.base import Engine, Relation
from goldseam.engines.types import plain_type, type_name
from goldseam.formats.base import Part
from goldseam.formats.staging import stage_batches
from goldseam.pipeline.bronze_rows import bronze_schema, part_query, sent_file
from goldseam.sources.database.config import SqlEntity
from goldseam.sources.database.connection import read_only_connection
from goldseam.sources.database.declarations import DeclaredColumn, DeclaredTable
from goldseam.sources.database.source import reader_class

SAMPLE_ROWS = 100_000

_MOST_DIGITS, _FREE_PLACES = 38, 9
_ANY_DECIMAL = "decimal"
# What a declaration means, where bronze's type does not show it.
_MEANINGS = {
    r"bool|tinyint\(1\)": "boolean",
    r"(numeric|decimal|dec|number|money)\b": _ANY_DECIMAL,
    r"float|double|real": "double",
    r"timestamp|datetime": "timestamp",
    r"date$": "date",
}
_WIDER = {"int16": "int", "float": "double", "binary": "string"}


@dataclass(frozen=True)
class TriedColumn:
    source: str
    """Its name in the database."""
    declared: DeclaredColumn
    types: Sequence[str] = ("string",)
    """The contract types that hold its values, the best first."""
    is_binary: bool = False
    is_filled: bool = True
    misfit: str | None = None
    """The type that it declares, if that does not hold its values."""
    fault: str | None = None
    """Why it has to land as text, if it does."""


@dataclass(frozen=True)
class Trial:
    columns: dict[str, TriedColumn]
    """By their names in bronze."""
    key: Sequence[str]
    rows: int
    may_hide_rows: bool
    """Whether row-level security filters the table for this account."""


def try_table(engine: Engine, url: URL, source_table: str, table: DeclaredTable) -> Trial:
    """Raises `LoadError` if a load could not read the table."""
    faults: dict[str, str] = {}
    with TemporaryDirectory(prefix="goldseam-") as scratch:
        sample = None
        while sample is None:
            sample = _read(engine, url, source_table, table, faults, Path(scratch))
        columns, read, part, may_hide_rows = sample
        # Under their bronze names, which the columns that were not read may have had a part in.
        part = replace(part, header=tuple(read))
        schema = bronze_schema(None, [part], ())
        rows = f"({part_query(engine, part, schema, {})})"
        tallies = ", ".join(f"count({engine.dialect.name(name)})" for name in read)
        [(total, *counts)] = engine.rows(f"SELECT count(*), {tallies} FROM {rows} AS r")
        filled = dict(zip(read, counts, strict=True))
        rivals = {name: [*_rivals(engine, rows, schema.field(name), columns[name])] for name in read}
        fitting = _fitting(engine, part, rows, schema, rivals, filled)
        for name in read:
            kinds = fitting[name] or ["string"]
            columns[name] = replace(
                columns[name],
                types=kinds,
                is_filled=filled[name] == total,
                misfit=rivals[name][0] if kinds[0] != rivals[name][0] else None,
            )
        keys = (key for key in _declared_keys(table, columns) if all(columns[name].is_filled for name in key))
        key = next((key for key in keys if _distinct(engine, rows, map(schema.field, key)) == total), ())
        return Trial(columns, key, total, may_hide_rows)


def _read(
    engine: Engine, url: URL, source_table: str, table: DeclaredTable, faults: dict[str, str], scratch: Path
) -> tuple[dict[str, TriedColumn], list[str], Part, bool] | None:
    """Returns all columns, those that were read, their rows, and whether some may be hidden.

    It is None after adding to the `faults`, to read as text. Plain text and bytes are not read: they may be large,
    and a string holds them whatever they are.
    """
    # With a cursor, a reader describes the columns without asking for rows.
    entity = SqlEntity.model_validate({"source_table": source_table, "cursor": "any", "as_text": [*faults]})
    with read_only_connection(url) as connection:
        reader = reader_class(connection)(connection, entity, date.min, lambda _: None)
        if not (header := reader.open()):
            raise LoadError(Code.RAW_SCHEMA, "It has no columns.")
        columns, textual = {}, set()
        for name, source, kind in zip(column_names(header), header, reader.types, strict=True):
            declared = table.columns.get(source, DeclaredColumn(""))
            fault = faults.get(source if normalize(source) else name)
            columns[name] = TriedColumn(source, declared, is_binary=kind == pa.binary(), fault=fault)
            # SQLite lets a column of bytes hold anything.
            is_plain = kind == pa.string() or (kind == pa.binary() and connection.dialect.name != "sqlite")
            textual |= {name} if is_plain and not _meaning(declared) else set()
        textual -= {name for key in _declared_keys(table, columns) for name in key}
        read = [name for name in columns if name not in textual] or [*columns][:1]
        may_hide_rows = reader.may_hide_rows()
        reader.project(header, read)
        reader.limit(SAMPLE_ROWS)
        try:
            return columns, read, stage_batches(engine, scratch, reader.name, reader.batches()), may_hide_rows
        except LoadError:
            if reader.faults.keys() <= faults.keys():
                raise
            faults |= reader.faults
            return None


def _declared_keys(table: DeclaredTable, columns: dict[str, TriedColumn]) -> list[list[str]]:
    """Returns the primary key, and then each unique one that cannot be null, by their names in bronze."""
    names = {column.source: name for name, column in columns.items()}
    strict = {column.source for column in columns.values() if not column.declared.nullable}
    keys = [table.primary_key, *sorted((key for key in table.unique if strict.issuperset(key)), key=len)]
    return [[names[source] for source in key] for key in keys if key and names.keys() >= set(key)]


def _meaning(declared: DeclaredColumn) -> str | None:
    return next((kind for pattern, kind in _MEANINGS.items() if re.match(pattern, declared.type)), None)


def _rivals(engine: Engine, rows: Relation, field: pa.Field, column: TriedColumn) -> Iterator[str]:
    """Yields the contract types to try, the best first."""
    meaning, landed = _meaning(column.declared), type_name(plain_type(field.type))
    if meaning == _ANY_DECIMAL and landed == "string":
        yield from _decimals(engine, rows, field.name, column.declared.type)
    elif meaning and (landed, meaning) in (("string", meaning), ("long", "boolean")):
        yield meaning
    yield _WIDER.get(landed, landed)


def _decimals(engine: Engine, rows: Relation, name: str, declared: str) -> Iterator[str]:
    """Yields the declared decimal if there is such a type, and then the widest, with room for the places seen."""
    size = re.search(r"\( *(\d+) *(?:, *(\d+) *)?\)", declared)
    digits, places = (int(size[1]), int(size[2] or 0)) if size else (0, _FREE_PLACES)
    if places <= digits <= _MOST_DIGITS and digits:
        yield f"decimal({digits},{places})"
    fraction = engine.dialect.substitute(engine.dialect.name(name), r"^[^.]*\.?|0+$", "")
    [(seen,)] = engine.rows(f"SELECT coalesce(max(length({fraction})), 0) FROM {rows} AS r")
    # Half of the digits stay before the point, unless the values need them after it.
    for each in dict.fromkeys([max(seen, min(places, _MOST_DIGITS // 2)), seen]):
        if each <= _MOST_DIGITS:
            yield f"decimal({_MOST_DIGITS},{each})"


def _fitting(
    engine: Engine, part: Part, rows: Relation, schema: pa.Schema, rivals: dict[str, list[str]], filled: dict[str, int]
) -> dict[str, list[str]]:
    """Returns the rivals under which a contract keeps every value."""
    trials = [(name, kind) for name, kinds in rivals.items() for kind in kinds if kind != "string"]
    lossy = set()
    if trials and any(filled.values()):
        sent, named = sent_file(part), {f"t{number}": trial for number, trial in enumerate(trials)}
        contract = Contract.model_validate({"columns": {alias: kind for alias, (_, kind) in named.items()}})
        inputs = {at: as_sent(engine.dialect, schema.field(name), sent.column(name)) for at, (name, _) in named.items()}
        typed = typed_rows(engine, contract.resolved(), Landed(rows, schema, inputs), "duckdb")
        [counts] = engine.rows(f"SELECT {', '.join(f'count({alias})' for alias in named)} FROM ({typed}) AS typed")
        lossy = {trial for trial, count in zip(trials, counts, strict=True) if count != filled[trial[0]]}
    return {name: [kind for kind in kinds if (name, kind) not in lossy] for name, kinds in rivals.items()}


def _distinct(engine: Engine, rows: Relation, key: Iterable[pa.Field]) -> int:
    """Counts keys as silver would spell them: the bytes 0xff00 and the bytes of the text `ff00` are one there."""
    sql = engine.dialect
    texts = ", ".join(sql.as_text(sql.name(each.name), each.type) for each in key)
    [(count,)] = engine.rows(f"SELECT count(*) FROM (SELECT DISTINCT {texts} FROM {rows} AS r) AS d")
    return int(count)
