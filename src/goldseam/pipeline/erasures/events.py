"""Takes the row before out of a Debezium event that stays, since its row after is not of an erased subject."""

import json

import pyarrow as pa

from goldseam.engines.base import Engine, Relation
from goldseam.pipeline.bronze_rows import ADDED, PLACE


def can_drop_before(schema: pa.Schema) -> bool:
    """An event inside a struct cannot be changed, and goes whole."""
    return "payload" not in schema.names or schema.field("payload").type == pa.string()


def without_before(engine: Engine, rows: Relation, schema: pa.Schema, places: Relation) -> Relation:
    """Returns rows of bronze or quarantine, with no row before in those at these `places`."""
    sql, is_one = engine.dialect, "e._row_number IS NOT NULL"
    values, same = {name: sql.names([name], "r") for name in schema.names}, sql.same(PLACE, "r", "e")
    if "before" in values:
        values["before"] = f"CASE WHEN NOT {is_one} THEN {values['before']} END"
    if "payload" in values:
        wrapped = f"SELECT {sql.names(PLACE, 'r')}, r.payload FROM {rows} AS r SEMI JOIN {places} AS e ON {same}"
        changed = [row | {"payload": _nulled(row["payload"])} for row in engine.stream(wrapped).read_all().to_pylist()]
        columns = pa.schema([*map(ADDED.field, PLACE), ("payload", pa.string())])
        places = engine.stream_in(pa.Table.from_pylist(changed, columns).to_reader())
        values["payload"] = f"CASE WHEN {is_one} THEN e.payload ELSE r.payload END"
    selected = ", ".join(f"{value} AS {sql.name(name)}" for name, value in values.items())
    return f"(SELECT {selected} FROM {rows} AS r LEFT JOIN {places} AS e ON {same})"


def _nulled(event: str | None) -> str | None:
    """Changes only that one value of the text, so that numbers stay as they were written."""
    decoder, end = json.JSONDecoder(parse_int=str), 0
    while event and event[(start := _skipped(event, end))] != "}":
        name, start = decoder.raw_decode(event, start)
        _, end = decoder.raw_decode(event, start := _skipped(event, start))
        if name == "before":
            return f"{event[:start]}null{event[end:]}"
    return event


def _skipped(text: str, place: int) -> int:
    """Returns where the next name or value begins."""
    return len(text) - len(text[place:].lstrip().removeprefix("{" if not place else ":").removeprefix(",").lstrip())
