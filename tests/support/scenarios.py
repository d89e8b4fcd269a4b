"""For every code, a project in which it really happens.

A scenario is a generator. Up to its `yield` it brings the failure about, and after it, it removes the cause as the
runbook says. It yields a run's result, or a monitor's incident, and yields again if it has a server to keep up.
Running the command that recovers is left to the test.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake

from goldseam.codes.registry import Code
from goldseam.project import workspace_of
from tests.support.lakehouse import KEYED
from tests.support.receivers import HttpReceiver, Reply
from tests.support.stage import GOOD, MORE

FULL_DAY = " / ".join(["id,v", *(f"{number},1" for number in range(100))])
RECORDS = "def rows():\n    return [{'id': 1, 'v': 1}]\n"


@dataclass(frozen=True)
class Scenario:
    code: str
    role: str
    channel: str | None
    """The kind of the owner's channels that is told; None if nobody is."""
    play: object

    @property
    def name(self):
        return f"{self.code}-{self.play.__name__}"


SCENARIOS = []


def scenario(code, role, channel="urgent"):
    def register(play):
        SCENARIOS.append(Scenario(code, role, channel, play))
        return play

    return register


@scenario(Code.RAW_QUARANTINE, "source", "digest")
def one_bad_row(stage):
    yield stage.after_a_good_day(f"{MORE} / 5,-1")
    stage.house.deliver(2, f"{MORE} / 5,1")


@scenario(Code.RAW_SUSPECT, "silver", "digest")
def a_row_that_looks_like_a_total(stage):
    contract = {"columns": {"id": "string", "v": "int"}}
    stage.house.entity(contract)
    yield stage.after_a_good_day("id,v / a,1 / b,2 / c,4 / Total,7")
    stage.house.entity(contract, read={"skip_footer": 1})


@scenario(Code.RAW_SUSPECT, "silver", "digest")
def frozen_by_a_future_date(stage):
    stage.house.deliver("2062-01-01", GOOD)
    stage.house.run("2062-01-01", force=True)
    stage.house.deliver(2, GOOD)
    yield stage.house.run(2)


@scenario(Code.RAW_SUSPECT, "silver", "digest")
def increments_after_a_future_date(stage):
    stage.house.entity(path="t/*.csv", mode="incremental")
    stage.house.deliver(1, GOOD)
    stage.house.run("2062-01-01", force=True)
    stage.house.deliver(2, MORE)
    yield stage.house.run()


@scenario(Code.RAW_REJECTS, "source")
def sent_again(stage):
    stage.model("select count(*) as n from silver.t")
    yield stage.after_a_good_day("id,v / 3,-1 / 4,-2")
    stage.house.deliver(2, MORE)


@scenario(Code.RAW_REJECTS, "source")
def increment_under_a_changed_contract(stage):
    stage.house.entity(path="t/*.csv", mode="incremental")
    yield stage.after_a_good_day("id,v / 3,-1 / 4,-2")
    stage.house.entity(KEYED | {"columns": {"id": "long", "v": "int"}}, path="t/*.csv", mode="incremental")


@scenario(Code.RAW_DELETES, "source")
def partial_snapshot(stage):
    stage.house.entity(KEYED | {"deletes": "missing"})
    stage.house.send(1, FULL_DAY)
    stage.house.deliver(2, GOOD)
    yield stage.house.run(2)
    stage.house.deliver(2, FULL_DAY)


@scenario(Code.RAW_TOTALS, "source")
def fewer_rows_than_the_trailer_says(stage):
    stage.house.entity(totals={"rows": "record_count"})
    stage.house.send(1, f"{GOOD} / record_count=2")
    stage.house.deliver(2, f"{GOOD} / record_count=3")
    yield stage.house.run(2)
    stage.house.deliver(2, f"{GOOD} / 3,1 / record_count=3")


@scenario(Code.RAW_ORPHANS, "source", "digest")
def value_that_is_no_key(stage):
    stage.house.entity(KEYED | {"columns": {"id": "long", "v": {"type": "int", "references": "silver.t.id"}}})
    stage.house.deliver(date.today(), "id,v / 1,1 / 2,7")
    yield stage.house.run(date.today())
    stage.house.deliver(date.today(), "id,v / 1,1 / 2,7 / 7,1")


