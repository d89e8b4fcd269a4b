"""`deletes: missing` on incremental database tables."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.changes import CITIES, HISTORY, MISSING, TASK, rebuilt_is_the_same
from tests.support.feeds import Feed
from tests.support.histories import HISTORIES
from tests.support.spark import ONCE_ON_SPARK


def table(request, kind="sqlite", contract=MISSING, keys=range(1, 4)):
    feed = Feed(request, kind)
    feed.entity["contract"] = contract
    feed.create("id bigint, at bigint, city varchar(30)")
    feed.execute(f"INSERT INTO t VALUES {', '.join(f'({key}, {key}, {chr(39)}a{chr(39)})' for key in keys)}")
    feed.landed()
    return feed


@ONCE_ON_SPARK
def test_a_run_that_finds_only_deletes_is_a_batch_and_needs_no_source_again(request, lakehouse):
    feed = table(request)
    feed.execute("DELETE FROM t WHERE id = 2")
    task = feed.run()
    assert (task.status, task.total_rows, task.deleted_rows, feed.ids()) == ("OK", 0, 1, [1, 3])
    assert (feed.run().message, feed.ids("bronze")) == ("Nothing is new.", [1, 2, 3])
    feed.execute("DROP TABLE t")
    assert lakehouse.project.replay(TASK, task.batch_id).tasks[0].deleted_rows == 1


def test_the_lists_outlive_the_state_store(request, lakehouse):
    feed = table(request)
    feed.execute("DELETE FROM t WHERE id = 2")
    batch_id = feed.run().batch_id
    lakehouse.lose_state_store()
    lakehouse.project.adopt()
    assert (rebuilt_is_the_same(lakehouse), feed.run().message) == (True, "Nothing is new.")
    lakehouse.project.retract(TASK, batch_id, "wrong")
    assert feed.ids() == [1, 2, 3]


def test_rows_below_the_watermark_are_read_when_the_list_shows_them(request):
    feed = table(request)
    feed.execute("DELETE FROM t WHERE id = 1")
    feed.landed()
    feed.execute("INSERT INTO t VALUES (1, 1, 'a'), (7, NULL, 'a'); UPDATE t SET id = 9 WHERE id = 2")
    assert (feed.landed(), feed.ids()) == (3, [1, 3, 7, 9])
    assert feed.run().message == "Nothing is new."


def test_a_table_that_is_being_refilled_is_stopped_and_loses_nothing(request, lakehouse):
    feed = table(request, keys=range(20))
    feed.execute("CREATE TABLE copy AS SELECT * FROM t; DELETE FROM t")
    stopped = feed.run()
    assert (stopped.code, len(feed.ids())) == ("RAW-DELETES", 20)
    feed.execute("INSERT INTO t SELECT * FROM copy WHERE id > 0")
    assert feed.run().code == "RAW-DELETES"
    assert lakehouse.project.dismiss(TASK, stopped.batch_id, "being refilled").status == "OK"
    assert feed.ids() == list(range(1, 20))


def test_deletes_wait_while_the_source_has_an_unreadable_key(request):
    feed = table(request)
    feed.execute("INSERT INTO t VALUES (NULL, 4, 'a'), (5, 5, 'a'), (6, 6, 'a'); DELETE FROM t WHERE id = 1")
    assert ("deletes wait" in feed.run().message, feed.ids()) == (True, [1, 2, 3, 5, 6])
    assert feed.run().code == "RAW-SUSPECT"
    feed.execute("DELETE FROM t WHERE id IS NULL")
    assert (feed.run().deleted_rows, feed.ids()) == (1, [2, 3, 5, 6])


def test_a_merged_table_loses_its_dead_rows_with_its_first_list(request, lakehouse):
    feed = table(request, contract=CITIES)
    feed.execute("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (4, 4, 'a')")
    feed.landed()
    feed.entity["contract"] = MISSING
    feed.save()
    assert lakehouse.project.rebuild("silver.t").status == "OK"
    assert (feed.run().deleted_rows, feed.ids()) == (1, [2, 3, 4])


@pytest.mark.parametrize("seed", range(HISTORIES or 1))
@pytest.mark.parametrize("kind", ["postgresql", "mysql"])
def test_silver_equals_the_source_after_each_run_of_random_changes(request, lakehouse, kind, seed):
    write = HISTORY if (seed + (kind == "mysql")) % 2 else {}
    chance, feed, source = random.Random(f"{kind} {write} {seed}"), Feed(request, kind), {}
    columns = {"shop": "string", "id": "long", "city": "string"}
    feed.entity["contract"] = MISSING | write | {"key": ["shop", "id"], "max_delete_ratio": 1, "columns": columns}
    feed.create("shop varchar(9), id int, at timestamp NULL, city varchar(30), PRIMARY KEY (shop, id)")
    keys, now = [(shop, key) for shop in ("a", "b%") for key in range(6)], datetime.fromisoformat("2026-01-01")
    for day in range(1, 9):
        statements = []
        for _ in range(chance.choice([1, 3, 8]) if day > 1 else 9):
            now += timedelta(minutes=chance.randrange(1, 90))
            key, other, city = *chance.sample(keys, 2), chance.choice("xyz")
            its = f"WHERE shop = '{key[0]}' AND id = {key[1]}"
            if key not in source:
                statements.append(f"INSERT INTO t VALUES ('{key[0]}', {key[1]}, '{now}', '{city}')")
                source[key] = city
            elif (luck := chance.random()) < 0.35:
                statements.append(f"DELETE FROM t {its}")
                del source[key]
            elif luck < 0.7 and other not in source:
                statements.append(f"UPDATE t SET shop = '{other[0]}', id = {other[1]} {its}")
                source[other] = source.pop(key)
            else:
                statements.append(f"UPDATE t SET city = '{city}', at = '{now}' {its}")
                source[key] = city
        feed.execute("; ".join(statements))
        feed.save()
        assert (task := lakehouse.run(day // 2 + 1).tasks[0]).status == "OK", task.message
        found = lakehouse.sql(f"select shop, id, city from silver.t{' where _valid_to is null' * bool(write)}")
        assert sorted(found) == sorted((*key, city) for key, city in source.items())
    assert rebuilt_is_the_same(lakehouse)


def test_the_rows_of_a_batch_that_was_dismissed_for_its_deletes_are_read_again(request, lakehouse):
    feed = table(request, keys=range(20))
    feed.execute("CREATE TABLE copy AS SELECT * FROM t WHERE id < 19; DELETE FROM t WHERE id < 19")
    feed.execute("UPDATE t SET city = 'new', at = 20")
    stopped = feed.run()
    feed.execute("INSERT INTO t SELECT * FROM copy")
    feed.run()
    assert "again" in lakehouse.project.dismiss(TASK, stopped.batch_id, "being refilled").tasks[0].message
    assert (feed.landed(), lakehouse.rows("silver.t")[-1], feed.landed()) == (1, (19, "new"), 0)


def test_a_key_that_changes_its_type_at_the_source_lands_again(request, lakehouse):
    feed = table(request, contract=MISSING | {"columns": {"id": "string", "city": "string"}})
    feed.create("id real, at bigint, city text")
    feed.execute("INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'a'), (3, 3, 'a')")
    feed.landed()
    assert lakehouse.rows("silver.t", "id") == [("1.0",), ("2.0",), ("3.0",)]


def test_a_key_that_is_read_in_another_way_needs_a_rebuild(request, lakehouse):
    def keyed_by(sql):
        return MISSING | {"key": "k", "columns": CITIES["columns"] | {"k": {"type": "string", "sql": f"{sql} || id"}}}

    feed = table(request, contract=keyed_by("upper(city)"))
    feed.entity["contract"] = keyed_by("lower(city)")
    feed.execute("INSERT INTO t VALUES (4, 4, 'a')")
    assert feed.run().next_command == "goldseam rebuild silver.t"
    assert (lakehouse.project.rebuild("silver.t").status, feed.run().deleted_rows, feed.ids()) == (
        "OK",
        0,
        [1, 2, 3, 4],
    )


def test_a_row_that_a_snapshot_deleted_can_come_back_as_an_increment(request, lakehouse):
    feed = table(request)
    incremental, feed.entity = feed.entity, {"source_table": "t", "contract": MISSING}
    lakehouse.now = datetime.now(UTC) + timedelta(days=1)
    feed.execute("DELETE FROM t WHERE id = 1")
    assert feed.run().deleted_rows == 1
    feed.entity = incremental
    feed.execute("INSERT INTO t VALUES (1, 1, 'a')")
    assert (feed.landed(), feed.ids()) == (1, [1, 2, 3])


def test_after_a_change_of_key_deletes_wait_only_for_the_next_run(request, lakehouse):
    feed = table(request)
    feed.entity["contract"] = MISSING | {"key": ["id", "city"]}
    feed.execute("DELETE FROM t WHERE id = 1")
    feed.save()
    assert "wait for the next run" in lakehouse.project.rebuild("silver.t").message
    assert (feed.run().status, feed.ids(), lakehouse.project.rebuild("silver.t").status) == ("OK", [2, 3], "OK")
