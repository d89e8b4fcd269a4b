import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def send(lakehouse, day, values):
    (lakehouse.root / "landing").mkdir(exist_ok=True)
    pq.write_table(pa.table({"n": values}), lakehouse.root / f"landing/2026-01-{day:02}.parquet")
    return lakehouse.run(day).tasks[0]


@pytest.mark.parametrize(("values", "as_text"), [([2.9], "2.9"), (["007"], "007"), ([True], "true")])
def test_a_type_that_does_not_fit_bronze_is_never_cast_and_as_text_is_the_way_out(lakehouse, values, as_text):
    lakehouse.entity(None, path="{date}.parquet")
    send(lakehouse, 1, [1])
    task = send(lakehouse, 2, values)
    assert (task.code, "as_text: [n]" in task.message) == ("RAW-SCHEMA", True)
    assert lakehouse.rows("bronze.t") == [(1,)]
    lakehouse.entity(None, path="{date}.parquet", as_text=["n"])
    assert lakehouse.run(2).status == "OK"
    assert lakehouse.rows("bronze.t") == sorted([("1",), (as_text,)])


def test_a_type_that_fits_without_loss_lands(lakehouse):
    lakehouse.entity(None, path="{date}.parquet")
    for day, values in enumerate(([1], [2.0], pa.array([3], pa.int8()), pa.nulls(1)), start=1):
        assert send(lakehouse, day, values).status == "OK"
    assert lakehouse.rows("bronze.t") == [(None,), (1,), (2,), (3,)]
