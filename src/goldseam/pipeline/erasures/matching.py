"""Tells which rows are of erased subjects. The engine hashes each row's values, and joins them to the list."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from goldseam.batch import Operation, SentFile
from goldseam.changes.debezium import Events
from goldseam.config.contract import Column, Contract
from goldseam.config.names import normalize
from goldseam.contracts.binding import locate
from goldseam.contracts.changes import deciding_columns, with_inputs
from goldseam.contracts.inputs import Landed, inputs
from goldseam.contracts.parse.steps import first_of
from goldseam.contracts.rules import read_columns, row_schema
from goldseam.contracts.spelling import detect_spelling
from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import Dialect
from goldseam.engines.types import named_type
from goldseam.lake.table import Table
from goldseam.pipeline.bronze_rows import ADDED, PLACE
from goldseam.pipeline.erased_values import DISTINCTIVE, ErasedValues
from goldseam.pipeline.erasures.events import can_drop_before
from goldseam.pipeline.erasures.places import other_places, unambiguous
from goldseam.pipeline.landed import contract_of, files_and_rows, groups_sent_alike
from goldseam.pipeline.task import Task
from goldseam.state.batches import Delivery

_TEXT = pa.string()
_HITS = pa.schema([*map(ADDED.field, PLACE), ("_digests", _TEXT)])
_FLAGS = pa.schema({"_is_elsewhere": pa.bool_(), "_is_before": pa.bool_()})
ANY_BATCH = "9999"
"""Sorts after every batch's id."""
_SEPARATOR = "\x1f"
_AS_DOUBLE = "%.0"


@dataclass(frozen=True)
class Rows:
    """Rows in bronze's form, in which a file's name stands for one way of sending."""

    relation: Relation
    schema: pa.Schema
    files: Mapping[str, SentFile]
    delivery: Delivery
    """The first of those that they are of."""


def rows_in_bronze(task: Task, bronze: Table, among: Sequence[Delivery]) -> Iterator[Rows]:
    """Opens many deliveries, with one relation for all whose files were sent in one and the same way."""
    held, has_events = [each for each in among if each.rows], contract_of(task).changes == "debezium"
    for group in [[each] for each in held] if has_events else groups_sent_alike(held):
        files, relation = files_and_rows(task, bronze, group)
        yield Rows(relation, bronze.schema, files, group[0])


def audit_row_id(sql: Dialect) -> str:
    """Returns the `row_id` that the audit table gives a row of bronze."""
    return f"_source_file || ':' || {sql.cast('_row_number', _TEXT)}"


def arrow_in(engine: Engine, name: str, texts: Collection[str]) -> Relation:
    return engine.stream_in(pa.table({name: pa.array(list(texts), _TEXT)}).to_reader())


def token(sql: Dialect, value: str, kind: pa.DataType) -> str:
    """Returns a typed value as the list spells it."""
    text = sql.as_text(value, kind)
    if pa.types.is_decimal(kind):
        text = sql.substitute(sql.substitute(text, r"(\.\d*?)0+$", r"\1"), r"\.$", "")
    is_number = pa.types.is_decimal(kind) or pa.types.is_integer(kind)
    if is_number:
        return f"'number:' || {text}"
    # A whole number that has been through a double.
    text, whole = sql.trimmed(text), sql.substitute(sql.trimmed(text), r"^([0-9]+)\.0$", r"\1")
    return f"'text:' || {first_of([(f'{text} LIKE {sql.text(_AS_DOUBLE)}', whole)], text)}"


