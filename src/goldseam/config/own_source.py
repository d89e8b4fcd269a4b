"""Tells whether a derived column's SQL reads the source's column of its own name, and as what."""

from enum import Enum, auto
from functools import lru_cache

from goldseam.config.names import normalize


class OwnUse(Enum):
    TEXT = auto()
    NUMBER = auto()


@lru_cache(maxsize=256)
def own_use(name: str, sql: str | None, dialect: str) -> OwnUse | None:
    """Returns NUMBER where the SQL calculates with the name. None where it lacks it, or cannot be parsed."""
    if not sql or f"_{normalize(name)}_" not in f"_{normalize(sql)}_":
        return None
    from sqlglot import exp, parse_one
    from sqlglot.errors import SqlglotError

    try:
        tree = parse_one(sql, read=dialect)
    except SqlglotError:
        return None
    uses = [each for each in tree.find_all(exp.Column) if normalize(each.parts[0].name) == normalize(name)]
    arithmetic = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Abs, exp.Round, exp.UnixToTime)
    comparisons = (exp.LT, exp.LTE, exp.GT, exp.GTE)
    for parent in filter(None, (each.parent for each in uses)):
        is_compared = isinstance(parent, comparisons) and any(side.is_number for side in parent.iter_expressions())
        if is_compared or isinstance(parent, arithmetic):
            return OwnUse.NUMBER
    return OwnUse.TEXT if uses else None
