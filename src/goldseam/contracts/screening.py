"""Checks a large delivery quickly, with the same result as `check`.

One quick pass finds the doubtful rows, and only those get the full check. The others are never staged: they are read
from bronze again as silver is written.
"""

from dataclasses import replace

from goldseam.config.contract import Contract
from goldseam.contracts.changes import typed_changes
from goldseam.contracts.check import Checked, check, passed_columns
from goldseam.contracts.inputs import Landed
from goldseam.contracts.rules import ROW, doubtful_rows
from goldseam.contracts.spelling import decimal_commas, detect_spelling
from goldseam.engines.base import Cause, Engine, EngineError

# Below this, the screening's own queries cost more than they save.
WORTH_ROWS = 100_000
_SAMPLE_ROWS = 20_000
_ODD_SHARE = 0.05


def screen(engine: Engine, contract: Contract, landed: Landed, written_in: str, is_one_file: bool) -> Checked | None:
    """Checks a delivery by screening. None if its rows are not mostly plain, or the first were a bad guide."""
    if landed.envelope or not _is_repeatable(contract, written_in):
        return None
    sql = engine.dialect
    first = replace(landed, rows=f"(SELECT * FROM {landed.rows} AS landed LIMIT {_SAMPLE_ROWS})")
    guess = detect_spelling(engine, contract, first, _ODD_SHARE)
    if guess.irregular:
        return None
    try:
        doubtful = engine.stage(doubtful_rows(engine, contract, landed, written_in, guess))
    except EngineError as error:
        # The contract's own SQL may fail on a value that was wrongly read as plain. And doubtful rows are staged
        # whole, where the full check stages only the contract's columns.
        if error.cause in (Cause.DATA, Cause.MEMORY):
            return None
        raise
    spelling = detect_spelling(engine, contract, replace(landed, rows=doubtful))
    if any(not guess.plain[name].has_decimal_commas for name in spelling.commas):
        engine.drop(doubtful)
        return None
    # The plain rows may be the only ones that show how a doubtful row's dot is meant.
    shown = decimal_commas(engine, contract, landed, [n for n, each in guess.plain.items() if each.has_decimal_commas])
    spelling = spelling.with_commas(shown)
    # A row's number is never null, and engines join quicker by `=`.
    same_row = " AND ".join(f"landed.{name} = d.{name}" for name in (("_row_number",) if is_one_file else ROW))
    others = replace(landed, rows=f"(SELECT * FROM {landed.rows} AS landed ANTI JOIN {doubtful} AS d ON {same_row})")
    columns = sql.names(passed_columns(contract))
    good = f"(SELECT {columns} FROM ({typed_changes(engine, contract, others, written_in, guess)}) AS typed)"
    checked = check(
        engine, contract, typed_changes(engine, contract, replace(landed, rows=doubtful), written_in, spelling)
    )
    [(total,)] = engine.rows(f"SELECT count(*) FROM {landed.rows} AS landed")
    return Checked(
        f"(SELECT * FROM {good} AS g UNION ALL SELECT * FROM {checked.passed} AS p)",
        checked.rejects,
        checked.refused,
        replace(checked.counts, total=total),
        (doubtful, *checked.staged),
        doubtful,
        spelling,
    )


def _is_repeatable(contract: Contract, written_in: str) -> bool:
    """Tells whether a row comes out the same each time that it is worked out. An expectation's clock is in no row."""
    derived = [column.sql for column in contract.columns.values() if column.sql]
    expected = [each.sql for each in contract.expectations.values()]
    if not derived and not expected:
        return True
    from goldseam.contracts.expressions import is_random, reads_clock

    try:
        return not (
            any(reads_clock(text, written_in) for text in derived)
            or any(is_random(text, written_in) for text in (*derived, *expected))
        )
    except EngineError:
        return False  # The full check says whose SQL is wrong.
