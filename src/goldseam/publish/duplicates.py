"""Reduces one batch to one row for each key. The others are duplicates, or conflicts where none is the newest."""

from collections.abc import Sequence
from dataclasses import dataclass

from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import Dialect

KEY_CONFLICT = "key.conflict"


@dataclass(frozen=True)
class Reduced:
    rows: Relation
    """The rows that count, in the mode's own columns."""
    duplicates: int = 0
    conflicts: int = 0
    rejects: Relation | None = None
    """The row ids of the conflicts, with `_reasons`. None where there are none."""
    staged: tuple[Relation, ...] = ()
    """What to drop from the engine once the rows are written."""


def one_row_per_key(
    engine: Engine,
    rows: Relation,
    columns: Sequence[str],
    key: Sequence[str],
    order_by: Sequence[str],
    row_id: Sequence[str],
) -> Reduced:
    """Keeps each key's newest row. Where a key's newest rows differ, all of those are rejected."""
    sql = engine.dialect
    selected = f"SELECT {sql.names(columns, 'v')} FROM {rows} AS v"
    repeated = f"({_repeated(sql, rows, key)})"
    if not key or not engine.may_repeat(rows, key):
        return Reduced(f"({selected})")
    # Only repeated keys are sorted, which is nearly always a small part of the batch.
    rivals = f"(SELECT v.* FROM {rows} AS v SEMI JOIN {repeated} AS r ON {sql.same(key, 'v', 'r')})"
    losers = engine.stage(_losers(sql, rivals, columns, key, order_by, row_id))
    [(lost, conflicts)] = engine.rows(f"SELECT count(*), count(_reasons) FROM {losers}")
    return Reduced(
        f"({selected} ANTI JOIN {losers} AS l ON {sql.same(row_id, 'v', 'l')})",
        lost - conflicts,
        conflicts,
        f"(SELECT * FROM {losers} WHERE _reasons IS NOT NULL)" if conflicts else None,
        (losers,),
    )


def split_by_repeats(engine: Engine, rows: Relation, key: Sequence[str]) -> tuple[Relation, Relation | None]:
    """Returns the rows whose key occurs once, and the others, if any. Only those need sorting."""
    sql = engine.dialect
    repeated = engine.stage(_repeated(sql, rows, key))
    if not engine.rows(f"SELECT 1 FROM {repeated} AS r LIMIT 1"):
        return rows, None
    single, others = (
        f"(SELECT v.* FROM {rows} AS v {join} JOIN {repeated} AS r ON {sql.same(key, 'v', 'r')})"
        for join in ("ANTI", "SEMI")
    )
    return single, others


def _repeated(sql: Dialect, rows: Relation, key: Sequence[str]) -> str:
    return f"SELECT {sql.names(key)} FROM {rows} AS v GROUP BY {sql.names(key)} HAVING count(*) > 1"


def _losers(
    sql: Dialect,
    rivals: Relation,
    columns: Sequence[str],
    key: Sequence[str],
    order_by: Sequence[str],
    row_id: Sequence[str],
) -> str:
    """Selects the rows that give way to another with their key: duplicates, and conflicts, which have a reason."""
    version, row = sql.names((*key, *order_by)), sql.names(row_id)
    newest_first = "".join(f"{sql.name(name)} DESC NULLS LAST, " for name in order_by)
    ranked = f"""
        SELECT {sql.names(dict.fromkeys((*key, *order_by, *row_id)))},
               row_number() OVER (PARTITION BY {sql.names(key)} ORDER BY {newest_first}{row}) AS _place,
               dense_rank() OVER (PARTITION BY {version} ORDER BY {sql.names(columns)}) AS _variant
        FROM {rivals} AS rivals"""
    judged = f"""
        SELECT {row}, _place,
               CASE WHEN min(_place) OVER (PARTITION BY {version}) = 1
                     AND max(_variant) OVER (PARTITION BY {version}) > 1
                    THEN {sql.text(KEY_CONFLICT)} END AS _reasons
        FROM ({ranked}) AS ranked"""
    return f"SELECT {row}, _reasons FROM ({judged}) AS judged WHERE _place > 1 OR _reasons IS NOT NULL"
