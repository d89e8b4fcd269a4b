from contextlib import closing

import pytest

from goldseam.engines.duckdb.engine import embedded_engine
from goldseam.engines.opening import open_engine
from goldseam.engines.spark.sessions import configured, stop_kept_session
from tests.support.lakehouse import Lakehouse
from tests.support.spark import LOCAL, LOOPBACK


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # Where a test can put classes for the JVM.
        patch.setenv("SPARK_DIST_CLASSPATH", str(tmp_path_factory.mktemp("classes")))
        for name, value in LOOPBACK.items():
            patch.setenv(name, value)
        with configured(LOCAL) as task_session:
            yield task_session.session.newSession()
        stop_kept_session()


@pytest.fixture
def engine(spark, tmp_path):
    with closing(open_engine(LOCAL, tmp_path / "scratch")) as engine:
        yield engine


@pytest.fixture
def duck():
    with embedded_engine() as engine:
        yield engine


@pytest.fixture
def lakehouse(spark, tmp_path):
    with closing(Lakehouse(tmp_path / "project")) as lakehouse:
        lakehouse.settings(engine=LOCAL.model_dump(exclude_unset=True))
        yield lakehouse
