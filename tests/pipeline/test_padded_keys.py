"""Keys that differ only in their padding are two with `trim: false`, and never become one in silence."""

import json
import sqlite3
from contextlib import closing

import pytest

from goldseam.pipeline import deliveries
from tests.support.spark import ONCE_ON_SPARK


def declare(lakehouse, code="string", key=("code",), **keys):
    contract = {"key": key, "order_by": "v", "columns": {"code": code, "shop": "int", "v": "int"}, **keys}
    lakehouse.entity(contract, path="{date}.jsonl")


def send(lakehouse, day, *codes, shop=1):
    rows = ({"code": code, "shop": shop, "v": day * 10 + place} for place, code in enumerate(codes))
    lakehouse.write(f"landing/2026-01-0{day}.jsonl", "\n".join(map(json.dumps, rows)))
    return lakehouse.run(day).code


def codes(lakehouse):
    return [code for (code,) in lakehouse.rows("silver.t", "code")]


def test_a_databases_keys_are_two_or_one_as_declared(lakehouse):
    with closing(sqlite3.connect(lakehouse.root / "shop.db")) as database:
        database.executescript(
            "CREATE TABLE t (code TEXT PRIMARY KEY, v INT); INSERT INTO t VALUES ('A', 1), ('A ', 1)"
        )

    def run(code):
        entity = {"source_table": "t", "contract": {"key": ["code"], "columns": {"code": code, "v": "int"}}}
        lakehouse.load({"t": entity}, connection={"type": "sql", "url": "sqlite:///shop.db"})
        return lakehouse.run().tasks[0]

    task = run("string")
    assert (task.code, "`trim: true`" in task.message, "`trim: false`" in task.message) == ("RAW-SUSPECT", True, True)
    assert (run({"type": "string", "trim": True}).code, codes(lakehouse)) == ("NONE", ["A"])
    assert (run({"type": "string", "trim": False}).code, codes(lakehouse)) == ("NONE", ["A", "A "])


@ONCE_ON_SPARK
@pytest.mark.parametrize(("first", "second"), [("A", "A "), ("\tA", "A")])
def test_keys_that_meet_in_silver_are_in_doubt_until_trim_is_declared(lakehouse, first, second, on_duckdb):
    declare(lakehouse)
    with on_duckdb():
        assert [send(lakehouse, 1, first), send(lakehouse, 2, "B")] == ["NONE"] * 2
    assert send(lakehouse, 3, second) == lakehouse.run(3).code == "RAW-SUSPECT"
    declare(lakehouse, trim=False)
    assert lakehouse.project.rebuild("silver.t").code == lakehouse.run(3).code == "NONE"
    assert codes(lakehouse) == sorted([first, second, "B"])


def test_padding_that_collides_with_nothing_is_no_doubt(lakehouse):
    declare(lakehouse, key=["code", "shop"])
    assert [send(lakehouse, day, "A  ", "BB ", "CCC") for day in (1, 2, 2)] == ["NONE"] * 3
    assert send(lakehouse, 3, "A", shop=2) == "NONE"
    assert codes(lakehouse) == ["A", "A", "BB", "CCC"]


@pytest.mark.parametrize(("second", "code"), [("A,2", "NONE"), ("A ,2", "RAW-SUSPECT"), ("A,2 /  A,3", "RAW-SUSPECT")])
def test_between_csv_files_a_leading_space_is_layout(lakehouse, second, code):
    lakehouse.entity({"key": ["code"], "order_by": "v", "columns": {"code": "string", "v": "int"}})
    lakehouse.send(1, "code,v /  A,1")
    assert (lakehouse.send(2, f"code,v / {second}").code, codes(lakehouse)) == (code, ["A"])


def test_a_resend_that_only_mends_the_padding_is_no_doubt(lakehouse):
    declare(lakehouse)
    assert [send(lakehouse, 1, "A "), send(lakehouse, 1, "A")] == ["NONE"] * 2


def test_keys_that_loaded_while_nothing_was_watched_count_too(lakehouse):
    declare(lakehouse)
    send(lakehouse, 1, "B")
    declare(lakehouse, trim=True)
    send(lakehouse, 2, "A ")
    declare(lakehouse)
    assert send(lakehouse, 3, "A") == "RAW-SUSPECT"


def test_a_rebuild_that_makes_them_one_is_in_doubt(lakehouse):
    declare(lakehouse, trim=False)
    assert [send(lakehouse, 1, "A"), send(lakehouse, 2, "A ")] == ["NONE"] * 2
    declare(lakehouse)
    assert lakehouse.project.rebuild("silver.t").code == "RAW-SUSPECT"


def test_earlier_batches_are_not_read_while_no_key_has_been_padded(lakehouse, monkeypatch):
    declare(lakehouse)
    send(lakehouse, 1, "A")
    read, live_rows_of = set(), deliveries.live_rows_of
    monkeypatch.setattr(deliveries, "live_rows_of", lambda each: read.add(str(each.batch_id)) or live_rows_of(each))
    assert (send(lakehouse, 2, "A"), read) == ("NONE", {"2026-01-02"})


def test_a_derived_key_is_in_doubt_for_the_text_that_it_reads(lakehouse):
    columns = {"code": "string", "v": "int", "k": {"type": "string", "sql": "lower(code)"}}
    lakehouse.entity({"key": ["k"], "order_by": "v", "columns": columns}, path="{date}.jsonl")
    assert [send(lakehouse, 1, "A", "a"), send(lakehouse, 2, "B", "B ")] == ["NONE", "RAW-SUSPECT"]


def test_trim_false_leaves_numbers_and_empty_texts_as_they_were(lakehouse):
    lakehouse.entity({"trim": False, "columns": {"n": "int", "s": "string"}})
    lakehouse.send(1, 'n,s / 1 ," a" / 2,""')
    assert lakehouse.rows("silver.t") == [(1, " a"), (2, None)]
