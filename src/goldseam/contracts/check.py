"""Sorts a delivery's rows into those that pass, rejects and duplicates."""

from collections import Counter
from dataclasses import dataclass

from goldseam.config.contract import Contract
from goldseam.contracts.binding import Landed
from goldseam.contracts.rules import ROW, typed_rows
from goldseam.contracts.verdict import KEY_CONFLICT, Tally
from goldseam.engines.base import Engine, Relation


@dataclass(frozen=True)
class Checked:
    passed: Relation
    """The contract's columns; one row a key."""
    rejects: Relation
    """`ROW` and `_reasons`."""
    tally: Tally
    staged: tuple[Relation, ...]
    """What to drop from the engine once the rows are written."""
    doubtful: Relation | None = None
    """Landed rows with every reject among them, which may be far fewer than all."""


def check(engine: Engine, contract: Contract, landed: Landed, written_in: str, keys: Relation | None = None) -> Checked:
    """With `keys`, only the rows that have one of them are looked at."""
    query = typed_rows(engine, contract, landed, written_in)
    if keys is not None:
        query = f"SELECT r.* FROM ({query}) AS r SEMI JOIN {keys} AS k ON {engine.dialect.same(contract.key, 'r', 'k')}"
    return sort_out(engine, contract, engine.stage(query))


def sort_out(engine: Engine, contract: Contract, typed: Relation) -> Checked:
    """`typed` is the staged result of `typed_rows`."""
    sql = engine.dialect
    total, rejected, broken = 0, 0, Counter[str]()
    for reasons, kept, rows in engine.rows(f"SELECT _reasons, _kept, count(*) FROM {typed} GROUP BY _reasons, _kept"):
        total += rows
        rejected += rows if reasons else 0
        broken.update({rule: rows for rule in f"{reasons or ''},{kept or ''}".split(",") if rule})
    valid = f"(SELECT * FROM {typed} WHERE _reasons IS NULL)"
    rejects = f"SELECT {sql.names(ROW)}, _reasons FROM {typed} WHERE _reasons IS NOT NULL"
    columns = sql.names(contract.columns, of="v")
    if not contract.key or not _has_repeated_key(engine, contract, valid):
        return Checked(
            f"(SELECT {columns} FROM {valid} AS v)", f"({rejects})", Tally(total, rejected, 0, broken), (typed,)
        )
    losers = engine.stage(_losers(engine, contract, valid))
    [(lost, conflicts)] = engine.rows(f"SELECT count(*), count(_reasons) FROM {losers}")
    broken.update({KEY_CONFLICT: conflicts} if conflicts else {})
    return Checked(
        f"(SELECT {columns} FROM {valid} AS v ANTI JOIN {losers} AS l ON {sql.same(ROW, 'v', 'l')})",
        f"({rejects} UNION ALL SELECT * FROM {losers} WHERE _reasons IS NOT NULL)",
        Tally(total, rejected + conflicts, lost - conflicts, broken),
        (typed, losers),
    )


def repeated_keys(engine: Engine, contract: Contract, valid: Relation) -> str:
    key = engine.dialect.names(contract.key)
    return f"SELECT {key} FROM {valid} AS v GROUP BY {key} HAVING count(*) > 1"


def _has_repeated_key(engine: Engine, contract: Contract, valid: Relation) -> bool:
    return bool(engine.rows(f"SELECT 1 FROM ({repeated_keys(engine, contract, valid)}) AS repeated LIMIT 1"))


def _losers(engine: Engine, contract: Contract, valid: Relation) -> str:
    """Rows that give way to another with their key: duplicates, and conflicts, which have a reason."""
    sql = engine.dialect
    key, version = sql.names(contract.key), sql.names((*contract.key, *contract.order_by))
    newest_first = "".join(f"{sql.name(name)} DESC NULLS LAST, " for name in contract.order_by)
    # Only repeated keys are sorted, which is nearly always a small part of the batch.
    repeated = repeated_keys(engine, contract, valid)
    ranked = f"""
        SELECT {sql.names(dict.fromkeys((*contract.key, *contract.order_by, *ROW)))},
               row_number() OVER (PARTITION BY {key} ORDER BY {newest_first}{sql.names(ROW)}) AS _place,
               dense_rank() OVER (PARTITION BY {version} ORDER BY {sql.names(contract.columns)}) AS _variant
        FROM {valid} AS v SEMI JOIN ({repeated}) AS r ON {sql.same(contract.key, "v", "r")}"""
    judged = f"""
        SELECT {sql.names(ROW)}, _place,
               CASE WHEN min(_place) OVER (PARTITION BY {version}) = 1
                     AND max(_variant) OVER (PARTITION BY {version}) > 1
                    THEN {sql.text(KEY_CONFLICT)} END AS _reasons
        FROM ({ranked}) AS ranked"""
    return f"SELECT {sql.names(ROW)}, _reasons FROM ({judged}) AS judged WHERE _place > 1 OR _reasons IS NOT NULL"
