"""What a failure is put down to never depends on the words of a value."""

import pytest

from goldseam.engines.base import Cause, EngineError, MissingTableError
from goldseam.engines.duckdb.engine import embedded_engine
from tests.support.misleading import MISLEADING, failure_of_cast, land_misleading_values


def error_of(query):
    with embedded_engine() as engine, pytest.raises(EngineError) as caught:
        engine.stream(query).read_all()
    return caught.value


def test_a_model_fails_alike_on_any_value(lakehouse):
    land_misleading_values(lakehouse)
    plain = failure_of_cast(lakehouse, lakehouse.project, "abc")
    assert plain[0] == "CFG-INVALID-01" and "failed on a row" in plain[1]
    assert {failure_of_cast(lakehouse, lakehouse.project, value) for value in MISLEADING} == {plain}


@pytest.mark.parametrize("value", ["IO Error: x", "INTERRUPT Error", "Out of Memory Error"])
def test_a_value_that_fails_late_in_a_stream_is_a_fault_of_the_data(value):
    error = error_of(f"SELECT CASE WHEN range = 2000000 THEN error('{value}') ELSE range END FROM range(2000001)")
    assert (error.cause, type(error.__cause__)) == (Cause.DATA, OSError)


def test_a_missing_file_is_a_fault_of_storage(tmp_path):
    assert error_of(f"SELECT * FROM read_parquet('{tmp_path / 'gone'}')").cause is Cause.STORAGE


def test_a_missing_table_is_named():
    error = error_of("SELECT * FROM silver.nope")
    assert (type(error), error.table) == (MissingTableError, "silver.nope")


@pytest.mark.parametrize(("value", "is_specific"), [("y", False), ("t.y", False), ("no_such_function(1)", True)])
def test_a_missing_column_is_missing_on_any_engine(value, is_specific):
    error = error_of(f"SELECT {value} FROM (SELECT 1 AS x) AS t")
    assert (error.cause, error.is_engine_specific) == (Cause.SQL, is_specific)
