"""A struct that gains, loses or reorders its fields."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.spark import ON_EACH_ENGINE

pytestmark = [ON_EACH_ENGINE, pytest.mark.repeats_on_spark]

CONTRACT = {"columns": {"id": "long", "lat": {"type": "double", "from": "gps.lat"}}}


def deliver(lakehouse, day, *rows):
    for number, row in enumerate(rows):
        pq.write_table(pa.Table.from_pylist([row]), lakehouse.write(f"landing/2026-01-0{day}/{number}.parquet", b""))
    return lakehouse.run(day).tasks[0]


def test_a_struct_gains_fields_within_a_batch_and_between_batches(lakehouse):
    lakehouse.entity(CONTRACT, path="{date}/*.parquet")
    first = {"id": 1, "gps": {"lat": 1.5}, "stops": [{"a": 1}]}
    second = {"id": 2, "gps": {"lon": 3.0, "lat": 2.5}, "stops": [{"a": 2}]}
    third = {"id": 3, "gps": {"fix": {"by": "x"}, "lat": 3.5}, "stops": [{"b": 4, "a": 3}]}
    assert deliver(lakehouse, 1, first, second).status == deliver(lakehouse, 2, third).status == "OK"
    assert lakehouse.project.rebuild("silver.t").status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 1.5), (2, 2.5), (3, 3.5)]
    assert lakehouse.rows("bronze.t") == [
        (1, {"lat": 1.5, "lon": None, "fix": None}, [{"a": 1, "b": None}]),
        (2, {"lat": 2.5, "lon": 3.0, "fix": None}, [{"a": 2, "b": None}]),
        (3, {"lat": 3.5, "lon": None, "fix": {"by": "x"}}, [{"a": 3, "b": 4}]),
    ]
    renamed = deliver(lakehouse, 3, {"id": 4, "gps": {"latitude": 4.5}})
    assert renamed.code == "RAW-SCHEMA" and "lacks gps.lat" in renamed.message
    assert "as_text: [gps]" in deliver(lakehouse, 4, {"id": 5, "gps": {"lat": "north"}}).message
