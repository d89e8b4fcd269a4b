"""Finds a column whose amounts are in two currencies, which silver would hold as numbers of one kind."""

from collections.abc import Iterator

from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import listed
from goldseam.config.contract import NUMBERS, Contract
from goldseam.contracts.inputs import Landed
from goldseam.contracts.parse.numbers import any_symbol
from goldseam.contracts.spelling import Spelling, files_showing
from goldseam.contracts.texts import text_of, with_texts
from goldseam.engines.base import Engine

_NO_SYMBOL = r"[^\pL\p{Sc}%]*"


def currency_doubts(
    engine: Engine, contract: Contract, landed: Landed, written_in: str, spelling: Spelling
) -> Iterator[Doubt]:
    """Doubts a column that has several of the contract's `symbols`. To list them on the column is to allow that."""
    sql = engine.dialect
    for name, column in contract.columns.items():
        symbols = {each.rstrip(".") for each in column.symbols or ()}
        if not (column.shares_symbols and len(symbols) > 1 and column.kind in NUMBERS and name in spelling.irregular):
            continue
        text = sql.name(text_of(name))
        has = {each: sql.matches(text, _NO_SYMBOL + any_symbol([each]) + _NO_SYMBOL) for each in sorted(symbols)}
        if len(shown := files_showing(engine, with_texts(engine, contract, landed, written_in, (), [name]), has)) > 1:
            yield Doubt(
                f"Amounts of {column.sent_for or name} came in {listed(shown)}, and silver does not say which. Keep "
                "the currency in a column of its own, or make sure that it is one; then list the `symbols` on the "
                "column itself."
            )
