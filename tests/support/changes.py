"""Contracts with deletes or a history, and Debezium's events."""

import json

CITIES = {
    "key": ["id"],
    "max_reject_ratio": 0.5,
    "columns": {"id": "long", "city": {"type": "string", "max_length": 12}},
}
MISSING = CITIES | {"deletes": "missing"}
FEED = CITIES | {
    "order_by": ["seq"],
    "deletes": {"when": "op = 'D'"},
    "columns": {"id": "long", "city": {"type": "string", "required": True}, "seq": "long", "op": "string"},
}
HISTORY = {"write": "history"}
TASK = "Sales_Shop.t"


def history(lakehouse, *columns):
    """Silver's rows with their bounds. A date is its day of the month."""
    rows = lakehouse.rows("silver.t", "id", "_valid_from", "_valid_to", *(columns or ["city"]))
    return [(key, *values, *(getattr(each, "day", each) for each in (start, end))) for key, start, end, *values in rows]


def rebuilt_is_the_same(lakehouse):
    names = lakehouse.delta("silver.t").schema().to_arrow().names
    before = lakehouse.rows("silver.t", *names)
    [task] = lakehouse.project.rebuild("silver.t").tasks
    assert task.succeeded, task.message
    return lakehouse.rows("silver.t", *names) == before


def drop(lakehouse, name, content):
    """Adds a file to an incremental entity and loads it. ` / ` separates a text's lines; a list is JSON Lines."""
    lines = content.split(" / ") if isinstance(content, str) else map(json.dumps, content)
    lakehouse.write(f"landing/in/{name}", "".join(f"{line}\n" for line in lines).encode())
    return lakehouse.run(1).tasks[0]


def event(op, lsn, row=None, at=None, **more):
    """A PostgreSQL event. It is committed `at` seconds after the epoch, which is its `lsn` by default."""
    source = {"connector": "postgresql", "table": "t", "lsn": lsn, "ts_ms": (lsn if at is None else at) * 1000}
    rows = {"before": row, "after": None} if op == "d" else {"before": None, "after": row}
    return rows | {"source": source, "op": op, "ts_ms": 1_800_000_000_000} | more
