"""Detects how a delivery spells its numbers and times.

A column that is spelled plainly throughout needs only a cast, where the full parser is long to plan and slow to run.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from goldseam.config.contract import NUMBERS, TIMES, Contract
from goldseam.contracts.inputs import Landed
from goldseam.contracts.parse.numbers import is_undeclared, shows_decimal_comma, without_symbols
from goldseam.contracts.parse.steps import Layers
from goldseam.contracts.plain import Plain, plain_readings
from goldseam.engines.base import Engine, Relation

_FEW = 0.05
"""With no more odd values than this, a column is not tried in another plain reading."""

_Trial = tuple[str, int]
"""A column, and which of its plain readings."""


@dataclass(frozen=True)
class Spelling:
    plain: Mapping[str, Plain]
    commas: Mapping[str, Sequence[str]]
    """Columns with a decimal comma that the contract does not declare, and the files that show it."""
    irregular: Collection[str]
    """Columns that need the full parser."""

    def with_commas(self, shown: Mapping[str, Sequence[str]]) -> "Spelling":
        """Returns the spelling once these decimal commas are known. They unsettle a reading that has none."""
        unsettled = {name for name in shown if name in self.plain and not self.plain[name].has_decimal_commas}
        plain = {name: each for name, each in self.plain.items() if name not in unsettled}
        return Spelling(plain, {**self.commas, **shown}, {*self.irregular, *unsettled})


def detect_spelling(engine: Engine, contract: Contract, landed: Landed, odd_share: float = 0) -> Spelling:
    """Finds the plain columns: those in which at most `odd_share` of the values need more than a cast."""
    sql, readings, undeclared = engine.dialect, {}, []
    for name, source in landed.inputs.items():
        column = contract.columns[name]
        if column.kind not in (*NUMBERS, *TIMES) or source.needs_no_parse(column):
            continue
        readings[name] = plain_readings(sql, source, column)
        if column.kind in NUMBERS and is_undeclared(source.spelling_of(column)):
            undeclared.append(name)
    odd = _odd_shares(engine, landed, {(name, 0): each[0] for name, each in readings.items() if each})
    others = {
        (name, place): readings[name][place]
        for (name, _), share in odd.items()
        for place in range(1, len(readings[name]) if share > _FEW else 0)
    }
    odd |= _odd_shares(engine, landed, others)
    plain = {name: readings[name][place] for (name, place), share in reversed(odd.items()) if share <= odd_share}
    # The first reading has no comma, so a column that fits it throughout shows none.
    commas = decimal_commas(engine, contract, landed, [name for name in undeclared if odd[name, 0]])
    return Spelling(plain, {}, readings.keys() - plain.keys()).with_commas(commas)


def decimal_commas(engine: Engine, contract: Contract, landed: Landed, names: Collection[str]) -> dict[str, list[str]]:
    """Returns, for each of these columns that shows a decimal comma, the files in which it does."""
    sql = engine.dialect
    bare = {name: without_symbols(sql, landed.inputs[name].value, contract.columns[name]) for name in names}
    return files_showing(engine, landed.rows, {name: shows_decimal_comma(sql, text) for name, text in bare.items()})


def files_showing(engine: Engine, rows: Relation, conditions: Mapping[str, str]) -> dict[str, list[str]]:
    """Returns, for each of the named conditions that some row meets, the files with such a row."""
    if not conditions:
        return {}
    counts = ", ".join(f"count(CASE WHEN {condition} THEN 1 END)" for condition in conditions.values())
    found = engine.rows(f"SELECT _source_file, {counts} FROM {rows} AS landed GROUP BY 1 ORDER BY 1")
    files = {name: [row[0] for row in found if row[place]] for place, name in enumerate(conditions, start=1)}
    return {name: listed for name, listed in files.items() if listed}


def _odd_shares(engine: Engine, landed: Landed, readings: Mapping[_Trial, Plain]) -> dict[_Trial, float]:
    shares, layers = dict.fromkeys(readings, 0.0), Layers()
    read = {key: each.read(steps := layers.beside(), steps.let(each.sent)) for key, each in readings.items()}
    if odd := {key: each.is_odd for key, each in read.items() if each.is_odd != "FALSE"}:
        counted = ", ".join(f"count(CASE WHEN {condition} THEN 1 END)" for condition in odd.values())
        [(rows, *counts)] = engine.rows(f"SELECT count(*), {counted} FROM {layers.over(landed.rows, '1 AS _one')} AS r")
        shares |= {key: count / (rows or 1) for key, count in zip(odd, counts, strict=True)}
    return shares
