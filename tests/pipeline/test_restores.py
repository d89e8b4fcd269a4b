"""The state store or the lake comes back from a backup, or bronze loses rows. The messages alone lead out."""

import json
import shlex
import shutil
import sqlite3
from contextlib import closing
from itertools import product
from unittest.mock import patch

import pytest
from deltalake import DeltaTable

from tests.support.lakehouse import KEYED
from tests.support.terminal import typed

TASK = "Sales_Shop.t"
KEYLESS = {"columns": {"id": "long", "v": "int"}}


class Feed:
    """A source that gains the row `(day, day)` each day. Day 1 is loaded and backed up, and then day 2 is loaded."""

    def __init__(self, lakehouse, kind, contract=KEYLESS):
        self.house, self.kind = lakehouse, kind
        if kind == "cursor":
            entity = {"source_table": "t", "mode": "incremental", "cursor": "id", "contract": contract}
            lakehouse.load({"t": entity}, connection={"type": "sql", "url": "sqlite:///shop.db"})
        else:
            lakehouse.entity(contract, **({"path": "t/*.csv", "mode": "incremental"} if kind == "files" else {}))
        self.load(1)
        lakehouse.back_up("day 1")
        self.second = self.load(2).batch_id

    def deliver(self, day):
        if self.kind != "cursor":
            self.house.deliver(day, f"id,v / {day},{day}")
            return
        with closing(sqlite3.connect(self.house.root / "shop.db")) as shop, shop:
            shop.execute("CREATE TABLE IF NOT EXISTS t (id INTEGER, v INTEGER)")
            shop.execute("INSERT INTO t VALUES (?, ?)", (day, day))

    def load(self, day):
        self.deliver(day)
        return self.house.run(day).tasks[0]

    def follow(self, command, typed_so_far=None):
        """Types a command, and whatever its message ends in. If it failed, it is then typed again."""
        history = [] if typed_so_far is None else typed_so_far
        history.append(command)
        assert len(history) <= 8, history
        with patch("goldseam.opening.open_project", lambda *_, **__: self.house.project):
            ran = typed(*shlex.split(command)[1:], "--json")
        *_, task = json.loads(ran.out)["tasks"]
        advice = task["message"].partition(" Run: ")[2]
        assert advice or not ran.status, task["message"]
        if advice:
            self.follow(advice, history)
        if ran.status:
            self.follow(command, history)
        return history


def versions(lakehouse):
    return [lakehouse.delta(f"{schema}.t").version() for schema in ("bronze", "silver", "quarantine")]


def lose_a_file(feed):
    [file] = (feed.house.root / "lake/bronze/t").glob("*2026-01-02/*.parquet")
    file.unlink()


def lose_a_row_for_good(feed):
    bronze = feed.house.delta("bronze.t")
    bronze.delete("_snapshot_date = '2026-01-02'")
    DeltaTable(bronze.table_uri).vacuum(0, dry_run=False, enforce_retention_duration=False)


def lose_the_store_and_restore_bronze(feed):
    feed.house.restore("day 1", "lake/bronze")
    feed.house.lose_state_store()


DAMAGE = {
    "state restored": lambda feed: feed.house.restore("day 1", ".goldseam"),
    "lake restored": lambda feed: feed.house.restore("day 1", "lake"),
    "bronze restored": lambda feed: feed.house.restore("day 1", "lake/bronze"),
    "silver restored": lambda feed: feed.house.restore("day 1", "lake/silver"),
    "lake deleted": lambda feed: shutil.rmtree(feed.house.root / "lake"),
    "bronze deleted": lambda feed: shutil.rmtree(feed.house.root / "lake/bronze"),
    "file lost": lose_a_file,
    "row lost": lose_a_row_for_good,
    "state lost, bronze restored": lose_the_store_and_restore_bronze,
}


OF_EVERY_FEED = ["lake restored", "bronze restored", "bronze deleted", "file lost", "state lost, bronze restored"]


@pytest.mark.parametrize(
    ("kind", "damage"), [*product(["cursor"], DAMAGE), *product(["snapshots", "files"], OF_EVERY_FEED)]
)
def test_following_the_messages_gives_each_row_once(lakehouse, kind, damage):
    feed = Feed(lakehouse, kind, KEYED if kind == "snapshots" else KEYLESS)
    DAMAGE[damage](feed)
    feed.deliver(3)
    feed.follow(f"goldseam run {TASK} --date 2026-01-03")
    assert lakehouse.rows("silver.t") == [(1, 1), (2, 2), (3, 3)]
    feed.follow("goldseam rebuild silver.t")
    assert (feed.load(4).status, lakehouse.rows("silver.t")) == ("OK", [(1, 1), (2, 2), (3, 3), (4, 4)])


