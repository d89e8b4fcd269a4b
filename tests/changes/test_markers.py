"""AWS DMS and Fabric open mirroring."""

from itertools import permutations

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.changes import CITIES, HISTORY, drop, history, rebuilt_is_the_same
from tests.support.spark import ONCE_ON_SPARK

DMS = {
    "LOAD00000001.csv": "id,city / 1,a / 2,a / 3,a",
    "20260101-090000123.csv": "Op,id,city / U,1,b / D,2, / I,4,a / D,4,a",
    "20260101-100000000.csv": "Op,id,city / U,1,c / U,1,d / I,2,e",
}
AFTER = [(1, "d"), (2, "e"), (3, "a")]


def feed(lakehouse, changes, contract=CITIES, **keys):
    lakehouse.entity(contract, path="in", mode="incremental", changes=changes, **keys)


@pytest.mark.parametrize("order", list(permutations(DMS))[1::2], ids=" ".join)
@ONCE_ON_SPARK
@pytest.mark.repeats_on_spark
def test_the_full_load_comes_first_and_changes_go_by_their_file_in_any_order(lakehouse, order):
    feed(lakehouse, "dms")
    assert [drop(lakehouse, name, DMS[name]).status for name in order] == ["OK"] * 3
    assert lakehouse.rows("silver.t") == AFTER


@pytest.mark.parametrize("names", [["id", "city"], ["Op", "id", "city"]])
def test_files_with_no_header_share_one_list_of_names(lakehouse, names):
    feed(lakehouse, "dms", read={"header": False, "names": names})
    for name, text in DMS.items():
        lakehouse.write(f"landing/in/{name}", "\n".join(text.split(" / ")[1:]) + "\n")
    assert (lakehouse.run(1).status, lakehouse.rows("silver.t")) == ("OK", AFTER)


def test_a_history_takes_its_bounds_from_the_timestamp_column(lakehouse):
    feed(lakehouse, "dms", CITIES | HISTORY | {"order_by": "at", "columns": CITIES["columns"] | {"at": "timestamp"}})
    drop(lakehouse, "20260105-000000000.csv", "Op,at,id,city / U,2026-01-04 10:00:00,1,b / D,2026-01-05 10:00:00,1,")
    drop(lakehouse, "LOAD00000001.csv", "at,id,city / 2026-01-02 10:00:00,1,a")
    assert history(lakehouse) == [(1, "a", 2, 4), (1, "b", 4, 5)]


@pytest.mark.parametrize(
    ("changes", "text"),
    [("dms", "Op,id,city / X,1,b"), ("dms", "id,city / 1,b"), ("row_marker", "id,city,__rowMarker__ / 1,b,3")],
)
def test_an_unknown_operation_is_rejected(lakehouse, changes, text):
    feed(lakehouse, changes)
    assert drop(lakehouse, "20260101-090000123.csv", text).code == "RAW-REJECTS"
    assert lakehouse.rows("quarantine.t", "_reasons") == [("change.operation",)]


def test_a_full_load_that_starts_the_feed_again_is_doubted(lakehouse):
    feed(lakehouse, "dms")
    for name, text in DMS.items():
        drop(lakehouse, name, text)
    assert drop(lakehouse, "LOAD00000001.csv", "id,city / 3,mended").status == "OK"
    (lakehouse.root / "landing/in/20260101-100000000.csv").unlink()
    assert "started again" in drop(lakehouse, "LOAD00000001.csv", "id,city / 1,z").message


@pytest.mark.parametrize("order", [(1, 2, 10), (10, 1, 2), (2, 10, 1)], ids=str)
def test_row_markers_apply_by_file_number_and_the_first_file_may_lack_them(lakehouse, order):
    files = {
        1: {"id": [1, 2, 3], "city": ["a", "a", "a"]},
        2: {"id": [1, 2, 4, 5], "city": ["b", None, "a", "a"], "__rowMarker__": [1, 2, 0, 4]},
        10: {"id": [4], "__rowMarker__": [2]},
    }
    feed(lakehouse, "row_marker")
    folder = lakehouse.write("landing/in/_metadata.json", {"keyColumns": ["id"]}).parent
    for number in order:
        pq.write_table(pa.table(files[number]), folder / f"{number:020}.parquet")
        assert (task := lakehouse.run(1).tasks[0]).status == "OK", task.message
    assert lakehouse.rows("silver.t") == [(1, "b"), (3, "a"), (5, "a")]
    assert rebuilt_is_the_same(lakehouse)


def test_files_with_no_number_apply_as_they_arrive(lakehouse):
    feed(lakehouse, "row_marker")
    drop(lakehouse, "f81d4fae.csv", "id,city,__rowMarker__ / 1,a,0")
    drop(lakehouse, "0c9e77b1.csv", "id,city,__rowMarker__ / 1,b,1")
    assert lakehouse.rows("silver.t") == [(1, "b")]


def test_a_file_that_is_still_being_written_is_passed_over_and_a_stray_one_is_doubted(lakehouse):
    feed(lakehouse, "row_marker")
    drop(lakehouse, "00000000000000000001.csv", "id,city / 1,a")
    assert drop(lakehouse, "_00000000000000000002.csv", "id,city / 1,b").total_rows == 0
    assert "copy.csv is not named as" in drop(lakehouse, "copy.csv", "id,city / 1,c").message


def test_files_with_no_header_may_have_an_operation_in_the_full_load_and_gain_a_column(lakehouse):
    contract = CITIES | {"columns": {"id": "string", "city": "string", "zip": {"type": "int", "may_be_absent": True}}}
    feed(lakehouse, "dms", contract, read={"header": False, "names": ["id", "city"]})
    assert "1 column more than" in drop(lakehouse, "20260101-090000123.csv", "U,1,b,7").message
    feed(lakehouse, "dms", contract, read={"header": False, "names": ["id", "city", "zip"]})
    assert drop(lakehouse, "LOAD00000001.csv", "I,1,a / I,2,a").status == "OK"
    assert lakehouse.rows("silver.t") == [("1", "b", 7), ("2", "a", None)]


@pytest.mark.parametrize(
    ("changes", "text", "meant"),
    [
        (None, "Op,id,city / D,1,a", "dms"),
        ("row_marker", "Op,id,city / D,1,a", "dms"),
        (None, "id,city,__rowMarker__ / 1,,2", "row_marker"),
    ],
)
def test_a_marker_that_nothing_reads_is_doubted(lakehouse, changes, text, meant):
    feed(lakehouse, changes)
    assert f"Declare `changes: {meant}`" in drop(lakehouse, "20260101-090000123.csv", text).message
    feed(lakehouse, meant)
    assert (lakehouse.project.rebuild("silver.t").status, lakehouse.rows("silver.t")) == ("OK", [])


def test_an_early_file_that_is_loaded_on_a_later_day_moves_no_later_version_and_is_doubted(lakehouse):
    feed(lakehouse, "row_marker", CITIES | HISTORY)
    for day, number, city in ((2, 2, "b"), (3, 3, "c"), (9, 1, "a")):
        lakehouse.write(f"landing/in/{number}.csv", f"id,city\n1,{city}\n")
        task = lakehouse.run(day).tasks[0]
    assert ("lacks 1 version" in task.message, history(lakehouse)) == (True, [(1, "b", 2, 3), (1, "c", 3, None)])
