"""Paths that a URL, a glob or UTF-8 would spell differently."""

import os
import sys
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.lakehouse import Lakehouse
from tests.support.spark import ONCE_ON_SPARK

pytestmark = ONCE_ON_SPARK

ODD = "a%20b #1? *[x] {y} 'q' \"r\" 100%"


def deliver(lakehouse, stem):
    lakehouse.write(f"landing/t/{stem}.csv", 'id,v\n1,"1"\n')
    lakehouse.write(f"landing/t/{stem}/plain.csv", "id,v\n2,2\n")
    with lakehouse.write(f"landing/t/{stem}.parquet", b"").open("wb") as file:
        pq.write_table(pa.table({"id": ["3"], "v": ["3"]}), file)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
@pytest.mark.parametrize("mode", ["snapshot", "incremental"])
def test_names_that_are_not_utf8_load_once(lakehouse, mode):
    deliver(lakehouse, os.fsdecode(b"caf\xe9"))
    lakehouse.entity(path="t", mode=mode)
    assert [lakehouse.run().status for _ in range(2)] == ["OK", "OK"]
    assert lakehouse.rows("silver.t") == [(1, 1), (2, 2), (3, 3)]
    names = [r"t/caf\xe9.csv", r"t/caf\xe9.parquet", r"t/caf\xe9/plain.csv"]
    assert lakehouse.rows("bronze.t", "_source_file") == [(name,) for name in names]


def test_files_with_odd_characters_load(lakehouse):
    deliver(lakehouse, ODD)
    lakehouse.entity(path="t")
    assert lakehouse.run().status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize("name", ["My%20Project", ODD])
def test_a_project_with_odd_characters_loads_and_is_read(engine_settings, tmp_path, name):
    with closing(Lakehouse(tmp_path / name, **engine_settings)) as lakehouse:
        lakehouse.entity()
        assert lakehouse.send(1, "id,v / 1,1 / 2,2").status == "OK"
        assert lakehouse.send(2, "id,v,w / 2,5,x").status == "OK"
        lakehouse.project.maintain()
        assert lakehouse.sql("select id, v from silver.t order by id") == [(1, 1), (2, 5)]
    assert {path.name for path in tmp_path.iterdir()} == {name}
    assert list((tmp_path / name / "lake/silver/t").glob("*.parquet"))
