import pytest

from goldseam.engines.duckdb.engine import embedded_engine
from tests.support.landing import Landing


@pytest.fixture(scope="module")
def module_engine():
    with embedded_engine() as engine:
        yield engine


@pytest.fixture
def landing(tmp_path, module_engine):
    return Landing(tmp_path, module_engine)
