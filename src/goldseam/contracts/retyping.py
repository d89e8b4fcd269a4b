"""Checks rows that an earlier contract has typed, where the text that they were read from is gone."""

import pyarrow as pa

from goldseam.batch import Operation
from goldseam.config.contract import Contract, Deletes
from goldseam.config.names import normalize
from goldseam.contracts.changes import bind_condition, columns_read
from goldseam.contracts.inputs import Landed, Typed
from goldseam.contracts.parse.steps import first_of
from goldseam.contracts.rules import broken_rules, read_columns
from goldseam.contracts.spelling import Spelling
from goldseam.engines.base import Engine, Relation
from goldseam.engines.types import TIMESTAMP, named_type

_OF_CHANGES = {"_position": pa.string(), "_changed_at": TIMESTAMP, "_unchanged": pa.string()}


def stored_name(contract: Contract, name: str, stored: pa.Schema) -> str | None:
    """Returns the stored column that a contract's column continues: its namesake, or one that it is read `from`."""
    by_name = {normalize(each): each for each in stored.names if not each.startswith("_")}
    wanted = map(normalize, (name, *contract.columns[name].sources))
    return next((by_name[each] for each in wanted if each in by_name), None)


def from_helpers(contract: Contract) -> list[str]:
    """Returns the published columns whose SQL reads a helper. No table holds what they were derived from."""
    return [name for name, column in contract.published.items() if _reads_helper(contract, column.sql, name)]


def _reads_helper(contract: Contract, sql: str | None, reader: str | None = None) -> bool:
    read = (contract.columns[name] for name in columns_read(contract, sql))
    return any(not each.publish and each.sent_for in (None, reader) for each in read)


def _without_helpers(contract: Contract) -> Contract:
    """Returns the contract for stored rows, in which whatever a helper has decided stands."""
    if contract.published == contract.columns:
        return contract
    columns = contract.published
    for name in from_helpers(contract):
        columns[name] = columns[name].without_null_words().model_copy(update={"sql": None})
    expectations = {name: each for name, each in contract.expectations.items() if not _reads_helper(contract, each.sql)}
    deletes = Deletes(when="FALSE") if _reads_helper(contract, contract.deletes_when) else contract.deletes
    return contract.model_copy(update={"columns": columns, "expectations": expectations, "deletes": deletes})


def retyped(engine: Engine, contract: Contract, rows: Relation, stored: pa.Schema, written_in: str) -> str:
    """Selects the rows in today's types, with `ROW`, `_reasons`, their batch, and the columns of a version.

    A delete, or an event that left columns unchanged, lacks values. So its derived columns stay as they are, and no
    rule but the types applies to it.
    """
    sql, upsert, contract = engine.dialect, engine.dialect.text(Operation.UPSERT), _without_helpers(contract)
    values = {name: Typed(sql.cast("NULL", pa.string()), pa.string()) for name in contract.columns}
    for name in contract.columns:
        if old := stored_name(contract, name, stored):
            values[name] = Typed(sql.name(old), stored.field(old).type)
    inputs = {name: each for name, each in values.items() if not contract.columns[name].sql}
    reading = read_columns(engine, contract, Landed(rows, stored, inputs), written_in, Spelling({}, {}, ()))

    carried = {name: name if name in stored.names else sql.cast("NULL", kind) for name, kind in _OF_CHANGES.items()}
    carried |= {"_batch_id": "_batch_id", "_snapshot_date": "_snapshot_date"}
    carried["_was"], operation = "_operation" if "_operation" in stored.names else upsert, "_was"
    if contract.deletes_when:
        is_delete = f"_was = {upsert} AND {bind_condition(engine, contract, written_in)}"
        operation = first_of([(is_delete, sql.text(Operation.DELETE))], "_was")
    reading.layers.after().let(operation, "_operation")
    is_whole, selected = f"_operation = {upsert} AND _unchanged IS NULL", []
    for at, (name, column) in enumerate(contract.columns.items()):
        value = sql.name(name)
        if column.sql:
            carried[f"_kept{at}"] = sql.try_cast(values[name].value, named_type(column.type))
            value = first_of([(f"({is_whole}) OR _kept{at} IS NULL AND _was = {upsert}", value)], f"_kept{at}")
        selected.append(f"{value} AS {sql.name(name)}")
    rules = [(rule, test if rule.endswith(".type") else f"{is_whole} AND ({test})") for rule, test in reading.rejecting]
    typed = reading.layers.over(rows, ", ".join(f"{value} AS {name}" for name, value in carried.items()))
    return (
        f"SELECT {', '.join(selected)}, _operation, {', '.join(_OF_CHANGES)}, _batch_id, _snapshot_date, "
        f"_batch_id AS _source_file, {sql.row_id()} AS _row_number, "
        f"{broken_rules(sql, rules)} AS _reasons FROM {typed} AS typed "
        f"WHERE {sql.is_in('_was', map(str, _operations(contract)))}"
    )


def _operations(contract: Contract) -> list[Operation]:
    """Returns those that mean something under a contract. The deletes of snapshots are worked out again."""
    if contract.deletes_missing:
        return [Operation.UPSERT, Operation.REJECTED, Operation.LISTED, Operation.WHOLE]
    deletes = [Operation.DELETE] * contract.is_change_feed + [Operation.TRUNCATE] * (contract.changes == "debezium")
    return [Operation.UPSERT, *deletes]
