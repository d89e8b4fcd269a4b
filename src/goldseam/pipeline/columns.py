"""Compares a delivery's columns with the contract's and with bronze's.

One that it lacks fails it: as the source's fault if it has ever sent it, or else ours. A new one draws a note.
"""

from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa

from goldseam.batch import Operation, SentFile
from goldseam.codes import Code, LoadError
from goldseam.codes.phrases import listed, plural
from goldseam.config.contract import Contract, holders_of
from goldseam.config.names import column_names
from goldseam.contracts.binding import lacks, locate, require_columns
from goldseam.contracts.changes import typed_changes
from goldseam.contracts.spelling import detect_spelling
from goldseam.formats.base import Part
from goldseam.lake.table import Table
from goldseam.pipeline.bronze_rows import data_fields, sent_files
from goldseam.pipeline.landed import bronze_of, contract_of, naming_faults_of_sql, open_rows, require_known_fields
from goldseam.pipeline.task import Task
from goldseam.state.batches import Delivery


def note_new_columns(task: Task, bronze: Table, parts: Sequence[Part]) -> None:
    """Says which of the source's columns neither bronze nor the contract has known."""
    known = {holder for names in task.entity.expected_names for name in names for holder in holders_of(name)}
    known.update(bronze.schema.names)
    if new := dict.fromkeys(name for part in parts for name in column_names(part.header) if name not in known):
        advice = " Silver has only the contract's columns." if task.entity.contract else ""
        task.report.note(f"The source has {plural(len(new), 'new column')}: {listed(new, 10)}.{advice}")


def landed_sample(task: Task, name: str) -> pa.Array | None:
    """Returns an array of a bronze column's type, with one of its values if they are text. None if there is none."""
    bronze, engine = task.tables.peek("bronze"), task.engine
    if bronze is None or name not in bronze.schema.names:
        return None
    column, kind = engine.dialect.name(name), bronze.schema.field(name).type
    if kind != pa.string():
        return pa.array([], kind)
    rows = engine.rows(f"SELECT {column} FROM {bronze.relation(engine)} AS b WHERE {column} IS NOT NULL LIMIT 1")
    return pa.array([value for (value,) in rows], kind)


def require_headers(task: Task, delivery: Delivery) -> None:
    """Raises if a file's header lacks a column. An event's row has no header, and is looked at as it is decoded."""
    contract, ever_landed = contract_of(task), bronze_of(task).schema.names
    headers = {name: file.headers for name, file in sent_files(delivery).items() if contract.changes != "debezium"}
    try:
        require_columns(contract, headers, ever_landed)
    except LoadError:
        if not contract.is_change_feed:
            raise
        spared = _files_of_deletes(task, delivery)
        require_columns(contract, {name: each for name, each in headers.items() if name not in spared}, ever_landed)


def require_nested_keys(task: Task, delivery: Delivery, lacking: Mapping[str, Sequence[str]]) -> None:
    """Raises for the columns that no row of some files has, unless those hold only deletes."""
    contract = contract_of(task)
    spared = _files_of_deletes(task, delivery) if lacking and contract.is_change_feed else set()
    if needed := {
        name: left for name, files in lacking.items() if (left := [each for each in files if each not in spared])
    }:
        require_known_keys(task, needed)
        raise lacks(needed, {name: _sources(contract, [name]) for name in needed})


def require_known_keys(task: Task, columns: Collection[str]) -> None:
    """Raises if bronze has never had a nested key that one of these columns reads: that is the contract's mistake."""
    engine, contract, bronze = task.engine, contract_of(task), bronze_of(task)
    if contract.changes == "debezium":
        require_known_fields(task, contract, bronze, columns)
        return
    asked = contract.model_copy(update={"columns": {name: contract.columns[name] for name in columns}})
    header = [each.name for each in data_fields(bronze.schema)]
    if never := locate(engine, asked, {"": SentFile((tuple(header),))}, bronze.relation(engine), bronze.schema).lacking:
        raise LoadError(
            Code.CFG_CONTRACT,
            f"The contract reads {_sources(contract, never)}, which the source has never sent. "
            "Mend `from:`, or set `may_be_absent`.",
        )


def _files_of_deletes(task: Task, delivery: Delivery) -> set[str]:
    """Returns the files that hold nothing but deletes, and so may lack any column beside the key and the order."""
    engine, contract = task.engine, contract_of(task)
    landed = open_rows(task, contract, bronze_of(task), delivery).landed
    with naming_faults_of_sql(task, delivery):
        typed = typed_changes(
            engine, contract, landed, task.request.sql_dialect, detect_spelling(engine, contract, landed)
        )
        is_upsert = f"coalesce(_operation = {engine.dialect.text(Operation.UPSERT)}, TRUE)"
        others = engine.rows(f"SELECT DISTINCT _source_file FROM ({typed}) AS r WHERE {is_upsert}")
    return delivery.parts.keys() - {name for (name,) in others}


def _sources(contract: Contract, columns: Collection[str]) -> str:
    return ", ".join(f"{' or '.join(contract.columns[name].sources)} (column {name})" for name in columns)
