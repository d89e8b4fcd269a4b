import json
import shutil
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from goldseam import UsageError
from goldseam.project import workspace_of
from tests.support.lakehouse import KEYED

APPENDED = {**KEYED, "key": []}


def load_days(lakehouse, days=3, **keys):
    lakehouse.entity(APPENDED, **keys)
    for day in range(1, days + 1):
        lakehouse.deliver(day, f"id,v / {day},{day} / {day + 10},1 / {day + 20},-1")
    assert not lakehouse.run(1, through=f"2026-01-{days:02}").failed


def data_files(lakehouse, table):
    folder = lakehouse.root / "lake" / table.replace(".", "/")
    return {path for path in folder.rglob("*.parquet") if "_delta_log" not in path.parts}


def by_table(report):
    return {each.table: each for each in report.tables}


def test_compaction_changes_no_row_and_keeps_batches_replaceable(lakehouse):
    lakehouse.write("models/m.yml", {"sql": "select count(*) as n from silver.t"})
    load_days(lakehouse, partition_by=[])
    names = ("bronze.t", "silver.t", "quarantine.t")
    before = [lakehouse.rows(name, "id", "v", "_batch_id") for name in names]

    report = lakehouse.project.maintain()

    assert [(by_table(report)[name].compacted_files, len(lakehouse.delta(name).file_uris())) for name in names] == [
        (3, 1)
    ] * 3
    assert [lakehouse.rows(name, "id", "v", "_batch_id") for name in names] == before
    assert [tuple(table.behind) for table in lakehouse.project.status().tables] == [(), ()]
    again = by_table(lakehouse.project.maintain())["silver.t"]
    assert (again.compacted_files, again.checkpointed) == (0, False)
    assert lakehouse.send(2, "id,v / 7,7").status == "OK"
    assert lakehouse.rows("silver.t", "id") == [(1,), (3,), (7,), (11,), (13,)]
    assert lakehouse.rows("quarantine.t", "id") == [("21",), ("23",)]


def test_bronze_is_compacted_within_each_partition(lakehouse):
    lakehouse.entity(None, partition_by=["region"])
    for day in (1, 2):
        lakehouse.send(day, f"id,region / {day},R&D 50% / {day},x/y")
    before = lakehouse.rows("bronze.t")

    [done] = lakehouse.project.maintain("t", retain="0s", force=True).tables

    assert (done.compacted_files, done.written_files, len(data_files(lakehouse, "bronze.t"))) == (4, 2, 2)
    assert lakehouse.rows("bronze.t") == before


def test_replaced_files_stay_for_the_retention_and_then_go(lakehouse):
    load_days(lakehouse)
    version, rows = lakehouse.delta("silver.t").version(), lakehouse.rows("silver.t")
    lakehouse.project.maintain("t")

    lakehouse.now = datetime.now(UTC) + timedelta(days=6)
    assert by_table(lakehouse.project.maintain("t"))["silver.t"].expired_files == 0
    earlier = lakehouse.delta("silver.t")
    earlier.load_as_version(version)
    assert pa.table(earlier.scan()).num_rows == len(rows)

    lakehouse.now += timedelta(days=2)
    assert by_table(lakehouse.project.maintain("t", retain="30d"))["silver.t"].expired_files == 0
    assert by_table(lakehouse.project.maintain("t"))["silver.t"].expired_files == 3
    assert (len(data_files(lakehouse, "silver.t")), lakehouse.rows("silver.t")) == (1, rows)


@pytest.mark.parametrize(("retain", "says"), [("6d", "--force"), ("soon", "not a duration")])
def test_a_short_or_unreadable_retention_is_refused(lakehouse, retain, says):
    with pytest.raises(UsageError, match=says):
        lakehouse.project.maintain(retain=retain)


def test_uncommitted_files_go_at_once_except_another_writers(lakehouse):
    load_days(lakehouse, days=1)
    [live] = data_files(lakehouse, "bronze.t")
    shutil.copy(live, live.with_name(f"part-{'0' * 32}.snappy.parquet"))
    sparks = shutil.copy(live, live.with_name("part-00000-5e1c-c000.snappy.parquet"))

    assert by_table(lakehouse.project.maintain("t"))["bronze.t"].uncommitted_files == 1
    assert data_files(lakehouse, "bronze.t") == {live, sparks}


def test_a_damaged_table_keeps_the_files_that_restore_it(lakehouse):
    load_days(lakehouse, partition_by=[])
    rows = lakehouse.rows("bronze.t")
    lakehouse.delta("bronze.t").delete("id = '1'")

    report = lakehouse.project.maintain("t", retain="0s", force=True)

    assert [(each.subject, each.code) for each in report.refused] == [("bronze.t", "OPS-IDEMPOTENCY-01")]
    assert by_table(report)["silver.t"].compacted_files == 3
    assert not lakehouse.project.rebuild("bronze.t").failed
    assert lakehouse.rows("bronze.t") == rows


def test_a_busy_load_is_reported_and_the_rest_go_on(lakehouse):
    lakehouse.write("models/m.yml", {"sql": "select count(*) as n from silver.t"})
    load_days(lakehouse, days=1)

    with workspace_of(lakehouse.project).holding(workspace_of(lakehouse.project).config, "Sales_Shop", "test"):
        done = lakehouse.cli("maintain", "--json")

    report = json.loads(done.stdout)
    assert (done.returncode, [each["table"] for each in report["tables"]]) == (1, ["gold.m"])
    assert [(each["subject"], each["code"]) for each in report["refused"]] == [("Sales_Shop", "OPS-BUSY-01")]


def test_only_receipts_that_adopt_can_spare_are_removed(lakehouse):
    lakehouse.entity()
    for text in ("id,v / 1,1", "id,v / 1,2", "id,v / 1,-3", "id,v / 1,2"):
        lakehouse.send(1, text)

    lakehouse.project.maintain("t", retain="0s", force=True)

    receipts = lakehouse.root / "lake/bronze/t/_goldseam/deliveries"
    assert sorted(path.stem for path in receipts.iterdir()) == ["2026-01-01_2", "2026-01-01_3"]
    lakehouse.settings(state="other.db")
    assert not lakehouse.project.adopt().failed
    lakehouse.send(1, "id,v / 1,4")
    assert lakehouse.rows("bronze.t", "v", "_delivery") == [("4", 4)]


def test_a_dry_run_reports_what_the_real_one_does(lakehouse):
    lakehouse.now = datetime.now(UTC) - timedelta(days=100)
    load_days(lakehouse)
    lakehouse.now = None
    leftover = lakehouse.write(f".goldseam/scratch/{lakehouse.project.show().run_id}/task/spill", "x")
    strangers = lakehouse.write(".goldseam/scratch/notes/todo.txt", "x")
    [(old_events,)] = lakehouse.sql("select count(*) from control.events")
    lake = set((lakehouse.root / "lake").rglob("*"))

    dry = lakehouse.project.maintain(dry_run=True)
    assert (set((lakehouse.root / "lake").rglob("*")), leftover.exists()) == (lake, True)
    real = lakehouse.project.maintain()

    assert dry.tables == real.tables
    assert (dry.pruned_events, dry.scratch_folders) == (real.pruned_events, real.scratch_folders) == (old_events, 1)
    assert (leftover.exists(), strangers.exists()) == (False, True)
    assert lakehouse.rows("control.events") == []
    assert lakehouse.rows("control.runs", "status") == [("WARN",)]
