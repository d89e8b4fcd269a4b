"""Checks the rows of a change feed, where a delete needs only its key and its order."""

from collections.abc import Collection

import pyarrow as pa

from goldseam.batch import Operation
from goldseam.config.contract import Contract
from goldseam.config.names import normalize
from goldseam.contracts.inputs import Landed
from goldseam.contracts.parse.steps import first_of
from goldseam.contracts.rules import ROW, Rules, bind_expression, broken_rules, read_columns, typed_rows
from goldseam.contracts.spelling import Spelling
from goldseam.contracts.verdict import MALFORMED_ROW, REJECTED_DELETE, UNKNOWN_OPERATION
from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import Dialect

NO_COMMIT_TIME = "change.time"

_UNREADABLE = ("type", "ambiguous", "encoded", "unavailable")


def columns_read(contract: Contract, text: str | None) -> list[str]:
    """Returns the columns that some SQL of the contract names."""
    if not text:
        return []
    from goldseam.contracts.expressions import names_read

    return [name for name in contract.columns if normalize(name) in names_read(text, contract.sql_dialect)]


def with_inputs(contract: Contract, names: Collection[str]) -> set[str]:
    """Returns these columns and exactly those that they are derived from."""
    needed = set(names)
    for name in reversed(contract.columns):
        if name in needed:
            needed.update(columns_read(contract, contract.columns[name].sql))
    return needed


def deciding_columns(contract: Contract) -> set[str]:
    """Returns the columns from which a row's key, order and operation are worked out."""
    return with_inputs(contract, [*contract.key, *contract.order_by, *columns_read(contract, contract.deletes_when)])


def change_columns(contract: Contract) -> list[str]:
    """Returns what a checked row of a change feed has beside the contract's columns."""
    of_events = ["_changed_at", "_unchanged"] * (contract.changes == "debezium")
    return ["_operation", *["_position"] * bool(contract.changes), *of_events] if contract.is_change_feed else []


def typed_changes(engine: Engine, contract: Contract, landed: Landed, written_in: str, spelling: Spelling) -> str:
    """Selects what `rules.typed_rows` does, and the `change_columns`."""
    if not contract.is_change_feed:
        return typed_rows(engine, contract, landed, written_in, spelling)
    sql, envelope = engine.dialect, landed.envelope
    reading, upsert = read_columns(engine, contract, landed, written_in, spelling), sql.text(Operation.UPSERT)
    sent = dict(envelope.columns) if envelope else {"_operation": upsert}
    sent["_sent_as"], operation = sent.pop("_operation"), "_sent_as"
    if contract.deletes_when:
        is_delete = bind_condition(engine, contract, written_in)
        operation = first_of([(f"_sent_as = {upsert} AND {is_delete}", sql.text(Operation.DELETE))], "_sent_as")
    reading.layers.after().let(operation, "_operation")

    rules = _where_they_apply(sql, contract, [*(envelope.rules if envelope else ()), *reading.rejecting])
    faults = [("_malformed IS NOT NULL", MALFORMED_ROW), ("_operation IS NULL", UNKNOWN_OPERATION)]
    broken = first_of([(fault, sql.text(name)) for fault, name in faults], broken_rules(sql, rules))
    reading.layers.after().let(broken, "_broken")
    reasons = first_of([(f"_operation <> {upsert}", f"_broken || {sql.text(f',{REJECTED_DELETE}')}")], "_broken")
    noted = first_of([("_malformed IS NULL", broken_rules(sql, _where_they_apply(sql, contract, reading.kept)))])
    carried = ", ".join([sql.names((*ROW, "_malformed")), *(f"{value} AS {name}" for name, value in sent.items())])
    selected = sql.names((*contract.columns, *change_columns(contract), *ROW))
    rows = reading.layers.over(landed.rows, carried)
    return f"SELECT {selected}, {reasons} AS _reasons, {noted} AS _kept FROM {rows} AS typed"


def bind_condition(engine: Engine, contract: Contract, written_in: str) -> str:
    """Returns `deletes.when` for this engine."""
    what, text = "condition `deletes.when`", contract.deletes_when or ""
    return bind_expression(engine, contract, what, text, contract.columns, written_in, pa.bool_()).value


def lacks_key(sql: Dialect, contract: Contract) -> str:
    """Tests whether a reject's `_reasons` say that its key could not be read."""
    rules = [f"{name}.{rule}" for name in sorted(with_inputs(contract, contract.key)) for rule in _UNREADABLE]
    rules += [MALFORMED_ROW, *(f"{name}.required" for name in contract.key)]
    return f"({' OR '.join(sql.lists('_reasons', rule) for rule in rules)})"


def with_rejected_deletes(sql: Dialect, conflicts: Relation, passed: Relation) -> Relation:
    """Returns some rejects of rows that had passed the contract, with the deletes among them named."""
    named = first_of([(f"p._operation <> {sql.text(Operation.UPSERT)}", sql.text(f",{REJECTED_DELETE}"))], "''")
    joined = f"{conflicts} AS c JOIN {passed} AS p ON {sql.same(ROW, 'c', 'p')}"
    return f"(SELECT {sql.names(ROW, 'c')}, c._reasons || {named} AS _reasons FROM {joined})"


def _where_they_apply(sql: Dialect, contract: Contract, rules: Rules) -> Rules:
    """Narrows each rule to the rows that it is about: not to most deletes, nor to a value that was not sent."""
    deciding = deciding_columns(contract)
    narrowed = []
    for rule, broken in rules:
        name, _, kind = rule.partition(".")
        if rule == NO_COMMIT_TIME or (kind and name in contract.order_by):
            tests = []
        elif (kind in _UNREADABLE and name in deciding) or (kind == "required" and name in contract.key):
            tests = [f"_operation <> {sql.text(Operation.TRUNCATE)}"]
        else:
            tests = [f"_operation = {sql.text(Operation.UPSERT)}"]
            if contract.changes == "debezium":
                read = [name] if kind else columns_read(contract, contract.expectations[rule].sql)
                tests += [f"NOT {sql.lists('_unchanged', each)}" for each in read]
        narrowed.append((rule, " AND ".join([*tests, f"({broken})"])))
    return narrowed
