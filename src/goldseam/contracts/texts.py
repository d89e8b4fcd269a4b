"""Selects some of a contract's columns beside the texts that they were read from."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import pyarrow as pa

from goldseam.config.contract import Column, Contract, mentioned
from goldseam.contracts.inputs import Landed, Typed
from goldseam.contracts.parse.steps import first_of
from goldseam.contracts.rules import typed_rows
from goldseam.engines.base import Engine, Relation


def text_of(name: str) -> str:
    """Returns the name under which `with_texts` gives a column's text."""
    return f"_text_as_sent_of_{name}"


def with_sources(contract: Contract, names: Collection[str]) -> list[str]:
    """Returns these columns and all that they may be derived from, in the contract's order."""
    needed = set(names)
    for name in reversed(contract.columns):
        if name in needed:
            needed.update(mentioned(contract.columns, contract.columns[name].sql))
    return [name for name in contract.columns if name in needed]


def with_variants(
    engine: Engine, contract: Contract, landed: Landed, written_in: str, name: str, variants: Mapping[str, Column]
) -> Relation:
    """Selects one column as each of some variants of its keys reads it, with `ROW` and `_reasons`."""
    is_derived = name not in landed.inputs
    columns = {each: contract.columns[each] for each in with_sources(contract, [name] * is_derived)}
    inputs = {each: source for each, source in landed.inputs.items() if each in columns}
    inputs |= {} if is_derived else dict.fromkeys(variants, landed.inputs[name])
    narrowed = contract.model_copy(update={"columns": {**columns, **variants}, "expectations": {}, "deletes": None})
    return f"({typed_rows(engine, narrowed, replace(landed, inputs=inputs), written_in)})"


def with_texts(
    engine: Engine, contract: Contract, landed: Landed, written_in: str, typed: Collection[str], texts: Collection[str]
) -> Relation:
    """Selects `ROW`, the `typed` columns, and each of `texts` untrimmed. What was sent as a number has no text."""
    derived = [name for name in texts if contract.columns[name].sql]
    columns = {name: contract.columns[name] for name in with_sources(contract, [*typed, *derived])}
    inputs = {name: each for name, each in landed.inputs.items() if name in columns}
    for name in texts:
        column = contract.columns[name]
        kept = {"sql": column.sql, "null_values": column.null_values or None, "own_source": column.own_source}
        columns[text_of(name)] = Column.model_validate({"type": "string", "trim": False}).model_copy(update=kept)
        if name in landed.inputs:
            source = landed.inputs[name].as_text(engine.dialect)
            inputs[text_of(name)] = Typed(first_of([(source.was_number, "NULL")], source.value), pa.string())
    narrowed = contract.model_copy(update={"columns": columns, "expectations": {}})
    return f"({typed_rows(engine, narrowed, replace(landed, inputs=inputs), written_in)})"