@pytest.mark.parametrize("kind", ["snapshots", "files", "cursor"])
def test_a_restored_store_is_noticed_before_any_write_and_whatever_ran_first(lakehouse, kind):
    feed = Feed(lakehouse, kind)
    lakehouse.restore("day 1", ".goldseam")
    before = versions(lakehouse)
    assert [each.code for each in lakehouse.project.maintain(TASK).refused] == ["CFG-STATE-01"]
    assert lakehouse.project.rebuild("silver.t").code == "CFG-STATE-01"
    failed = feed.load(3)
    assert (failed.code, failed.next_command, versions(lakehouse)) == ("CFG-STATE-01", "goldseam adopt", before)
    lakehouse.project.adopt()
    assert lakehouse.project.repair(failed.run_id).status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize("target", [TASK, "gold.m"])
def test_an_older_silver_is_noticed_when_nothing_is_new_and_by_its_models(lakehouse, target):
    Feed(lakehouse, "files")
    lakehouse.write("models/m.yml", {"sql": "select count(*) as n from silver.t"})
    lakehouse.restore("day 1", "lake/silver")
    [task] = lakehouse.run(3, target).tasks
    assert (task.code, task.next_command) == ("OPS-IDEMPOTENCY-01", "goldseam rebuild silver.t")


@pytest.mark.parametrize("contract", [KEYLESS, {"key": ["id"], "columns": {"id": "string", "v": "int"}}])
def test_a_rebuild_over_an_older_bronze_says_what_it_has_lost(lakehouse, contract):
    feed = Feed(lakehouse, "files", contract)
    lakehouse.restore("day 1", "lake/bronze")
    lakehouse.project.adopt()
    feed.follow("goldseam rebuild silver.t")
    assert [v for _, v in lakehouse.rows("silver.t")] == [1, 2]


def test_a_store_from_before_a_retraction_does_not_undo_it(lakehouse):
    feed = Feed(lakehouse, "snapshots")
    lakehouse.back_up("day 2")
    lakehouse.project.retract(TASK, feed.second, "test data")
    lakehouse.restore("day 2", ".goldseam")
    assert feed.follow("goldseam rebuild silver.t")[1] == "goldseam adopt"
    assert lakehouse.rows("silver.t") == [(1, 1)]


@pytest.mark.parametrize("backup", ["day 1", "day 2"])
def test_a_lake_from_before_a_retraction_does_not_undo_it(lakehouse, backup):
    feed = Feed(lakehouse, "files")
    lakehouse.back_up("day 2")
    lakehouse.project.retract(TASK, feed.second, "test data")
    lakehouse.restore(backup, "lake")
    feed.deliver(3)
    feed.follow(f"goldseam run {TASK} --date 2026-01-03")
    assert lakehouse.rows("silver.t") == [(1, 1), (3, 3)]


def test_a_lost_snapshot_that_the_source_no_longer_has_is_given_up_as_the_message_says(lakehouse):
    feed = Feed(lakehouse, "snapshots")
    lose_a_file(feed)
    assert lakehouse.project.rebuild("bronze.t").code == "RAW-SUSPECT"
    [task] = lakehouse.project.rebuild("silver.t").tasks
    feed.follow(task.message.split("`")[1])
    assert (lakehouse.project.rebuild("silver.t").status, lakehouse.rows("silver.t")) == ("OK", [(1, 1)])


@pytest.mark.parametrize("bad", ["-1", ""])
def test_what_a_resend_leaves_of_an_increment_is_judged_as_it_came(lakehouse, bad):
    columns = {"id": "long", "v": {"type": "int", "min": 0, "required": True}}
    lakehouse.entity({"key": ["id"], "columns": columns}, path="t/*.csv", mode="incremental")
    hundred = " / ".join(f"{id},1" for id in range(100))
    lakehouse.deliver(1, f"id,v / {hundred}")
    first = lakehouse.send(2, f"id,v / 101,1 / 102,1 / 103,{bad}")
    lakehouse.send(1, f"id,v / {hundred} / 100,2")
    before = lakehouse.rows("silver.t")
    for _ in range(2):
        assert lakehouse.project.rebuild("silver.t").status == "OK"
    assert lakehouse.project.replay(TASK, first.batch_id).status == "WARN"
    assert (lakehouse.run(3).status, len(before), lakehouse.rows("silver.t")) == ("OK", 103, before)


def test_a_forced_rebuild_says_how_many_more_batches_it_leaves_out(lakehouse):
    lakehouse.entity()
    for day in range(1, 13):
        lakehouse.deliver(day, f"id,v / {day},1")
    lakehouse.run(1, through="2026-01-12")
    lakehouse.entity(KEYED | {"columns": {"id": "long", "v": {"type": "int", "min": 5}}})
    assert "2026-01-10 and 2 more." in lakehouse.project.rebuild("silver.t", force=True).tasks[0].message
