"""`Engine.rows` gives the values that Arrow gives, whichever way it fetches them."""

import pytest

from goldseam.engines.duckdb.engine import embedded_engine

VALUES = ["9223372036854775807", "NULL::INT", "true", "'é' || chr(0) || '😀'", "''", "1::HUGEINT", "1.10"]
VALUES += ["'{}'::JSON", "[1]", "MAP {1: 2}", "DATE '0001-01-01'", "TIMESTAMPTZ '2026-01-01 00:00:00.000001+02'"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", VALUES)
def test_rows_equal_those_of_a_stream(value):
    query = f"SELECT {value} AS a, range AS b FROM range(3000) ORDER BY b"
    with embedded_engine() as engine:
        assert repr(engine.rows(query)) == repr(
            [(*row.values(),) for row in engine.stream(query).read_all().to_pylist()]
        )


def test_an_infinite_date_is_never_given_as_another():
    with embedded_engine() as engine, pytest.raises(OverflowError):
        engine.rows("SELECT 1, DATE 'infinity'")
