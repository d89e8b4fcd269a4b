"""What a run says when a database hides rows, or changes those that a cursor has passed."""

import sqlite3
from contextlib import closing

import pytest

import goldseam
from goldseam.codes import Code
from tests.support.extracts import take
from tests.support.postgres import run_sql
from tests.support.spark import ON_EACH_ENGINE

RESET = "goldseam reset-cursor Sales_Shop.t"


def declare(lakehouse, url, columns, **keys):
    contract = {"key": ["id"], "columns": {"id": "long", **columns}}
    entity = {"query": "select * from t", "mode": "incremental", "cursor": "id", "contract": contract, **keys}
    lakehouse.load({"t": entity}, connection={"type": "sql", "url": url})


@pytest.fixture
def change(lakehouse):
    """Changes a SQLite file and the entity that reads it, and returns the task of the next run."""

    def change(statements, columns, **keys):
        with closing(sqlite3.connect(lakehouse.root / "shop.db")) as connection:
            connection.executescript(statements)
        declare(lakehouse, "sqlite:///shop.db", columns, **keys)
        return lakehouse.run().tasks[0]

    return change


def test_row_security_is_doubted_where_a_policy_may_filter_and_until_it_is_declared(lakehouse, postgres_url):
    guest = postgres_url.rpartition("/")[2]
    policies = {"few": ["USING (id < 2)"], "shut": [], "whole": [f"TO {guest} USING (true)"]}
    policies |= {"cut": ["USING (true)", "AS RESTRICTIVE USING (id < 2)"], "theirs": ["TO pg_monitor USING (true)"]}
    run_sql(postgres_url, f"CREATE ROLE {guest} LOGIN PASSWORD 'word'")
    for name, rules in policies.items():
        run_sql(postgres_url, f"CREATE TABLE {name} AS SELECT generate_series(1, 3) id")
        run_sql(postgres_url, f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY")
        for number, rule in enumerate(rules):
            run_sql(postgres_url, f"CREATE POLICY p{number} ON {name} {rule}")
    run_sql(
        postgres_url,
        f"""
        CREATE VIEW owners AS TABLE few; CREATE VIEW own AS TABLE few; ALTER VIEW own OWNER TO {guest};
        GRANT SELECT ON ALL TABLES IN SCHEMA public TO {guest}
        """,
    )
    url = f"postgresql://{guest}:word@{postgres_url.partition('@')[2]}"
    for name in (*policies, "owners", "own"):
        taken = take(lakehouse.root, {"type": "sql", "url": url}, query=f"select id from {name}")
        assert ("Row-level security" in taken.notes) == (len(taken.ids) < 3) == (name not in ("whole", "owners")), name

    written = goldseam.init(lakehouse.root, url, "shut")
    assert "Row-level security may hide rows of shut" in written.notes[1]
    assert lakehouse.run().tasks[0].code == Code.RAW_SUSPECT
    written[0].write_text(written[0].read_text().replace("allow_row_security: false", "allow_row_security: true"))
    assert lakehouse.run().status == "OK"


def test_a_new_column_or_query_is_doubted_once_it_bears_on_silver(lakehouse, change):
    assert change("CREATE TABLE t (id INT); INSERT INTO t VALUES (1), (2)", {}).status == "OK"
    assert change("ALTER TABLE t ADD tier TEXT DEFAULT 'gold'", {}, query="select *\n from t").status == "OK"
    tier = {"tier": {"type": "string", "may_be_absent": True}}
    task = change("INSERT INTO t (id) VALUES (3)", tier)
    assert task.code == Code.RAW_SUSPECT and "tier" in task.message and RESET in task.message
    task = change("", tier, query="select * from t where id > 0")
    assert task.code == Code.RAW_SUSPECT and "`query` has changed" in task.message and "tier" not in task.message
    lakehouse.project.reset_cursor("Sales_Shop.t")
    assert change("", tier).status == lakehouse.project.rebuild("silver.t").status == "OK"
    assert lakehouse.rows("silver.t") == [(1, "gold"), (2, "gold"), (3, "gold")]


@ON_EACH_ENGINE
@pytest.mark.repeats_on_spark
def test_bronze_follows_a_wider_number_and_only_a_conversion_is_doubted(lakehouse, postgres_url):
    run_sql(postgres_url, "CREATE TABLE t (id int, amount numeric(4,2)); INSERT INTO t VALUES (1, 1.5), (2, 2)")
    declare(lakehouse, postgres_url, {"amount": "double"})
    assert lakehouse.run().status == "OK"
    run_sql(postgres_url, f"ALTER TABLE t ALTER id TYPE bigint; INSERT INTO t VALUES ({2**40}, 3)")
    assert lakehouse.run().status == "OK"
    run_sql(postgres_url, "ALTER TABLE t ALTER amount TYPE numeric(10,2) USING amount * 100")
    [task] = lakehouse.run().tasks
    assert task.code == Code.RAW_SUSPECT and "amount from decimal(4,2) to decimal(10,2)" in task.message
    assert RESET in task.message
    assert lakehouse.rows("silver.t") == [(1, 1.5), (2, 200), (2**40, 300)]


def test_a_held_increments_message_leads_out(lakehouse, change):
    columns = {"n": "decimal(3,1)"}
    task = change("CREATE TABLE t (id INT, n TEXT); INSERT INTO t VALUES (1, '1'), (2, '0.125'), (3, '3')", columns)
    commands = (f"goldseam {verb} Sales_Shop.t --batch {task.batch_id}" for verb in ("replay", "dismiss"))
    assert task.code == Code.RAW_REJECTS and all(each in task.message for each in (*commands, RESET))
    lakehouse.project.dismiss("Sales_Shop.t", task.batch_id, "corrected")
    lakehouse.project.reset_cursor("Sales_Shop.t")
    assert change("UPDATE t SET n = '2' WHERE id = 2", columns).status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 1), (2, 2), (3, 3)]


def test_validate_finds_a_cursor_in_a_query_but_not_in_its_comments(lakehouse):
    for query, count in (("select * from t where id > {cursor}", 1), ("select * from t -- no {cursor}", 0)):
        declare(lakehouse, "sqlite:///shop.db", {}, query=query)
        assert sum("cannot hold {cursor}" in each.message for each in lakehouse.project.validate()) == count
