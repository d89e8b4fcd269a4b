"""Merging rows into silver by key, rewriting only the files that hold affected rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from goldseam.config.contract import Contract
from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import Dialect
from goldseam.lake.selection import Selection, overlaps
from goldseam.lake.table import DataFile, Table

Recover = Callable[[Relation], Sequence[Relation]]
"""Finds the rows that other accepted deliveries have for some keys."""


@dataclass(frozen=True)
class Rewrite:
    remove: list[DataFile]
    queries: list[str]
    """The rows that take those files' place."""


def newest(sql: Dialect, contract: Contract, rows: Relation) -> Relation:
    """Of rows from several batches, the one that wins for each key."""
    order = ", ".join(f"{sql.name(name)} DESC NULLS LAST" for name in (*contract.order_by, "_batch_id"))
    ranked = f"SELECT *, row_number() OVER (PARTITION BY {sql.names(contract.key)} ORDER BY {order}) AS _place"
    return f"(SELECT {silver_columns(sql, contract)} FROM ({ranked} FROM {rows} AS r) AS ranked WHERE _place = 1)"


def silver_columns(sql: Dialect, contract: Contract, of: str = "") -> str:
    return sql.names((*contract.columns, "_batch_id", "_snapshot_date"), of)


def union(sql: Dialect, contract: Contract, relations: Sequence[Relation]) -> Relation:
    selects = (f"SELECT {silver_columns(sql, contract)} FROM {rows} AS u" for rows in relations)
    return f"({' UNION ALL '.join(selects)})"


def upsert(
    engine: Engine, contract: Contract, silver: Table, incoming: Relation, retired: Selection, recover: Recover
) -> Rewrite:
    """Takes the `retired` rows out and merges `incoming` in, which has one row for each key."""
    sql = engine.dialect
    same_key = sql.same(contract.key, "i", "s")
    wins, is_retired = _at_least_as_new(sql, contract), retired.condition(sql, "s")
    whole, mixed = retired.files()
    holders = []
    if whole or mixed:
        old = f"(SELECT * FROM {silver.relation(engine, whole + mixed, with_file=True)} AS s WHERE {is_retired})"
        holders = [(whole + mixed)[at] for (at,) in engine.rows(f"SELECT DISTINCT _file FROM {old} AS s")]
    if holders:
        # A retired row may have beaten another batch's. Unless its successor is as new, that one can win again.
        keys = sql.names(contract.key, "s")
        orphans = engine.stage(f"SELECT {keys} FROM {old} AS s ANTI JOIN {incoming} AS i ON {same_key} AND {wins}")
        if engine.rows(f"SELECT 1 FROM {orphans} LIMIT 1") and (recovered := recover(orphans)):
            affected = f"(SELECT i.* FROM {incoming} AS i SEMI JOIN {orphans} AS s ON {same_key})"
            others = f"(SELECT i.* FROM {incoming} AS i ANTI JOIN {orphans} AS s ON {same_key})"
            best = engine.stage(
                f"SELECT * FROM {newest(sql, contract, union(sql, contract, [affected, *recovered]))} AS n"
            )
            incoming = union(sql, contract, [others, best])
    candidates = _may_hold_keys(engine, contract, silver, incoming)
    contests = engine.stage(
        f"SELECT {sql.names(contract.key, 's')}, s._file, {wins} AS _won "
        f"FROM {silver.relation(engine, candidates, with_file=True)} AS s JOIN {incoming} AS i ON {same_key} "
        f"WHERE NOT {is_retired}"
    )
    results = engine.rows(f"SELECT DISTINCT _file, _won FROM {contests}")
    beaten = {candidates[at].path for at, won in results if won} | {file.path for file in holders}
    remove = [file for file in silver.files if file.path in beaten]
    winners = f"SELECT * FROM {incoming} AS i"
    if not all(won for _, won in results):
        winners += f" ANTI JOIN (SELECT * FROM {contests} WHERE NOT _won) AS s ON {same_key}"
    survivors = (
        f"SELECT {silver_columns(sql, contract, 's')} FROM {silver.relation(engine, remove)} AS s "
        f"ANTI JOIN (SELECT * FROM {contests} WHERE _won) AS i ON {same_key} WHERE NOT {is_retired}"
    )
    return Rewrite(remove, [survivors, winners] if remove else [winners])


def _at_least_as_new(sql: Dialect, contract: Contract) -> str:
    """Whether row `i` beats or equals row `s`: by `order_by`, where null is lowest, and then by batch."""
    condition = "i._batch_id >= s._batch_id"
    for name in map(sql.name, reversed(contract.order_by)):
        greater = f"coalesce(i.{name} > s.{name}, s.{name} IS NULL)"
        condition = f"CASE WHEN i.{name} IS NOT DISTINCT FROM s.{name} THEN {condition} ELSE {greater} END"
    return f"({condition})"


def _may_hold_keys(engine: Engine, contract: Contract, silver: Table, incoming: Relation) -> list[DataFile]:
    comparable = (pa.int32(), pa.int64(), pa.string(), pa.date32())
    # Bounds say nothing of nulls, so only a key column that cannot be null rules a file out.
    names = [name for name in contract.key if contract.columns[name].required]
    names = [name for name in names if silver.schema.field(name).type in comparable]
    files = silver.files
    if not names or len(files) < 2:
        return files
    ranges = ", ".join(f"min({name}), max({name})" for name in map(engine.dialect.name, names))
    [limits] = engine.rows(f"SELECT {ranges} FROM {incoming} AS i")
    if limits[0] is None:
        return []
    tests = [
        [overlaps(bounds, low, high) for bounds in silver.bounds(name)]
        for name, low, high in zip(names, limits[::2], limits[1::2], strict=True)
    ]
    return [file for file, *verdicts in zip(files, *tests, strict=True) if all(verdicts)]
