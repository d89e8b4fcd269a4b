import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.support.changes import CITIES, HISTORY, TASK, drop, event, rebuilt_is_the_same
from tests.support.histories import HISTORIES
from tests.support.real_data import real_data
from tests.support.spark import ONCE_ON_SPARK

PRODUCTS = {"key": ["id"], "columns": {"id": "long", "name": {"type": "string", "required": True}, "weight": "double"}}
UNAVAILABLE = "__debezium_unavailable_value"


def debezium(lakehouse, contract=CITIES, **columns):
    contract = contract | ({"columns": {"id": "long", **columns}} if columns else {})
    lakehouse.entity(contract, path="in/*", mode="incremental", changes="debezium")


def row(key, city):
    return {"id": key, "city": city}


def history(lakehouse):
    rows = lakehouse.rows("silver.t", "id", "_valid_from", "_valid_to", "city")
    return [(key, city, start.timestamp(), end and end.timestamp()) for key, start, end, city in rows]


def with_schema(payload, **fields):
    fields = [{"field": "id", "type": "int32"}, *({"field": name, **each} for name, each in fields.items())]
    rows = [{"type": "struct", "field": name, "fields": fields} for name in ("before", "after")]
    return {"schema": {"type": "struct", "fields": rows}, "payload": payload}