@scenario(Code.OPS_ERASURE, "platform")
def erasure_key_left_out(stage):
    stage.house.entity(KEYED | {"columns": KEYED["columns"] | {"id": {"type": "long", "subject": "customer"}}})
    settings = json.loads((stage.house.root / "goldseam.yml").read_text())
    stage.house.write("goldseam.yml", settings | {"erasure_key": "correct horse"})
    stage.project.erase("customer", 77, reason="Request 12")
    stage.house.write("goldseam.yml", settings)
    stage.house.deliver(1, GOOD)
    yield stage.house.run(1)
    stage.house.write("goldseam.yml", settings | {"erasure_key": "correct horse"})


@scenario(Code.RAW_EXPIRED, "source")
def old_file_changed(stage):
    stage.house.entity(path="t/*.csv", mode="incremental", keep_bronze="1d")
    stage.house.deliver(1, GOOD)
    stage.house.run("2020-01-01")
    stage.project.maintain("Sales_Shop")
    changed = stage.house.deliver(1, MORE)
    yield stage.house.run(2)
    changed.rename(changed.with_name("correction.csv"))


@scenario(Code.RAW_SCHEMA, "source")
def renamed_field(stage):
    yield stage.after_a_good_day("id,value / 3,30")
    stage.house.entity(KEYED | {"columns": {"id": "long", "v": {"type": "int", "from": ["v", "value"]}}})


@scenario(Code.RAW_EXPECTATION, "source")
def in_an_entity(stage):
    stage.house.entity(KEYED | {"expectations": {"small": {"sql": "v < 100", "on_violation": "fail"}}})
    yield stage.after_a_good_day("id,v / 3,300 / 4,40")
    stage.house.deliver(2, MORE)


@scenario(Code.RAW_EXPECTATION, "gold")
def in_a_model(stage):
    stage.model("select * from silver.t", expectations={"small": {"sql": "v < 25"}})
    yield stage.after_a_good_day(MORE)
    stage.model("select * from silver.t where v < 25", expectations={"small": {"sql": "v < 25"}})


@scenario(Code.RAW_UNREADABLE, "source")
def file_cut_short(stage):
    stage.house.entity(path="t/{date}.json")
    stage.house.write("landing/t/2026-01-01.json", '[{"id": 1, "v": 1}, {"id": 2,')
    yield stage.house.run(1)
    stage.house.write("landing/t/2026-01-01.json", [{"id": 1, "v": 1}, {"id": 2, "v": 2}])


@scenario(Code.RAW_EMPTY, "platform")
def late_file(stage):
    stage.house.send(1, GOOD)
    yield stage.house.run(2)
    stage.house.deliver(2, MORE)


@scenario(Code.RAW_UNREACHABLE, "platform")
def database_is_away(stage):
    connection = {"type": "sql", "url": "sqlite:///shop.db"}
    stage.house.load({"t": {"source_table": "t", "contract": KEYED}}, connection=connection, retries=0)
    yield stage.house.run()
    with closing(sqlite3.connect(stage.house.root / "shop.db")) as database:
        database.executescript("create table t (id integer, v integer); insert into t values (1, 1);")


@scenario(Code.RAW_DENIED, "platform")
def expired_token(stage):
    with HttpReceiver(default=401) as api:
        stage.house.load({"t": {"path": "t/{date}", "contract": KEYED}}, connection={"type": "rest", "url": api.url})
        yield stage.house.run(1)
        api.default = Reply(200, {"Content-Type": "application/json"}, b'[{"id": 1, "v": 1}]')
        yield


def _two_weeks_and_a_short_day(stage, **keys):
    stage.house.entity(None, **keys)
    for day in range(1, 17):
        stage.house.deliver(day, FULL_DAY if day < 16 else GOOD)
    return stage.house.run(1, through="2026-01-16")


@scenario(Code.RAW_VOLUME, "source", "digest")
def short_batch_is_loaded(stage):
    assert _two_weeks_and_a_short_day(stage).status == "OK"
    yield _incident(stage, Code.RAW_VOLUME)
    stage.house.deliver(16, FULL_DAY)


@scenario(Code.RAW_VOLUME, "source")
def short_batch_is_held(stage):
    yield _two_weeks_and_a_short_day(stage, volume={"on_anomaly": "fail"})
    stage.house.deliver(16, FULL_DAY)


