from contextlib import closing

import pytest

from goldseam.config.common import EngineConfig
from goldseam.engines.base import EngineError
from goldseam.engines.opening import open_engine


@pytest.fixture
def task(tmp_path):
    def engine_of(name, **settings):
        (tmp_path / name).mkdir()
        return closing(open_engine(EngineConfig(**settings), tmp_path / name))

    return engine_of


def setting(engine, name):
    return engine.rows(f"SELECT current_setting('{name}')")[0][0]


@pytest.mark.parametrize("tables", [{}, {"silver.t": "(SELECT 1 AS n)"}], ids=["staged", "bound"])
def test_a_task_sees_nothing_of_the_one_before(task, tables):
    with task("first") as first:
        left = [first.stage("SELECT 1 AS n"), f"({first.bind('SELECT 1', 'duckdb', tables)})", *tables]
    with task("second") as second:
        for relation in left:
            with pytest.raises(EngineError, match="does not exist"):
                second.rows(f"SELECT * FROM {relation}")


def test_each_task_has_its_own_limit_and_spills_into_its_own_folder(task, tmp_path):
    with task("large", memory_limit="1GB") as large:
        assert setting(large, "memory_limit") == "953.6 MiB"
    with task("idle", memory_limit="256MB"):
        pass
    for name in ("spills", "spills again"):
        with task(name, memory_limit="256MB") as engine:
            assert setting(engine, "memory_limit") == "244.1 MiB"
            engine.stage("SELECT repeat('x', 1000) || i FROM range(300000) AS t(i)")
            assert any((tmp_path / name / "spill").iterdir())


def test_tasks_at_the_same_time_do_not_share_a_database(task, tmp_path):
    with task("before") as before:
        before.close()
    with task("a") as a, task("b") as b:
        assert [setting(each, "temp_directory") for each in (a, b)] == [str(tmp_path / n / "spill") for n in "ab"]