def captured(name):
    return [json.loads(line) for line in (real_data("debezium") / f"{name}.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("seed", range(HISTORIES or 2))
@pytest.mark.parametrize("name", ["mysql-products", "mysql-products-with-schema"])
@ONCE_ON_SPARK
@pytest.mark.repeats_on_spark
def test_captured_events_give_their_answer_in_any_order_and_split(lakehouse, name, seed):
    debezium(lakehouse, PRODUCTS | (HISTORY if seed % 2 == 0 else {}))
    chance, events = random.Random(f"{name} {seed}"), captured(name)
    # After a crash, the connector sends some events again.
    events = chance.sample(events, len(events)) + chance.sample(events, 3)
    files = 2 + seed % 7
    for number in range(files):
        assert drop(lakehouse, f"{number}.jsonl", events[number::files]).status == "OK"
    is_current = "_valid_to is null" if seed % 2 == 0 else "true"
    weights = dict(lakehouse.sql(f"select id, weight from silver.t where {is_current}"))
    assert (sorted(weights), round(sum(weights.values()), 3)) == (list(range(101, 111)), 42.565)
    assert len(lakehouse.rows("silver.t")) == (14 if seed % 2 == 0 else 10)


def test_a_captured_delete_with_no_key_is_rejected(lakehouse):
    debezium(lakehouse, PRODUCTS | {"max_reject_ratio": 0.1})
    task = drop(lakehouse, "1.jsonl", captured("postgres-products-replica-identity"))
    assert (task.code, "includes 1 delete" in task.message) == ("RAW-QUARANTINE", True)
    assert lakehouse.rows("quarantine.t", "_reasons", "op") == [("id.required,delete.rejected", "d")]


@pytest.mark.parametrize("tombstone", [None, {"schema": None, "payload": None}])
def test_a_changed_key_leaves_no_old_row_and_a_null_message_is_no_reject(lakehouse, tombstone):
    debezium(lakehouse)
    task = drop(
        lakehouse,
        "1.jsonl",
        [event("c", 1, row(1, "a")), event("d", 2, {"id": 1}), tombstone, event("c", 2, row(2, "a"))],
    )
    assert (task.status, task.total_rows, task.duplicate_rows, task.deleted_rows) == ("OK", 4, 1, 1)
    assert drop(lakehouse, "2.jsonl", [tombstone]).status == "OK"
    assert drop(lakehouse, "3.jsonl", [event("d", 3, {"id": 7})]).status == "OK"
    assert lakehouse.rows("silver.t") == [(2, "a")]


@pytest.mark.parametrize(
    "positions",
    [
        [{"lsn": 9}, {"lsn": 10}],
        [{"file": "bin.000009", "pos": 900, "row": 0}, {"file": "bin.000010", "pos": 4, "row": 0}],
        [{"file": "bin.999999", "pos": 4, "row": 9}, {"file": "bin.1000000", "pos": 4, "row": 1}],
        [
            {"commit_lsn": f"00000027:00000{each}:0003", "change_lsn": "00000027:00000758:0002"}
            for each in ("9f8", "a00")
        ],
        [{"scn": "99"}, {"scn": "100"}],
        [{"scn": "1000"}, {"scn": "990", "commit_scn": "1010"}],
    ],
)
def test_the_log_position_orders_changes_even_against_the_clock(lakehouse, positions):
    debezium(lakehouse, CITIES | HISTORY)
    first, second = (
        event("u", 0, row(1, city), source=position | {"ts_ms": at})
        for city, position, at in zip("ab", positions, (5000, 4000), strict=True)
    )
    assert drop(lakehouse, "1.jsonl", [second, first]).status == "OK"
    assert history(lakehouse) == [(1, "b", 5, None)]


def test_an_event_with_no_position_is_placed_by_its_time(lakehouse):
    debezium(lakehouse, CITIES | HISTORY)
    drop(lakehouse, "1.jsonl", [event("c", 1, row(1, "a")), event("r", None, row(1, "c"), at=8)])
    drop(lakehouse, "2.jsonl", [event("u", 5, row(1, "b"))])
    assert history(lakehouse) == [(1, "a", 1, 5), (1, "b", 5, 8), (1, "c", 8, None)]


def test_a_log_that_starts_again_is_doubted_and_the_advice_mends_it(lakehouse):
    debezium(lakehouse)
    drop(lakehouse, "1.jsonl", [event("c", 900, row(1, "a"))])
    assert "source.ts_ms" in drop(lakehouse, "2.jsonl", [event("u", 4, row(1, "b"), at=90_000)]).message
    debezium(
        lakehouse,
        CITIES | {"order_by": "at"},
        city="string",
        at={"type": "timestamp", "from": "source.ts_ms", "timezone": "Asia/Tokyo"},
    )
    assert lakehouse.project.rebuild("silver.t").status == "OK"
    assert lakehouse.rows("silver.t") == [(1, "b", datetime.fromtimestamp(90_000, UTC))]


def logical(name, **more):
    return {"name": name if "." in name else f"io.debezium.time.{name}", **more}


DECIMAL = logical("org.apache.kafka.connect.data.Decimal", parameters={"scale": "4"})
MOMENT = datetime(2026, 1, 1, 0, 0, 0, 123000, UTC)
DECODED = {
    "a": ("decimal(9,4)", DECIMAL, "BAg=", Decimal("0.1032")),
    "b": ("decimal(9,4)", DECIMAL, "+/g=", Decimal("-0.1032")),
    "c": (
        "decimal(9,2)",
        logical("io.debezium.data.VariableScaleDecimal"),
        {"scale": 2, "value": "AJw="},
        Decimal("1.56"),
    ),
    "d": ("date", logical("Date"), 20454, date(2026, 1, 1)),
    "e": ("timestamp", logical("Timestamp"), 1767225600123, MOMENT),
    "f": ("timestamp", logical("MicroTimestamp"), 1767225600123000, MOMENT),
    "g": ("timestamp", logical("NanoTimestamp"), 1767225600123000000, MOMENT),
    "h": ("timestamp", logical("ZonedTimestamp"), "2026-01-01T01:00:00.123+01:00", MOMENT),
    "i": ("timestamp", logical("MicroTimestamp"), -500_000, datetime(1969, 12, 31, 23, 59, 59, 500_000, UTC)),
    "j": ("string", logical("MicroTime"), 34_200_500_000, "09:30:00.5"),
    "k": ("string", DECIMAL, "BAg=", "0.1032"),
    "l": ("long", {"type": "string"}, "1234", 1234),
    "m": ("boolean", {"type": "boolean"}, True, True),
}


def test_values_are_decoded_by_their_schema(lakehouse):
    debezium(lakehouse, **{name: case[0] for name, case in DECODED.items()})
    payload = event("c", 1, {"id": 1} | {name: case[2] for name, case in DECODED.items()})
    task = drop(lakehouse, "1.json", [with_schema(payload, **{name: case[1] for name, case in DECODED.items()})])
    assert task.status == "OK", task.message
    assert lakehouse.rows("silver.t") == [(1, *(case[3] for case in DECODED.values()))]


@pytest.mark.parametrize(
    ("kind", "sent", "read"),
    [
        ("date", [20454], [date(2026, 1, 1)]),
        ("decimal(9,2)", [{"scale": 2, "value": "AJw="}, "1.50", "1234"], [Decimal("1.56"), Decimal("1.5"), 1234]),
        ("decimal(9,2)", ["BAg=", "1234"], []),
        ("timestamp", [1767225600123], []),
        ("date", [1767225600123], []),
    ],
)
def test_nothing_that_a_schema_would_say_is_guessed(lakehouse, kind, sent, read):
    debezium(lakehouse, v=kind)
    task = drop(lakehouse, "1.jsonl", [event("c", 1, {"id": key, "v": value}) for key, value in enumerate(sent)])
    if read:
        assert lakehouse.rows("silver.t") == list(enumerate(read))
    else:
        assert (task.code, "only the event's schema says how" in task.message) == ("RAW-REJECTS", True)
        assert lakehouse.rows("quarantine.t", "_reason") == [("v.encoded",)] * len(sent)


@ONCE_ON_SPARK
def test_an_unavailable_value_is_unchanged_and_a_null_is_not(lakehouse):
    debezium(lakehouse, note="string", n={"type": "int", "required": True}, size={"type": "int", "sql": "length(note)"})
    late = drop(lakehouse, "1.jsonl", [event("u", 3, {"id": key, "note": UNAVAILABLE, "n": 3}) for key in (1, 2)])
    assert (late.code, "calls note, size unchanged" in late.message) == ("RAW-SUSPECT", True)
    earlier = [event("c", 1, {"id": key, "note": "long", "n": 1}) for key in (1, 2)]
    assert drop(lakehouse, "2.jsonl", [*earlier, event("u", 2, {"id": 2, "note": None, "n": 2})]).status == "OK"
    assert lakehouse.rows("silver.t") == [(1, "long", 3, 4), (2, None, 3, None)]


def test_a_value_derived_from_an_unavailable_one_and_another_is_rejected(lakehouse):
    debezium(
        lakehouse, note={"type": "string", "required": True}, n="int", both={"type": "string", "sql": "concat(note, n)"}
    )
    whole = event("u", 2, {"id": 2, "note": UNAVAILABLE, "n": 2}, before={"id": 2, "note": "long", "n": 1})
    drop(lakehouse, "1.jsonl", [event("u", 1, {"id": 1, "note": UNAVAILABLE, "n": 1}), whole])
    assert lakehouse.rows("quarantine.t", "_reasons") == [("both.unavailable",)]
    assert lakehouse.rows("silver.t") == [(2, "long", 2, "long2")]


def test_a_truncate_is_stopped_and_once_forced_deletes_all_that_came_before_it(lakehouse):
    debezium(lakehouse, CITIES | HISTORY)
    drop(lakehouse, "1.jsonl", [event("c", 1, row(1, "a"))])
    task = drop(lakehouse, "2.jsonl", [event("t", 5), event("c", 6, row(2, "b"))])
    assert (task.code, "has a truncate" in task.message, history(lakehouse)) == (
        "RAW-DELETES",
        True,
        [(1, "a", 1, None)],
    )
    assert lakehouse.project.replay(TASK, task.batch_id, force=True).status == "OK"
    drop(lakehouse, "3.jsonl", [event("c", 2, row(3, "late")), event("c", 7, row(1, "a"))])
    assert history(lakehouse) == [(1, "a", 1, 5), (1, "a", 7, None), (2, "b", 6, None), (3, "late", 2, 5)]
    assert rebuilt_is_the_same(lakehouse)


@pytest.mark.parametrize(
    ("bad", "reasons"),
    [
        (event("x", 2, row(1, "b")), "change.operation"),
        (row(1, "b"), "change.operation"),
        (event("u", 2, row(1, "b"), source={}), "change.time"),
        (event("u", 2), "id.required"),
        (7, "row.malformed"),
    ],
)
def test_a_bad_event_is_quarantined(lakehouse, bad, reasons):
    debezium(lakehouse)
    assert drop(lakehouse, "1.jsonl", [event("c", 1, row(1, "a")), bad]).code == "RAW-QUARANTINE"
    assert (lakehouse.rows("quarantine.t", "_reasons"), lakehouse.rows("silver.t")) == ([(reasons,)], [(1, "a")])


def test_a_column_that_no_event_has_is_the_fault_of_the_contract_and_one_that_goes_of_the_source(lakehouse):
    debezium(lakehouse, cty="string")
    assert "Did you mean 'city'?" in drop(lakehouse, "1.jsonl", [event("c", 1, row(1, "a"))]).message
    debezium(lakehouse)
    assert lakehouse.run(1).status == "OK"
    assert drop(lakehouse, "2.jsonl", [event("u", 2, {"id": 1, "town": "b"})]).code == "RAW-SCHEMA"
    debezium(lakehouse, cty="string")
    assert lakehouse.project.rebuild("silver.t").code == "CFG-CONTRACT-01"


def test_events_of_several_tables_are_doubted(lakehouse):
    debezium(lakehouse)
    other = event("d", 2, {"id": 1}, source={"table": "orders", "lsn": 2, "ts_ms": 2})
    assert "several tables (orders, t)" in drop(lakehouse, "1.jsonl", [event("c", 1, row(1, "a")), other]).message


def test_a_sensitive_value_shows_in_no_reject_and_no_statistics(lakehouse):
    debezium(lakehouse, CITIES | HISTORY, city={"type": "string", "sensitive": True})
    drop(lakehouse, "1.jsonl", [event("c", 1, row(1, "Secret")), event("c", 2, row("x", "Secret"))])
    lakehouse.project.quarantine("t", export=lakehouse.root / "rejects.csv")
    files = [lakehouse.root / "rejects.csv", *lakehouse.root.glob("lake/*/t/_delta_log/*.json")]
    assert [file for file in files if "Secret" in file.read_text()] == []
    assert lakehouse.rows("silver.t") == [(1, "Secret")]


def test_events_of_another_table_than_before_are_doubted(lakehouse):
    debezium(lakehouse)
    drop(lakehouse, "1.jsonl", [event("c", 1, row(1, "a"))])
    other = event("d", 2, {"id": 1}, source={"schema": "old", "table": "t", "lsn": 2, "ts_ms": 2})
    assert "another table than before (old.t)" in drop(lakehouse, "2.jsonl", [other]).message
    assert "several tables" in lakehouse.project.rebuild("silver.t").message


def test_a_truncate_spares_the_other_tables_that_the_key_tells_apart(lakehouse):
    debezium(lakehouse, CITIES | {"key": ["part", "id"]}, part={"type": "string", "from": "source.table"})
    of_u = [event(op, at, {"id": 1}, source={"table": "u", "lsn": at, "ts_ms": at}) for op, at in (("c", 2), ("t", 3))]
    drop(lakehouse, "1.jsonl", [event("c", 1, {"id": 1}), of_u[0], of_u[1] | {"after": None}])
    assert (lakehouse.run(1, force=True).status, lakehouse.rows("silver.t")) == ("OK", [(1, "t")])


def test_an_update_that_changes_the_contracts_key_leaves_no_old_row(lakehouse):
    debezium(lakehouse, CITIES | HISTORY)
    moved = event("u", 2, row(2, "a"), before=row(1, "a"))
    task = drop(lakehouse, "1.jsonl", [event("c", 1, row(1, "a")), moved, moved])
    assert (task.status, task.total_rows, task.loaded_rows, task.deleted_rows) == ("OK", 3, 2, 1)
    assert history(lakehouse) == [(1, "a", 1, 2), (2, "a", 2, None)]


def test_a_snapshot_that_overrules_a_later_commit_is_doubted(lakehouse):
    debezium(lakehouse)
    events = [event("r", 1000, row(1, "a"), at=1_700_000_000), event("u", 990, row(1, "b"), at=1_700_000_009)]
    assert drop(lakehouse, "1.jsonl", events).code == "RAW-SUSPECT"


def test_the_wrong_shape_of_event_is_named(lakehouse):
    lakehouse.entity(CITIES, path="in/*", mode="incremental")
    task = drop(lakehouse, "1.jsonl", [event("c", 1, row(1, "a"))])
    assert "declare `changes: debezium`" in task.message
    debezium(lakehouse)
    assert "Flattened events take" in drop(lakehouse, "2.jsonl", [row(1, "a") | {"op": "c"}]).message
