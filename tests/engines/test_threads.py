"""DuckDB stays on one thread until it meets work that more could share."""

from contextlib import closing

import pyarrow as pa
import pytest

from goldseam.config.common import EngineConfig
from goldseam.engines.duckdb.engine import DuckDbEngine


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 4)
    monkeypatch.setattr("goldseam.engines.duckdb.engine._idle", {})
    return lambda: closing(DuckDbEngine(EngineConfig(memory_limit="400MB"), tmp_path, reusable=True))


def threads(engine):
    return engine.rows("SELECT current_setting('threads'), current_setting('async_threads') > 0")[0]


def numbers(count):
    return pa.table({"n": pa.array(range(count))}).to_reader()


def test_a_large_scan_gets_the_threads_that_memory_allows_and_the_next_task_starts_with_one(opened):
    with opened() as engine:
        engine.stream_in(numbers(1_000))
        assert threads(engine) == (1, False)
        engine.stream_in(numbers(200_000))
        assert threads(engine) == (3, True)
    with opened() as engine:
        assert threads(engine) == (1, False)
        assert engine.rows("SELECT current_setting('TimeZone')") == [("UTC",)]


def test_a_users_query_gets_them_whatever_it_reads(opened):
    with opened() as engine:
        engine.bind("SELECT 1", "duckdb", {})
        assert threads(engine) == (3, True)


def test_a_stream_goes_on_while_threads_are_added(opened):
    with opened() as engine:
        stream = engine.stream("SELECT * FROM range(3000000)", 1_000)
        first = stream.read_next_batch().num_rows
        engine.stream_in(numbers(200_000))
        assert first + stream.read_all().num_rows == 3_000_000