@scenario(Code.CFG_INVALID, "silver")
def unset_variable(stage):
    stage.house.load({"t": {"path": "t/{date}.csv"}}, connection={"type": "files", "root": "${SCENARIO_LANDING}"})
    stage.house.deliver(1, GOOD)
    yield stage.house.run(1)
    with (stage.house.root / ".env").open("a") as variables:
        variables.write("SCENARIO_LANDING=landing\n")


@scenario(Code.CFG_INVALID, "gold")
def wrong_column_in_a_model(stage):
    stage.model("select sum(w) as total from silver.t")
    stage.house.deliver(1, GOOD)
    yield stage.house.run(1)
    stage.model("select sum(v) as total from silver.t")


@scenario(Code.CFG_CONTRACT, "silver")
def misspelt_column(stage):
    stage.house.entity(KEYED | {"columns": {"id": "long", "w": "int"}})
    stage.house.deliver(1, GOOD)
    yield stage.house.run(1)
    stage.house.entity()


@scenario(Code.CFG_CONTRACT, "silver")
def changed_type(stage):
    stage.house.send(1, GOOD)
    stage.house.entity(KEYED | {"columns": {"id": "long", "v": "double"}})
    stage.house.deliver(2, MORE)
    yield stage.house.run(2)


@scenario(Code.CFG_DATE_FIX, "silver")
def ancient_dates(stage):
    stage.house.entity(None, path="t/{date}.parquet")
    rows = pa.table({"id": [1, 2], "shipped_on": [date(1, 1, 1), date(2026, 1, 1)]})
    pq.write_table(rows, stage.house.write("landing/t/2026-01-01.parquet", b""))
    yield stage.house.run(1)
    stage.house.entity(None, path="t/{date}.parquet", parquet_date_fix={"enabled": True, "columns": ["shipped_on"]})


@scenario(Code.CFG_PARTITION_FIX, "platform")
def new_layout(stage):
    stage.house.send(1, GOOD)
    stage.house.entity(partition_by=[])
    stage.house.deliver(2, MORE)
    yield stage.house.run(2)


@scenario(Code.CFG_TABLE, "platform")
def change_feed_turned_on(stage):
    stage.house.send(1, GOOD)
    stage.house.delta("silver.t").alter.set_table_properties({"delta.enableChangeDataFeed": "true"})
    stage.house.deliver(2, MORE)
    yield stage.house.run(2)
    os.rename(stage.house.root / "lake/silver/t", stage.house.root / "set-aside")
    assert stage.type("goldseam rebuild silver.t")[0] == 0


@scenario(Code.CFG_STATE, "platform")
def lost_store(stage):
    stage.house.send(1, GOOD)
    stage.project.close()
    shutil.rmtree(stage.house.root / ".goldseam")
    stage.house.deliver(2, MORE)
    yield stage.house.run(2)


@scenario(Code.CFG_STATE, "platform")
def restored_store(stage):
    yield _restore(stage, ".goldseam")


@scenario(Code.CFG_STATE, "platform")
def restored_lake(stage):
    yield _restore(stage, "lake")


def _restore(stage, folder):
    stage.house.entity(path="t/*.csv", mode="incremental")
    stage.house.send(1, GOOD)
    stage.house.back_up("day 1")
    stage.house.send(2, MORE)
    stage.house.restore("day 1", folder)
    return stage.house.run(3)


@scenario(Code.CFG_SYNC, "platform", "digest")
def changed_but_not_deployed(stage):
    stage.house.entity(path="t.csv")
    stage.house.write("landing/t.csv", "id,v\n1,1\n")
    stage.project.deploy()
    stage.house.run()
    stage.house.entity(path="t.csv", description="Orders.")
    stage.project.tick()
    yield _incident(stage, Code.CFG_SYNC)
    stage.after_recovery = lambda: stage.project.tick(at=datetime.now(UTC) + timedelta(days=1, minutes=1))


@scenario(Code.OPS_STORAGE, "platform")
def file_in_the_lakes_place(stage):
    stage.house.entity(retries=0)
    obstacle = stage.house.write("lake/bronze", "not a folder")
    stage.house.deliver(1, GOOD)
    yield stage.house.run(1)
    obstacle.unlink()


