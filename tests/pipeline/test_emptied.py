"""A source with no rows: its earlier rows go where it stands for them, and silver exists all the same."""

import pytest

from tests.support.lakehouse import KEYED
from tests.support.spark import SAMPLED_ON_SPARK

pytestmark = SAMPLED_ON_SPARK

TASK = "Sales_Shop.t"


def survives_adopting_and_rebuilding(lakehouse, rows):
    assert lakehouse.rows("silver.t") == rows
    lakehouse.lose_state_store()
    assert not lakehouse.project.adopt().failed
    assert lakehouse.project.rebuild("silver.t").status == "OK"
    assert lakehouse.rows("silver.t") == rows


@pytest.mark.parametrize(("write", "emptied"), [("merge", "id,v\n"), ("append", "")])
@pytest.mark.repeats_on_spark
def test_an_incremental_file_that_is_emptied_takes_its_rows_along(lakehouse, write, emptied):
    lakehouse.entity(KEYED | {"write": write}, path="t/*.csv", mode="incremental")
    lakehouse.deliver(1, "id,v / 1,1")
    lakehouse.send(2, "id,v / 2,2")
    lakehouse.write("landing/t/2026-01-01.csv", emptied)
    assert [lakehouse.run(2).status, lakehouse.run(2).status] == ["OK", "OK"]
    assert lakehouse.rows("bronze.t") == [("2", "2")]
    survives_adopting_and_rebuilding(lakehouse, [(2, 2)])
    lakehouse.write("landing/t/2026-01-02.csv", emptied)
    assert lakehouse.send(1, "id,v / 1,5").status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 5)]


@pytest.mark.parametrize(
    ("kind", "full", "emptied"), [("csv", "id,v\n1,1\n", "id,v\n"), ("json", '[{"id":1,"v":1}]', "[]")]
)
def test_an_empty_snapshot_empties_a_table_that_it_replaces(lakehouse, kind, full, emptied):
    lakehouse.entity(KEYED | {"write": "replace"}, path=f"{{date}}.{kind}", allow_empty=True)
    lakehouse.write(f"landing/2026-01-01.{kind}", full)
    lakehouse.write(f"landing/2026-01-03.{kind}", emptied)
    # A date with no file sends nothing, which is not the same as sending no rows.
    assert [lakehouse.run(day).status for day in (1, 2)] == ["OK", "OK"]
    assert lakehouse.rows("silver.t") == [(1, 1)]
    assert [lakehouse.run(day).status for day in (3, 3, 1)] == ["OK"] * 3
    survives_adopting_and_rebuilding(lakehouse, [])


def test_a_date_that_is_resent_empty_loses_its_rows_only_where_that_is_allowed(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1")
    lakehouse.send(2, "id,v / 1,2 / 2,2")
    assert (lakehouse.send(2, "id,v").code, len(lakehouse.rows("silver.t"))) == ("RAW-EMPTY", 2)
    lakehouse.entity(allow_empty=True)
    assert lakehouse.send(2, "id,v").status == "OK"
    survives_adopting_and_rebuilding(lakehouse, [(1, 1)])


@pytest.mark.parametrize("keys", [{"path": "t/*.csv", "mode": "incremental"}, {"allow_empty": True}])
def test_a_source_that_has_never_had_rows_gives_models_an_empty_table(lakehouse, keys):
    lakehouse.write("models/m.yml", {"sql": "select count(v) as n from silver.t"})
    for columns in ({"id": "string", "v": "int"}, KEYED["columns"]):
        lakehouse.entity(KEYED | {"columns": columns}, **keys)
        assert (lakehouse.run(1).status, lakehouse.rows("gold.m")) == ("OK", [(0,)])
    lakehouse.entity(KEYED | {"columns": {"id": "int", "v": "int"}}, **keys)
    assert (lakehouse.send(1, "id,v / 1,1").status, lakehouse.rows("gold.m")) == ("OK", [(1,)])


@pytest.mark.parametrize(
    ("kind", "full", "message", "code"),
    [
        ("csv", "id,v\n1,{}\n", "Error: export timed out\n", "RAW-SUSPECT"),
        ("json", '{{"data":[{{"id":1,"v":{}}}]}}', '{"error":"timeout","data":null}', "RAW-UNREADABLE"),
    ],
    ids=["csv", "json"],
)
@pytest.mark.parametrize("mode", ["incremental", "snapshot"])
def test_an_error_message_in_place_of_a_file_empties_nothing(lakehouse, mode, kind, full, message, code):
    keys = {"records": "data"} if kind == "json" else {}
    lakehouse.entity(KEYED | {"write": "replace"}, path=f"t.{kind}", mode=mode, allow_empty=True, **keys)
    for text, expected, value in ((full.format(1), "NONE", 1), (message, code, 1), (full.format(22), "NONE", 22)):
        lakehouse.write(f"landing/t.{kind}", text)
        assert (lakehouse.run().tasks[0].code, lakehouse.rows("silver.t")) == (expected, [(1, value)])


def test_an_error_message_beside_a_good_file_is_suspect(lakehouse):
    lakehouse.entity(path="{date}/*.csv")
    lakehouse.write("landing/2026-01-01/a.csv", "id,v\n1,1\n")
    lakehouse.write("landing/2026-01-01/b.csv", "ORA-01555: snapshot too old\n")
    result = lakehouse.run(1).tasks[0]
    assert (result.code, "b.csv" in result.message, lakehouse.rows("silver.t")) == ("RAW-SUSPECT", True, [(1, 1)])
