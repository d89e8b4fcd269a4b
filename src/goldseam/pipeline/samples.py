"""A few offending rows as a sentence of a message, with sensitive values masked."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from goldseam.codes.phrases import as_sample
from goldseam.config.secrets import MASK
from goldseam.engines.base import Engine, Relation

_ROWS, _COLUMNS, _LONGEST_VALUE = 3, 8, 40


def samples(engine: Engine, rows: Relation, schema: pa.Schema, hidden: Collection[str]) -> str:
    """Returns a sentence, with a space before it, that shows the first rows."""
    fields = list(schema)[:_COLUMNS]
    found = first_rows(engine, rows, fields, hidden, _ROWS)
    pairs = ((f"{field.name}: {value}" for field, value in zip(fields, row, strict=True)) for row in found)
    more = ", …" * (len(schema) > _COLUMNS)
    return as_sample(*(", ".join(row) + more for row in pairs))


def first_rows(
    engine: Engine, rows: Relation, fields: Sequence[pa.Field], hidden: Collection[str], limit: int
) -> list[list[str]]:
    """Returns the first rows as short texts. Hidden values never leave the engine."""
    sql = engine.dialect
    texts = [
        f"CASE WHEN r.{sql.name(field.name)} IS NOT NULL THEN {sql.text(MASK)} END"
        if field.name in hidden
        else sql.as_text(sql.cast(f"r.{sql.name(field.name)}", field.type), field.type)
        for field in fields
    ]
    selected = ", ".join(f"{text} AS _shown_{place}" for place, text in enumerate(texts))
    order = ", ".join(str(place + 1) for place in range(len(texts)))
    found = engine.rows(f"SELECT {selected} FROM {rows} AS r ORDER BY {order} LIMIT {limit}")
    return [[*map(_plain, row)] for row in found]


def _plain(value: str | None) -> str:
    text = "null" if value is None else " ".join(value.split()) or "''"
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
