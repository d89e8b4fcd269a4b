"""Sorts a delivery's rows into those that pass the contract and those that are rejected."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from goldseam.config.contract import Contract
from goldseam.contracts.changes import change_columns
from goldseam.contracts.rules import ROW
from goldseam.contracts.spelling import Spelling
from goldseam.contracts.verdict import RowCounts, always_null
from goldseam.engines.base import Engine, Relation


@dataclass(frozen=True)
class Checked:
    passed: Relation
    """The contract's columns, `changes.change_columns` and `ROW`."""
    rejects: Relation
    """`ROW` and `_reasons`."""
    refused: Relation
    """The same rows as `rejects`, with what could be read of the contract's columns."""
    counts: RowCounts
    staged: tuple[Relation, ...]
    """What to drop from the engine once the rows are written."""
    suspects: Relation | None = None
    """Landed rows with every reject among them, which may be far fewer than all."""
    spelling: Spelling | None = None
    """What was detected, where all of a delivery's rows were checked."""


def passed_columns(contract: Contract) -> list[str]:
    return [*contract.columns, *change_columns(contract), *ROW]


def check(engine: Engine, contract: Contract, typed_rows: str) -> Checked:
    """Runs a query from `changes.typed_changes`, and counts the rules that its rows break."""
    sql, typed = engine.dialect, engine.stage(typed_rows)
    total, rejected, broken = 0, 0, Counter[str]()
    for reasons, kept, rows in engine.rows(f"SELECT _reasons, _kept, count(*) FROM {typed} GROUP BY _reasons, _kept"):
        total += rows
        rejected += rows if reasons else 0
        broken.update({rule: rows for rule in f"{reasons or ''},{kept or ''}".split(",") if rule})
    return Checked(
        f"(SELECT {sql.names(passed_columns(contract))} FROM {typed} WHERE _reasons IS NULL)",
        f"(SELECT {sql.names(ROW)}, _reasons FROM {typed} WHERE _reasons IS NOT NULL)",
        f"(SELECT * FROM {typed} WHERE _reasons IS NOT NULL)",
        RowCounts(total, rejected, 0, broken),
        (typed,),
    )


def blank_files(engine: Engine, contract: Contract, checked: Checked, sizes: Mapping[str, int]) -> dict[str, list[str]]:
    """Returns each required column that is null in every row of some file, with those files."""
    if len(sizes) < 2 or not any(f"{name}.required" in checked.counts.broken for name in contract.columns):
        return {}
    broken, found = defaultdict[str, Counter[str]](Counter), defaultdict[str, list[str]](list)
    query = f"SELECT _source_file, _reasons, count(*) FROM {checked.rejects} AS r GROUP BY 1, 2 ORDER BY 1"
    for file, reasons, rows in engine.rows(query):
        broken[file].update(dict.fromkeys(reasons.split(","), rows))
    for file, rules in broken.items():
        for name in always_null(sizes[file], rules, contract):
            found[name].append(file)
    return dict(found)
