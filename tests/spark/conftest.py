import pytest

from goldseam.engines.duckdb.engine import embedded_engine


@pytest.fixture
def engine_type():
    return "spark"


@pytest.fixture
def duck():
    with embedded_engine() as engine:
        yield engine
