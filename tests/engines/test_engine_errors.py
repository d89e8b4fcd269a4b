"""What a failure is put down to never depends on the words of a value."""

import pytest

from goldseam.config.common import EngineConfig
from goldseam.engines.base import Cause, EngineError, MissingTableError
from goldseam.engines.duckdb.engine import embedded_engine
from goldseam.engines.spark.errors import translated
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


def test_running_out_of_memory_is_a_fault_of_memory():
    with embedded_engine(EngineConfig(memory_limit="64MB")) as engine, pytest.raises(EngineError) as caught:
        engine.rows("SELECT list(md5(CAST(range AS VARCHAR))) FROM range(5000000)")
    assert caught.value.cause is Cause.MEMORY


def test_a_failure_of_no_known_class_is_a_crash_once_sparks_session_has_stopped():
    error = type("NullPointerException", (Exception,), {})('Cannot invoke "org.apache.spark.SparkEnv.conf()"')
    assert translated(error, lambda: True).cause is Cause.DATA
    assert translated(error, lambda: False).code == "OPS-CRASH-01"


FAILED_TASK = (
    "(org.apache.spark.SparkException) Job aborted due to stage failure: Task 0 in stage 1.0 failed 1 times, "
    "most recent failure: Lost task 0.0 in stage 1.0 (TID 1) (host executor driver): "
)


@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ("(java.nio.file.AccessDeniedException) s3a://b/f", Cause.STORAGE),
        ("[PATH_NOT_FOUND] Path does not exist: file:/f.", Cause.STORAGE),
        (FAILED_TASK + "java.io.IOException: No space left on device", Cause.STORAGE),
        (FAILED_TASK + "java.lang.OutOfMemoryError: Java heap space", "OPS-CRASH-01"),
        (FAILED_TASK + "java.lang.RuntimeException: executor 1): java.io.IOException: a value", Cause.DATA),
    ],
)
def test_a_connect_server_that_sends_no_stack_trace_is_judged_by_the_class_that_it_names(message, fault):
    error = translated(Exception(message), lambda: True)
    assert (error.cause if isinstance(error, EngineError) else error.code) == fault
