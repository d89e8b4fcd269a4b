import pytest

from tests.support.models import Shop


@pytest.fixture
def shop(lakehouse, on_duckdb):
    return Shop(lakehouse, on_duckdb)