class Matcher:
    """Matches one entity's rows. Its queries add `_digests`: the listed ones that a row has, or null."""

    def __init__(self, task: Task, erased: ErasedValues, contract: Contract, *, with_key: bool = False) -> None:
        """`contract` is the entity's, or a part of it. `with_key` reads each row's key, even if no match needs it."""
        engine, versions = task.engine, erased.versions_in(task.entity.table)
        self._task, self._erased, self._contract, self._sql = task, erased, contract, engine.dialect
        self.subjects = {name: each for name, each in contract.subjects.items() if each in erased.subjects}
        self._has_versions = bool(versions and contract.key) and contract is contract_of(task)
        self.identity = list(dict.fromkeys([*contract.key * (with_key or self._has_versions), *self.subjects]))
        """The columns that it reads."""
        self.unplaced: set[str] = set()
        """The files that have a subject's column under no known name."""
        self.former_keys: list[Relation] = []
        """The `PLACE` of each event that changes a key, with the key that it ends."""
        # As a relation, since engines log their SQL.
        self._keys = engine.stream_in(pa.table({f"_key{at}": [key] for at, key in enumerate(erased.keys)}).to_reader())
        until = versions | dict.fromkeys(erased.digests, ANY_BATCH)
        listed = pa.table([list(until), list(until.values())], pa.schema({"_digest": _TEXT, "_until": _TEXT}))
        self._digests = engine.stream_in(listed.to_reader())

    @property
    def schema(self) -> pa.Schema:
        """The columns of `in_bronze`."""
        return pa.schema([*_HITS, *row_schema(self._contract, self.identity), *_FLAGS])

    def in_typed(self, rows: Relation, batch: str = "_batch_id") -> Relation:
        """Matches rows that have the contract's columns."""
        return self._matched(rows, self._tokens({}), batch)

    def in_bronze(self, rows: Rows, batch: str = "_batch_id") -> Relation:
        """Gives each row's `PLACE` and `identity`. `batch` is SQL for the batch that first brought a row's file.

        `_is_elsewhere` says that only another column or a text matches, and `_is_before` only an update's row before.
        """
        sql, contract = self._sql, self._contract
        has_events = contract.changes == "debezium"
        needed = with_inputs(contract, self.identity) | (deciding_columns(contract) if has_events else set())
        narrowed = _only(contract, {name: each for name, each in contract.columns.items() if name in needed})
        lacking: Mapping[str, Sequence[str]] = {}
        is_before = "FALSE"
        if has_events:
            landed = (events := Events(narrowed)).read(self._task.engine, rows.relation, rows.schema)
            self.former_keys += [self._typed(narrowed, events.former_keys, rows, ())[0]] if events.former_keys else []
            if can_drop_before(rows.schema):
                is_before = f"coalesce(o._in_before = 1 AND r._operation = {sql.text(Operation.UPSERT)}, FALSE)"
        else:
            lacking, landed = self._opened(narrowed, rows)
        typed, texts = self._typed(narrowed, landed, rows, self.subjects)
        own, place = self._matched(typed, self._tokens(texts), batch), sql.names(PLACE)
        others = f"{place}, max(_digests) AS _digests, min(_in_before) AS _in_before"
        others = f"(SELECT {others} FROM {self._elsewhere(rows, lacking)} AS h GROUP BY {place})"
        return (
            f"(SELECT {sql.names((*PLACE, *self.identity), 'r')}, coalesce(r._digests, o._digests) AS _digests, "
            f"r._digests IS NULL AND o._digests IS NOT NULL AS _is_elsewhere, r._digests IS NULL AND {is_before} "
            f"AS _is_before FROM {own} AS r LEFT JOIN {others} AS o ON {sql.same(PLACE, 'r', 'o')})"
        )

    def digests_of_versions(self, rows: Relation) -> list[str]:
        """Returns what keeps out rows that have the key and the subject's values of one of these."""
        [subject] = set(self.subjects.values())
        digest = self._sql.sha256(f"k._key0 || {self._version(subject)}")
        query = f"SELECT DISTINCT {digest} AS _digest FROM {rows} AS r CROSS JOIN {self._keys} AS k"
        return sorted(self._task.engine.stream(query).read_all().column(0).to_pylist())

    def _tokens(self, texts: Mapping[str, str]) -> list[str]:
        columns = self._contract.columns
        tokens = [self._of(name, columns[name], texts.get(name)) for name in self.subjects]
        return tokens + [*map(self._version, set(self.subjects.values()))] * self._has_versions

    def _of(self, name: str, column: Column, text: str | None) -> str:
        """Returns a column's token. A value that is not of its type is matched by its `text`."""
        sql = self._sql
        tokens = [token(sql, sql.name(name), named_type(column.type)), token(sql, text, _TEXT) if text else "NULL"]
        return f"{sql.text(f'{column.subject}:')} || coalesce({', '.join(tokens)})"

    def _version(self, subject: str) -> str:
        sql, contract = self._sql, self._contract
        names = [*contract.key, *(name for name, each in self.subjects.items() if each == subject)]
        tokens = (f"coalesce({token(sql, sql.name(f.name), f.type)}, '')" for f in row_schema(contract, names))
        return f"concat_ws({sql.text(_SEPARATOR)}, {sql.text(self._task.entity.table)}, {', '.join(tokens)})"

    def _matched(self, rows: Relation, tokens: Sequence[str], batch: str = "_batch_id") -> Relation:
        sql = self._sql
        hashes = [sql.sha256(f"k._key{at} || {each}") for each in tokens for at in range(len(self._erased.keys))]
        hashed, places = ", ".join(f"{each} AS _hash{at}" for at, each in enumerate(hashes)), range(len(hashes))
        joins = " ".join(f"LEFT JOIN {self._digests} AS d{at} ON d{at}._digest = _hash{at}" for at in places)
        listed = (first_of([(f"d{at}._until >= {batch}", f"d{at}._digest")]) for at in places)
        rows = f"(SELECT r.*, {hashed} FROM {rows} AS r CROSS JOIN {self._keys} AS k)"
        return f"(SELECT h.*, nullif(concat_ws(',', {', '.join(listed)}), '') AS _digests FROM {rows} AS h {joins})"

    def _opened(self, contract: Contract, rows: Rows) -> tuple[dict[str, Sequence[str]], Landed]:
        """Returns the files that lack each column, and what the contract reads."""
        files = unambiguous(contract, rows.files)
        bound = locate(self._task.engine, contract, files, rows.relation, rows.schema).bound
        landed = Landed(rows.relation, rows.schema, inputs(self._sql, bound, files, rows.schema))
        return {name: each.get((), ()) for name, each in bound.items()}, landed

    def _typed(
        self, contract: Contract, landed: Landed, rows: Rows, with_texts: Collection[str]
    ) -> tuple[Relation, dict[str, str]]:
        """Returns the typed rows with their `PLACE`, and the columns that hold the texts that some were read from."""
        engine, sql = self._task.engine, self._sql
        carried = {name: name for name in (*PLACE, *["_operation"] * bool(landed.envelope))}
        if "_batch_id" not in landed.schema.names:
            carried |= dict(zip(PLACE, map(sql.literal, rows.delivery.key), strict=False))
        texts = {name: f"_sent{at}" for at, name in enumerate(with_texts) if name in landed.inputs}
        carried |= {alias: landed.inputs[name].as_text(sql).value for name, alias in texts.items()}
        spelling = detect_spelling(engine, contract, landed)
        layers = read_columns(engine, contract, landed, self._task.request.sql_dialect, spelling).layers
        typed = layers.over(landed.rows, ", ".join(f"{value} AS {name}" for name, value in carried.items()))
        return f"(SELECT {sql.names([*contract.columns, *carried])} FROM {typed} AS typed)", texts

    def _elsewhere(self, rows: Rows, lacking: Mapping[str, Sequence[str]]) -> Relation:
        """Returns the rows that have a value under another name, or inside a text."""
        sql, contract, history = self._sql, self._contract, self._task.tables.history("bronze")
        found, before, guesses, texts = [], [], [], ["_malformed"]
        for name, subject in self.subjects.items():
            for source in (each for each in with_inputs(contract, [name]) if not contract.columns[each].sql):
                former = history.names.get(normalize(source), ()) if history else ()
                places = other_places(contract_of(self._task), source, rows.files, set(lacking.get(source, ())), former)
                self.unplaced.update(places.unplaced)
                column = contract.columns[source].model_copy(update={"subject": subject})
                found += self._under_names(rows, column, places.names)
                before += self._under_names(rows, column, dict.fromkeys(places.before, rows.files))
                for guess, files in places.guesses.items():
                    text = sql.trimmed(sql.as_text(sql.name(guess), rows.schema.field(guess).type))
                    text = first_of([(_is_of(sql, files, rows), text)])
                    guessed = f"{sql.text(f'{subject}:')} || {token(sql, text, _TEXT)}"
                    guesses.append(first_of([(f"length({text}) >= {DISTINCTIVE}", guessed)]))
                    texts.append(first_of([(sql.is_in(f"substr({text}, 1, 1)", "{["), text)]))
        found += [self._matched(rows.relation, guesses)] if guesses else []
        found.append(self._inside(rows.relation, texts))
        hits = (
            f"SELECT {sql.names(_HITS.names)}, {int(each in before)} AS _in_before FROM {each} AS h "
            "WHERE _digests IS NOT NULL"
            for each in (*found, *before)
        )
        return f"({' UNION ALL '.join(hits)})"

    def _under_names(self, rows: Rows, column: Column, names: Mapping[str, Collection[str]]) -> list[Relation]:
        """Matches a column as it is read under each of these names, in the files that are given with it."""
        if not names:
            return []
        copies = {f"_as{at}": column.model_copy(update={"sources": (each,)}) for at, each in enumerate(names)}
        contract = _only(self._contract, copies)
        typed, texts = self._typed(contract, self._opened(contract, rows)[1], rows, copies)
        tokens = [
            first_of([(_is_of(self._sql, files, rows), self._of(alias, column, texts[alias]))])
            for alias, files in zip(copies, names.values(), strict=True)
        ]
        return [self._matched(typed, tokens)]

    def _inside(self, rows: Relation, texts: Sequence[str]) -> Relation:
        """Searches texts that hold many fields. That is done on this machine, and few rows have any."""
        engine, sql = self._task.engine, self._sql
        text, has_any = f"concat_ws(' ', {', '.join(texts)})", " OR ".join(f"{each} IS NOT NULL" for each in texts)
        found = [
            {name: row[name] for name in PLACE} | {"_digests": ",".join(digests)}
            for batch in engine.stream(f"SELECT {sql.names(PLACE)}, {text} AS _text FROM {rows} AS r WHERE {has_any}")
            for row in batch.to_pylist()
            if (digests := self._erased.in_row(row["_text"]))
        ]
        return engine.stream_in(pa.Table.from_pylist(found, _HITS).to_reader())


def _only(contract: Contract, columns: Mapping[str, Column]) -> Contract:
    return contract.model_copy(update={"columns": columns, "expectations": {}})


def _is_of(sql: Dialect, files: Collection[str], rows: Rows) -> str:
    return "TRUE" if len(files) == len(rows.files) else sql.is_in("_source_file", files)