@scenario(Code.OPS_CRASH, "platform")
def worker_dies(stage):
    stage.function("import os\ndef rows():\n    print('so far so good', flush=True)\n    os._exit(9)\n")
    with stage.house.with_workers() as project:
        yield project.run()
    stage.function(RECORDS)


@scenario(Code.OPS_TIMEOUT, "platform")
def hung_command(stage):
    stage.command("import time\ntime.sleep(300)", timeout="1s")
    yield stage.project.run("nightly")
    stage.command("")


@scenario(Code.OPS_CANCELED, "platform", None)
def stopped_by_hand(stage):
    stage.command("import time\ntime.sleep(300)")
    yield stage.project.run("nightly", progress=lambda progress: progress.doing and stage.project.cancel(by="ana"))
    stage.command("")


@scenario(Code.OPS_COMMAND, "platform")
def command_fails(stage):
    stage.command("raise SystemExit('the share is not mounted')")
    yield stage.project.run("nightly")
    stage.command("")


@scenario(Code.OPS_BUSY, "platform", None)
def overlapping_runs(stage):
    stage.house.deliver(1, GOOD)
    with workspace_of(stage.project).holding(workspace_of(stage.project).config, "Sales_Shop", "maintain"):
        yield stage.house.run(1)


@scenario(Code.OPS_LOCK, "platform")
def runner_dies(stage):
    stage.house.deliver(1, GOOD)
    script = (
        "import os, sys, goldseam\n"
        "goldseam.open(sys.argv[1]).run(date='2026-01-01', progress=lambda progress: os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", script, stage.house.root], timeout=300).returncode == 9
    yield stage.project.show()


def _write_behind_its_back(stage, table):
    stage.house.send(1, GOOD)
    rows = pa.table(stage.house.delta(table).scan())
    write_deltalake(stage.house.delta(table), rows, mode="append")
    stage.house.deliver(2, MORE)
    return stage.house.run(2)


@scenario(Code.OPS_IDEMPOTENCY, "platform")
def foreign_rows_in_bronze(stage):
    yield _write_behind_its_back(stage, "bronze.t")


@scenario(Code.OPS_IDEMPOTENCY, "platform")
def foreign_rows_in_silver(stage):
    yield _write_behind_its_back(stage, "silver.t")


def _incident(stage, code):
    [incident] = [each for each in stage.project.incidents() if each.code == code]
    return incident


@scenario(Code.OPS_SLOW, "platform")
def command_hangs(stage):
    stage.command("import time\ntime.sleep(300)", expected_duration="1s")
    with ThreadPoolExecutor(1) as background:
        running = background.submit(stage.project.run, "nightly")
        try:
            while not (stage.told() or running.done()):
                time.sleep(0.05)
            yield _incident(stage, Code.OPS_SLOW)
            stage.command("")
            stage.before_each_command = lambda command: "repair" in command and running.result(60)
            yield
        finally:
            if not running.done():
                stage.project.cancel()


@scenario(Code.OPS_STALE, "platform")
def scheduler_has_stopped(stage):
    stage.house.load({"t": {"path": "t/{date}.csv", "contract": KEYED}}, freshness="24h")
    stage.house.now = datetime(2026, 1, 1, 6, tzinfo=UTC)
    stage.house.send(1, GOOD)
    stage.project.monitor()
    stage.house.now = datetime(2026, 1, 3, 6, tzinfo=UTC)
    stage.project.monitor()
    yield _incident(stage, Code.OPS_STALE)
    stage.house.deliver(3, MORE)
    stage.after_recovery = stage.project.monitor


@scenario(Code.OPS_NOTIFY, "platform")
def webhook_was_deleted(stage):
    with HttpReceiver(default=404) as deleted:
        stage.settings(moved={"source-digest": deleted.url})
        stage.house.send(1, f"{GOOD} / 3,-1")
        yield _incident(stage, Code.OPS_NOTIFY)
    stage.settings()
    stage.house.send(1, GOOD)


@scenario(Code.UNEXPECTED, "silver")
def defect_in_a_function(stage):
    stage.function("def rows():\n    return {}['orders']\n")
    yield stage.house.run()
    stage.function(RECORDS)
