"""Finds the numbers that loaded although their separator may mean something else, as `1.500` does in Germany."""

from dataclasses import replace

import pyarrow as pa

from goldseam.codes.doubts import Doubt
from goldseam.config.contract import NUMBERS, Contract
from goldseam.contracts.inputs import Landed
from goldseam.contracts.parse.numbers import doubtful_mark, is_undeclared, without_symbols
from goldseam.contracts.rules import bind_expression, known_to
from goldseam.contracts.spelling import Spelling, files_showing
from goldseam.contracts.texts import text_of, with_texts
from goldseam.contracts.verdict import named_files
from goldseam.engines.base import Engine, Relation

_ADVICE = {
    ".": "dots of {name} were read as decimal points, but each could group thousands",
    ",": "commas of {name} were read as grouping thousands, but each could be a decimal comma",
}


def separator_doubts(
    engine: Engine, contract: Contract, landed: Landed, written_in: str, spelling: Spelling, suspects: Relation | None
) -> list[Doubt]:
    """Returns a doubt for each column in which some file has such a number, and no value that settles it.

    Such a number is not plain, so unless it is derived it is among the `suspects` of a screening, which are few.
    """
    sql, marks = engine.dialect, {}
    for name, column in contract.columns.items():
        if column.kind not in NUMBERS or not is_undeclared(column) or not (mark := doubtful_mark(column)):
            continue
        if column.sql:
            usable = known_to(contract, column, contract.columns)
            is_text = bind_expression(engine, contract, name, column.sql, usable, written_in).type == pa.string()
        else:
            is_text = name in spelling.irregular and landed.inputs[name].type == pa.string()
        if is_text:
            marks[name] = mark
    if not marks:
        return []
    conditions = {}
    for name, mark in marks.items():
        text = without_symbols(sql, sql.trimmed(sql.name(text_of(name))), contract.columns[name])
        conditions[name] = sql.matches(text, mark.doubtful)
        conditions[text_of(name)] = sql.matches(text, mark.settling)
    if suspects and not any(contract.columns[name].sql for name in marks):
        texts = with_texts(engine, contract, replace(landed, rows=suspects), written_in, (), marks)
        if not files_showing(engine, texts, {name: conditions[name] for name in marks}):
            return []
    shown = files_showing(engine, with_texts(engine, contract, landed, written_in, (), marks), conditions)
    doubts = []
    for name, mark in marks.items():
        # Beside a decimal comma, such numbers have been rejected as ambiguous.
        settled = {*shown.get(text_of(name), ()), *spelling.commas.get(name, ())}
        if files := [file for file in shown.get(name, ()) if file not in settled]:
            advice = _ADVICE[mark.sign].format(name=contract.columns[name].sent_for or name)
            doubts.append(
                Doubt(
                    f"In {named_files(files)}, the {advice}. Declare its "
                    f'`decimal_separator: "{mark.sign}"` or `thousands_separator: "{mark.sign}"`, and replay the batch.'
                )
            )
    return doubts
