import sqlite3
from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import create_engine, text

from goldseam.state import events, schema, task_runs

COUNTS = "total_rows, loaded_rows, rejected_rows, duplicate_rows, withheld_rows"


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_migrations_give_the_tables_that_a_new_store_gets(database, request):
    url = "sqlite://" if database == "sqlite" else request.getfixturevalue("postgres_url").replace(":", "+psycopg:", 1)
    engine = create_engine(url)
    with engine.begin() as connection:
        schema.migrate(connection)
        assert schema.revision(connection) == schema.REVISION
        assert compare_metadata(MigrationContext.configure(connection), schema.all_tables()) == []
    engine.dispose()


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_failure_that_0_1_0_recorded_keeps_its_command_and_its_lock_holder(database, request):
    unlock = 'goldseam unlock A_B --run-id r0.1 --reason "its process is gone"'
    recorded = {
        "silver.t has lost data files. To restore it, run: goldseam rebuild silver.t": (
            "goldseam rebuild silver.t",
            None,
        ),
        f"The run's process (7 on h) died holding the lock of A_B. To release it, run: {unlock}": (unlock, "r0.1"),
        "Run r0 has held the lock of A_B for 1m (process 7 on h). Nothing was changed.": (None, "r0"),
        "Run out of rows.": (None, None),
    }
    url = "sqlite://" if database == "sqlite" else request.getfixturevalue("postgres_url").replace(":", "+psycopg:", 1)
    engine = create_engine(url)
    with engine.begin() as connection:
        command.upgrade(schema.alembic_config(connection), "0001")
        for position, message in enumerate(recorded):
            names, values = (
                "run_id, position, task, state, status, code, message",
                "'r', :p, 't', 'done', 'FAILED', 'X', :m",
            )
            for insert in (
                f"task_runs ({names}, action, depends_on, attempts, {COUNTS}) "
                f"VALUES ({values}, 'load', '[]', 1, 0, 0, 0, 0, 0)",
                f"task_attempts ({names}, attempt) VALUES ({values}, 1)",
                "events (logged_at, run_id, task, event, message) "
                "VALUES (CURRENT_TIMESTAMP, 'r', 't', 'attempt_ended', 'FAILED X: ' || :m)",
            ):
                connection.execute(text(f"INSERT INTO {insert}"), {"p": position, "m": message})
        schema.bring_up_to_date(connection)
        tasks = task_runs.of_run(connection, "r")
        assert {task.message: (task.next_command, task.lock_holder) for task in tasks} == recorded
        assert [event.position for event in events.of_run(connection, "r")] == [0, 1, 2, 3]
    engine.dispose()


def test_a_store_from_a_newer_release_is_refused(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1")
    lakehouse.project.close()
    with closing(sqlite3.connect(lakehouse.root / ".goldseam/state.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    result = lakehouse.run(1)
    assert (result.code, "Upgrade Goldseam" in result.message) == ("CFG-STATE-01", True)
