"""Fetching fewer control rows never changes an answer."""

from goldseam.catalog.lineage import Lineage
from goldseam.catalog.sensitivity import Sensitivity
from goldseam.diagnosis.checks import MaskedTables, matches_in
from goldseam.engines.translate.sql import parse
from goldseam.project import workspace_of
from tests.support.stage import GOOD

QUERIES = [
    "from control.task_runs where status = 'OK' and task = 'Sales_Shop.t'",
    "from control.task_runs where status = 'OK' or code = 'RAW-EMPTY'",
    "from control.task_runs where not (status = 'OK' and task = 'Sales_Shop.t')",
    "from control.task_runs where attempts = '1'",
    "from control.batches where stage = 'accepted'",
    "select count(*), (select count(*) from control.task_runs) from control.task_runs where status = 'OK'",
    "from control.task_runs where status = 'OK' union all from control.task_runs where status = 'FAILED'",
    "select b.status from control.task_runs a join control.task_runs b using (task) where a.status = 'OK'",
    "select r.run_id from control.runs r anti join control.task_runs t on t.status <> r.status where status = 'OK'",
    "select t.task from control.runs r left join control.task_runs t using (run_id) where r.status = 'FAILED'",
    "select status from control.runs as r(n, status, a, b, c, d, e, f, g, h) where status = 'OK'",
]


def test_answers_are_those_over_the_whole_tables(lakehouse, engine):
    lakehouse.entity()
    lakehouse.send(1, GOOD)
    lakehouse.run(2)
    config = workspace_of(lakehouse.project).config
    catalog = workspace_of(lakehouse.project).catalog(config)
    tables = MaskedTables(catalog, engine, Sensitivity(config, catalog, Lineage.of(config)))
    for query in QUERIES:
        narrowed = engine.rows(tables.bind(query, "duckdb")[0])
        assert sorted(narrowed, key=str) == sorted(engine.rows(catalog.bind(engine, query, "duckdb")), key=str), query


def test_a_check_about_one_task_fetches_only_its_rows():
    tree = parse("from control.task_runs t join control.runs r using (run_id) where t.task = 'a' and 1 < 2", "duckdb")
    assert matches_in(tree, "control.task_runs") == ((("task", "a"),),)
    assert matches_in(tree, "control.runs") == ()
