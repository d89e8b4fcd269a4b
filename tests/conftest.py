import pytest

from goldseam.engines.duckdb.engine import embedded_engine
from tests.support.lakehouse import Lakehouse

pytest_plugins = ["tests.support.api", "tests.support.postgres"]


@pytest.fixture
def engine():
    with embedded_engine() as engine:
        yield engine


@pytest.fixture
def lakehouse(tmp_path):
    lakehouse = Lakehouse(tmp_path / "project")
    yield lakehouse
    lakehouse.close()


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="A skipped test fails the run.")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--fail-on-skip") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
